"""Norms whose statistics run over the unpadded frames of one recording."""

from typing import Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams
from zoo.core.config import checks
from zoo.core.graph import kernels, shapes, weights
from zoo.core.graph.paddings import ApplyPadding
from zoo.core.nested_map import NestedMap


class _NormOverTime(base_layer.BaseLayer):
  """Gives each of G groups of channels a mean of 0 and a variance of 1."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('dim', 0, 'The size of the last axis, D.', validator=checks.POSITIVE_INT)
    p.Define(
      'cumulative',
      False,
      'Takes the statistics only from the frames so far, so that the layer can stream.',
    )
    p.Define(
      'epsilon',
      1e-3,
      'A small number that is added to the variance.',
      validator=checks.POSITIVE,
      fixed=True,
    )
    return p

  @property
  def num_groups(self) -> int:
    """The number of groups of channels that share their statistics."""
    return self.params.dim

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
    """Normalizes [B, T, ..., D] inputs. Given [B, T] paddings, it returns (outputs, paddings)."""
    padded = tf.zeros(tf.shape(inputs)[:2]) if paddings is None else paddings
    if self.params.cumulative:
      outputs, _, _ = self.StreamStep(theta, inputs, padded, self.zero_state(tf.shape(inputs)[0]))
    else:
      x, real = self._Grouped(inputs, padded)
      count = tf.maximum(tf.reduce_sum(real, axis=1, keepdims=True), 1)
      centered = x - tf.reduce_sum(_GroupMeans(x) * real, axis=1, keepdims=True) / count
      squares = tf.reduce_sum(_GroupMeans(tf.square(centered)) * real, axis=1, keepdims=True)
      outputs = self._Outputs(theta, centered, squares / count, inputs)
    return outputs if paddings is None else (outputs, paddings)

  def zero_state(self, batch_size: tf.Tensor | int) -> NestedMap:
    """Returns the state before the first frame of a stream. The layer must be `cumulative`.

    Its sums are float64, since a stream may run for days.
    """
    if not self.params.cumulative:
      raise errors.BadValueError(f'{self.path} sees later frames, so it cannot stream.')
    sums = tf.zeros([batch_size, 1, 1, self.num_groups, 1], tf.float64)
    return NestedMap(count=sums[:, :, :, :1], total=sums, squares=sums)

  def StreamStep(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor, state0: NestedMap
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Normalizes a stream's next frames. Returns the outputs, `paddings` and the next state."""
    x, real = self._Grouped(inputs, paddings)

    def SoFar(before: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
      return before + tf.cumsum(tf.cast(values, tf.float64), axis=1)

    count, total = SoFar(state0.count, real), SoFar(state0.total, _GroupMeans(x) * real)
    # As in Lingvo, each frame's deviation is from the mean at that frame.
    centered = x - tf.cast(total / tf.maximum(count, 1), x.dtype)
    squares = SoFar(state0.squares, _GroupMeans(tf.square(centered)) * real)
    variance = tf.cast(squares / tf.maximum(count, 1), x.dtype)
    state = NestedMap(count=count, total=total, squares=squares).Transform(lambda x: x[:, -1:])
    return self._Outputs(theta, centered, variance, inputs), paddings, state

  def _Grouped(self, inputs: tf.Tensor, paddings: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """[B, T, F, G, D / G] values, and [B, T, 1, 1, 1] ones for the frames that count."""
    batch, length, *bins, _ = shapes.GetShape(inputs)
    shape = [batch, length, *(bins or [1]), self.num_groups, self.params.dim // self.num_groups]
    x = tf.reshape(kernels.Widen(self._CastToFPropDtype(inputs)), shape)
    padded = tf.cast(paddings, x.dtype)[:, :, None, None, None]
    return ApplyPadding(padded, x, use_select=False), 1 - padded

  def _Outputs(
    self, theta: NestedMap, centered: tf.Tensor, variance: tf.Tensor, inputs: tf.Tensor
  ) -> tf.Tensor:
    unit = centered * tf.math.rsqrt(variance + self.params.epsilon)
    return self._CastToFPropDtype(self._Rescale(theta, tf.reshape(unit, shapes.GetShape(inputs))))

  def _Rescale(self, theta: NestedMap, unit: tf.Tensor) -> tf.Tensor:
    return unit


def _GroupMeans(x: tf.Tensor) -> tf.Tensor:
  return tf.reduce_mean(x, axis=[2, 4], keepdims=True)


class UtteranceNormLayer(_NormOverTime):
  """Gives each feature a mean of 0 and a variance of 1 over its recording. It has no weights."""


class GroupNormLayer(_NormOverTime):
  """Group normalization (Wu and He, 2018) over time and frequency, with a scale and a bias."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'num_groups',
      32,
      'The number of groups of channels, unless min_group_size allows only fewer.',
      validator=checks.POSITIVE_INT,
    )
    p.Define('min_group_size', 1, 'The fewest channels in a group.', validator=checks.POSITIVE_INT)
    p.Define(
      'input_rank',
      4,
      'The rank of the inputs: 3 for [B, T, D], or 4 for [B, T, F, D].',
      validator=checks.OneOf((3, 4)),
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if p.dim % self._group_size:
      raise errors.BadValueError(f'{self.path}: groups of {self._group_size} must fill {p.dim}.')
    zeros = weights.WeightParams(
      [1] * (p.input_rank - 1) + [p.dim],
      weights.WeightInit.Constant(0.0),
      p.dtype,
      [weights.SKIP_LP_REGULARIZATION],
    )
    self.CreateVariable('beta', zeros)
    self.CreateVariable('gamma', zeros)

  @property
  def _group_size(self) -> int:
    p = self.params
    return max(p.dim // p.num_groups, min(p.min_group_size, p.dim))

  @property
  def num_groups(self) -> int:
    return self.params.dim // self._group_size

  def _Rescale(self, theta: NestedMap, unit: tf.Tensor) -> tf.Tensor:
    gamma, beta = (tf.reshape(kernels.Widen(x), [-1]) for x in (theta.gamma, theta.beta))
    return unit * (1 + gamma) + beta
