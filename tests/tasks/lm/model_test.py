"""The loss of a language model, and what it generates."""

import math

import numpy as np
import pytest
import tensorflow as tf

from zoo.core import data, search
from zoo.core.codec_task import stopping
from zoo.core.codec_task.engine import Engine
from zoo.core.graph import step_context, weights

DESIGNS = ['llama', 'gpt2']
PROMPTS = ['a', 'bad cafe', 'hé\ng', 'abcdefgh abcdef']


def Build(p):
  return p.Instantiate(variable_factory=weights.RandomValues(3))


def Records(texts):
  return [data.Record((text,), line=i) for i, text in enumerate(texts, 1)]


def Predict(task, texts):
  return [each[0].text for each in Engine(task).Predict(Records(texts))]


def Logits(task, ids):
  batch = data.Pad([ids]).Transform(tf.constant)
  return task.ComputePredictions(task.theta, batch).logits[0].numpy()


def LogSoftmax(logits):
  return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def Endless(p):
  """Without end marks, so that outputs are long enough to test."""
  task = Build(p)
  table = task.vars.softmax.softmax.weight_0
  table.assign(table * (np.arange(table.shape[0]) > 3)[:, None])
  return task


@pytest.mark.parametrize('design', DESIGNS)
def test_a_packed_row_gives_the_loss_of_its_documents_one_by_one(tiny, design):
  task, texts = Build(tiny(design)), ['abc', 'hé h', 'feed', 'a bad cafe']
  examples = [each for (each,) in task.codec.Encode(Records(texts), data.Purpose.TRAIN)]
  batch = task.codec.Collate(examples, np.random.default_rng(0))
  assert batch.ids.shape == (2, 14)
  alone = np.concatenate(
    [-LogSoftmax(Logits(task, x['ids']))[range(len(x['ids'])), x['labels']] for x in examples]
  )
  with step_context.Open(do_eval=True):
    reported, each = task.FProp(task.theta, batch.Transform(tf.constant))
  np.testing.assert_allclose(each['per_example_xent'][batch.weights > 0], alone, atol=1e-4)
  np.testing.assert_allclose(reported['loss'], [alone.mean(), len(alone)], rtol=1e-5)
  size = len(''.join(texts).encode())
  np.testing.assert_allclose(
    reported['bits_per_byte'], [alone.sum() / math.log(2) / size, size], rtol=1e-5
  )


@pytest.mark.parametrize('design', DESIGNS)
def test_unequal_prompts_match_a_search_without_a_cache_and_stay_within_the_positions(tiny, design):
  task = Endless(tiny(design))
  expected = []
  for prompt in PROMPTS:
    ids = [task.codec.tokenizer.special.bos, *task.codec.tokenizer.Encode([prompt])[0]]
    while len(ids) <= 16:
      ids.append(Logits(task, ids)[-1].argmax())
    expected.append(task.codec.tokenizer.Decode(ids)[len(prompt) :])
  assert [len(text) for text in expected] == [15, 8, 12, 1]
  assert Predict(task, PROMPTS) == expected


def test_a_beam_scores_its_outputs_as_score_does(tiny):
  p = tiny()
  p.decode.Set(max_new_tokens=4).search.Set(beam_size=3, length_penalty=0.0)
  task = Endless(p)
  for prompt, found in zip(PROMPTS[:3], Engine(task).Predict(Records(PROMPTS[:3])), strict=True):
    ids = [
      task.codec.tokenizer.special.bos,
      *task.codec.tokenizer.Encode([prompt + found[0].text])[0],
    ]
    log_probs = LogSoftmax(Logits(task, ids[:-1]))
    assert found[0].score == pytest.approx(log_probs[range(-4, 0), ids[-4:]].sum(), abs=1e-4)


def test_samples_stop_at_a_string_and_stream_what_is_settled(tiny):
  p = tiny(row_length=64)
  p.decode.search = search.Sampling.Params().Set(temperature=5.0)

  def Sample():
    task, shown = Endless(p), []
    with task.Streaming(shown.append):
      return *Predict(task, ['ab']), shown

  whole, all_steps = Sample()
  p.decode.stop = [whole[3:5], 'never']
  cut, steps = Sample()
  assert cut == whole[:3] == steps[-1]
  assert all(map(cut.startswith, steps))
  assert 5 <= len(steps) < len(all_steps)


@pytest.mark.parametrize(
  ('text', 'settled'),
  [
    ('ab', 'ab'),
    ('abEN', 'ab'),
    ('abENx', 'abENx'),
    ('aENDb', 'a'),
    ('a\ufffd', 'a'),
    ('a\nb', 'a'),
  ],
)
def test_settled_text_holds_back_what_may_change(text, settled):
  assert stopping.StopStrings(['END', r'\n']).Settled(text) == settled
