"""CTC against a sum over every path, and error rates against counts made by hand."""

import collections
import itertools

import numpy as np
import pytest
import tensorflow as tf

from zoo.tasks.asr import ctc, scoring

FRAMES, EOS, BLANK = 5, 0, 3
LOGITS = np.random.default_rng(0).normal(size=[2, FRAMES, BLANK + 1]).astype(np.float32)
LOGITS[..., EOS] = -60  # No transcript holds EOS.
LENGTHS = [5, 3]
PADDINGS = (np.arange(FRAMES) >= np.array(LENGTHS)[:, None]).astype(np.float32)


def _Transcripts(row):
  """The probability of each transcript."""
  probs = tf.nn.softmax(LOGITS[row].astype(float)).numpy()
  totals = collections.Counter()
  for path in itertools.product([1, 2, BLANK], repeat=LENGTHS[row]):
    labels = tuple(x for x, _ in itertools.groupby(path) if x != BLANK)
    totals[labels] += np.prod(probs[np.arange(len(path)), path])
  return totals


def test_the_loss_sums_over_all_paths():
  losses = ctc.Loss(LOGITS, PADDINGS, tf.constant([[1, 1, 2], [2, 1, 0]]), tf.constant([3, 2]))
  expected = [_Transcripts(0)[1, 1, 2], _Transcripts(1)[2, 1]]
  np.testing.assert_allclose(losses, -np.log(expected), rtol=1e-5)


def test_the_best_path_drops_repeats_blanks_and_padding():
  logits = 9 * tf.one_hot([[1, 1, BLANK, 1, 2], [BLANK, 2, 2, 1, 1]], BLANK + 1)
  found = ctc.BestPath(logits, PADDINGS)
  assert found.lengths.numpy().tolist() == [[3], [1]]
  assert found.ids.numpy().tolist() == [[[1, 1, 2]], [[2, 0, 0]]]


def test_a_step_of_the_search_gives_the_probability_of_each_longer_prefix():
  prefixes = [(1, 1), (1, 2), (2, 2), (2, 1)]  # Two for each row.
  state, shared = ctc.StartPrefixes(LOGITS, PADDINGS)
  state, ids = state.Transform(lambda x: tf.repeat(x, 2, axis=0)), tf.zeros(4, tf.int32)
  for t in range(3):
    scores, state = ctc.ExtendPrefixes(ids, tf.constant(t), state, shared, EOS)
    for i, prefix in enumerate(each[:t] for each in prefixes):
      totals = _Transcripts(i // 2)
      longer = [sum(p for x, p in totals.items() if x[: t + 1] == (*prefix, c)) for c in (1, 2)]
      expected = np.array([totals[prefix], *longer])
      np.testing.assert_allclose(np.exp(scores[i]), expected / expected.sum(), atol=1e-5)
    ids = tf.constant([each[t % 2] for each in prefixes])


@pytest.mark.parametrize(
  ('normalization', 'wer', 'cer'), [('basic', 3 / 7, 7 / 24), ('none', 7 / 7, 11 / 27)]
)
def test_error_rates_are_over_the_whole_set(normalization, wer, cer):
  measured = scoring.Metrics(normalization)
  scoring.Update(measured, 0, 'It’s a cat, sir.', "it's cat sir")
  scoring.Update(measured, 1, 'go on home!', 'go in home now')
  assert (measured['wer'].value, measured['cer'].value) == pytest.approx((wer, cer))


def test_the_table_of_errors_shows_each_alignment():
  measured = scoring.Metrics('basic')
  scoring.Update(measured, 0, 'right', 'Right!')
  scoring.Update(measured, 1, 'please go on home', 'go in home now')
  _, row = measured['wer']._AsTables(str)['alignments']
  assert row == ['1', 4, 1, 1, 1, '[please → ***] go [on → in] home [*** → now]']


def test_the_loss_for_a_gpu_equals_tensorflows_op_with_its_gradient(monkeypatch):
  """The rows have repeats, padding, one label, and more labels than their frames can give."""
  logits = tf.random.stateless_normal([4, 6, 4], [1, 2]) * 3
  paddings = 1 - tf.sequence_mask([6, 4, 3, 2], 6, tf.float32)
  labels, lengths = (
    tf.constant([[1, 1, 2], [2, 0, 9], [0, 0, 0], [1, 1, 2]]),
    tf.constant([3, 2, 1, 3]),
  )

  def LossAndGradient():
    with tf.GradientTape() as tape:
      tape.watch(logits)
      losses = ctc.Loss(logits, paddings, labels, lengths)
    return losses, tape.gradient(losses, logits)

  want = LossAndGradient()
  monkeypatch.setattr(ctc.devices, 'HasGpu', lambda: True)
  for got, wanted in zip(tf.function(LossAndGradient, autograph=False)(), want, strict=True):
    np.testing.assert_allclose(got, wanted, atol=1e-4)
