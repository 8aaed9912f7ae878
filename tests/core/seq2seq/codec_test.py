"""Long sources, first tokens and white space, in Python and in a graph."""

import pytest
import tensorflow as tf

from tests.core.exporting import tiny
from zoo.core import data, errors
from zoo.core.data import notes
from zoo.core.seq2seq import serving

LONG = tiny.SENTENCES[1]


def _Codec(folder, **options):
  p = tiny.Translation()
  p.codec.Set(tokenizer=data.Characters.Params(), max_tokens=8).Set(**options)
  return tiny.Build(p, folder).codec


def test_a_long_source_is_refused_with_the_way_to_cut_it(tmp_path):
  with pytest.raises(errors.BadValueError, match=r'line 1, has 41 tokens.*cut_sources:True'):
    _Codec(tmp_path).Encode(tiny.Records([LONG]), data.Purpose.PREDICT)


@pytest.mark.parametrize('purpose', data.Purpose)
def test_long_sources_are_cut_and_counted(tmp_path, purpose):
  codec, target = _Codec(tmp_path, cut_sources=True), () if purpose is purpose.PREDICT else ('a',)
  records = tiny.Records([(text, *target) for text in (LONG[:7], LONG[:8], LONG)])
  with notes.Collecting({}) as noted:
    sources = [example['source'] for (example,) in codec.Encode(records, purpose)]
  tokenizer = codec.source_tokenizer
  assert sources == [[*tokenizer.Encode([LONG[:7]])[0], tokenizer.special.eos]] * 3
  assert noted == {'Sources cut to 8 tokens': notes.Tally(2, 'input, line 2')}


def test_a_long_reference_is_never_cut(tmp_path):
  with pytest.raises(errors.BadValueError, match=r'raise task.codec.max_tokens.$'):
    _Codec(tmp_path, cut_sources=True).Encode(tiny.Records([('a', LONG)]), data.Purpose.EVAL)


def test_an_unknown_first_token_is_refused(tmp_path):
  with pytest.raises(errors.BadValueError, match="first_token is '<go>'"):
    _Codec(tmp_path, first_token='<go>').Encode(tiny.Records(['a']), data.Purpose.PREDICT)


@pytest.mark.parametrize('options', [{}, {'first_token': '<s>', 'keep_white_space': True}])
def test_a_graph_prepares_sources_as_the_codec_does(tmp_path, options):
  codec, batches = _Codec(tmp_path, cut_sources=True, **options), []
  texts = [LONG, LONG[:7], LONG[:6], ' a  b', ' ']

  def Echo(batch):
    batches.append(batch)
    ones = tf.ones([len(texts), 1], tf.int32)
    return {'ids': batch.src.ids[:, None], 'lengths': ones, 'scores': ones}

  serving.OnTexts(codec, Echo).answer(tf.constant(texts))
  encoded = codec.Encode(tiny.Records(texts), data.Purpose.PREDICT)
  wanted = codec.Collate([example for (example,) in encoded], None).src
  assert batches[0].src.ids.numpy().tolist() == wanted.ids.tolist()
  assert batches[0].src.paddings.numpy().tolist() == wanted.paddings.tolist()
  assert len(encoded[3][0]['source']) == (7 if options else 4)


def test_a_huge_source_is_refused_before_all_of_it_is_encoded(tmp_path, monkeypatch):
  codec, sizes = _Codec(tmp_path), []
  encode = codec.source_tokenizer.Encode
  monkeypatch.setattr(
    codec.source_tokenizer, 'Encode', lambda texts: sizes.append(len(texts[0])) or encode(texts)
  )
  with pytest.raises(errors.BadValueError, match='line 1, has over 16 tokens'):
    codec.Encode(tiny.Records([LONG * 10_000]), data.Purpose.PREDICT)
  assert sum(sizes) < 1000
