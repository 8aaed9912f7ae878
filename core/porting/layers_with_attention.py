"""Lingvo's time-major Transformer layers. Shapes: T queries, S sources, B rows, D features."""

from typing import Self

import tensorflow as tf

from zoo.core import attention, base_layer, errors, hyperparams, layers
from zoo.core.config import checks
from zoo.core.graph import shapes
from zoo.core.nested_map import NestedMap
from zoo.core.transformer import masks, sublayers

__all__ = ['TransformerAttentionLayer', 'TransformerLayer', 'TransformerWithContextLayer']


class TransformerAttentionLayer(base_layer.BaseLayer):
  """norm(x) + Attention(norm(x)), over x itself or over a source, which is not normalized."""

  TIME_MAJOR = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('source_dim', 0, 'The model dimension, D.', validator=checks.POSITIVE_INT)
    p.Define(
      'context_dim',
      0,
      'The size of the values; 0 for source_dim.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define(
      'atten_hidden_dim',
      0,
      'The size of all attention heads together; 0 for source_dim.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define(
      'num_attention_heads', 8, 'The number of attention heads.', validator=checks.POSITIVE_INT
    )
    p.Define(
      'is_masked', False, 'Makes the attention causal, so that no position sees a later one.'
    )
    p.Define('ln_tpl', layers.LayerNorm.Params(), 'The template of the norm.')
    heads = attention.MultiHeadedAttention.Params()
    heads.Set(use_source_vec_as_attention_value=False, enable_ctx_post_proj=True)
    p.Define('atten_tpl', heads, 'The template of the attention.')
    p.Define(
      'atten_dropout_prob',
      0.0,
      'The dropout rate of the attention probabilities.',
      validator=checks.BELOW_ONE,
    )
    p.Define(
      'residual_dropout_prob',
      0.0,
      "The dropout rate of the attention's output, before the residual sum.",
      validator=checks.BELOW_ONE,
    )
    p.Define(
      'residual_dropout_tpl',
      layers.DropoutLayer.Params(),
      "The template of the dropout on the attention's output.",
    )
    p.Define(
      'packed_input',
      False,
      'Whether rows hold several sequences. Each query then sees only its own segment.',
    )
    p.Define(
      'add_unnormalized_input',
      False,
      'Whether the residual connection adds the input as it was before the norm.',
    )
    p.Define(
      'pre_layer_norm',
      True,
      "Normalizes the attention's input (pre-norm), rather than the residual sum (post-norm).",
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    atten = p.atten_tpl.Copy().Set(
      name='multihead_atten',
      source_dim=p.source_dim,
      query_dim=p.source_dim,
      context_dim=p.context_dim or p.source_dim,
      hidden_dim=p.atten_hidden_dim or p.source_dim,
      ctx_post_proj_dim=p.source_dim,
      num_attention_heads=p.num_attention_heads,
      atten_dropout_prob=p.atten_dropout_prob,
      packed_input=p.packed_input,
    )
    self.CreateChild('atten', atten)
    self.CreateChild('layer_norm', p.ln_tpl.Copy().Set(name='atten_ln', input_dim=p.source_dim))
    dropout = p.residual_dropout_tpl.Copy().Set(keep_prob=1 - p.residual_dropout_prob)
    self.CreateChild('residual_dropout', dropout)

  def FProp(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    source_paddings: tf.Tensor,
    source_vecs: tf.Tensor | None = None,
    query_segment_id: tf.Tensor | None = None,
    source_segment_id: tf.Tensor | None = None,
    context_vecs: tf.Tensor | None = None,
    atten_idx: None = None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Attends from whole time-major sequences to themselves or to a source.

    Args:
      theta: The layer's weights.
      query_vec: The [T, B, D] inputs.
      source_paddings: The [S, B] paddings of what is attended to.
      source_vecs: The [S, B, D] keys, or None for self-attention.
      query_segment_id: With `packed_input`, the inputs' [T, B] segment ids.
      source_segment_id: With `packed_input` and a source, its [S, B] segment ids.
      context_vecs: The [S, B, context_dim] values; None to use the keys.
      atten_idx: Must be None, as there is one output projection.

    Returns:
      The [T, B, D] outputs and the [T, B, S] attention probabilities.
    """
    if atten_idx is not None:
      raise errors.NotSupportedError(f'{self.path}: atten_idx must be None.')
    query = self._Enter(theta, query_vec)
    if source_vecs is None:
      source_vecs, source_segment_id = query, query_segment_id
    values = source_vecs if context_vecs is None else context_vecs
    packed = self.atten.PackSource(
      theta.atten, source_vecs, values, source_paddings, source_segment_id
    )
    length, batch, dim = shapes.GetShape(query)
    future = tf.repeat(masks.CausalPadding(length), batch, 0) if self.params.is_masked else None
    branch, probs, _ = self.atten.ComputeContextVectorWithSource(
      theta.atten,
      packed,
      tf.reshape(query, [-1, dim]),
      per_step_source_padding=future,
      query_segment_id=None if query_segment_id is None else tf.reshape(query_segment_id, [-1]),
    )
    outputs = self._Leave(theta, query_vec, query, tf.reshape(branch, [length, batch, dim]))
    return outputs, tf.reshape(probs, [length, batch, shapes.GetShape(probs)[1]])

  def ExtendStep(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    prefix_state: NestedMap,
    t: tf.Tensor | int | None = None,
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Runs causal self-attention for one more position.

    Args:
      theta: The layer's weights.
      query_vec: The [B, D] inputs at that position.
      prefix_state: The [S, B, size] `key` and `value` of the positions so far.
      t: The position, for a state that has its full length from the start; None if it grows.

    Returns:
      The [B, D] outputs, the [B, S] probabilities and the next state.

    Raises:
      ValueError: `is_masked` is not set.
    """
    if not self.params.is_masked:
      raise ValueError(f'{self.path} sees later positions, so it cannot decode step by step.')
    query, state = self._Enter(theta, query_vec), NestedMap()
    for name, x in self.atten.ProjectSource(theta.atten, query[None], query[None]).items():
      old = prefix_state[name]
      state[name] = (
        tf.concat([old, x], 0) if t is None else tf.tensor_scatter_nd_update(old, [[t]], x)
      )
    length, batch = shapes.GetShape(state.key, 2)
    later = tf.range(length) > (length if t is None else t)
    paddings = tf.tile(tf.cast(later, tf.float32)[:, None], [1, batch])
    packed = self.atten.PackProjected(theta.atten, state, paddings)
    branch, probs, _ = self.atten.ComputeContextVectorWithSource(theta.atten, packed, query)
    return self._Leave(theta, query_vec, query, branch), probs, state

  def _Enter(self, theta: NestedMap, x: tf.Tensor) -> tf.Tensor:
    x = self._CastToFPropDtype(tf.convert_to_tensor(x))
    return self.layer_norm.FProp(theta.layer_norm, x) if self.params.pre_layer_norm else x

  def _Leave(
    self, theta: NestedMap, inputs: tf.Tensor, normalized: tf.Tensor, branch: tf.Tensor
  ) -> tf.Tensor:
    p = self.params
    skip = self._CastToFPropDtype(inputs) if p.add_unnormalized_input else normalized
    outputs = skip + self.residual_dropout.FProp(theta.residual_dropout, branch)
    return outputs if p.pre_layer_norm else self.layer_norm.FProp(theta.layer_norm, outputs)


class _Layer(base_layer.BaseLayer):
  """Self-attention, then attention to any sources, then a feed-forward layer."""

  TIME_MAJOR = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('source_dim', 0, 'The model dimension, D.', validator=checks.POSITIVE_INT)
    p.Define('tr_atten_tpl', TransformerAttentionLayer.Params(), 'The template of each attention.')
    feed_forward = sublayers.TransformerFeedForwardLayer.Params().Set(hidden_dim=2048)
    p.Define('tr_fflayer_tpl', feed_forward, 'The template of the feed-forward layer.')
    p.Define('has_aux_atten', False, 'Adds cross-attention to a source, as in a decoder.')
    p.Define(
      'mask_self_atten', False, 'Makes self-attention causal, so that no position sees a later one.'
    )
    p.Define(
      'packed_input',
      False,
      'Whether rows hold several sequences. Each query then sees only its own segment.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    own = self._Attention(None, 'multihead_self_atten').Set(is_masked=p.mask_self_atten)
    self.CreateChild('self_atten', own)
    feed_forward = p.tr_fflayer_tpl.Copy().Set(name='tr_fflayer', input_dim=p.source_dim)
    self.CreateChild('fflayer', feed_forward.Set(output_dim=p.output_dim))

  @property
  def output_dim(self) -> int:
    """The size of the outputs, which is that of the inputs."""
    return self.params.source_dim

  @classmethod
  def NumOutputNodes(cls, p: hyperparams.Params) -> int:
    """Returns the size of the outputs of a layer with the params `p`."""
    return p.source_dim

  def _Attention(self, template: hyperparams.Params | None, name: str) -> hyperparams.Params:
    p = self.params
    chosen = (p.tr_atten_tpl if template is None else template).Copy()
    return chosen.Set(name=name, source_dim=p.source_dim, packed_input=p.packed_input)

  def _AttendOnce(
    self, theta: NestedMap, name: str, x: tf.Tensor, vecs: tf.Tensor, paddings: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Attends from [n * B, D] hypotheses to B sources. The probabilities are [1, n * B, S]."""
    outputs, probs = self.children[name].FProp(theta[name], x[None], paddings, vecs)
    return outputs[0], probs


class TransformerLayer(_Layer):
  """Self-attention, then optional attention to a source, then a feed-forward layer."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'tr_aux_atten_tpl', None, 'The template of the cross-attention; None to use tr_atten_tpl.'
    )
    p.Define(
      'tr_post_ln_tpl', None, 'The template of a norm at the end of the layer; None for none.'
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if p.has_aux_atten:
      self.CreateChild('atten', self._Attention(p.tr_aux_atten_tpl, 'multihead_atten'))
    if p.tr_post_ln_tpl is not None:
      norm = p.tr_post_ln_tpl.Copy().Set(name='tr_post_layer_norm', input_dim=p.source_dim)
      self.CreateChild('layer_norm', norm)

  def FProp(
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    source_paddings: tf.Tensor,
    aux_vecs: tf.Tensor | None = None,
    aux_paddings: tf.Tensor | None = None,
    source_segment_id: tf.Tensor | None = None,
    aux_segment_id: tf.Tensor | None = None,
    **aux_atten_args: tf.Tensor | None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Runs the layer on whole time-major sequences.

    Args:
      theta: The layer's weights.
      source_vecs: The [T, B, D] inputs.
      source_paddings: Their [T, B] paddings.
      aux_vecs: With `has_aux_atten`, the [S, B, D] sequence to attend to.
      aux_paddings: Its [S, B] paddings.
      source_segment_id: With `packed_input`, the inputs' [T, B] segment ids.
      aux_segment_id: With `packed_input`, the [S, B] segment ids of `aux_vecs`.
      **aux_atten_args: Passed on to the cross-attention, such as `context_vecs`.

    Returns:
      The [T, B, D] outputs, and the probabilities of the cross-attention, [T, B, S], or else of the
      self-attention.
    """
    x, probs = self.self_atten.FProp(
      theta.self_atten, source_vecs, source_paddings, query_segment_id=source_segment_id
    )
    if self.params.has_aux_atten:
      if aux_vecs is None:
        raise ValueError(f'{self.path} has has_aux_atten set, so it needs aux_vecs.')
      x, probs = self.atten.FProp(
        theta.atten, x, aux_paddings, aux_vecs, source_segment_id, aux_segment_id, **aux_atten_args
      )
    return self._Finish(theta, x, source_paddings), probs

  def ExtendStep(
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    prefix_states: NestedMap,
    aux_vecs: tf.Tensor | None = None,
    aux_paddings: tf.Tensor | None = None,
    t: tf.Tensor | int | None = None,
    atten_idx: None = None,
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Runs the layer on one more [B, D] position. See `TransformerAttentionLayer.ExtendStep`.

    Returns:
      The [B, D] outputs, the last attention's probabilities, and the next state.
    """
    x, probs, state = self.self_atten.ExtendStep(theta.self_atten, source_vecs, prefix_states, t)
    if self.params.has_aux_atten:
      x, probs = self._AttendOnce(theta, 'atten', x, aux_vecs, aux_paddings)
    return self._Finish(theta, x[None], None)[0], probs, state

  def _Finish(self, theta: NestedMap, x: tf.Tensor, paddings: tf.Tensor | None) -> tf.Tensor:
    x = self.fflayer.FProp(theta.fflayer, x, paddings)
    return x if self.params.tr_post_ln_tpl is None else self.layer_norm.FProp(theta.layer_norm, x)


class TransformerWithContextLayer(_Layer):
  """A decoder layer that attends to a context, the tertiary input, before its source."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(has_aux_atten=True, mask_self_atten=True)
    p.Define(
      'tr_tertiary_atten_tpl',
      None,
      'The template of the attention to the context; None to use tr_atten_tpl.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    tertiary = self._Attention(self.params.tr_tertiary_atten_tpl, 'tertiary_multihead_atten')
    self.CreateChild('tertiary_atten', tertiary)
    self.CreateChild('atten', self._Attention(None, 'multihead_atten'))

  def FProp(
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    source_paddings: tf.Tensor,
    aux_vecs: tf.Tensor,
    aux_paddings: tf.Tensor,
    tertiary_vecs: tf.Tensor,
    tertiary_paddings: tf.Tensor,
    source_segment_id: tf.Tensor | None = None,
    aux_segment_id: tf.Tensor | None = None,
    tertiary_segment_id: tf.Tensor | None = None,
    atten_idx: None = None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Like `TransformerLayer.FProp`. The `tertiary_` arguments describe the context."""
    own = source_segment_id
    x, _ = self.self_atten.FProp(theta.self_atten, source_vecs, source_paddings, None, own)
    x, _ = self.tertiary_atten.FProp(
      theta.tertiary_atten, x, tertiary_paddings, tertiary_vecs, own, tertiary_segment_id
    )
    x, probs = self.atten.FProp(
      theta.atten, x, aux_paddings, aux_vecs, own, aux_segment_id, atten_idx=atten_idx
    )
    return self.fflayer.FProp(theta.fflayer, x, source_paddings), probs

  def ExtendStep(
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    prefix_states: NestedMap,
    aux_vecs: tf.Tensor,
    aux_paddings: tf.Tensor,
    tertiary_vecs: tf.Tensor,
    tertiary_paddings: tf.Tensor,
    t: tf.Tensor | int | None = None,
    atten_idx: None = None,
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Like `TransformerLayer.ExtendStep`. The `tertiary_` arguments describe the context."""
    x, _, state = self.self_atten.ExtendStep(theta.self_atten, source_vecs, prefix_states, t)
    x, _ = self._AttendOnce(theta, 'tertiary_atten', x, tertiary_vecs, tertiary_paddings)
    x, probs = self._AttendOnce(theta, 'atten', x, aux_vecs, aux_paddings)
    return self.fflayer.FProp(theta.fflayer, x[None], None)[0], probs, state
