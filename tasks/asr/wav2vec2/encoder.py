"""The encoder of wav2vec 2.0."""

import math
from typing import Self

import tensorflow as tf

from zoo.core import activations, base_layer, errors, hyperparams, layers, nn
from zoo.core.config import checks
from zoo.core.graph import kernels, products, weights
from zoo.core.graph.paddings import ApplyPadding
from zoo.core.nested_map import NestedMap
from zoo.core.transformer.trunk import TransformerTrunk
from zoo.tasks.asr.hub.convolution import Stacked
from zoo.tasks.asr.wav2vec2.features import FeatureEncoder

_MOST_TAPS = 16


class PositionalConvolution(base_layer.BaseLayer):
  """A wide convolution in groups, whose output tells a Transformer the order of the frames.

  Its filter is weight-normalized: each tap is a `direction`, scaled to the length `magnitude`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('dim', 0, 'The size of the inputs and the outputs, D.', validator=checks.POSITIVE_INT)
    p.Define(
      'kernel_size',
      128,
      'The number of frames that the filter spans.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'num_conv_groups',
      16,
      'The number of groups of channels, each of which is convolved by itself.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'activation',
      'GELU',
      'The name of the activation after the convolution.',
      validator=activations.KNOWN,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, constant = self.params, weights.WeightInit.Constant
    if p.dim % p.num_conv_groups:
      raise errors.BadValueError(
        f'{self.path}: num_conv_groups ({p.num_conv_groups}) must divide {p.dim}.'
      )
    shape = [p.kernel_size, p.dim // p.num_conv_groups, p.dim]
    self.CreateVariable('direction', weights.WeightParams(shape, p.params_init, p.dtype))
    self.CreateVariable('magnitude', weights.WeightParams(shape[:1], constant(1.0), p.dtype))
    self.CreateVariable('b', weights.WeightParams([p.dim], constant(0.0), p.dtype))

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor) -> tf.Tensor:
    """Maps [B, T, D] and [B, T] paddings to [B, T, D]."""
    p, direction = self.params, kernels.Widen(theta.direction)
    norms = tf.sqrt(tf.reduce_sum(tf.square(direction), axis=[1, 2]))
    scales = kernels.Widen(theta.magnitude) / norms
    filters = self._CastToFPropDtype(direction * scales[:, None, None])
    margins = [[0, 0], [p.kernel_size // 2, (p.kernel_size - 1) // 2], [0, 0]]
    padded = tf.pad(ApplyPadding(paddings[..., None], self._CastToFPropDtype(inputs)), margins)
    outputs = _ConvolveInGroups(padded, filters, p.num_conv_groups)
    return activations.Apply(p.activation, kernels.AddBias(outputs, theta.b))


def _ConvolveInGroups(inputs: tf.Tensor, filters: tf.Tensor, groups: int) -> tf.Tensor:
  """Maps [B, T + K - 1, D] to [B, T, D], with [K, D / groups, D] filters.

  For so wide a filter, TensorFlow's convolution is hundreds of times slower than a matrix product
  on some processors. The filter is cut into blocks of taps, as stacking all K frames would take K
  times the memory of the inputs.
  """
  size, width, dim = filters.shape
  taps = math.gcd(size, _MOST_TAPS)
  blocks, rows, length = size // taps, tf.shape(inputs)[0], tf.shape(inputs)[1] - size + 1
  by_group = tf.transpose(tf.reshape(inputs, [rows, -1, groups, width]), [2, 0, 1, 3])
  frames = tf.reshape(Stacked(by_group, taps), [groups, -1, taps * width])
  matrices = tf.transpose(tf.reshape(filters, [blocks, taps * width, groups, width]), [2, 1, 0, 3])
  matrices = tf.reshape(matrices, [groups, taps * width, blocks * width])
  parts = products.MatMul(frames, matrices)
  parts = tf.reshape(parts, [groups, rows, length + size - taps, blocks, width])
  total = tf.add_n([parts[:, :, i * taps : i * taps + length, i] for i in range(blocks)])
  return tf.reshape(tf.transpose(total, [1, 2, 0, 3]), [rows, length, dim])


class Wav2Vec2Encoder(nn.Encoder):
  """Convolutions over the waveform, a projection, convolutional positions and a Transformer."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'input_dim', 1, 'The number of channels of the waveform.', validator=checks.POSITIVE_INT
    )
    p.Define(
      'features',
      FeatureEncoder.Params(),
      'The params of the convolutions that map samples to frames.',
    )
    p.Define(
      'norm_tpl',
      layers.LayerNorm.Params(),
      'The template of the norm of the frames, before their projection to the model dimension.',
    )
    p.Define(
      'dropout_prob',
      0.0,
      'The dropout rate after the frames are projected to the model dimension.',
      validator=checks.BELOW_ONE,
    )
    p.Define(
      'position_tpl',
      PositionalConvolution.Params(),
      'The template of the convolution that gives the frames their position embeddings.',
    )
    p.Define('trunk', TransformerTrunk.Params(), 'The params of the Transformer.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, dim = self.params, self.OutputDim()
    self.CreateChild('features', p.features.Copy().Set(input_dim=p.input_dim))
    channels = self.features.output_dim
    self.CreateChild('norm', p.norm_tpl.Copy().Set(input_dim=channels))
    proj = layers.FCLayer.Params().Set(input_dim=channels, output_dim=dim, activation='NONE')
    self.CreateChild('proj', proj)
    self.CreateChild('dropout', layers.DropoutLayer.Params().Set(keep_prob=1 - p.dropout_prob))
    self.CreateChild('position', p.position_tpl.Copy().Set(dim=dim))
    self.CreateChild('trunk', p.trunk)

  def OutputDim(self) -> int:
    return self.params.trunk.stack.mdl_dim

  def Encode(self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor) -> nn.Encoded:
    """Maps [B, samples, 1] to [B, T, D]. No row's vectors depend on its padding."""
    x, paddings = self.features.FProp(theta.features, inputs, paddings)
    x = self.proj.FProp(theta.proj, self.norm.FProp(theta.norm, x))
    x = self.dropout.FProp(theta.dropout, x)
    x += self.position.FProp(theta.position, x, paddings)
    return self.trunk.Encode(theta.trunk, x, paddings)
