"""From the vectors of a text's tokens to one vector, and the layers that may follow that."""

from collections.abc import Callable
from typing import Self

import tensorflow as tf

from zoo.core import activations, base_layer, hyperparams, layers
from zoo.core.config import checks
from zoo.core.graph import kernels
from zoo.core.nested_map import NestedMap


def _Mean(hidden: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
  return tf.math.divide_no_nan(tf.reduce_sum(hidden * weight, 1), tf.reduce_sum(weight, 1))


def _MeanSqrtLen(hidden: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
  return _Mean(hidden, mask) * tf.sqrt(tf.reduce_sum(mask, 1))


def _WeightedMean(hidden: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
  return _Mean(hidden, mask * _Positions(mask))


def _Max(hidden: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
  return tf.reduce_max(tf.where(mask > 0, hidden, hidden.dtype.min), 1)


def _First(hidden: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
  return _Mean(hidden, mask * tf.cast(tf.cumsum(mask, 1) == 1, mask.dtype))


def _Last(hidden: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
  return _Mean(hidden, mask * tf.cast(tf.cumsum(mask, 1, reverse=True) == 1, mask.dtype))


def _Positions(mask: tf.Tensor) -> tf.Tensor:
  """Counts the tokens from 1."""
  return tf.cumsum(tf.ones_like(mask), 1)


# Each maps [B, T, D] vectors, and a [B, T, 1] mask of those that count, to [B, D].
MODES: dict[str, Callable[[tf.Tensor, tf.Tensor], tf.Tensor]] = {
  'mean': _Mean,
  'max': _Max,
  'first': _First,
  'last': _Last,
  'mean_sqrt_len': _MeanSqrtLen,
  'weighted_mean': _WeightedMean,
}


class Dense(base_layer.BaseLayer):
  """A projection and an activation, to which the input may be added."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'input_dim',
      0,
      'The size of the inputs, D. The task sets this.',
      validator=checks.POSITIVE_INT,
    )
    p.Define('output_dim', 0, 'The size of the outputs, E.', validator=checks.POSITIVE_INT)
    p.Define('activation', 'TANH', 'The name of the activation.', validator=activations.KNOWN)
    p.Define('has_bias', True, 'Adds a learned bias.')
    p.Define(
      'residual', False, 'Adds the input to the output, through a projection if their sizes differ.'
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    proj = layers.FCLayer.Params().Set(input_dim=p.input_dim, output_dim=p.output_dim)
    self.CreateChild('proj', proj.Copy().Set(activation=p.activation, has_bias=p.has_bias))
    if p.residual and p.input_dim != p.output_dim:
      self.CreateChild('shortcut', proj.Copy().Set(activation='NONE', has_bias=False))

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Maps [B, D] to [B, E]."""
    inputs = self._CastToFPropDtype(inputs)
    outputs = self.proj.FProp(theta.proj, inputs)
    if 'shortcut' in self.children:
      return outputs + self.shortcut.FProp(theta.shortcut, inputs)
    return outputs + inputs if self.params.residual else outputs


class Normalize(base_layer.BaseLayer):
  """Scales each vector to length 1."""

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Maps [B, D] to [B, D]."""
    return tf.math.l2_normalize(kernels.Widen(inputs), axis=-1)
