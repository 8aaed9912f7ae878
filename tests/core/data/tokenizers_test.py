import signal
import threading

import pytest

from zoo.core import data, errors
from zoo.core.data import learning, notes
from zoo.core.seq2seq.codec import Seq2SeqCodec
from zoo.core.serving import graph_text, graph_tokenizers
from zoo.tasks.bert.tokenizer import WordPiece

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
    (data.VocabularyFile, 'a,3\nb,2\nc,n/a\n', 'line 3, should hold a token'),
    (data.VocabularyFile, '3,the\n2,dog\n', 'line 1, should hold a token'),
    (data.VocabularyFile, '{"a":0,"b":1}', 'is JSON'),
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


@pytest.mark.parametrize('model_type', ['bpe', 'unigram'])
def test_characters_outside_the_sample_get_ids(tmp_path, model_type):
  texts = ['the cat sat'] * 7 + ['Straße 東'] + ['the dog'] * 20
  p = data.SentencePiece.Params().Set(max_training_lines=5, model_type=model_type)
  tokenizer = _Prepared(p, tmp_path, texts)
  assert list(map(tokenizer.Decode, tokenizer.Encode(texts))) == texts


def test_a_whole_corpus_is_learned_as_it_is():
  assert learning.EvenSample(TEXTS, 3) == (TEXTS, [])


def test_ctrl_c_reaches_the_thread_that_waits_for_learning():
  release = threading.Event()

  def Learn():
    signal.pthread_kill(threading.get_ident(), signal.SIGINT)
    release.wait()

  with pytest.raises(KeyboardInterrupt):
    learning.Interruptibly(Learn)
  release.set()


@pytest.mark.parametrize(
  'content',
  [
    'the,10\n",",5\n"1,000",2\n',
    'token,count\nthe,10\n,,5\n1,000,2\n',
    'Word;Frequency\r\nthe;10\r\n,;5\r\n1,000;2\r\n',
    'token\tcount\nthe\t10\n,\t5\n1,000\t2\n',
    'the 10 #fairseq:overwrite\n, 5\n1,000 2\n',
    'the\n,\n1,000\n',
    'token,count,\nthe,1.2E+03,\n",",5,\n,,\n"1,000",2,\n',
    '"the"\t"10"\n","\t"5"\n"1,000"\t"2"\n',
  ],
)
def test_the_usual_forms_of_a_vocabulary_with_counts(tmp_path, content):
  (tmp_path / 'v').write_text(content)
  tokenizer = _Prepared(data.VocabularyFile.Params().Set(path='v'), tmp_path)
  assert tokenizer.pieces[4:] == ['the', ',', '1,000']


@pytest.mark.parametrize('settings', [{'legacy_reading': True}, {'delimiter': ' '}])
def test_tokens_that_look_like_counts_can_be_kept(tmp_path, settings):
  (tmp_path / 'v').write_text('1,5\n2,5\n')
  tokenizer = _Prepared(data.VocabularyFile.Params().Set(path='v', **settings), tmp_path)
  assert tokenizer.pieces[4:] == ['1,5', '2,5']


def test_a_vocabulary_in_another_encoding(tmp_path):
  (tmp_path / 'v').write_text('café 2\n\xa0 1\n', 'cp1252')
  p = data.VocabularyFile.Params().Set(path='v')
  with pytest.raises(errors.BadValueError, match='Set encoding to'):
    _Prepared(p, tmp_path)
  assert _Prepared(p.Set(encoding='cp1252'), tmp_path).pieces[4:] == ['café', '\xa0']


def test_special_tokens_in_a_text_are_counted_or_plain_but_a_mask_is_meant(tmp_path):
  (tmp_path / 'v').write_text('[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n[\nsep\n]\n')
  p, text = WordPiece.Params().Set(path='v'), '[SEP] [MASK] x[SEP]'
  with notes.Collecting({}) as noted:
    assert _Prepared(p, tmp_path).Encode([text]) == [[3, 4, 1, 3]]
  ((what, tally),) = noted.items()
  assert ('split_special_tokens' in what, tally.count, tally.warn) == (True, 2, True)
  plain = _Prepared(p.Set(split_special_tokens=True), tmp_path)
  assert plain.Encode([text]) == [[5, 6, 7, 4, 1, 5, 6, 7]]
  with pytest.raises(graph_text.NoGraphFormError, match='split_special_tokens'):
    graph_tokenizers.Of(plain, decodes=False)
