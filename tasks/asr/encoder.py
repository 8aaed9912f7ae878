"""The Conformer encoder: spectrograms in, a vector for every few frames out."""

from typing import Self

import tensorflow as tf

from zoo.core import conformer_layer, conv_layers_with_time_padding, hyperparams, layers, nn
from zoo.core.config import checks
from zoo.core.graph import shapes
from zoo.core.nested_map import NestedMap

_FILTER, _STRIDE = 3, 2


class ConformerEncoder(nn.Encoder):
  """Strided convolutions, a projection, and Conformer layers. It streams if those are causal."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 80, 'The number of mel bins, F.', validator=checks.POSITIVE_INT)
    p.Define(
      'subsampling_channels',
      [32, 32],
      'The output channels of each subsampling convolution. Each halves the frames and the bins.',
      validator=checks.That(lambda x: x and min(x) > 0, 'a list of numbers above 0'),
    )
    p.Define(
      'input_dropout_prob',
      0.0,
      'The dropout rate before the Conformer layers.',
      validator=checks.BELOW_ONE,
    )
    p.Define('num_layers', 0, 'The number of Conformer layers.', validator=checks.POSITIVE_INT)
    p.Define(
      'layer_tpl', conformer_layer.ConformerLayer.Params(), 'The template of each Conformer layer.'
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    conv = conv_layers_with_time_padding.CausalConv2DLayerWithPadding.Params()
    conv.Set(filter_stride=(_STRIDE, _STRIDE), bias=True)
    convs, channels, self._bins = [], 1, [p.input_dim]
    for outputs in p.subsampling_channels:
      convs.append(conv.Copy().Set(filter_shape=(_FILTER, _FILTER, channels, outputs)))
      channels = outputs
      self._bins.append(-(-self._bins[-1] // _STRIDE))
    self.CreateChildren('subsampling', convs)
    sizes = {'input_dim': self._bins[-1] * channels, 'output_dim': self.OutputDim()}
    self.CreateChild('input_proj', layers.FCLayer.Params().Set(activation='NONE', **sizes))
    dropout = layers.DropoutLayer.Params().Set(keep_prob=1 - p.input_dropout_prob)
    self.CreateChild('input_dropout', dropout)
    self.CreateChildren('blocks', [p.layer_tpl] * p.num_layers)

  @property
  def stride(self) -> int:
    """How many input frames make one output."""
    return _STRIDE ** len(self.subsampling)

  @property
  def chunk_size(self) -> int:
    """Each step of a stream takes a multiple of this many input frames."""
    return self.stride * getattr(self.params.layer_tpl.trans_atten_tpl.atten_tpl, 'chunk_size', 1)

  def OutputDim(self) -> int:
    return self.params.layer_tpl.input_dim

  def Encode(self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor) -> nn.Encoded:
    """Encodes [B, T, F] features with their [B, T] paddings."""
    x = tf.expand_dims(inputs, -1)
    for conv, weights in zip(self.subsampling, theta.subsampling, strict=True):
      x, paddings = conv.FProp(weights, x, paddings)
      x = tf.nn.relu(x)
    frames = NestedMap(features=self._Projected(theta, x), paddings=paddings)
    for block, weights in zip(self.blocks, theta.blocks, strict=True):
      frames = block.FProp(weights, frames)
    return nn.Encoded(frames.features, paddings)

  def zero_state(self, batch_size: tf.Tensor | int) -> NestedMap:
    """The state before the first frame."""
    convs = zip(self.subsampling, self._bins, strict=False)
    return NestedMap(
      subsampling=[conv.zero_state(batch_size, bins) for conv, bins in convs],
      blocks=[block.zero_state(batch_size) for block in self.blocks],
    )

  def StreamStep(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor, state0: NestedMap
  ) -> tuple[nn.Encoded, NestedMap]:
    """`Encode` for further frames, and the next state."""
    x, state = tf.expand_dims(inputs, -1), NestedMap(subsampling=[], blocks=[])
    for i, conv in enumerate(self.subsampling):
      x, paddings, after = conv.StreamStep(theta.subsampling[i], x, paddings, state0.subsampling[i])
      x = tf.nn.relu(x)
      state.subsampling.append(after)
    x = self._Projected(theta, x)
    for i, block in enumerate(self.blocks):
      frames = NestedMap(features=x, paddings=paddings)
      x, _, after = block.StreamStep(theta.blocks[i], frames, state0.blocks[i])
      state.blocks.append(after)
    return nn.Encoded(x, paddings), state

  def _Projected(self, theta: NestedMap, x: tf.Tensor) -> tf.Tensor:
    flat = tf.reshape(x, [*shapes.GetShape(x, 2), self.input_proj.params.input_dim])
    projected = self.input_proj.FProp(theta.input_proj, flat)
    return self.input_dropout.FProp(theta.input_dropout, projected)
