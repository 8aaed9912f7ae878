"""Adafactor (Shazeer and Stern, 2018): Adam's scaling with a factored second moment."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import hyperparams
from zoo.core.config import checks
from zoo.core.graph import step_context
from zoo.core.nn.optimizers import base

_TINY = 1e-30
_MIN_PARAMETER_SCALE = 1e-3


def _Rms(x: tf.Tensor) -> tf.Tensor:
  return tf.sqrt(tf.reduce_mean(tf.square(x)))


class XLAShardingAdafactor(base.Base):
  """Adafactor with Lingvo's defaults.

  The slots are `Adafactor_v`, or the mean over the largest axis (`Adafactor_vr`) and over the
  second largest (`Adafactor_vc`); and `Adafactor_m` if `beta1` is set.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'beta1',
      0.0,
      'The decay of the moving average of the updates (momentum); 0 for none.',
      validator=checks.BELOW_ONE,
    )
    p.Define(
      'beta2',
      0.999,
      'The decay of the moving average of the squared gradients.',
      validator=checks.BELOW_ONE,
    )
    p.Define(
      'decay_exponent_pow',
      None,
      'If it is set, the squared gradients decay by 1 - step ** -this, in place of beta2.',
      validator=checks.POSITIVE,
    )
    p.Define(
      'multiply_by_parameter_scale',
      True,
      'Scales each update by the root mean square of its weight.',
    )
    p.Define(
      'clipping_threshold',
      None,
      'Clips the root mean square of each update to this; None for no clipping.',
      validator=checks.POSITIVE,
    )
    p.Define(
      'factored',
      True,
      'Keeps only the row and column means of the squared gradients, for large matrices.',
    )
    p.Define(
      'min_dim_size_to_factor',
      128,
      'A matrix is factored only if both of its axes are at least this long.',
      validator=checks.POSITIVE_INT,
    )
    return p

  def FactoredAxes(self, shape: Sequence[int]) -> tuple[int, int] | None:
    """Returns the two largest axes of `shape`, or None if its second moment is not factored."""
    axes = sorted(range(len(shape)), key=lambda axis: -shape[axis])
    if not self.params.factored or len(shape) < 2:
      return None
    return (axes[0], axes[1]) if shape[axes[1]] >= self.params.min_dim_size_to_factor else None

  def SlotsForSecondMoment(self, mean_square: np.ndarray) -> dict[str, np.ndarray]:
    """Returns the values of the slots, by name, that stand for an unfactored second moment."""
    axes = self.FactoredAxes(mean_square.shape)
    if axes is None:
      return {'Adafactor_v': mean_square}
    return {'Adafactor_vr': mean_square.mean(axes[0]), 'Adafactor_vc': mean_square.mean(axes[1])}

  def _SlotValues(self, var: tf.Variable) -> dict[str, np.ndarray]:
    zeros = np.zeros(var.shape, np.float32)
    return self.SlotsForSecondMoment(zeros) | ({'Adafactor_m': zeros} if self.params.beta1 else {})

  def _Update(
    self, lr: tf.Tensor, var: tf.Variable, grad: tf.Tensor, slots: dict[str, tf.Variable]
  ) -> None:
    p = self.params
    update = grad * self._InverseRoot(tf.square(grad) + _TINY, slots)
    if p.clipping_threshold is not None:
      update /= tf.maximum(_Rms(update) / p.clipping_threshold, 1)
    update *= (
      lr * tf.maximum(_Rms(var), _MIN_PARAMETER_SCALE) if p.multiply_by_parameter_scale else lr
    )
    if p.beta1:
      update = p.beta1 * slots['Adafactor_m'] + (1 - p.beta1) * update
      slots['Adafactor_m'].assign(update)
    var.assign_sub(update)

  def _InverseRoot(self, square: tf.Tensor, slots: dict[str, tf.Variable]) -> tf.Tensor:
    decay = tf.cast(self._Decay(), square.dtype)

    def Averaged(name: str, value: tf.Tensor) -> tf.Tensor:
      value = decay * slots[name] + (1 - decay) * value
      slots[name].assign(value)
      return value

    axes = self.FactoredAxes(square.shape)
    if axes is None:
      return tf.math.rsqrt(Averaged('Adafactor_v', square))
    rows = tf.expand_dims(Averaged('Adafactor_vr', tf.reduce_mean(square, axes[0])), axes[0])
    columns = tf.expand_dims(Averaged('Adafactor_vc', tf.reduce_mean(square, axes[1])), axes[1])
    relative_rows = rows / tf.reduce_mean(rows, axes[1], keepdims=True)
    return tf.math.rsqrt(relative_rows) * tf.math.rsqrt(columns)

  def _Decay(self) -> tf.Tensor:
    p = self.params
    t = tf.cast(step_context.GetGlobalStep() + 1, tf.float64)
    if p.decay_exponent_pow is not None:
      return 1 - t**-p.decay_exponent_pow
    return p.beta2 * (1 - p.beta2 ** (t - 1)) / (1 - p.beta2**t)


class Adafactor(XLAShardingAdafactor):
  """Adafactor with the paper's defaults, which T5 uses."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(decay_exponent_pow=0.8, clipping_threshold=1.0)
