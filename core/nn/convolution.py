"""Convolution and pooling over [B, T, F, C] inputs whose time axis may be padded."""

import functools
from collections.abc import Sequence
from typing import Self

import tensorflow as tf

from zoo.core import activations, base_layer, errors, hyperparams
from zoo.core.config import checks, tree
from zoo.core.graph import kernels, products, weights
from zoo.core.graph.paddings import ApplyPadding
from zoo.core.nested_map import NestedMap
from zoo.core.nn.normalization import BatchNormLayer


def Sizes(count: int) -> tree.Validator:
  return checks.That(lambda sizes: len(sizes) == count and min(sizes) > 0, f'{count} sizes above 0')


def OutputPaddings(paddings: tf.Tensor, window: int, stride: int, algorithm: str) -> tf.Tensor:
  """An output frame is padded if any frame in its window is."""
  if stride == 1 and algorithm == 'SAME':
    return paddings
  if algorithm == 'SAME':
    paddings = tf.pad(paddings, [[0, 0], [0, -tf.shape(paddings)[1] % stride]], constant_values=1)
  return tf.nn.max_pool1d(paddings[:, :, None], window, stride, algorithm)[:, :, 0]


def _WindowCount(size: int | None, window: int, stride: int, algorithm: str) -> int | None:
  return size and -(-(size if algorithm == 'SAME' else size - window + 1) // stride)


class Conv2DLayer(base_layer.BaseLayer):
  """A convolution with SAME padding, then a bias or batch norm, then an activation."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'filter_shape',
      (0, 0, 0, 0),
      "The filter's size: (time, frequency, input channels, output channels).",
      validator=Sizes(4),
    )
    p.Define('filter_stride', (0, 0), 'The strides in (time, frequency).', validator=Sizes(2))
    p.Define('dilation_rate', (1, 1), 'The dilations in (time, frequency).', validator=Sizes(2))
    p.Define(
      'activation',
      'RELU',
      'The name of the activation. A GLU doubles the number of filters.',
      validator=activations.KNOWN,
    )
    p.Define('batch_norm', True, 'Applies batch norm after the convolution.')
    p.Define(
      'bn_decay', 0.999, "The decay of batch norm's moving averages.", validator=checks.FRACTION
    )
    p.Define('bias', False, 'Adds a learned bias.')
    p.Define(
      'causal_convolution',
      False,
      'Lets each output frame see only its own input frame and earlier ones.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if p.batch_norm and p.bias:
      raise errors.BadValueError(f'{self.path}: set batch_norm or bias, not both.')
    if p.causal_convolution and p.filter_shape[1] != 1:
      raise errors.BadValueError(f'{self.path}: a causal filter must have a frequency size of 1.')
    if max(p.dilation_rate) > 1 and max(p.filter_stride) > 1:
      raise errors.BadValueError(f'{self.path}: a dilated filter must have a stride of 1.')
    channels = p.filter_shape[3] * activations.DimMultiplier(p.activation)
    shape = [*p.filter_shape[:3], channels]
    self.CreateVariable('w', weights.WeightParams(shape, p.params_init, p.dtype))
    if p.bias:
      zeros = weights.WeightInit.Constant(0.0)
      self.CreateVariable('b', weights.WeightParams([channels], zeros, p.dtype))
    if p.batch_norm:
      norm = BatchNormLayer.Params().Set(dim=channels, decay=p.bn_decay)
      self.CreateChild('bn', norm, scoped=False)

  def OutShape(self, in_shape: Sequence[int | None]) -> list[int | None]:
    """Returns the shape of the outputs for inputs of shape [B, T, F, C]. A size may be None."""
    p, (batch, *sizes, _) = self.params, in_shape
    counts = [
      _WindowCount(n, 1, step, 'SAME') for n, step in zip(sizes, p.filter_stride, strict=True)
    ]
    return [batch, *counts, p.filter_shape[3]]

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> tuple[tf.Tensor, tf.Tensor | None]:
    """Convolves a batch.

    Args:
      theta: The layer's weights.
      inputs: [B, T, F, C] values: time, frequency and channels, or height, width and channels.
      paddings: [B, T], or None if no frame is padded.

    Returns:
      The outputs, of shape `OutShape` and 0 at padded frames, and their paddings or None.
    """
    p = self.params
    x, frame_paddings = self._CastToFPropDtype(inputs), None
    if paddings is not None:
      x = ApplyPadding(paddings[:, :, None, None], x)
      paddings = OutputPaddings(paddings, p.filter_stride[0], p.filter_stride[0], 'SAME')
      frame_paddings = paddings[:, :, None, None]
    if p.causal_convolution:
      x = tf.pad(x, [[0, 0], [(p.filter_shape[0] - 1) * p.dilation_rate[0], 0], [0, 0], [0, 0]])
    convolve = functools.partial(
      tf.nn.convolution,
      strides=list(p.filter_stride),
      padding='VALID' if p.causal_convolution else 'SAME',
      dilations=list(p.dilation_rate),
    )
    x = products.Natively(convolve, x, theta.w)
    if p.bias:
      x = kernels.AddBias(x, theta.b)
    if p.batch_norm:
      x = self.bn.FProp(theta.bn, x, frame_paddings)
    x = activations.Apply(p.activation, x)
    return (x if paddings is None else ApplyPadding(frame_paddings, x)), paddings


class PoolingLayer(base_layer.BaseLayer):
  """Max or average pooling.

  As in Lingvo, an average sums padded frames too but divides by the unpadded share, so zero them
  first.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('window_shape', (0, 0), "The window's size in (time, frequency).", validator=Sizes(2))
    p.Define('window_stride', (0, 0), 'The strides in (time, frequency).', validator=Sizes(2))
    p.Define(
      'pooling_type',
      'MAX',
      'The kind of pooling: MAX or AVG.',
      validator=checks.OneOf(('MAX', 'AVG')),
    )
    p.Define(
      'padding_algorithm',
      'SAME',
      'How the edges are padded: SAME or VALID, as in TensorFlow.',
      validator=checks.OneOf(('SAME', 'VALID')),
    )
    return p

  def OutShape(self, in_shape: Sequence[int | None]) -> list[int | None]:
    """Returns the shape of the outputs for inputs of shape [B, T, F, C]. A size may be None."""
    p, (batch, *sizes, channels) = self.params, in_shape
    axes = zip(sizes, p.window_shape, p.window_stride, strict=True)
    return [batch, *(_WindowCount(*axis, p.padding_algorithm) for axis in axes), channels]

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
    """Pools a batch.

    Args:
      theta: Unused, since the layer has no weights.
      inputs: [B, T, F, C] values.
      paddings: [B, T], or None if no frame is padded.

    Returns:
      The outputs, of shape `OutShape`. Given paddings, it returns (outputs, their paddings).
    """
    p = self.params
    pool = tf.nn.max_pool2d if p.pooling_type == 'MAX' else tf.nn.avg_pool2d
    x = tf.convert_to_tensor(self._CastToFPropDtype(inputs))
    if paddings is not None and p.pooling_type == 'MAX':
      x = ApplyPadding(paddings[:, :, None, None], x, x.dtype.min)
    x = pool(x, list(p.window_shape), list(p.window_stride), p.padding_algorithm)
    if paddings is None:
      return x
    in_time = p.window_shape[0], p.window_stride[0], p.padding_algorithm
    if p.pooling_type == 'AVG':
      real_share = tf.nn.avg_pool1d(1 - tf.cast(paddings, x.dtype)[:, :, None], *in_time)
      x = tf.math.divide_no_nan(x, real_share[..., None])
    paddings = OutputPaddings(paddings, *in_time)
    return ApplyPadding(paddings[:, :, None, None], x), paddings
