"""Dropout."""

from typing import Self

import tensorflow as tf

from zoo.core import base_layer, hyperparams, tshape
from zoo.core.config import checks
from zoo.core.graph import kernels, shapes
from zoo.core.nested_map import NestedMap


class DropoutLayer(base_layer.BaseLayer):
  """Zeroes random elements while training, and scales the rest to keep the mean."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'keep_prob',
      1.0,
      'The probability that an element is kept.',
      validator=checks.ABOVE_ZERO_TO_ONE,
    )
    p.Define(
      'noise_shape',
      None,
      'The shape of the dropout mask, which is broadcast to the inputs; None for theirs.',
    )
    p.Define('noise_shape_broadcast_dims', None, 'The axes along which the dropout mask is shared.')
    p.Define('dropout_at_eval', False, 'Applies dropout in eval mode too.')
    return p

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Returns `inputs`, of any shape, after dropout. In eval mode they are unchanged."""
    p = self.params
    if p.keep_prob == 1 or (self.do_eval and not p.dropout_at_eval):
      return inputs
    inputs = tf.convert_to_tensor(inputs)
    noise_shape = p.noise_shape
    if p.noise_shape_broadcast_dims:
      noise_shape = list(noise_shape or shapes.GetShape(inputs))
      for axis in p.noise_shape_broadcast_dims:
        noise_shape[axis] = 1
    return kernels.Dropout(inputs, p.keep_prob, self.DrawSeed(), noise_shape)

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, inputs: tshape.Shape) -> NestedMap:
    return NestedMap(flops=inputs.size * 10 if p.keep_prob < 1 else 0, out_shapes=(inputs,))
