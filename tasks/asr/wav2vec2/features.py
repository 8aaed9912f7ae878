"""The convolutions with which wav2vec 2.0 reads a waveform."""

from typing import Self

import tensorflow as tf

from zoo.core import activations, base_layer, bn_layers, hyperparams, layers
from zoo.core.config import checks
from zoo.core.graph import kernels, weights
from zoo.core.graph.paddings import LengthsFromPaddings, PaddingsFromLengths
from zoo.core.nested_map import NestedMap
from zoo.tasks.asr import audio
from zoo.tasks.asr.hub.convolution import Conv1D

_EPSILON = 1e-5


class WaveformFrontend(base_layer.BaseLayer):
  """A recognizer's frontend whose one feature is the sample itself, from -1 to 1."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'sample_rate',
      16000.0,
      'The sample rate of the waveforms, in hertz.',
      validator=checks.POSITIVE,
    )
    p.Define('num_bins', 1, 'The number of features of each sample.', validator=checks.OneOf((1,)))
    p.Define(
      'frame_size', 400, 'The fewest samples that the encoder takes.', validator=checks.POSITIVE_INT
    )
    return p

  @property
  def frame_size(self) -> int:
    return self.params.frame_size

  def FProp(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """Maps [B, T] `src_inputs` on the scale of int16 to [B, T, 1, 1], with the same `paddings`."""
    samples = input_batch.src_inputs[:, :, None, None] / audio.FULL_SCALE
    return NestedMap(src_inputs=samples, paddings=input_batch.paddings)


class _ChannelNorm(bn_layers.UtteranceNormLayer):
  """PyTorch's GroupNorm with a group for each channel, over the frames that are not padding."""

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    for name, value in (('scale', 1.0), ('bias', 0.0)):
      init = weights.WeightInit.Constant(value)
      self.CreateVariable(name, weights.WeightParams([p.dim], init, p.dtype))

  def _Rescale(self, theta: NestedMap, unit: tf.Tensor) -> tf.Tensor:
    return kernels.AddBias(unit * kernels.Widen(theta.scale), kernels.Widen(theta.bias))


class FeatureEncoder(base_layer.BaseLayer):
  """Strided convolutions, each followed by any norm and an activation."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 1, 'The number of input channels, C.', validator=checks.POSITIVE_INT)
    p.Define('convs', [], 'The (channels, kernel size, stride) of each convolution.')
    p.Define('has_bias', False, 'Gives the convolutions biases.')
    p.Define(
      'norm',
      'group',
      'The kind of norm: group normalizes the first convolution over time, and layer normalizes '
      'each one over its channels.',
      validator=checks.OneOf(('group', 'layer')),
    )
    p.Define(
      'activation',
      'GELU',
      'The name of the activation after each convolution.',
      validator=activations.KNOWN,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    convs, dim = [], p.input_dim
    for channels, size, stride in p.convs:
      conv = Conv1D.Params().Set(input_dim=dim, output_dim=channels, has_bias=p.has_bias)
      convs.append(conv.Set(kernel_size=size, stride=stride))
      dim = channels
    self.CreateChildren('convs', convs)
    norms: list[hyperparams.Params]
    if p.norm == 'group':
      norms = [_ChannelNorm.Params().Set(dim=convs[0].output_dim, epsilon=_EPSILON)]
    else:
      norm = layers.LayerNorm.Params().Set(epsilon=_EPSILON, direct_scale=True)
      norms = [norm.Copy().Set(input_dim=each.output_dim) for each in convs]
    self.CreateChildren('norms', norms)
    self.output_dim = dim

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Maps [B, T, C] and [B, T] paddings to [B, T', D] and [B, T']."""
    x, lengths = inputs, LengthsFromPaddings(paddings)
    for i, conv in enumerate(self.convs):
      x, lengths = conv.FProp(theta.convs[i], x), conv.OutputLengths(lengths)
      paddings = PaddingsFromLengths(lengths, tf.shape(x)[1])
      if self.params.norm == 'layer':
        x = self.norms[i].FProp(theta.norms[i], x)
      elif i == 0:
        x, _ = self.norms[0].FProp(theta.norms[0], x, paddings)
      x = activations.Apply(self.params.activation, x)
    return x, paddings
