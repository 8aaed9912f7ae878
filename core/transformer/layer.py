"""One Transformer layer."""

from typing import Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams, tshape
from zoo.core.config import checks, dormant, tree
from zoo.core.nested_map import NestedMap
from zoo.core.system import lingvo_names
from zoo.core.transformer import masks, sublayers


def Given(**arguments: tf.Tensor | None) -> dict[str, tf.Tensor]:
  """The arguments that are not None. A user's template need not accept those it never gets."""
  return {name: value for name, value in arguments.items() if value is not None}


class TransformerLayer(base_layer.BaseLayer):
  """Self-attention, then optional cross-attention to a source, then a feed-forward layer."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'The model dimension, D.', validator=checks.POSITIVE_INT)
    p.Define(
      'num_heads',
      None,
      'The number of attention heads, N; None for that of the attention templates.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'mask_self_atten', False, 'Makes self-attention causal, so that no position sees a later one.'
    )
    p.Define('has_aux_atten', False, 'Adds cross-attention to a source, as in a decoder.')
    p.Define(
      'packed_input',
      False,
      'Whether rows hold several sequences. Segment masks then replace all other masks.',
    )
    p.Define(
      'tr_atten_tpl',
      sublayers.TransformerAttentionLayer.Params(),
      'The template of the cross-attention, and by default of the self-attention.',
    )
    p.Define(
      'tr_self_atten_tpl', None, 'The template of the self-attention; None to use tr_atten_tpl.'
    )
    p.Define(
      'tr_fflayer_tpl',
      sublayers.TransformerFeedForwardLayer.Params().Set(hidden_dim=2048),
      'The template of the feed-forward layer.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if dormant.Given(p, 'output_dim') and p.output_dim not in (0, p.input_dim):
      raise errors.NotSupportedError(f'{self.path}: output_dim must be 0 or equal input_dim.')
    own = p.tr_atten_tpl if p.tr_self_atten_tpl is None else p.tr_self_atten_tpl
    own = self._Attention(own, 'multihead_self_atten').Set(is_masked=p.mask_self_atten)
    self.CreateChild('self_atten', own)
    if p.has_aux_atten:
      self.CreateChild('cross_atten', self._Attention(p.tr_atten_tpl, 'multihead_cross_atten'))
    self.CreateChild(
      'fflayer', p.tr_fflayer_tpl.Copy().Set(name='tr_fflayer', input_dim=p.input_dim)
    )

  def _Attention(self, template: hyperparams.Params, name: str) -> hyperparams.Params:
    p = self.params
    atten = template.Copy().Set(name=name, input_dim=p.input_dim, **Given(num_heads=p.num_heads))
    return tree.SetEverywhere(atten, 'packed_input', p.packed_input)

  def FProp(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    paddings: tf.Tensor | None,
    aux_vec: masks.Sources | None = None,
    aux_paddings: masks.Sources | None = None,
    per_step_padding_override: tf.Tensor | None = None,
    aux_per_step_padding_override: tf.Tensor | None = None,
    segment_mask: tf.Tensor | None = None,
    aux_segment_mask: tf.Tensor | None = None,
    **self_atten_args: tf.Tensor | None,
  ) -> tuple[tf.Tensor, NestedMap]:
    """Runs the layer on whole sequences.

    Args:
      theta: The layer's weights.
      query_vec: The [B, T, D] inputs.
      paddings: Their [B, T] paddings, or None.
      aux_vec: With `has_aux_atten`, the [B, S, D] source, or a list of several.
      aux_paddings: The source's [B, S] paddings, or a list of those.
      per_step_padding_override: [B, T, T] paddings for self-attention, in place of the causal mask.
      aux_per_step_padding_override: [B, T, S] paddings for cross-attention.
      segment_mask: With `packed_input`, the additive [B, 1, T, T] mask of self-attention.
      aux_segment_mask: With `packed_input`, the additive [B, 1, T, S] mask of cross-attention.
      **self_atten_args: Passed on to the self-attention, such as `logit_bias`.

    Returns:
      The [B, T, D] outputs, and a map of attention probabilities: the [B, N, T, T] `self_atten`,
      and the [B, N, T, S] `aux_atten`, which is None without a source.

    Raises:
      ValueError: `has_aux_atten` is set, but there is no `aux_vec`.
    """
    probs = NestedMap(aux_atten=None)
    given = Given(per_step_padding_override=per_step_padding_override, segment_mask=segment_mask)
    x, probs.self_atten = self.self_atten.FProp(
      theta.self_atten, query_vec, None, paddings, **given, **self_atten_args
    )
    if self.params.has_aux_atten:
      if aux_vec is None:
        raise ValueError(f'{self.path} has has_aux_atten set, so it needs aux_vec.')
      given = Given(
        per_step_padding_override=aux_per_step_padding_override, segment_mask=aux_segment_mask
      )
      x, probs.aux_atten = self.cross_atten.FProp(
        theta.cross_atten, x, aux_vec, aux_paddings, **given
      )
    return self.fflayer.FProp(theta.fflayer, x, paddings), probs

  def ProjectSource(self, theta: NestedMap, aux_vec: masks.Sources) -> NestedMap:
    """Projects a [B, S, D] source once, for `ExtendStep` to take in place of `aux_vec`."""
    return NestedMap(projected=self.cross_atten.ProjectSource(theta.cross_atten, aux_vec))

  def InitStates(
    self,
    theta: NestedMap,
    target_batch_size: tf.Tensor | int,
    target_max_length: tf.Tensor | int | None = None,
  ) -> NestedMap:
    """Returns the key-value cache before the first position, for `target_batch_size` rows.

    Raises:
      ValueError: The self-attention is not causal.
    """
    return self.self_atten.InitStates(theta.self_atten, target_batch_size, target_max_length)

  @lingvo_names.AlsoAsInLingvo('ExtendLayer')
  def ExtendStep(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    aux_vec: masks.Sources | NestedMap | None,
    aux_paddings: masks.Sources | None,
    cached_states: NestedMap,
    time_step: tf.Tensor | int,
    **self_atten_args: tf.Tensor | None,
  ) -> tuple[tf.Tensor, NestedMap]:
    """Runs the layer on T more positions, for K hypotheses of each of the source's B rows.

    Args:
      theta: The layer's weights.
      query_vec: The [B * K, T, D] inputs at the new positions.
      aux_vec: The [B, S, D] source or, faster, what `ProjectSource` made of it; None without one.
      aux_paddings: The source's [B, S] paddings, or None.
      cached_states: The state from `InitStates`, or from the call before.
      time_step: The position of the first new input.
      **self_atten_args: Passed on to `MultiHeadedAttention.ExtendStep`, such as `paddings`.

    Returns:
      The [B * K, T, D] outputs, and the next state.
    """
    x, states = self.self_atten.ExtendStep(
      theta.self_atten, query_vec, cached_states, time_step, **self_atten_args
    )
    if self.params.has_aux_atten:
      source = aux_vec if isinstance(aux_vec, NestedMap) else self.ProjectSource(theta, aux_vec)
      x = self.cross_atten.AttendToSource(
        theta.cross_atten, x, source.projected, aux_paddings, time_step
      )
    return self.fflayer.FProp(theta.fflayer, x, None), states

  @classmethod
  def FPropMeta(
    cls,
    p: hyperparams.Params,
    query_vec: tshape.Shape,
    paddings: tshape.Shape | None = None,
    aux_vec: tshape.Shape | None = None,
    *_: tshape.Shape | None,
  ) -> NestedMap:
    layer = base_layer.Outline(p)
    calls: list[tuple[base_layer.BaseLayer, tshape.Shape | None]]
    calls = [(layer.self_atten, None), (layer.fflayer, None)]
    if p.has_aux_atten:
      calls.append((layer.cross_atten, aux_vec))
    flops = sum(child.FPropMeta(child.params, query_vec, other).flops for child, other in calls)
    return NestedMap(flops=flops, out_shapes=(query_vec,))


class TransformerDecoderLayer(TransformerLayer):
  """A Transformer layer with causal self-attention, and cross-attention to a source."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(mask_self_atten=True, has_aux_atten=True)
