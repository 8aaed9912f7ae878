"""The parts of attention that have weights: projections to and from heads, and the query scale."""

import math
from typing import Self

import tensorflow as tf

from zoo.core import base_layer, hyperparams
from zoo.core.config import checks
from zoo.core.graph import kernels, products, shapes, weights
from zoo.core.nested_map import NestedMap


class MultiHeadedProjectionLayer(base_layer.BaseLayer):
  """Maps [..., D] to [..., N, H], or back. Either way `w` is [D, N, H]."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'The model dimension, D.', validator=checks.POSITIVE_INT)
    p.Define('num_heads', 0, 'The number of heads, N.', validator=checks.POSITIVE_INT)
    p.Define('dim_per_head', 0, 'The size of each head, H.', validator=checks.POSITIVE_INT)
    p.Define(
      'is_output_projection',
      False,
      'Maps from the heads to the model dimension, rather than to the heads.',
    )
    p.Define('use_bias', True, 'Adds a learned bias.')
    p.Define(
      'init_as_matrix',
      False,
      'Initializes the weights as a [D, N * H] matrix. Lingvo takes the fan-in and fan-out from '
      '[D, N, H], which gives far smaller weights.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    heads = [p.num_heads, p.dim_per_head]
    width = math.prod(heads)
    matrix = [width, p.input_dim] if p.is_output_projection else [p.input_dim, width]
    w = weights.WeightParams([p.input_dim, *heads], p.params_init, p.dtype)
    self.CreateVariable('w', w, init_shape=matrix if p.init_as_matrix else None)
    if p.use_bias:
      shape = [p.input_dim] if p.is_output_projection else heads
      self.CreateVariable(
        'b', weights.WeightParams(shape, weights.WeightInit.Constant(0.0), p.dtype)
      )

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Maps [..., D] to [..., N, H] or, with `is_output_projection`, [..., N, H] to [..., D]."""
    p = self.params
    back, heads = p.is_output_projection, [p.num_heads, p.dim_per_head]
    leading = shapes.GetShape(inputs)[: -2 if back else -1]
    flat = tf.reshape(
      self._CastToFPropDtype(inputs), [-1, math.prod(heads) if back else p.input_dim]
    )
    b = tf.reshape(theta.b, [-1]) if p.use_bias else None
    outputs = products.Affine(flat, theta.w, b, transpose_w=back)
    return tf.reshape(outputs, [*leading, *([p.input_dim] if back else heads)])


class PerDimScaleLayer(base_layer.BaseLayer):
  """Multiplies each feature by a learned positive factor that starts at 1 / sqrt(dim)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('dim', 0, 'The size of the last axis.', validator=checks.POSITIVE_INT)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    zeros = weights.WeightInit.Constant(0.0)
    self.CreateVariable('per_dim_scale', weights.WeightParams([p.dim], zeros, p.dtype))

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Scales [..., dim] inputs, and returns the same shape."""
    learned = tf.nn.softplus(kernels.Widen(theta.per_dim_scale))
    scale = learned / (math.log(2) * self.params.dim**0.5)
    return kernels.Scale(self._CastToFPropDtype(inputs), scale)
