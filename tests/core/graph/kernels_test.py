"""Each tuned kernel against its plain form, gradients included."""

import math

import numpy as np
import pytest
import tensorflow as tf

from zoo.core.graph import kernels, seeds

_RNG = np.random.default_rng(0)
X, SCALE = tf.constant(_RNG.normal(size=[6, 5])), tf.constant(_RNG.normal(size=[5]))
IDS = tf.constant([4, 0, 0, 2, 1, 4])


def _PlainNorm(x, scale, center):
  x = x - tf.reduce_mean(x, -1, keepdims=True) if center else x
  return x / tf.sqrt(tf.reduce_mean(x * x, -1, keepdims=True) + 0.1) * scale


def _PlainXent(x, smoothing):
  target = tf.one_hot(IDS, 5, dtype=x.dtype) * (1 - smoothing) + smoothing / 5
  return -tf.reduce_sum(target * tf.nn.log_softmax(x), -1)


PAIRS = {
  'gelu': (lambda x, _: kernels.Gelu(x), lambda x, _: tf.nn.gelu(x)),
  'swish': (lambda x, _: kernels.Swish(x), lambda x, _: x * tf.sigmoid(x)),
  'lookup': (
    lambda x, _: kernels.Lookup(x, IDS),
    lambda x, _: tf.one_hot(IDS, 6, dtype=x.dtype) @ x,
  ),
  'layer_norm': (
    lambda x, s: kernels.Normalize(x, s, 0.1, True),
    lambda x, s: _PlainNorm(x, s, True),
  ),
  'rms_norm': (
    lambda x, s: kernels.Normalize(x, s, 0.1, False),
    lambda x, s: _PlainNorm(x, s, False),
  ),
  'xent': (lambda x, _: kernels.CrossEntropy(x, IDS), lambda x, _: _PlainXent(x, 0)),
  'smoothed_xent': (
    lambda x, _: kernels.CrossEntropy(x, IDS, 0.2),
    lambda x, _: _PlainXent(x, 0.2),
  ),
}


@pytest.mark.parametrize('name', PAIRS)
def test_equals_the_plain_form(name):
  def Results(fn):
    with tf.GradientTape() as tape:
      tape.watch([X, SCALE])
      y = fn(X, SCALE)
      loss = tf.reduce_sum(tf.sin(y))
    return [y, *tape.gradient(loss, [X, SCALE], unconnected_gradients='zero')]

  for got, want in zip(*map(Results, PAIRS[name]), strict=True):
    np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize('keep', [0.1, 0.5, 0.9])
def test_dropout_is_unbiased_and_uncorrelated(keep):
  ones = tf.ones([501, 401])
  with tf.GradientTape() as tape:
    tape.watch(ones)
    dropped = kernels.Dropout(ones, keep, seeds.Pair(1))
  np.testing.assert_array_equal(tape.gradient(dropped, ones), dropped)
  kept, other = (
    x.numpy().ravel() > 0 for x in (dropped, kernels.Dropout(ones, keep, seeds.Pair(2)))
  )
  four_sigma = 4 / math.sqrt(kept.size)
  assert abs(kept.mean() - keep) < four_sigma * math.sqrt(keep * (1 - keep))
  assert dropped.numpy().max() == pytest.approx(1 / keep, rel=1e-4)
  for a, b in [(kept, other), *((kept[lag:], kept[:-lag]) for lag in (1, 2, 8, 401))]:
    assert abs(np.corrcoef(a, b)[0, 1]) < four_sigma
