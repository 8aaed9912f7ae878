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
  p.Define(
    'embedding_dim',
    0,
    'The size of the vectors that carry the positions. It must be even.',
    validator=even,
  )
  p.Define(
    'min_timescale',
    1.0,
    'The shortest timescale of the sinusoids.',
    validator=checks.POSITIVE,
    fixed=True,
  )
  p.Define(
    'max_timescale',
    10000.0,
    'The longest timescale of the sinusoids.',
    validator=checks.POSITIVE,
    fixed=True,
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
    p.Define('trainable_scaling', False, 'Multiplies the embeddings by a learned factor.')
    p.Define(
      'trainable_scaling_init',
      1.0,
      'The initial value of the factor that trainable_scaling learns.',
      fixed=True,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if p.trainable_scaling:
      init = weights.WeightInit.Constant(0.0)
      self.CreateVariable('scale', weights.WeightParams([1], init, p.dtype))

  def FProp(self, theta: NestedMap, seq_length: tf.Tensor | int) -> tf.Tensor:
    """Returns the [T, D] embeddings of the positions 0 to T - 1, where T is `seq_length`."""
    return self.FPropWithPosition(theta, tf.range(seq_length))

  def FPropWithPosition(self, theta: NestedMap, position_tensor: tf.Tensor) -> tf.Tensor:
    """Maps [...] positions to their [..., D] embeddings."""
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
    p.Define('embedding_dim', 0, 'The size of each embedding, D.', validator=checks.POSITIVE_INT)
    p.Define(
      'max_positions',
      0,
      'The number of positions, which limits the length of a sequence.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'offset',
      0,
      'The number of unused rows at the start of the table, before position 0.',
      validator=checks.NON_NEGATIVE_INT,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    shape = [p.offset + p.max_positions, p.embedding_dim]
    self.CreateVariable('wm', weights.WeightParams(shape, p.params_init, p.dtype))

  def FProp(self, theta: NestedMap, seq_length: tf.Tensor | int) -> tf.Tensor:
    """Returns the [T, D] embeddings of the positions 0 to T - 1, where T is `seq_length`."""
    return self.FPropWithPosition(theta, tf.range(seq_length))

  def FPropWithPosition(self, theta: NestedMap, position_tensor: tf.Tensor) -> tf.Tensor:
    """Maps [...] positions to their [..., D] embeddings.

    Raises:
      tf.errors.InvalidArgumentError: A position is not in the range [0, max_positions).
    """
    p = self.params
    return kernels.Lookup(
      theta.wm, embedding.CheckedIds(position_tensor, p.max_positions) + p.offset
    )


class RotaryPositionalEmbeddingLayer(base_layer.BaseLayer):
  """RoPE: rotates each pair of features (i, i + H/2) by an angle that grows with the position."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    _DefineTimescales(p)
    return p

  def Frequencies(self) -> np.ndarray:
    """Returns the [H/2] angles for each unit of position. A scaling scheme overrides this."""
    p = self.params
    exponents = np.arange(0, p.embedding_dim, 2) / p.embedding_dim
    return 1 / (p.min_timescale * (p.max_timescale / p.min_timescale) ** exponents)

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, position: tf.Tensor | None = None
  ) -> tf.Tensor:
    """Rotates queries or keys by their positions.

    Args:
      theta: Unused, since the layer has no weights.
      inputs: [B, T, N, H] vectors, for N heads of size H.
      position: [B, T] or [1, T] positions, by default 0 to T - 1.

    Returns:
      The rotated [B, T, N, H] vectors.
    """
    if position is None:
      position = tf.range(shapes.GetShape(inputs)[1])[None]
    angles = _Angles(position, self.Frequencies(), self.params)
    return self._CastToFPropDtype(kernels.Rotate(tf.cast(inputs, angles.dtype), angles))
