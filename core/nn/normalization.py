"""Layer, RMS and batch normalization. Their statistics are float32 in any precision."""

from typing import Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams, tshape
from zoo.core.config import checks
from zoo.core.graph import kernels, step_context, weights
from zoo.core.graph.paddings import ApplyPadding
from zoo.core.nested_map import NestedMap

_BATCH_NORM_EPSILON = 1e-3


def _Vector(dim: int, value: float, dtype: tf.DType) -> hyperparams.Params:
  init = weights.WeightInit.Constant(value)
  return weights.WeightParams([dim], init, dtype, [weights.SKIP_LP_REGULARIZATION])


class LayerNorm(base_layer.BaseLayer):
  """Normalizes the last axis. Without `center` and `bias` it is RMS norm."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'The size of the last axis, D.', validator=checks.POSITIVE_INT)
    p.Define(
      'epsilon',
      1e-6,
      'A small number that is added to the variance.',
      validator=checks.NON_NEGATIVE,
      fixed=True,
    )
    p.Define(
      'direct_scale',
      False,
      'Multiplies by a learned scale that starts at 1, rather than by 1 + a scale that starts at '
      '0.',
    )
    p.Define('center', True, 'Subtracts the mean before normalizing.')
    p.Define('bias', True, 'Adds a learned bias.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.CreateVariable('scale', _Vector(p.input_dim, float(p.direct_scale), p.dtype))
    if p.bias:
      self.CreateVariable('bias', _Vector(p.input_dim, 0.0, p.dtype))

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Normalizes [..., D] inputs over their last axis, and returns [..., D]."""
    p = self.params
    scale = kernels.Widen(theta.scale) if p.direct_scale else 1 + kernels.Widen(theta.scale)
    outputs = kernels.Normalize(tf.cast(inputs, scale.dtype), scale, p.epsilon, p.center)
    if p.bias:
      bias = kernels.Widen(theta.bias)
      outputs = tf.nn.bias_add(outputs, bias) if outputs.shape.rank > 1 else outputs + bias
    return self._CastToFPropDtype(outputs)

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, inputs: tshape.Shape) -> NestedMap:
    return NestedMap(flops=inputs.size * 10, out_shapes=(inputs,))


class BatchNormLayer(base_layer.BaseLayer):
  """Batch normalization over the unpadded positions. In eval mode it uses moving averages."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('dim', 0, 'The size of the last axis, D.', validator=checks.POSITIVE_INT)
    p.Define(
      'decay', 0.999, 'The decay of the moving mean and variance.', validator=checks.FRACTION
    )
    p.Define(
      'gamma_one_init', False, 'Multiplies by a gamma that starts at 1, rather than by 1 + gamma.'
    )
    p.Define(
      'gamma_zero_init', False, 'Multiplies by a gamma that starts at 0, rather than by 1 + gamma.'
    )
    p.Define('set_padded_output_to_zero', True, 'Zeroes the outputs at padded positions.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if p.gamma_one_init and p.gamma_zero_init:
      raise errors.BadValueError(f'{self.path}: set gamma_one_init or gamma_zero_init, not both.')
    self.CreateVariable('beta', _Vector(p.dim, 0.0, p.dtype))
    self.CreateVariable('gamma', _Vector(p.dim, float(p.gamma_one_init), p.dtype))
    self.CreateVariable('moving_mean', _Vector(p.dim, 0.0, p.dtype), trainable=False)
    self.CreateVariable('moving_variance', _Vector(p.dim, 1.0, p.dtype), trainable=False)

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> tf.Tensor:
    """Normalizes each feature. In training it also updates the moving averages.

    Args:
      theta: The layer's weights.
      inputs: [..., D] values.
      paddings: [..., 1] or a shape that broadcasts to it, or None. Padded positions are left out of
        the statistics.

    Returns:
      The [..., D] outputs.
    """
    p = self.params
    theta = theta.Transform(kernels.Widen)
    inputs = tf.cast(inputs, theta.gamma.dtype)
    mean, variance = theta.moving_mean, theta.moving_variance
    if not self.do_eval:
      mean, variance = self._Moments(inputs, paddings)
      for moving, now in ((self.vars.moving_mean, mean), (self.vars.moving_variance, variance)):
        step_context.AddToVariable(moving, (1 - p.decay) * (tf.cast(now, moving.dtype) - moving))
    gamma = theta.gamma if p.gamma_one_init or p.gamma_zero_init else 1 + theta.gamma
    outputs = (inputs - mean) * (tf.math.rsqrt(variance + _BATCH_NORM_EPSILON) * gamma) + theta.beta
    if paddings is not None and p.set_padded_output_to_zero:
      outputs = ApplyPadding(paddings, outputs)
    return self._CastToFPropDtype(outputs)

  @staticmethod
  def _Moments(inputs: tf.Tensor, paddings: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
    axes = list(range(inputs.shape.rank - 1))
    real = tf.ones_like(inputs[..., :1])
    if paddings is not None:
      real = ApplyPadding(paddings, real)
    count = tf.maximum(tf.reduce_sum(real), 1)
    mean = tf.reduce_sum(inputs * real, axes) / count
    return mean, tf.reduce_sum(tf.square(inputs - mean) * real, axes) / count

  @classmethod
  def FPropMeta(
    cls, p: hyperparams.Params, inputs: tshape.Shape, paddings: tshape.Shape | None = None
  ) -> NestedMap:
    return NestedMap(flops=inputs.size * 10, out_shapes=(inputs,))
