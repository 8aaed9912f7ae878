"""Pooling a classifier's text by its mean, in a form that BERT's usual classifier can hold.

BERT's pooler reads the first token, but sentence embedders, and any encoder that has not been
fine-tuned, say much more in the mean of all tokens. One more layer, whose attention is uniform,
adds that mean to the first token. `Pool` computes just what such a layer would.
"""

import numpy as np
import tensorflow as tf

from zoo.core.graph import kernels
from zoo.core.importing.stacks import StackNames
from zoo.tasks.bert import pooling

# The mean outweighs the first token by this much, which still fits float16 in Transformers.
_GAIN = 32.0
# Small inputs make the pooler learn slowly, so that the encoder has to separate the classes.
_OUTPUT_SCALE = 1 / 16


def Pool(hidden: tf.Tensor, paddings: tf.Tensor, epsilon: float) -> tf.Tensor:
  """Maps [B, T, D] to [B, D] vectors that all have one length."""
  wide = kernels.Widen(hidden)
  mask = tf.cast(1 - paddings, wide.dtype)[..., None]
  x = wide[:, 0] + _GAIN * pooling.MODES['mean'](wide, mask)
  for _ in range(2):  # The layer has two norms.
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    x = (x - mean) * tf.math.rsqrt(variance + epsilon)
  return tf.cast(_OUTPUT_SCALE * x, hidden.dtype)


def LayerTensors(
  names: StackNames, prefix: str, dim: int, hidden_dim: int
) -> dict[str, np.ndarray]:
  """The weights of that layer as Transformers stores them, under names that start with `prefix`."""
  attention, feed_forward = names.self_attention, names.feed_forward
  query, key, value = list(attention.inputs)
  matrices = {
    query: np.zeros([dim, dim]),
    key: np.zeros([dim, dim]),
    value: np.eye(dim),
    attention.output: _GAIN * np.eye(dim),
    attention.norm: np.ones(dim),
    feed_forward.inner: np.zeros([hidden_dim, dim]),
    feed_forward.outer: np.zeros([dim, hidden_dim]),
    feed_forward.norm: np.full(dim, _OUTPUT_SCALE),
  }
  tensors = {}
  for name, weight in matrices.items():
    tensors[f'{prefix}{name}.weight'] = weight.astype(np.float32)
    tensors[f'{prefix}{name}.bias'] = np.zeros(len(weight), np.float32)
  return tensors
