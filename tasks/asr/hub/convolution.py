"""Convolution along time, as one matrix product."""

from typing import Self

import tensorflow as tf

from zoo.core import base_layer, hyperparams
from zoo.core.config import checks
from zoo.core.graph import products, weights
from zoo.core.importing.rules import Rule
from zoo.core.nested_map import NestedMap


def Stacked(inputs: tf.Tensor, size: int, stride: int = 1) -> tf.Tensor:
  """Maps [..., T, C] to [..., T', size * C]: each whole run of `size` frames, side by side."""
  starts = tf.maximum(tf.shape(inputs)[-2] - size + 1, 0)
  return tf.concat([inputs[..., i : i + starts : stride, :] for i in range(size)], axis=-1)


class Conv1D(base_layer.BaseLayer):
  """PyTorch's Conv1d. On a CPU, TensorFlow's own convolution is far slower at these shapes."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'The number of input channels, C.', validator=checks.POSITIVE_INT)
    p.Define('output_dim', 0, 'The number of output channels, D.', validator=checks.POSITIVE_INT)
    p.Define(
      'kernel_size', 1, 'The number of frames that the filter spans.', validator=checks.POSITIVE_INT
    )
    p.Define(
      'stride',
      1,
      'The number of frames from one output to the next.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'padding',
      0,
      'The number of frames of zeros that are added at each end.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define('has_bias', True, 'Adds a learned bias.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    shape = [p.kernel_size, 1, p.input_dim, p.output_dim]  # As in Conv2DLayer.
    self.CreateVariable('w', weights.WeightParams(shape, p.params_init, p.dtype))
    if p.has_bias:
      zeros = weights.WeightInit.Constant(0.0)
      self.CreateVariable('b', weights.WeightParams([p.output_dim], zeros, p.dtype))

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Maps [B, T, C] to [B, T', D]."""
    p = self.params
    padded = tf.pad(self._CastToFPropDtype(inputs), [[0, 0], [p.padding, p.padding], [0, 0]])
    frames = Stacked(padded, p.kernel_size, p.stride)
    return products.Affine(frames, tf.reshape(theta.w, [-1, p.output_dim]), theta.get('b'))

  def OutputLengths(self, lengths: tf.Tensor) -> tf.Tensor:
    p = self.params
    return tf.maximum((lengths + 2 * p.padding - p.kernel_size) // p.stride + 1, 0)


def ConvRules(layer: base_layer.BaseLayer, name: str) -> list[Rule]:
  """The rules of a `Conv1D` that PyTorch saved under that name."""
  path = base_layer.ThetaPath(layer)
  rules = [Rule(f'{path}.w', f'{name}.weight', 'o i k -> k 1 i o')]
  if layer.params.has_bias:
    rules.append(Rule(f'{path}.b', f'{name}.bias'))
  return rules
