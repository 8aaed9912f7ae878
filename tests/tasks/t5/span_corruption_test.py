import numpy as np
import pytest

from tests.tasks.t5 import checkpoints
from zoo.core import data, errors
from zoo.tasks.t5.span_corruption import SpanCorruptionCodec
from zoo.tasks.t5.tokenizer import Sentinels, T5Tokenizer

RECORDS = [data.Record((text,), 'text', i + 1) for i, text in enumerate(checkpoints.SENTENCES)]


@pytest.fixture(scope='module')
def tokenizer_params(tmp_path_factory):
  path = checkpoints.WriteVocabulary(tmp_path_factory.mktemp('vocabulary'))
  return T5Tokenizer.Params().Set(path=str(path), vocab_size=136)


def Codec(tokenizer_params, **options):
  return SpanCorruptionCodec.Params().Set(tokenizer=tokenizer_params, **options).Instantiate()


def Mended(source, target):
  """The text, with each sentinel of the source replaced by what follows it in the target."""
  spans = {}
  for token in target[:-1]:
    if token >= 36:
      span = spans[token] = []
    else:
      span.append(token)
  return [each for token in source[:-1] for each in spans.get(token, [token])]


def test_sentinels_count_down_from_the_top_and_survive_text(tokenizer_params):
  tokenizer, text = tokenizer_params.Instantiate(), 'the <extra_id_0> runs <extra_id_12>'
  assert Sentinels(tokenizer) == list(range(135, 35, -1))
  the, runs = tokenizer.Encode(['the', 'runs'])
  assert tokenizer.Encode([text]) == [[*the, 135, *runs, 123]]
  assert tokenizer.Decode([0, *the, 2, 135, *runs, 123, 1, 500]) == text


def test_no_sentinels_are_added_where_the_model_has_no_rows_for_them(tokenizer_params):
  assert tokenizer_params.Copy().Set(vocab_size=135).Instantiate().vocab_size == 36


def test_the_papers_lengths(tokenizer_params):
  example = Codec(tokenizer_params).Corrupt(np.full(568, 5), np.random.default_rng(0))
  assert (len(example['source']), len(example['target'])) == (512, 114)


@pytest.mark.parametrize('length', [2, 3, 7, 100])
@pytest.mark.parametrize('density', [0.0, 0.15, 0.9])
def test_the_target_holds_just_what_the_source_lacks(tokenizer_params, length, density):
  codec, tokens = Codec(tokenizer_params, noise_density=density), np.arange(length) % 30 + 3
  example = codec.Corrupt(tokens, np.random.default_rng(length))
  assert Mended(**example) == tokens.tolist()
  assert example['target'][0] == 135 and example['source'][-1] == example['target'][-1] == 1


def test_windows_cover_the_text_and_training_draws_new_spans(tokenizer_params):
  codec = Codec(tokenizer_params, window=40)
  examples = [each for some in codec.Encode(RECORDS, data.Purpose.TRAIN) for each in some]
  text = np.concatenate(codec.source_tokenizer.Encode(checkpoints.SENTENCES))
  np.testing.assert_array_equal(np.concatenate([each['window'] for each in examples]), text)
  first, again, other = (codec.Collate(examples[:4], np.random.default_rng(i)) for i in (0, 0, 1))
  assert (first.src.ids == again.src.ids).all() and (first.src.ids != other.src.ids).any()
  assert Mended(other.src.ids[1], other.tgt.labels[1]) == text[40:80].tolist()


def test_too_few_sentinels(tokenizer_params):
  codec = Codec(tokenizer_params.Copy().Set(num_sentinels=2))
  with pytest.raises(errors.BadValueError, match='sentinels, but .* has 2'):
    codec.Encode(RECORDS, data.Purpose.TRAIN)


def test_a_line_to_score_needs_its_target(tokenizer_params):
  codec = Codec(tokenizer_params)
  assert codec.ParseLine('the <extra_id_0>\tdog', data.Purpose.EVAL) == ('the <extra_id_0>', 'dog')
  with pytest.raises(errors.BadValueError, match='needs a tab'):
    codec.ParseLine('the dog', data.Purpose.EVAL)
