"""T5's relative position bias."""

import math
from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import base_layer, hyperparams
from zoo.core.config import checks
from zoo.core.graph import kernels, weights
from zoo.core.nested_map import NestedMap


class RelativePositionBias(base_layer.BaseLayer):
  """A learned number for each head and each bucket of distance, added to attention logits.

  Half of the buckets hold one distance each; the rest widen logarithmically up to `max_distance`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_heads', 0, 'The number of attention heads, N.', validator=checks.POSITIVE_INT)
    p.Define(
      'num_buckets',
      32,
      'The number of buckets of relative position.',
      validator=checks.That(lambda n: n >= 4, 'at least 4'),
    )
    p.Define(
      'max_distance',
      128,
      'The distance beyond which all positions share the last bucket.',
      validator=checks.POSITIVE_INT,
    )
    p.Define('bidirectional', True, 'Gives half of the buckets to keys that come after the query.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    shape = [p.num_buckets, p.num_heads]
    self.CreateVariable('wm', weights.WeightParams(shape, p.params_init, p.dtype))

  def FProp(
    self, theta: NestedMap, query_positions: tf.Tensor, key_positions: tf.Tensor
  ) -> tf.Tensor:
    """Maps [T] and [S] positions to a [1, N, T, S] bias."""
    reach = self.params.max_distance
    offsets = tf.clip_by_value(key_positions[None, :] - query_positions[:, None], -reach, reach)
    buckets = tf.gather(self._Buckets(np.arange(-reach, reach + 1)), offsets + reach)
    return tf.transpose(kernels.Lookup(theta.wm, buckets), [2, 0, 1])[None]

  def _Buckets(self, offsets: np.ndarray) -> np.ndarray:
    p = self.params
    count = p.num_buckets // 2 if p.bidirectional else p.num_buckets
    distance = np.abs(offsets) if p.bidirectional else np.maximum(-offsets, 0)
    exact = count // 2
    growth = np.log(np.maximum(distance, exact) / exact) / math.log(p.max_distance / exact)
    # The epsilon keeps a distance that lies exactly on an edge in the bucket that starts there.
    wide = np.minimum(exact + (growth * (count - exact) + 1e-9).astype(int), count - 1)
    side = np.where(offsets > 0, count, 0) if p.bidirectional else 0
    return (side + np.where(distance < exact, distance, wide)).astype(np.int32)
