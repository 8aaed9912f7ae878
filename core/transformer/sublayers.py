"""The two halves of a Transformer layer: a branch with a norm, dropout and a skip connection."""

from typing import Self

import tensorflow as tf

from zoo.core import activations, base_layer, errors, hyperparams, layers, tshape
from zoo.core.config import checks, dormant
from zoo.core.graph import shapes
from zoo.core.nested_map import NestedMap
from zoo.core.system import lingvo_names
from zoo.core.transformer import attention, masks


class _Residual(base_layer.BaseLayer):
  """Places the norms around a branch."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'The model dimension, D.', validator=checks.POSITIVE_INT)
    p.Define('ln_tpl', layers.LayerNorm.Params(), 'The template of the norm; None for no norm.')
    p.Define(
      'pre_layer_norm',
      True,
      "Normalizes the sublayer's input (pre-norm), rather than the residual sum (post-norm).",
    )
    p.Define(
      'primer_hybrid_norm',
      False,
      "Normalizes both the sublayer's input and its output, before the residual sum.",
    )
    p.Define(
      'add_skip_connection',
      True,
      "Adds the input to the sublayer's output, as a residual connection.",
    )
    p.Define(
      'residual_dropout_prob',
      0.0,
      "The dropout rate of the sublayer's output, before the residual sum.",
      validator=checks.BELOW_ONE,
    )
    return p

  def _CreateResidual(self, norm_name: str, dropout_tpl: hyperparams.Params) -> None:
    p = self.params
    if p.primer_hybrid_norm and not p.pre_layer_norm:
      raise errors.BadValueError(f'{self.path}: primer_hybrid_norm needs pre_layer_norm.')
    for prefix in ('pre_', 'post_') if p.primer_hybrid_norm else ('',):
      if p.ln_tpl is not None:
        norm = p.ln_tpl.Copy().Set(name=prefix + norm_name, input_dim=p.input_dim)
        self.CreateChild(f'{prefix}layer_norm', norm)
    dropout = dropout_tpl.Copy().Set(keep_prob=1 - p.residual_dropout_prob)
    self.CreateChild('residual_dropout', dropout)

  def _Enter(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """The input of the branch."""
    if self.params.primer_hybrid_norm:
      return self._Norm(theta, 'pre_layer_norm', inputs)
    return self._Norm(theta, 'layer_norm', inputs) if self.params.pre_layer_norm else inputs

  def _Leave(
    self, theta: NestedMap, skip: tf.Tensor, branch: tf.Tensor, weight: float = 1.0
  ) -> tf.Tensor:
    """The output of the layer."""
    p = self.params
    if p.primer_hybrid_norm:
      branch = self._Norm(theta, 'post_layer_norm', branch)
    outputs = self._CastToFPropDtype(self.residual_dropout.FProp(theta.residual_dropout, branch))
    if p.add_skip_connection:
      outputs = self._CastToFPropDtype(skip) + (outputs if weight == 1 else outputs * weight)
    return outputs if p.pre_layer_norm else self._Norm(theta, 'layer_norm', outputs)

  def _Norm(self, theta: NestedMap, name: str, x: tf.Tensor) -> tf.Tensor:
    return x if self.params.ln_tpl is None else self.children[name].FProp(theta[name], x)


class TransformerFeedForwardLayer(_Residual):
  """x + FF(norm(x)), where FF is two projections with an activation between them."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'hidden_dim', 0, 'The hidden size, after the activation.', validator=checks.POSITIVE_INT
    )
    p.Define(
      'activation',
      'RELU',
      'The name of the activation. A GLU doubles the width of the first projection.',
      validator=activations.KNOWN,
    )
    p.Define(
      'relu_dropout_prob', 0.0, 'The dropout rate after the activation.', validator=checks.BELOW_ONE
    )
    p.Define(
      'residual_weight', 1.0, "A factor on the sublayer's output in the residual sum.", fixed=True
    )
    p.Define(
      'fflayer_tpl',
      layers.FeedForwardNet.Params().Set(activation=['RELU', 'NONE']),
      'The template of the network that holds the two projections.',
    )
    p.Define(
      'experts_tpl',
      None,
      'The template of a MixtureOfExperts, each of whose experts is such a feed-forward network; '
      'None for a dense layer.',
    )
    p.Define(
      'residual_dropout_tpl',
      layers.DropoutLayer.Params(),
      "The template of the dropout on the sublayer's output.",
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if dormant.Given(p, 'output_dim') and p.output_dim not in (0, p.input_dim):
      raise errors.NotSupportedError(f'{self.path}: output_dim must be 0 or equal input_dim.')
    dropout = p.fflayer_tpl.dropout
    branch = p.fflayer_tpl.Copy().Set(
      name='fflayer',
      input_dim=p.input_dim,
      hidden_layer_dims=[p.hidden_dim, p.input_dim],
      activation=[p.activation, 'NONE'],
      dropout=[dropout.Copy().Set(keep_prob=keep) for keep in (1 - p.relu_dropout_prob, 1.0)],
    )
    if p.experts_tpl is not None:
      branch = p.experts_tpl.Copy().Set(name='fflayer', input_dim=p.input_dim, expert_tpl=branch)
    self.CreateChild('fflayer', branch)
    self._CreateResidual('fflayer_ln', p.residual_dropout_tpl)

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> tf.Tensor:
    """Maps [B, T, D] inputs to [B, T, D] outputs.

    Where the [B, T] `paddings` are 1, the feed-forward output is 0, but the input is still added.
    """
    paddings = None if paddings is None else paddings[..., None]
    branch = self.fflayer.FProp(theta.fflayer, self._Enter(theta, inputs), paddings)
    return self._Leave(theta, inputs, branch, self.params.residual_weight)

  @classmethod
  def FPropMeta(
    cls, p: hyperparams.Params, inputs: tshape.Shape, paddings: tshape.Shape | None = None
  ) -> NestedMap:
    branch = base_layer.Outline(p).fflayer
    return NestedMap(flops=branch.FPropMeta(branch.params, inputs).flops, out_shapes=(inputs,))


class TransformerAttentionLayer(_Residual):
  """x + Attention(norm(x)), over x itself or over a source, which is not normalized."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'hidden_dim',
      0,
      'The size of all attention heads together; 0 for input_dim.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define('num_heads', 8, 'The number of attention heads, N.', validator=checks.POSITIVE_INT)
    p.Define(
      'is_masked', False, 'Makes the attention causal, unless FProp is given a mask of its own.'
    )
    p.Define(
      'atten_dropout_prob',
      0.0,
      'The dropout rate of the attention probabilities.',
      validator=checks.BELOW_ONE,
    )
    p.Define(
      'add_unnormalized_input',
      True,
      'Whether the residual connection adds the input as it was before the norm.',
    )
    p.Define('atten_tpl', attention.MultiHeadedAttention.Params(), 'The template of the attention.')
    p.Define(
      'dropout_tpl',
      layers.DropoutLayer.Params(),
      "The template of the dropout on the sublayer's output.",
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    atten = p.atten_tpl.Copy().Set(
      name='multihead_atten',
      input_dim=p.input_dim,
      hidden_dim=p.hidden_dim or p.input_dim,
      num_heads=p.num_heads,
      atten_dropout_prob=p.atten_dropout_prob,
    )
    self.CreateChild('atten', atten)
    self._CreateResidual('atten_ln', p.dropout_tpl)

  def FProp(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    source_vecs: tf.Tensor | None,
    paddings: tf.Tensor | None,
    per_step_padding_override: tf.Tensor | None = None,
    segment_mask: tf.Tensor | None = None,
    **atten_args: tf.Tensor | None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Attends from whole sequences to themselves or to a source.

    Args:
      theta: The layer's weights.
      query_vec: The [B, T, D] inputs.
      source_vecs: The [B, S, D] source, or None for self-attention.
      paddings: The [B, S] paddings of what is attended to, or None.
      per_step_padding_override: [B, T, S] paddings. As in Lingvo, they replace the causal mask.
      segment_mask: An additive [B, 1, T, S] mask for packed rows. It too replaces the causal mask.
      **atten_args: Passed on to the attention, such as `logit_bias`.

    Returns:
      The [B, T, D] outputs and the [B, N, T, S] attention probabilities.

    Raises:
      errors.BadValueError: A causal layer got a `segment_mask`, but `packed_input` is not set.
    """
    ignores_segments = not getattr(self.atten.params, 'packed_input', True)
    if self.params.is_masked and segment_mask is not None and ignores_segments:
      raise errors.BadValueError(
        f'{self.path} got a segment_mask, which replaces its causal mask, but would use neither. '
        'Set packed_input.'
      )
    query = self._Enter(theta, query_vec)
    source = query if source_vecs is None else source_vecs
    per_step = per_step_padding_override
    if self.params.is_masked and per_step is None and segment_mask is None:
      per_step = masks.CausalRows(shapes.GetShape(query)[1])
    branch, probs = self.atten.FProp(
      theta.atten,
      query,
      source,
      source,
      paddings,
      segment_mask=segment_mask,
      per_step_padding=per_step,
      **atten_args,
    )
    return self._Sum(theta, query_vec, query, branch), probs

  def InitStates(
    self,
    theta: NestedMap,
    target_batch_size: tf.Tensor | int,
    target_max_length: tf.Tensor | int | None = None,
  ) -> NestedMap:
    """Returns the key-value cache before the first position, for `target_batch_size` rows.

    Raises:
      ValueError: `is_masked` is not set, so the layer cannot decode step by step.
    """
    if not self.params.is_masked:
      raise ValueError(f'{self.path} sees later positions, so it cannot decode step by step.')
    return self.atten.InitStates(theta.atten, target_batch_size, target_max_length)

  @lingvo_names.AlsoAsInLingvo('ExtendAttentionLayer')
  def ExtendStep(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    cached_states: NestedMap,
    time_step: tf.Tensor | int,
    **atten_args: tf.Tensor | None,
  ) -> tuple[tf.Tensor, NestedMap]:
    """Runs self-attention for T more positions, as `MultiHeadedAttention.ExtendStep` does."""
    query = self._Enter(theta, query_vec)
    branch, states = self.atten.ExtendStep(
      theta.atten, query, cached_states, time_step, **atten_args
    )
    return self._Sum(theta, query_vec, query, branch), states

  def zero_state(self, batch_size: tf.Tensor | int) -> NestedMap:
    """Returns the state before the first frame of a stream.

    Raises:
      errors.NotSupportedError: The attention is neither local nor chunkwise, or it looks ahead.
    """
    if not hasattr(self.atten, 'StreamStep'):
      raise errors.NotSupportedError(f'To stream, {self.path} needs local or chunkwise attention.')
    if self.params.is_masked and getattr(self.atten, 'chunk_size', 1) > 1:
      raise errors.NotSupportedError(
        f'In a stream, {self.path} would see all of each chunk. Turn is_masked off.'
      )
    return self.atten.zero_state(batch_size)

  def StreamStep(
    self, theta: NestedMap, query_vec: tf.Tensor, paddings: tf.Tensor, state0: NestedMap
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Runs self-attention on the next frames of a stream.

    Args:
      theta: The layer's weights.
      query_vec: The [B, T, D] frames.
      paddings: Their [B, T] paddings.
      state0: The state from `zero_state`, or from the call before.

    Returns:
      The [B, T, D] outputs, their paddings, and the next state.
    """
    query = self._Enter(theta, query_vec)
    branch, _, state = self.atten.StreamStep(theta.atten, query, paddings, query, paddings, state0)
    return self._Sum(theta, query_vec, query, branch), paddings, state

  def ProjectSource(self, theta: NestedMap, source_vecs: tf.Tensor) -> NestedMap:
    """Projects the keys and values of a [B, S, D] source once, for `AttendToSource`."""
    return self.atten.ProjectSource(theta.atten, source_vecs, source_vecs)

  def AttendToSource(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    source: NestedMap,
    paddings: tf.Tensor | None,
    time_step: tf.Tensor | int,
  ) -> tf.Tensor:
    """Runs cross-attention to a projected source. See `MultiHeadedAttention.AttendToSource`."""
    query = self._Enter(theta, query_vec)
    branch = self.atten.AttendToSource(theta.atten, query, source, paddings, time_step)
    return self._Sum(theta, query_vec, query, branch)

  def _Sum(
    self, theta: NestedMap, inputs: tf.Tensor, normalized: tf.Tensor, branch: tf.Tensor
  ) -> tf.Tensor:
    return self._Leave(theta, inputs if self.params.add_unnormalized_input else normalized, branch)

  @classmethod
  def FPropMeta(
    cls,
    p: hyperparams.Params,
    query_vec: tshape.Shape,
    source_vecs: tshape.Shape | None = None,
    *_: tshape.Shape | None,
  ) -> NestedMap:
    atten = base_layer.Outline(p).atten
    return atten.FPropMeta(atten.params, query_vec, source_vecs or query_vec)
