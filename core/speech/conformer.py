"""The Conformer's block (Gulati et al., 2020)."""

from typing import Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams, layers
from zoo.core.config import checks
from zoo.core.nested_map import NestedMap
from zoo.core.speech.light_convolution import LConvLayer
from zoo.core.transformer import attention, relative, sublayers, windowed

_MIDDLES = {
  'mhsa_before_conv': ('trans_atten', 'lconv'),
  'conv_before_mhsa': ('lconv', 'trans_atten'),
  'mhsa': ('trans_atten',),
  'conv': ('lconv',),
}
_DROPOUTS = ('dropout_prob', 'atten_dropout_prob', 'relu_dropout_prob', 'residual_dropout_prob')


class ConformerLayer(base_layer.BaseLayer):
  """Self-attention and a convolution between two feed-forward layers, and then a norm."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p, feed_forward = super().Params(), sublayers.TransformerFeedForwardLayer.Params
    p.Define('input_dim', 0, 'The model dimension, D.', validator=checks.POSITIVE_INT)
    p.Define('is_causal', False, 'Looks at no later frame, or no later chunk, and so can stream.')
    p.Define(
      'layer_order',
      'mhsa_before_conv',
      'The order of self-attention and convolution: mhsa_before_conv or conv_before_mhsa; or only '
      'mhsa or conv.',
      validator=checks.OneOf(tuple(_MIDDLES)),
    )
    p.Define(
      'dropout_prob',
      None,
      "The rate of every dropout in the block; None to keep the templates' own.",
      validator=checks.BELOW_ONE,
    )
    p.Define(
      'fflayer_start_tpl', None, 'The template of the first feed-forward layer; None for none.'
    )
    p.Define(
      'trans_atten_tpl',
      sublayers.TransformerAttentionLayer.Params(),
      'The template of the self-attention.',
    )
    p.Define('lconv_tpl', LConvLayer.Params(), 'The template of the convolution module.')
    p.Define('fflayer_end_tpl', feed_forward(), 'The template of the last feed-forward layer.')
    p.Define(
      'final_ln_tpl', layers.LayerNorm.Params(), 'The template of the norm at the end of the block.'
    )
    return p.Set(fflayer_start_tpl=feed_forward())

  @classmethod
  def CommonParams(
    cls,
    *,
    input_dim: int,
    fflayer_hidden_dim: int,
    atten_num_heads: int | None = None,
    kernel_size: int | None = None,
    is_causal: bool = False,
    atten_local_context: int | None = None,
    atten_left_context: int | None = None,
    atten_right_context: int | None = None,
    atten_chunk_size: int | None = None,
    atten_logit_cap: float = 0.0,
    use_relative_atten: bool = True,
    fflayer_activation: str = 'SWISH',
    fflayer_residual_weight: float = 0.5,
    layer_order: str = 'mhsa_before_conv',
    dropout_prob: float = 0.0,
    conv_norm_layer_tpl: hyperparams.Params | None = None,
    fprop_dtype: tf.DType | None = None,
  ) -> hyperparams.InstantiableParams[Self]:
    """Returns the params of the paper's block, or of a variant of it.

    Args:
      input_dim: The model dimension, D.
      fflayer_hidden_dim: The hidden size of both feed-forward layers.
      atten_num_heads: The number of attention heads.
      kernel_size: The number of frames that the convolution spans.
      is_causal: Whether the block can stream. Then `atten_right_context` must be 0.
      atten_local_context: How many frames attention sees on each side, in place of the next two.
      atten_left_context: One more than the earlier frames that attention sees; None for all.
      atten_right_context: How many later frames attention sees; None for all.
      atten_chunk_size: Makes attention chunkwise, with both contexts counted from a chunk's ends.
      atten_logit_cap: Caps the attention logits softly; 0 for no cap.
      use_relative_atten: Whether attention has Transformer-XL's relative positions.
      fflayer_activation: The activation of both feed-forward layers.
      fflayer_residual_weight: The factor on their outputs in the residual sums.
      layer_order: The order of self-attention and convolution.
      dropout_prob: The rate of every dropout.
      conv_norm_layer_tpl: The norm after the convolution; None for batch norm.
      fprop_dtype: The type to compute in.
    """
    p = cls.Params().Set(input_dim=input_dim, is_causal=is_causal, layer_order=layer_order)
    p.Set(dropout_prob=dropout_prob, fprop_dtype=fprop_dtype)
    for each in (p.fflayer_start_tpl, p.fflayer_end_tpl):
      each.Set(hidden_dim=fflayer_hidden_dim, activation=fflayer_activation)
      each.residual_weight = fflayer_residual_weight
    if atten_local_context is not None:
      if atten_left_context is not None or atten_right_context is not None:
        raise errors.BadValueError('Give atten_local_context or the two sides, not both.')
      atten_left_context, atten_right_context = atten_local_context + 1, atten_local_context
    atten = _Attention(
      atten_left_context, atten_right_context, atten_chunk_size, use_relative_atten
    )
    if use_relative_atten:
      atten.rel_pos_emb_dim = input_dim
    p.trans_atten_tpl.Set(num_heads=atten_num_heads or 0, atten_tpl=atten)
    atten.atten_logit_cap = atten_logit_cap
    p.lconv_tpl.kernel_size = kernel_size or 0
    if conv_norm_layer_tpl is not None:
      p.lconv_tpl.conv_norm_layer_tpl = conv_norm_layer_tpl
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self._middle = _MIDDLES[p.layer_order]
    first = () if p.fflayer_start_tpl is None else ('fflayer_start',)
    for name in (*first, *self._middle, 'fflayer_end', 'final_ln'):
      part = p.Get(f'{name}_tpl').Copy().Set(input_dim=p.input_dim)
      if p.dropout_prob is not None:
        part.Set(**{rate: p.dropout_prob for rate in _DROPOUTS if rate in part})
      self.CreateChild(name, part.Set(is_causal=p.is_causal) if name == 'lconv' else part)
    if p.is_causal and 'trans_atten' in self._middle:
      atten = p.trans_atten_tpl.atten_tpl
      if not p.trans_atten_tpl.is_masked and getattr(atten, 'right_context', None) != 0:
        raise errors.BadValueError(
          f'{self.path} is causal, so its attention must be local or chunkwise, with a '
          'right_context of 0.'
        )

  def FProp(self, theta: NestedMap, in_nmap: NestedMap) -> NestedMap:
    """Runs the block on whole sequences.

    Args:
      theta: The block's weights.
      in_nmap: A map of [B, T, D] `features` and [B, T] `paddings`.

    Returns:
      A copy of that map with the block's [B, T, D] outputs as `features`.
    """
    x, paddings = self._Start(theta, in_nmap.features), in_nmap.paddings
    for name in self._middle:
      if name == 'lconv':
        x, _ = self.lconv.FProp(theta.lconv, x, paddings)
      else:
        x, _ = self.trans_atten.FProp(theta.trans_atten, x, None, paddings)
    return NestedMap(in_nmap | {'features': self._End(theta, x)})

  def zero_state(self, batch_size: tf.Tensor | int) -> NestedMap:
    """Returns the state before the first frame of a stream. The block must be causal."""
    if not self.params.is_causal:
      raise errors.BadValueError(f'{self.path} sees later frames, so it cannot stream.')
    return NestedMap({name: self.children[name].zero_state(batch_size) for name in self._middle})

  def StreamStep(
    self, theta: NestedMap, in_nmap: NestedMap, state0: NestedMap
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Runs the block on the next frames of a stream, with the results that `FProp` would give.

    Args:
      theta: The block's weights.
      in_nmap: A map of [B, T, D] `features` and [B, T] `paddings`.
      state0: The state from `zero_state`, or from the call before.

    Returns:
      The [B, T, D] outputs, their paddings, and the next state.
    """
    x, state = self._Start(theta, in_nmap.features), NestedMap()
    for name in self._middle:
      x, _, state[name] = self.children[name].StreamStep(
        theta[name], x, in_nmap.paddings, state0[name]
      )
    return self._End(theta, x), in_nmap.paddings, state

  def _Start(self, theta: NestedMap, x: tf.Tensor) -> tf.Tensor:
    if self.params.fflayer_start_tpl is None:
      return x
    return self.fflayer_start.FProp(theta.fflayer_start, x)

  def _End(self, theta: NestedMap, x: tf.Tensor) -> tf.Tensor:
    return self.final_ln.FProp(theta.final_ln, self.fflayer_end.FProp(theta.fflayer_end, x))


def _Attention(
  left: int | None, right: int | None, chunk_size: int | None, is_relative: bool
) -> hyperparams.Params:
  if chunk_size is not None:
    chunkwise = (
      windowed.ChunkwiseSelfAttentionXL if is_relative else windowed.ChunkwiseSelfAttention
    )
    return chunkwise.Params().Set(chunk_size=chunk_size, left_context=left, right_context=right)
  if left is not None or right is not None:
    local = windowed.LocalSelfAttentionXL if is_relative else windowed.LocalSelfAttention
    return local.Params().Set(left_context=left, right_context=right)
  return (
    relative.MultiHeadedAttentionXL if is_relative else attention.MultiHeadedAttention
  ).Params()
