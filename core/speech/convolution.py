"""Convolutions and pooling over [B, T, F, C] inputs, which never read a padded frame."""

import functools
from collections.abc import Sequence
from typing import Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams
from zoo.core.config import checks
from zoo.core.graph import kernels, products, structures, weights
from zoo.core.graph.paddings import ApplyPadding
from zoo.core.nested_map import NestedMap
from zoo.core.nn import convolution


def _WithoutPadded(x: tf.Tensor, paddings: tf.Tensor) -> tf.Tensor:
  # On a CPU, a product is several times faster than a selection.
  return ApplyPadding(paddings[:, :, None, None], x, use_select=False)


class Conv2DLayerWithPadding(base_layer.BaseLayer):
  """A convolution with SAME padding, and perhaps a bias.

  As in Lingvo, where the windows of a strided filter fall depends on the length of the batch. Those
  of the causal layers do not.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'filter_shape',
      (0, 0, 0, 0),
      "The filter's size: (time, frequency, input channels, output channels). For a depthwise "
      'filter, the last is the outputs for each input channel.',
      validator=convolution.Sizes(4),
    )
    p.Define(
      'filter_stride', (1, 1), 'The strides in (time, frequency).', validator=convolution.Sizes(2)
    )
    p.Define(
      'dilation_rate', (1, 1), 'The dilations in (time, frequency).', validator=convolution.Sizes(2)
    )
    p.Define('bias', False, 'Adds a learned bias.')
    p.Define('bias_init', weights.WeightInit.Constant(0.0), 'The initializer of the bias.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if max(p.dilation_rate) > 1 and max(p.filter_stride) > 1:
      raise errors.BadValueError(f'{self.path}: a dilated filter must have a stride of 1.')
    self.CreateVariable('w', weights.WeightParams(p.filter_shape, p.params_init, p.dtype))
    if p.bias:
      self.CreateVariable('b', weights.WeightParams([self.OutputChannels(p)], p.bias_init, p.dtype))

  @classmethod
  def OutputChannels(cls, p: hyperparams.Params) -> int:
    """Returns the number of output channels of a layer with the params `p`."""
    return p.filter_shape[3]

  def OutShape(self, in_shape: Sequence[int | None]) -> list[int | None]:
    """Returns the shape of the outputs for inputs of shape [B, T, F, C]. A size may be None."""
    p, (batch, *sizes, _) = self.params, in_shape
    counts = [n and -(-n // step) for n, step in zip(sizes, p.filter_stride, strict=True)]
    return [batch, *counts, self.OutputChannels(p)]

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Convolves a batch, reading padded frames as zeros.

    Args:
      theta: The layer's weights.
      inputs: [B, T, F, C] values: frames, frequency bins and channels.
      paddings: Their [B, T] paddings.

    Returns:
      The outputs, of shape `OutShape`, and their paddings.
    """
    x = _WithoutPadded(self._CastToFPropDtype(inputs), paddings)
    return self._Filter(theta, x, 'SAME'), self._OutputPaddings(paddings)

  def _Filter(self, theta: NestedMap, x: tf.Tensor, padding: str) -> tf.Tensor:
    x = products.Natively(functools.partial(self._Convolve, padding=padding), x, theta.w)
    return kernels.AddBias(x, theta.b) if self.params.bias else x

  def _Convolve(self, x: tf.Tensor, w: tf.Tensor, padding: str) -> tf.Tensor:
    p = self.params
    return tf.nn.convolution(x, w, list(p.filter_stride), padding, dilations=list(p.dilation_rate))

  def _OutputPaddings(self, paddings: tf.Tensor) -> tf.Tensor:
    stride = self.params.filter_stride[0]
    return convolution.OutputPaddings(paddings, stride, stride, 'SAME')


class CausalConv2DLayerWithPadding(Conv2DLayerWithPadding):
  """A convolution whose output at a frame depends on no later one, so that it can stream."""

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    x = _WithoutPadded(self._CastToFPropDtype(inputs), paddings)
    x = tf.pad(x, [[0, 0], [self._Reach(0), 0], self._FrequencyPadding(x), [0, 0]])
    return self._Filter(theta, x, 'VALID'), self._OutputPaddings(paddings)

  def zero_state(self, batch_size: tf.Tensor | int, num_bins: int = 1) -> NestedMap:
    """Returns the state before the first frame of a stream whose F is `num_bins`."""
    shape = [batch_size, self._Reach(0), num_bins, self.params.filter_shape[2]]
    return NestedMap(context=tf.zeros(shape, structures.FPropDtype(self.params)))

  def StreamStep(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor, state0: NestedMap
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Convolves the next frames of a stream, with the results that `FProp` would give.

    Args:
      theta: The layer's weights.
      inputs: [B, T, F, C] values, where T is a multiple of the stride in time.
      paddings: Their [B, T] paddings.
      state0: The state from `zero_state`, or from the call before.

    Returns:
      The outputs, their paddings, and the next state.
    """
    new = _WithoutPadded(self._CastToFPropDtype(inputs), paddings)
    x = tf.concat([state0.context, new], axis=1)
    state = NestedMap(context=tf.ensure_shape(x[:, tf.shape(new)[1] :], state0.context.shape))
    x = tf.pad(x, [[0, 0], [0, 0], self._FrequencyPadding(x), [0, 0]])
    return self._Filter(theta, x, 'VALID'), self._OutputPaddings(paddings), state

  def _Reach(self, axis: int) -> int:
    return (self.params.filter_shape[axis] - 1) * self.params.dilation_rate[axis]

  def _FrequencyPadding(self, x: tf.Tensor) -> list[int]:
    """What SAME would add."""
    total = max(self._Reach(1) - (x.shape[2] - 1) % self.params.filter_stride[1], 0)
    return [total // 2, total - total // 2]


class DepthwiseConv2DLayer(Conv2DLayerWithPadding):
  """A convolution that filters each channel by itself."""

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if len(set(self.params.filter_stride)) > 1:
      raise errors.NotSupportedError(f'{self.path}: the two strides must be equal.')

  @classmethod
  def OutputChannels(cls, p: hyperparams.Params) -> int:
    return p.filter_shape[2] * p.filter_shape[3]

  def _Convolve(self, x: tf.Tensor, w: tf.Tensor, padding: str) -> tf.Tensor:
    p = self.params
    strides = [1, *p.filter_stride, 1]
    return tf.nn.depthwise_conv2d(x, w, strides, padding, dilations=list(p.dilation_rate))


class CausalDepthwiseConv2DLayer(CausalConv2DLayerWithPadding, DepthwiseConv2DLayer):
  """A depthwise convolution that can stream."""


class GlobalPoolingLayer(base_layer.BaseLayer):
  """Pools each channel over all frequencies and unpadded frames."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'pooling_type',
      'MAX',
      'The kind of pooling: MAX or AVG.',
      validator=checks.OneOf(('MAX', 'AVG')),
    )
    return p

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None
  ) -> tuple[tf.Tensor, tf.Tensor | None]:
    """Maps [B, T, F, C] inputs and [B, T] paddings to [B, 1, 1, C] outputs and [B, 1] paddings.

    If the paddings are None, so are those of the result.
    """
    x = kernels.Widen(self._CastToFPropDtype(inputs))
    padded = tf.zeros(tf.shape(x)[:2]) if paddings is None else paddings
    padded = tf.cast(padded, x.dtype)[:, :, None, None]
    if self.params.pooling_type == 'MAX':
      pooled = tf.reduce_max(ApplyPadding(padded, x, x.dtype.min), [1, 2], keepdims=True)
    else:
      total = tf.reduce_sum(tf.reduce_mean(ApplyPadding(padded, x), 2, True), 1, True)
      pooled = total / tf.maximum(tf.reduce_sum(1 - padded, 1, True), 1)
    pooled = self._CastToFPropDtype(ApplyPadding(tf.reduce_min(padded, 1, True), pooled))
    return pooled, None if paddings is None else tf.reduce_min(paddings, 1, keepdims=True)
