"""The hot operations of a training step, with hand-written gradients where those are faster.

Each is held to a plain reference by `kernels_test.py`. The gradients are first-order only.
"""

import math
from typing import Any

import tensorflow as tf

from zoo.core.graph import shapes

_DROPOUT_LEVELS = 1 << 16


def Widen(x: tf.Tensor) -> tf.Tensor:
  """Casts 16-bit floats to float32 and leaves wider types alone."""
  x = tf.convert_to_tensor(x)
  return tf.cast(x, tf.float32) if x.dtype.size < 4 else x


def Affine(
  x: tf.Tensor, w: tf.Tensor, b: tf.Tensor | None = None, transpose_w: bool = False
) -> tf.Tensor:
  """`x @ w + b` over the last axis, as one flat product, which is several times faster."""
  x = tf.convert_to_tensor(x)
  flat = x if x.shape.rank == 2 else tf.reshape(x, [-1, w.shape[int(transpose_w)]])
  y = tf.matmul(flat, w, transpose_b=transpose_w)
  if b is not None:
    y = tf.nn.bias_add(y, b)
  return y if x.shape.rank == 2 else tf.reshape(y, [*shapes.GetShape(x)[:-1], y.shape[-1]])


def Gelu(x: tf.Tensor) -> tf.Tensor:
  @tf.custom_gradient
  def Run(x: tf.Tensor) -> Any:
    cdf = 0.5 * tf.math.erf(x * math.sqrt(0.5)) + 0.5
    return x * cdf, lambda dy: dy * (cdf + x * tf.exp(-0.5 * x * x - 0.5 * math.log(2 * math.pi)))

  return Run(tf.convert_to_tensor(x))


def Swish(x: tf.Tensor) -> tf.Tensor:
  @tf.custom_gradient
  def Run(x: tf.Tensor) -> Any:
    gate = tf.sigmoid(x)
    y = x * gate
    return y, lambda dy: dy * (gate + tf.raw_ops.SigmoidGrad(y=gate, dy=x))

  return Run(tf.convert_to_tensor(x))


def Lookup(table: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
  """Rows of `table`, with a dense gradient: summing it with a tied softmax's is then cheap."""

  @tf.custom_gradient
  def Run(table: tf.Tensor) -> Any:
    return tf.gather(table, ids), lambda dy: tf.math.unsorted_segment_sum(dy, ids, table.shape[0])

  return Run(tf.convert_to_tensor(table))


def Normalize(x: tf.Tensor, scale: tf.Tensor, epsilon: float, center: bool) -> tf.Tensor:
  """Scales the last axis to unit variance (if `center`) or unit mean square, then by `scale`."""

  def Mean(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(values, axis=-1, keepdims=True)

  @tf.custom_gradient
  def Run(x: tf.Tensor, scale: tf.Tensor) -> Any:
    centered = x - Mean(x) if center else x
    inverse = tf.math.rsqrt(Mean(tf.square(centered)) + epsilon)
    unit = centered * inverse

    def Gradient(dy: tf.Tensor) -> Any:
      d_unit = dy * scale
      dx = d_unit - unit * Mean(d_unit * unit)
      d_scale = tf.reduce_sum(dy * unit, axis=list(range(x.shape.rank - 1)))
      return (dx - Mean(d_unit) if center else dx) * inverse, d_scale

    return unit * scale, Gradient

  return Run(x, tf.convert_to_tensor(scale))


def Dropout(x: tf.Tensor, keep_prob: float, seed: tf.Tensor, noise_shape: Any = None) -> tf.Tensor:
  """Dropout from 16-bit random numbers. `keep_prob` is rounded to a multiple of 2^-16."""
  kept_levels = min(max(round(keep_prob * _DROPOUT_LEVELS), 1), _DROPOUT_LEVELS - 1)
  shape = tf.shape(x) if noise_shape is None else noise_shape
  size = tf.reduce_prod(shape)
  words = tf.raw_ops.StatelessRandomUniformFullInt(
    shape=[(size + 1) // 2], seed=seed, dtype=tf.int32
  )
  levels = tf.reshape(tf.reshape(tf.bitcast(words, tf.int16), [-1])[:size], shape)
  keep = tf.cast(levels < kept_levels - _DROPOUT_LEVELS // 2, x.dtype)
  mask = keep * (_DROPOUT_LEVELS / kept_levels)

  @tf.custom_gradient
  def Run(x: tf.Tensor) -> Any:
    return tf.ensure_shape(x * mask, x.shape), lambda dy: dy * mask

  return Run(x)


def CrossEntropy(logits: tf.Tensor, labels: tf.Tensor, smoothing: float = 0.0) -> tf.Tensor:
  """Maps [N, V] logits and [N] labels to [N] losses. `smoothing` is spread over all V classes."""
  classes = logits.shape[-1]

  @tf.custom_gradient
  def Run(logits: tf.Tensor) -> Any:
    loss, slope = tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(features=logits, labels=labels)
    if not smoothing:
      return loss, lambda dy: slope * dy[:, None]
    places = tf.stack([tf.range(tf.size(labels)), tf.cast(labels, tf.int32)], axis=1)
    loss += smoothing * (tf.gather_nd(logits, places) - tf.reduce_mean(logits, axis=-1))

    def Gradient(dy: tf.Tensor) -> tf.Tensor:
      dense = (slope - smoothing / classes) * dy[:, None]
      return tf.tensor_scatter_nd_add(dense, places, smoothing * dy)

    return loss, Gradient

  return Run(logits)
