"""Residual networks (He et al., 2016), for weights that were trained elsewhere."""

from collections.abc import Sequence
from typing import Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams
from zoo.core.config import checks
from zoo.core.graph import kernels, products, weights
from zoo.core.nested_map import NestedMap
from zoo.core.nn.convolution import Sizes
from zoo.tasks.image.encoders import ImageEncoder

_BOTTLENECK_NARROWING = 4
_COUNTS = checks.That(
  lambda x: isinstance(x, list | tuple) and x and all(type(n) is int and n > 0 for n in x),
  'a list of whole numbers above 0',
)


class NormalizedConvolution(base_layer.BaseLayer):
  """A convolution, then batch norm by stored statistics, which training leaves as they are.

  A small batch would estimate them poorly. Unlike `Conv2DLayer`, it pads both sides alike at any
  stride.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'filter_shape',
      (0, 0, 0, 0),
      "The filter's size: (height, width, input channels, output channels).",
      validator=Sizes(4),
    )
    p.Define('stride', 1, 'The stride, in both height and width.', validator=checks.POSITIVE_INT)
    p.Define(
      'epsilon',
      1e-5,
      'A small number that batch norm adds to the variance.',
      validator=checks.POSITIVE,
      fixed=True,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params

    def Vector(value: float) -> hyperparams.Params:
      init = weights.WeightInit.Constant(value)
      shape = [p.filter_shape[-1]]
      return weights.WeightParams(shape, init, p.dtype, [weights.SKIP_LP_REGULARIZATION])

    self.CreateVariable('w', weights.WeightParams(list(p.filter_shape), p.params_init, p.dtype))
    self.CreateVariable('scale', Vector(1.0))
    self.CreateVariable('bias', Vector(0.0))
    self.CreateVariable('mean', Vector(0.0), trainable=False)
    self.CreateVariable('variance', Vector(1.0), trainable=False)

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Maps [B, H, W, inputs] to [B, H / stride, W / stride, outputs]."""
    p, theta = self.params, theta.Transform(kernels.Widen)
    # The norm is affine, and folding it into the filters is cheaper than applying it to the maps.
    gain = theta.scale * tf.math.rsqrt(theta.variance + p.epsilon)
    w, b = map(self._CastToFPropDtype, (theta.w * gain, theta.bias - theta.mean * gain))
    padding = [[0, 0], *([size // 2] * 2 for size in p.filter_shape[:2]), [0, 0]]
    outputs = products.Natively(
      lambda x, w: tf.nn.conv2d(x, w, p.stride, padding), self._CastToFPropDtype(inputs), w
    )
    return kernels.AddBias(outputs, b)


class BasicBlock(base_layer.BaseLayer):
  """Adds two 3 by 3 convolutions to its input, which is projected if its shape changes."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'The number of input channels.', validator=checks.POSITIVE_INT)
    p.Define('output_dim', 0, 'The number of output channels.', validator=checks.POSITIVE_INT)
    p.Define('stride', 1, 'The stride, in both height and width.', validator=checks.POSITIVE_INT)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.CreateChildren('branch', self._Branch())
    if p.input_dim != p.output_dim or p.stride > 1:
      self.CreateChild('shortcut', _Convolution(1, p.input_dim, p.output_dim, p.stride))

  def _Branch(self) -> Sequence[hyperparams.Params]:
    p = self.params
    return [
      _Convolution(3, p.input_dim, p.output_dim, p.stride),
      _Convolution(3, p.output_dim, p.output_dim),
    ]

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Maps [B, H, W, input_dim] to [B, H / stride, W / stride, output_dim]."""
    x = skip = self._CastToFPropDtype(inputs)
    for i, convolution in enumerate(self.branch):
      x = convolution.FProp(theta.branch[i], tf.nn.relu(x) if i else x)
    if 'shortcut' in self.children:
      skip = self.shortcut.FProp(theta.shortcut, skip)
    return tf.nn.relu(x + skip)


class BottleneckBlock(BasicBlock):
  """A block whose one 3 by 3 convolution has a quarter of the channels."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'stride_first',
      False,
      "Applies the stride in the block's first convolution, rather than in its second.",
    )
    return p

  def _Branch(self) -> Sequence[hyperparams.Params]:
    p = self.params
    narrow = p.output_dim // _BOTTLENECK_NARROWING
    first, second = (p.stride, 1) if p.stride_first else (1, p.stride)
    return [
      _Convolution(1, p.input_dim, narrow, first),
      _Convolution(3, narrow, narrow, second),
      _Convolution(1, narrow, p.output_dim),
    ]


class ResNet(ImageEncoder):
  """A stem, stages of residual blocks, and the mean of each channel. The default is ResNet-50."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'stem_dim',
      64,
      'The number of channels of the first convolution.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'stage_dims',
      [256, 512, 1024, 2048],
      'The number of channels of each stage.',
      validator=_COUNTS,
    )
    p.Define('stage_depths', [3, 4, 6, 3], 'The number of blocks in each stage.', validator=_COUNTS)
    p.Define(
      'stride_in_first_stage',
      False,
      'Makes the first stage halve the height and the width, as the others do.',
    )
    p.Define('block_tpl', BottleneckBlock.Params(), 'The template of each residual block.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if len(p.stage_dims) != len(p.stage_depths):
      raise errors.BadValueError(f'{self.path}: stage_dims and stage_depths need as many items.')
    self.CreateChild('stem', _Convolution(7, p.input_shape[2], p.stem_dim, stride=2))
    blocks, channels = [], p.stem_dim
    for stage, (dim, depth) in enumerate(zip(p.stage_dims, p.stage_depths, strict=True)):
      first_stride = 2 if stage or p.stride_in_first_stage else 1
      for stride in [first_stride] + [1] * (depth - 1):
        blocks.append(p.block_tpl.Copy().Set(input_dim=channels, output_dim=dim, stride=stride))
        channels = dim
    self.CreateChildren('blocks', blocks)

  @property
  def output_dim(self) -> int:
    return self.params.stage_dims[-1]

  def FProp(self, theta: NestedMap, images: tf.Tensor) -> tf.Tensor:
    x = tf.nn.relu(self.stem.FProp(theta.stem, images))
    # No value is below zero, so the padding is never the only maximum.
    x = tf.nn.max_pool2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 2, 'VALID')
    for block, block_theta in zip(self.blocks, theta.blocks, strict=True):
      x = block.FProp(block_theta, x)
    return tf.reduce_mean(x, axis=[1, 2])


def _Convolution(size: int, inputs: int, outputs: int, stride: int = 1) -> hyperparams.Params:
  shape = size, size, inputs, outputs
  return NormalizedConvolution.Params().Set(filter_shape=shape, stride=stride)
