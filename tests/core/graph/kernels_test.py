"""Each tuned kernel against its plain form, gradients included."""

import math

import numpy as np
import pytest
import tensorflow as tf

from zoo.core.graph import kernels, products, seeds

_RNG = np.random.default_rng(0)
X, SCALE = tf.constant(_RNG.normal(size=[6, 5])), tf.constant(_RNG.normal(size=[5]))
IDS = tf.constant([4, 0, 0, 2, 1, 4])


def _PlainNorm(x, scale, center):
  x = x - tf.reduce_mean(x, -1, keepdims=True) if center else x
  return x / tf.sqrt(tf.reduce_mean(x * x, -1, keepdims=True) + 0.1) * scale


def _PlainXent(x, smoothing):
  target = tf.one_hot(IDS, 5, dtype=x.dtype) * (1 - smoothing) + smoothing / 5
  return -tf.reduce_sum(target * tf.nn.log_softmax(x), -1)


def _Heads(x):
  return tf.reshape(tf.concat([x, x**2], 1)[:, :8], [2, 3, 2, 4])


def _PlainRotation(x):
  turned = tf.complex(*tf.split(x, 2, -1)) * tf.exp(tf.complex(0 * ANGLES, ANGLES))[:, :, None]
  return tf.concat([tf.math.real(turned), tf.math.imag(turned)], -1)


ANGLES = tf.constant(np.arange(6.0).reshape(1, 3, 2))
PAIRS = {
  'affine': (
    lambda x, s: products.Affine(tf.reshape(x, [2, 3, 5]), x[1:], s, transpose_w=True),
    lambda x, s: tf.einsum('btd,vd->btv', tf.reshape(x, [2, 3, 5]), x[1:]) + s,
  ),
  'affine_of_a_vector': (
    lambda x, s: products.Affine(x[0], x[1:], s),
    lambda x, s: tf.einsum('d,dv->v', x[0], x[1:]) + s,
  ),
  'product_with_table': (
    lambda x, _: products.ProductWithTable(x[:2], x),
    lambda x, _: tf.einsum('nd,vd->nv', x[:2], x),
  ),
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
  'log_sum_exp': (lambda x, _: kernels.LogSumExp(x), lambda x, _: tf.reduce_logsumexp(x, -1)),
  'rotate': (
    lambda x, _: kernels.Rotate(_Heads(x), ANGLES),
    lambda x, _: _PlainRotation(_Heads(x)),
  ),
  'xent': (lambda x, _: kernels.CrossEntropy(x, IDS)[0], lambda x, _: _PlainXent(x, 0)),
  'smoothed_xent': (
    lambda x, _: kernels.CrossEntropy(x, IDS, 0.2)[0],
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


def test_dropout_has_no_pattern_in_rectangles_or_in_the_counts_of_rows_and_columns():
  signs = kernels.Dropout(tf.ones([2000, 512]), 0.5, seeds.Pair(3)).numpy() - 1
  corners = signs[::2, ::2] * signs[1::2, ::2] * signs[::2, 1::2] * signs[1::2, 1::2]
  assert abs(corners.mean()) < 4 / math.sqrt(corners.size)
  for axis, count in enumerate(signs.shape):
    assert signs.sum(axis).var() / count == pytest.approx(1, abs=0.2)


def test_dropout_compiles():
  def Drop(seed):
    return kernels.Dropout(tf.ones([50, 40]), 0.5, seed)

  compiled = tf.function(Drop, jit_compile=True, autograph=False)
  np.testing.assert_array_equal(compiled(seeds.Pair(1)), Drop(seeds.Pair(1)))


@pytest.mark.parametrize(('classes', 'k'), [(50, 4), (2048, 4), (2111, 4), (701, 1)])
def test_top_k_is_tensorflows_even_among_ties(classes, k):
  x = np.random.default_rng(0).integers(classes // 2, size=(40, classes)).astype(np.float32)
  x[0, -1], x[1, 1:] = classes, -np.inf
  for got, want in zip(kernels.TopK(tf.constant(x), k), tf.math.top_k(x, k), strict=True):
    np.testing.assert_array_equal(got, want)


def test_cross_entropy_of_a_label_whose_probability_underflows():
  losses, _ = kernels.CrossEntropy(tf.constant([[500.0, -500.0]] * 2), tf.constant([0, 1]))
  np.testing.assert_allclose(losses, [0, 1000])
