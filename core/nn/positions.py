"""Three ways to tell a model where each token is: sinusoids, a table, and rotations."""

from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import base_layer, hyperparams
from zoo.core.config import checks
from zoo.core.graph import kernels, shapes, structures, weights
from zoo.core.nested_map import NestedMap
from zoo.core.nn import embedding


def _DefineTimescales(p: hyperparams.Params) -> None:
  even = checks.That(lambda dim: dim > 0 and dim % 2 == 0, 'an even number above 0')
  p.Define('embedding_dim', 0, 'Feature size.', validator=even)
  p.Define('min_timescale', 1.0, 'The shortest timescale.', validator=checks.POSITIVE, fixed=True)
  p.Define(
    'max_timescale', 10000.0, 'The longest timescale.', validator=checks.POSITIVE, fixed=True
  )


def _Angles(position: tf.Tensor, frequencies: np.ndarray, params: hyperparams.Params) -> tf.Tensor:
  dtype = tf.float64 if structures.FPropDtype(params) == tf.float64 else tf.float32
  return tf.cast(position, dtype)[..., None] * tf.constant(frequencies, dtype)


class PositionalEmbeddingLayer(base_layer.BaseLayer):
  """Sinusoids of geometrically spaced frequencies: all the sines, then all the cosines."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    _DefineTimescales(p)
    p.Define('trainable_scaling', False, 'Multiplies by a learned factor.')
    p.Define('trainable_scaling_init', 1.0, 'The initial value of that factor.', fixed=True)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if p.trainable_scaling:
      init = weights.WeightInit.Constant(0.0)
      self.CreateVariable('scale', weights.WeightParams([1], init, p.dtype))

  def FProp(self, theta: NestedMap, seq_length: tf.Tensor | int) -> tf.Tensor:
    """Returns [T, D]."""
    return self.FPropWithPosition(theta, tf.range(seq_length))

  def FPropWithPosition(self, theta: NestedMap, position_tensor: tf.Tensor) -> tf.Tensor:
    """Maps [...] positions to [..., D]."""
    p = self.params
    exponents = np.linspace(0, 1, p.embedding_dim // 2)
    frequencies = p.min_timescale * (p.min_timescale / p.max_timescale) ** exponents
    angles = _Angles(position_tensor, frequencies, p)
    signal = self._CastToFPropDtype(tf.concat([tf.sin(angles), tf.cos(angles)], axis=-1))
    return signal * (p.trainable_scaling_init + theta.scale) if p.trainable_scaling else signal


class LearnedPositionalEmbeddingLayer(base_layer.BaseLayer):
  """A table with one vector for each position. A position past its end is an error."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('embedding_dim', 0, 'Feature size D.', validator=checks.POSITIVE_INT)
    p.Define('max_positions', 0, 'The longest sequence.', validator=checks.POSITIVE_INT)
    p.Define(
      'offset', 0, 'Unused rows at the start of the table.', validator=checks.NON_NEGATIVE_INT
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    shape = [p.offset + p.max_positions, p.embedding_dim]
    self.CreateVariable('wm', weights.WeightParams(shape, p.params_init, p.dtype))

  def FProp(self, theta: NestedMap, seq_length: tf.Tensor | int) -> tf.Tensor:
    """Returns [T, D]."""
    return self.FPropWithPosition(theta, tf.range(seq_length))

  def FPropWithPosition(self, theta: NestedMap, position_tensor: tf.Tensor) -> tf.Tensor:
    """Maps [...] positions to [..., D]."""
    p = self.params
    return kernels.Lookup(
      theta.wm, embedding.CheckedIds(position_tensor, p.max_positions) + p.offset
    )


class RotaryPositionalEmbeddingLayer(base_layer.BaseLayer):
  """Rotates each pair of features (i, i + H/2) by an angle that grows with the position."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    _DefineTimescales(p)
    return p

  def Frequencies(self) -> np.ndarray:
    """The [H/2] angles for each unit of position. A scaling scheme overrides this."""
    p = self.params
    exponents = np.arange(0, p.embedding_dim, 2) / p.embedding_dim
    return 1 / (p.min_timescale * (p.max_timescale / p.min_timescale) ** exponents)

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, position: tf.Tensor | None = None
  ) -> tf.Tensor:
    """Maps [B, T, N, H] to the same. `position` is [B, T] or [1, T], by default 0 to T - 1."""
    if position is None:
      position = tf.range(shapes.GetShape(inputs)[1])[None]
    angles = _Angles(position, self.Frequencies(), self.params)
    return self._CastToFPropDtype(kernels.Rotate(tf.cast(inputs, angles.dtype), angles))
