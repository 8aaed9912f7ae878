import pytest

from zoo.core import data, errors
from zoo.core.seq2seq.codec import Seq2SeqCodec

TEXTS = ['the cat sat', 'the ｄog ㅋㅋ 한국어', 'cats & dogs']


def _Prepared(params, folder, texts=TEXTS):
  tokenizer = params.Copy().Set(name='tokenizer', assets_dir=str(folder / 'assets')).Instantiate()
  records = [data.Record((text,)) for text in texts]
  tokenizer.Prepare(
    data.TrainingData(lambda: iter(records), str(folder), str(folder)), lambda record: record.fields
  )
  return tokenizer


@pytest.mark.parametrize('kind', [data.SentencePiece, data.Characters, data.VocabularyFile])
def test_a_learned_vocabulary_gives_its_text_back(tmp_path, kind):
  tokenizer = _Prepared(kind.Params(), tmp_path)
  kept = tokenizer.params.Instantiate()
  assert [kept.Decode([*ids, kept.special.eos]) for ids in tokenizer.Encode(TEXTS)] == TEXTS
  assert kept.vocab_size < kept.params.vocab_size


def test_a_given_file_with_counts_and_its_own_marks(tmp_path):
  (tmp_path / 'v').write_text('\ufeff<eos> 9\r\nun@@ 5\r\n\r\ndo\t3\r\n')
  tokenizer = _Prepared(data.VocabularyFile.Params().Set(path='v', eos_token='<eos>'), tmp_path)
  assert tokenizer.pieces == ['<pad>', '<s>', '<unk>', '<eos>', 'un@@', 'do']
  assert tokenizer.Encode(['un@@ do x <eos>']) == [[4, 5, 2, 2]]
  assert tokenizer.Decode([4, 5, 5, 4, 3]) == 'undo do un'


@pytest.mark.parametrize(
  ('kind', 'content', 'message'),
  [
    (data.VocabularyFile, 'a\nb\na\n', "'a' on line 1 and again on line 3"),
    (data.VocabularyFile, 'a b c\n', 'line 1, should hold a token'),
    (data.SentencePiece, 'nonsense', 'not a SentencePiece model'),
  ],
)
def test_a_bad_file_names_the_cause(tmp_path, kind, content, message):
  (tmp_path / 'v').write_text(content)
  with pytest.raises(errors.UserError, match=message):
    _Prepared(kind.Params().Set(path='v'), tmp_path)


def test_too_small_a_vocabulary_is_explained(tmp_path):
  with pytest.raises(errors.UserError, match='Cannot learn 6 subwords'):
    _Prepared(data.SentencePiece.Params().Set(vocab_size=6), tmp_path)


def test_a_given_file_may_not_change_during_a_run(tmp_path):
  p = data.VocabularyFile.Params().Set(path='v')
  (tmp_path / 'v').write_text('a\n')
  _Prepared(p, tmp_path)
  (tmp_path / 'v').write_text('b\n')
  with pytest.raises(errors.UserError, match='differs from the vocabulary'):
    _Prepared(p, tmp_path)


def test_references_are_joined_as_outputs_are(tmp_path):
  (tmp_path / 'v').write_text('un@@\ndo\n')
  tokenizer = data.VocabularyFile.Params().Set(path=str(tmp_path / 'v'))
  codec = Seq2SeqCodec.Params().Set(tokenizer=tokenizer).Instantiate()
  ((example,),) = codec.Encode([data.Record(('do', 'un@@ do re@@ do'))], data.Purpose.EVAL)
  assert example['reference'] == 'undo redo'


def test_subwords_are_learned_from_long_lines_too():
  tokenizer, text = data.SentencePiece.Params().Instantiate(), 'да нет ' * 900 + 'fin'
  tokenizer.Prepare(
    data.TrainingData(lambda: [data.Record((text,))], '', 'long'), lambda x: x.fields
  )
  assert tokenizer.Decode(tokenizer.Encode([text])[0]) == text
