"""The body of every Transformer model: embedded tokens in, hidden vectors out."""

import functools
from collections.abc import Sequence
from typing import Self

import tensorflow as tf

from zoo.core import errors, hyperparams, layers, nn
from zoo.core.config import checks, tree
from zoo.core.graph import kernels, shapes
from zoo.core.nested_map import NestedMap
from zoo.core.transformer import cache, masks, stack


class TransformerTrunk(nn.Encoder, nn.Decoder):
  """Adds positions to embedded tokens, applies a norm and dropout, then runs a stack.

  It owns no embeddings, so a task can tie those as it likes. It serves as an `Encoder` and, if its
  stack is masked and attends to a source, as a `Decoder`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'position_tpl',
      None,
      'The template of sinusoidal or learned position embeddings; None if the attention handles '
      'positions.',
    )
    p.Define(
      'input_norm_tpl', None, 'The template of a norm before the stack, as in BERT; None for none.'
    )
    p.Define(
      'input_dropout_prob', 0.0, 'The dropout rate before the stack.', validator=checks.BELOW_ONE
    )
    p.Define(
      'output_dropout_prob',
      0.0,
      'The dropout rate after the stack, as in T5.',
      validator=checks.BELOW_ONE,
    )
    p.Define(
      'stack',
      stack.StackedTransformerLayers.Params(),
      'The params of the stack of Transformer layers.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.CreateChild('stack', p.stack)
    if p.position_tpl is not None:
      self.CreateChild('position', p.position_tpl.Copy().Set(embedding_dim=p.stack.mdl_dim))
    if p.input_norm_tpl is not None:
      self.CreateChild('input_norm', p.input_norm_tpl.Copy().Set(input_dim=p.stack.mdl_dim))
    for side, rate in (('input', p.input_dropout_prob), ('output', p.output_dropout_prob)):
      self.CreateChild(f'{side}_dropout', layers.DropoutLayer.Params().Set(keep_prob=1 - rate))

  def FProp(
    self,
    theta: NestedMap,
    inputs: tf.Tensor,
    paddings: tf.Tensor | None,
    aux_vec: masks.Sources | None = None,
    aux_paddings: masks.Sources | None = None,
    segment_ids: tf.Tensor | None = None,
    segment_pos: tf.Tensor | None = None,
  ) -> NestedMap:
    """Runs the model on whole sequences.

    Args:
      theta: The trunk's weights.
      inputs: The [B, T, D] embedded tokens.
      paddings: Their [B, T] paddings, or None.
      aux_vec: The [B, S, D] source, if the stack attends to one.
      aux_paddings: The source's [B, S] paddings.
      segment_ids: For a stack with `packed_input`, [B, T] ids that tell the documents in a row from
        each other and from padding.
      segment_pos: The [B, T] position of each token within its document, by default 0 to T - 1.

    Returns:
      A map of the [B, T, D] `hidden` vectors, and `source_probs`, which is the last layer's
      [B, N, T, S] cross-attention or None.

    Raises:
      errors.BadValueError: `segment_ids` are given, but `stack.packed_input` is not set.
    """
    p = self.params
    segment_mask = None
    if segment_ids is not None:
      if not p.stack.packed_input:
        raise errors.BadValueError(f'{self.path} got packed rows: set its stack.packed_input.')
      causal = p.stack.mask_self_atten
      segment_mask = (
        masks.CausalSegmentMask(segment_ids)
        if causal
        else masks.SegmentMask(segment_ids, segment_ids)
      )
    if segment_pos is None:
      segment_pos = tf.range(shapes.GetShape(inputs)[1])[None]
    x, probs = self.stack.FPropWithProbs(
      theta.stack,
      self._Prepare(theta, inputs, segment_pos),
      paddings,
      aux_vec=aux_vec,
      aux_paddings=aux_paddings,
      segment_mask=segment_mask,
    )
    hidden = self.output_dropout.FProp(theta.output_dropout, x)
    return NestedMap(hidden=hidden, source_probs=probs.aux_atten if probs else None)

  def ProjectSource(self, theta: NestedMap, aux_vec: masks.Sources) -> NestedMap:
    """Projects a [B, S, D] source once, for `ExtendStep` to take in place of `aux_vec`."""
    return self.stack.ProjectSource(theta.stack, aux_vec)

  def InitStates(
    self,
    theta: NestedMap,
    target_batch_size: tf.Tensor | int,
    target_max_length: tf.Tensor | int | None = None,
  ) -> NestedMap:
    """Returns the decoding state before the first position, for `target_batch_size` rows."""
    states = self.stack.InitStates(theta.stack, target_batch_size, target_max_length)
    return NestedMap(stack=states, paddings=tf.zeros([target_batch_size, 0]))

  def ExtendStep(
    self,
    theta: NestedMap,
    inputs: tf.Tensor,
    aux_vec: masks.Sources | NestedMap | None,
    aux_paddings: masks.Sources | None,
    cached_states: NestedMap,
    time_step: tf.Tensor | int,
    paddings: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, NestedMap]:
    """Runs the model on T more positions, for K hypotheses of each of the source's B rows.

    Args:
      theta: The trunk's weights.
      inputs: The [B * K, T, D] embedded tokens at the new positions.
      aux_vec: The [B, S, D] source or, faster, what `ProjectSource` made of it; None without one.
      aux_paddings: The source's [B, S] paddings, or None.
      cached_states: The state from `InitStates`, or from the call before.
      time_step: How many positions the state holds, padded ones included.
      paddings: [B * K, T], for the new positions; or None. The position embeddings do not count
        padded ones, so prompts of unequal lengths may be padded on the left.

    Returns:
      The [B * K, T, D] hidden vectors, and the next state.
    """
    new = (
      tf.zeros(shapes.GetShape(inputs, 2)) if paddings is None else tf.cast(paddings, tf.float32)
    )
    counted = tf.reduce_sum(1 - cache.Values(cached_states.paddings), axis=1, keepdims=True)
    positions = tf.cast(counted + tf.cumsum(1 - new, axis=1, exclusive=True), tf.int32)
    seen = cache.Extend(cached_states.paddings, new, 1, time_step)
    x = tf.ensure_shape(self._Prepare(theta, inputs, positions), inputs.shape)
    x, states = self.stack.ExtendStep(
      theta.stack, x, aux_vec, aux_paddings, cached_states.stack, time_step, cache.Values(seen)
    )
    hidden = self.output_dropout.FProp(theta.output_dropout, x)
    return hidden, NestedMap(stack=states, paddings=seen)

  def Preallocate(self, state: NestedMap, steps: tf.Tensor | int) -> NestedMap:
    seen = shapes.GetShape(state.paddings)[1]
    return NestedMap(
      stack=self.stack._Preallocate(state.stack, seen, steps),
      paddings=cache.Preallocate(state.paddings, 1, seen, steps, fill=1),
    )

  def OutputDim(self) -> int:
    return self.params.stack.mdl_dim

  def NumSources(self) -> int:
    return self._listed_sources or int(self.params.stack.has_aux_atten)

  def Encode(self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor) -> nn.Encoded:
    return nn.Encoded(self.FProp(theta, inputs, paddings).hidden, paddings)

  def Decode(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor, sources: Sequence[nn.Encoded]
  ) -> nn.Decoded:
    outputs = self.FProp(theta, inputs, paddings, *self._Aux(sources))
    return nn.Decoded(outputs.hidden, outputs.source_probs)

  def StartDecoding(
    self, theta: NestedMap, sources: Sequence[nn.Encoded]
  ) -> tuple[NestedMap, NestedMap]:
    vectors, paddings = self._Aux(sources)
    state = self.InitStates(theta, tf.shape(sources[0].hidden)[0])
    return state, NestedMap(projected=self.ProjectSource(theta, vectors), paddings=paddings)

  def DecodeStep(
    self, theta: NestedMap, inputs: tf.Tensor, state: NestedMap, shared: NestedMap, t: tf.Tensor
  ) -> tuple[tf.Tensor, NestedMap]:
    hidden, state = self.ExtendStep(
      theta, inputs[:, None], shared.projected, shared.paddings, state, t
    )
    return hidden[:, 0], state

  @functools.cached_property
  def _listed_sources(self) -> int:
    """How many sources the cross-attention takes as lists; 0 if it takes a single one."""
    nodes = (node for _, node in tree.Subtrees(self.params.stack) if 'num_sources' in node)
    return next((node.num_sources for node in nodes), 0)

  def _Aux(self, sources: Sequence[nn.Encoded]) -> tuple[masks.Sources, masks.Sources]:
    if self._listed_sources:
      return [each.hidden for each in sources], [each.paddings for each in sources]
    return sources[0]

  def _Prepare(self, theta: NestedMap, inputs: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
    p = self.params
    x = self._CastToFPropDtype(inputs)
    if p.position_tpl is not None:
      added = self.position.FPropWithPosition(theta.position, positions)
      x = kernels.Add(x, self._CastToFPropDtype(added))
    if p.input_norm_tpl is not None:
      x = self.input_norm.FProp(theta.input_norm, x)
    return self.input_dropout.FProp(theta.input_dropout, x)
