"""Subword sampling, by itself and in the codec of encoder-decoders."""

import numpy as np
import pytest

from zoo.core import data, errors, seq2seq

TEXTS = ['the other <s> mother', 'there is another theme', 'is this his thesis']
RECORDS = [data.Record((text, text[::-1])) for text in TEXTS]


def _Codec(**options):
  codec = seq2seq.Seq2SeqCodec.Params().Set(**options)
  codec.tokenizer.vocab_size = 60
  codec = codec.Instantiate()
  codec.Prepare(data.TrainingData(lambda: iter(RECORDS * 5), '', repr(options)))
  return codec


def _Batch(codec, seed):
  examples = [each for [each] in codec.Encode(RECORDS, data.Purpose.TRAIN)]
  return codec.Collate(examples, None if seed is None else np.random.default_rng(seed))


def test_training_gets_other_tokens_for_the_same_texts():
  codec = _Codec(subword_split_prob=0.5)
  plain, first, again, second = (_Batch(codec, seed) for seed in (None, 1, 1, 2))
  np.testing.assert_array_equal(plain.src.ids, _Batch(_Codec(), 1).src.ids)
  np.testing.assert_array_equal(first.src.ids, again.src.ids)
  assert first.src.ids.tolist() != second.src.ids.tolist()
  assert first.tgt.weights.sum() > plain.tgt.weights.sum()
  assert list(map(codec.OutputText, first.src.ids)) == TEXTS
  assert [codec.OutputText(row)[::-1] for row in first.tgt.labels] == TEXTS
  assert (first.tgt.labels == codec.target_tokenizer.special.eos).sum() == len(TEXTS)


def test_a_token_is_split_as_often_as_asked():
  tokenizer, rng = _Codec().source_tokenizer, np.random.default_rng(0)
  sampler, [ids] = data.SubwordSampler(tokenizer), tokenizer.Encode(['is'])
  assert len(ids) == 1
  split = [sampler.Sample(ids, 0.2, rng) != ids for _ in range(2000)]
  assert np.mean(split) == pytest.approx(0.2, abs=0.03)


def test_no_text_grows_past_the_limit():
  longest = _Batch(_Codec(), None).src.ids.shape[1]
  assert _Batch(_Codec(subword_split_prob=0.9, max_tokens=longest), 1).src.ids.shape[1] == longest


def test_characters_cannot_be_sampled():
  with pytest.raises(errors.UserError, match='needs tokens that two others spell'):
    _Batch(_Codec(subword_split_prob=0.1, tokenizer=data.Characters.Params()), 1)
