"""The Conformer's convolution module."""

from typing import Self

import tensorflow as tf

from zoo.core import activations, base_layer, errors, hyperparams, layers
from zoo.core.config import checks
from zoo.core.nested_map import NestedMap
from zoo.core.speech import convolution, normalization


class LConvLayer(base_layer.BaseLayer):
  """The Conformer's convolution module, with a residual connection.

  It applies a norm, a gated projection, a depthwise convolution, a second norm, an activation and a
  projection.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'The model dimension, D.', validator=checks.POSITIVE_INT)
    p.Define(
      'kernel_size',
      0,
      'The number of frames that the depthwise filter spans.',
      validator=checks.POSITIVE_INT,
    )
    p.Define('is_causal', False, 'Looks at no later frame, so that it can stream.')
    p.Define(
      'glu_activation',
      'NONE',
      'The activation of the values that the gate lets through.',
      validator=activations.KNOWN,
    )
    p.Define(
      'conv_activation',
      'SWISH',
      'The activation after the convolution and its norm.',
      validator=activations.KNOWN,
    )
    p.Define(
      'dropout_prob',
      0.0,
      "The dropout rate of the module's output, before the residual sum.",
      validator=checks.BELOW_ONE,
    )
    p.Define('ln_tpl', layers.LayerNorm.Params(), 'The template of the norm of the inputs.')
    p.Define(
      'linear_start_tpl',
      layers.FCLayer.Params(),
      'The template of the gated projection before the convolution.',
    )
    p.Define(
      'depthwise_conv_tpl',
      convolution.DepthwiseConv2DLayer.Params(),
      'The template of the depthwise convolution. With is_causal, the default becomes its causal '
      'form.',
    )
    p.Define(
      'conv_norm_layer_tpl',
      layers.BatchNormLayer.Params(),
      'The template of the norm after the convolution: a batch, group or layer norm.',
    )
    p.Define(
      'linear_end_tpl',
      layers.FCLayer.Params(),
      'The template of the projection after the convolution.',
    )
    p.Define(
      'dropout_tpl',
      layers.DropoutLayer.Params(),
      "The template of the dropout on the module's output.",
    )
    return p

  @classmethod
  def CommonParams(
    cls,
    input_dim: int = 0,
    kernel_size: int = 0,
    is_causal: bool = False,
    conv_activation: str = 'SWISH',
    dropout_prob: float = 0.0,
  ) -> hyperparams.InstantiableParams[Self]:
    """Returns `Params()`, with the given values set."""
    p = cls.Params().Set(input_dim=input_dim, kernel_size=kernel_size, is_causal=is_causal)
    return p.Set(conv_activation=conv_activation, dropout_prob=dropout_prob)

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, dim = self.params, self.params.input_dim
    self.CreateChild('ln', p.ln_tpl.Copy().Set(input_dim=dim))
    linear = {'input_dim': dim, 'activation': 'NONE'}
    self.CreateChild('linear_start', p.linear_start_tpl.Copy().Set(output_dim=2 * dim, **linear))
    conv = p.depthwise_conv_tpl.Copy().Set(
      name='depthwise_conv', filter_shape=(p.kernel_size, 1, dim, 1), filter_stride=(1, 1)
    )
    if p.is_causal and conv.cls is convolution.DepthwiseConv2DLayer:
      causal = convolution.CausalDepthwiseConv2DLayer.Params()
      conv = hyperparams.CopyFieldsTo(conv, causal, skip=['cls'])
    self.CreateChild('depthwise_conv1d', conv)
    norm = p.conv_norm_layer_tpl.Copy().Set(name='norm_layer')
    self.CreateChild('norm', norm.Set(**{'dim' if 'dim' in norm else 'input_dim': dim}))
    self.CreateChild('linear_end', p.linear_end_tpl.Copy().Set(output_dim=dim, **linear))
    self.CreateChild('dropout', p.dropout_tpl.Copy().Set(keep_prob=1 - p.dropout_prob))
    over_time = normalization.GroupNormLayer | normalization.UtteranceNormLayer
    self._is_norm_over_time = isinstance(self.norm, over_time)
    if p.is_causal and self._is_norm_over_time and not norm.cumulative:
      raise errors.BadValueError(f'{self.path} is causal, so its norm must be cumulative.')

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Maps [B, T, D] inputs and [B, T] paddings to [B, T, D] outputs and the same paddings."""
    x, _ = self.depthwise_conv1d.FProp(theta.depthwise_conv1d, self._Gated(theta, inputs), paddings)
    return self._Sum(theta, inputs, self._Normalized(theta, tf.squeeze(x, 2), paddings)), paddings

  def zero_state(self, batch_size: tf.Tensor | int) -> NestedMap:
    """Returns the state before the first frame of a stream. The layer must be causal."""
    if not self.params.is_causal:
      raise errors.BadValueError(f'{self.path} sees later frames, so it cannot stream.')
    return NestedMap(
      conv_state=self.depthwise_conv1d.zero_state(batch_size),
      norm_state=self.norm.zero_state(batch_size) if self._is_norm_over_time else NestedMap(),
    )

  def StreamStep(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor, state0: NestedMap
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Runs on the next frames of a stream. Returns the outputs, `paddings` and the next state."""
    x, _, conv_state = self.depthwise_conv1d.StreamStep(
      theta.depthwise_conv1d, self._Gated(theta, inputs), paddings, state0.conv_state
    )
    if self._is_norm_over_time:
      x, _, norm_state = self.norm.StreamStep(
        theta.norm, tf.squeeze(x, 2), paddings, state0.norm_state
      )
    else:
      x, norm_state = self._Normalized(theta, tf.squeeze(x, 2), paddings), state0.norm_state
    state = NestedMap(conv_state=conv_state, norm_state=norm_state)
    return self._Sum(theta, inputs, x), paddings, state

  def _Gated(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """The [B, T, 1, D] input of the convolution."""
    projected = self.linear_start.FProp(theta.linear_start, self.ln.FProp(theta.ln, inputs))
    gate, values = tf.split(projected, 2, axis=-1)
    gated = activations.Apply(self.params.glu_activation, values) * tf.sigmoid(gate)
    return tf.expand_dims(gated, 2)

  def _Normalized(self, theta: NestedMap, x: tf.Tensor, paddings: tf.Tensor) -> tf.Tensor:
    if self._is_norm_over_time:
      return self.norm.FProp(theta.norm, x, paddings)[0]
    if isinstance(self.norm, layers.BatchNormLayer):
      return self.norm.FProp(theta.norm, x, paddings[:, :, None])
    return self.norm.FProp(theta.norm, x)

  def _Sum(self, theta: NestedMap, inputs: tf.Tensor, normalized: tf.Tensor) -> tf.Tensor:
    x = activations.Apply(self.params.conv_activation, normalized)
    branch = self.dropout.FProp(theta.dropout, self.linear_end.FProp(theta.linear_end, x))
    return self._CastToFPropDtype(inputs) + branch
