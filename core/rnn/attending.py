"""A recurrent layer that attends to a source. Shapes: T steps, B rows, S source positions."""

from typing import Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams
from zoo.core.config import checks
from zoo.core.graph import shapes, structures
from zoo.core.nested_map import NestedMap
from zoo.core.rnn import attention, cells, layers


class FRNNWithAttention(base_layer.BaseLayer):
  """At each step a cell reads the input and the last context, and its output is the next query.

  A state has the cell's `rnn`, the context `atten`, `atten_probs` and `atten_state`.
  """

  TIME_MAJOR = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('cell', cells.LSTMCellSimple.Params(), 'The params of the recurrent cell.')
    p.Define(
      'attention',
      attention.AdditiveAttention.Params(),
      'The params of the attention to the source.',
    )
    p.Define(
      'output_prev_atten_ctx',
      False,
      'Returns at each step the context that the cell read, rather than the new one.',
    )
    p.Define(
      'input_prev_atten_ctx',
      True,
      "Feeds the previous step's context to the cell, beside the input.",
    )
    p.Define(
      'use_zero_atten_state',
      False,
      'Starts with a context of zeros, rather than with the context for a zero query.',
    )
    p.Define(
      'atten_context_dim',
      0,
      'The size of the context, which use_zero_atten_state needs.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define(
      'packed_input',
      False,
      'Whether rows hold several sequences. Each then starts from zeros, and attends only to its '
      'own source.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if p.use_zero_atten_state and not p.atten_context_dim:
      raise errors.BadValueError(f'{self.path}: use_zero_atten_state needs atten_context_dim.')
    if p.packed_input and not p.use_zero_atten_state:
      raise errors.BadValueError(f'{self.path}: packed_input needs use_zero_atten_state.')
    self.CreateChild('cell', p.cell.Copy().Set(reset_cell_state=p.packed_input))
    self.CreateChild('atten', p.attention.Copy().Set(packed_input=p.packed_input))

  def _child_variable_scope_override(self) -> base_layer.ScopeOverrides:
    return {**super()._child_variable_scope_override(), 'cell': [], 'atten': []}

  @property
  def rnn_cell(self) -> cells.RNNCell:
    """The recurrent cell."""
    return self.cell

  @property
  def attention(self) -> attention.BaseAttentionLayer:
    """The attention layer."""
    return self.atten

  def InitForSourcePacked(
    self,
    theta: NestedMap,
    src_encs: tf.Tensor,
    src_paddings: tf.Tensor,
    src_contexts: tf.Tensor | None = None,
    src_segment_id: tf.Tensor | None = None,
  ) -> NestedMap:
    """Returns the attention's packed form of a source. The arguments are those of `FProp`."""
    values = src_encs if src_contexts is None else src_contexts
    return self.atten.InitForSourcePacked(
      theta.atten, src_encs, values, src_paddings, src_segment_id
    )

  def zero_state(
    self,
    theta: NestedMap,
    src_encs: tf.Tensor,
    packed_src: NestedMap,
    batch_size: tf.Tensor | int,
  ) -> NestedMap:
    """Returns the state before the first step.

    Args:
      theta: The layer's weights.
      src_encs: The [S, B, source_dim] keys, which give the source's length.
      packed_src: What `InitForSourcePacked` returned.
      batch_size: The number of rows.
    """
    p, length = self.params, shapes.GetShape(src_encs)[0]
    state = NestedMap(
      rnn=self.cell.zero_state(theta.cell, batch_size),
      atten_state=self.atten.ZeroAttentionState(length, batch_size),
    )
    if not p.use_zero_atten_state:
      return self._Attend(theta, packed_src, state.rnn, state.atten_state, None)
    state.atten = tf.zeros([batch_size, p.atten_context_dim], structures.FPropDtype(p))
    state.atten_probs = tf.zeros([batch_size, length], structures.FPropDtype(p))
    return state

  def reset_atten_state(self, theta: NestedMap, state: NestedMap, inputs: NestedMap) -> NestedMap:
    """Returns `state` with its attention part zeroed where the [B, 1] `inputs.reset_mask` is 0."""
    attended = state.FilterKeyVal(lambda key, _: key.startswith('atten'))
    return state.Union(attended.Transform(lambda x: x * tf.cast(inputs.reset_mask, x.dtype)))

  def Step(
    self, theta: NestedMap, packed_src: NestedMap, state: NestedMap, inputs: NestedMap
  ) -> NestedMap:
    """Takes one step, and returns the next state.

    Args:
      theta: The layer's weights.
      packed_src: What `InitForSourcePacked` returned.
      state: The state from `zero_state`, or from the step before.
      inputs: The step's [B, D] `act` and [B, 1] `padding`; with `packed_input`, also its [B, 1]
        `segment_id` and `reset_mask`.
    """
    p = self.params
    if p.packed_input:
      state = self.reset_atten_state(theta, state, inputs)
    act = self._CastToFPropDtype(inputs.act)
    fed = NestedMap(
      inputs, act=[tf.concat([act, state.atten], 1) if p.input_prev_atten_ctx else act]
    )
    rnn, _ = self.cell.FProp(theta.cell, state.rnn, fed)
    segments = tf.squeeze(inputs.segment_id, 1) if p.packed_input else None
    return self._Attend(theta, packed_src, rnn, state.atten_state, segments)

  def AccumulateStates(
    self,
    theta: NestedMap,
    src_encs: tf.Tensor,
    src_paddings: tf.Tensor,
    inputs: tf.Tensor,
    paddings: tf.Tensor,
    src_contexts: tf.Tensor | None = None,
    state0: NestedMap | None = None,
    src_segment_id: tf.Tensor | None = None,
    segment_id: tf.Tensor | None = None,
  ) -> tuple[NestedMap, NestedMap, NestedMap]:
    """Runs the recurrence: the first half of `FProp`, whose arguments it takes.

    Returns:
      The [T, ...] states after each step, the last state, and the `side_info` that
      `PostProcessStates` needs.
    """
    source = self.InitForSourcePacked(theta, src_encs, src_paddings, src_contexts, src_segment_id)
    if state0 is None:
      state0 = self.zero_state(theta, src_encs, source, shapes.GetShape(inputs)[1])
    steps = NestedMap(act=inputs, padding=shapes.HasRank(paddings, 3))
    if self.params.packed_input:
      steps.segment_id = layers.RequireSegments(self, segment_id)
      steps.reset_mask = layers.ResetMask(steps.segment_id)
    states, last = layers.Scan(
      self, lambda state, x: self.Step(theta, source, state, x), state0, steps
    )
    return states, last, NestedMap(state0=state0, reset_mask=steps.get('reset_mask'))

  def PostProcessStates(
    self, acc_state: NestedMap, side_info: NestedMap
  ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Maps the results of `AccumulateStates` to the first three results of `FProp`."""

    def Output(name: str) -> tf.Tensor:
      if not self.params.output_prev_atten_ctx:
        return acc_state[name]
      read = tf.concat([side_info.state0[name][None], acc_state[name][:-1]], axis=0)
      mask = side_info.reset_mask
      return read if mask is None else read * tf.cast(mask, read.dtype)

    return Output('atten'), self.cell.GetOutput(acc_state.rnn), Output('atten_probs')

  def FProp(
    self,
    theta: NestedMap,
    src_encs: tf.Tensor,
    src_paddings: tf.Tensor,
    inputs: tf.Tensor,
    paddings: tf.Tensor,
    src_contexts: tf.Tensor | None = None,
    state0: NestedMap | None = None,
    src_segment_id: tf.Tensor | None = None,
    segment_id: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, NestedMap]:
    """Runs the layer on whole sequences.

    Args:
      theta: The layer's weights.
      src_encs: The source's [S, B, source_dim] keys.
      src_paddings: The source's [S, B] paddings.
      inputs: The [T, B, D] inputs.
      paddings: Their [T, B, 1] paddings.
      src_contexts: The source's [S, B, C] values; None to use the keys.
      state0: The first state; None for `zero_state`.
      src_segment_id: With `packed_input`, the source's [S, B] segment ids.
      segment_id: With `packed_input`, the inputs' [T, B, 1] segment ids.

    Returns:
      The [T, B, C] contexts, the [T, B, M] outputs, the [T, B, S] probabilities and the last state.
    """
    states, last, side_info = self.AccumulateStates(
      theta,
      src_encs,
      src_paddings,
      inputs,
      paddings,
      src_contexts,
      state0,
      src_segment_id,
      segment_id,
    )
    return *self.PostProcessStates(states, side_info), last

  def _Attend(
    self,
    theta: NestedMap,
    packed_src: NestedMap,
    rnn: NestedMap,
    atten_state: tf.Tensor | NestedMap | None,
    segments: tf.Tensor | None,
  ) -> NestedMap:
    context, probs, atten_state = self.atten.ComputeContextVectorWithSource(
      theta.atten, packed_src, self.cell.GetOutput(rnn), atten_state, query_segment_id=segments
    )
    return NestedMap(rnn=rnn, atten=context, atten_probs=probs, atten_state=atten_state)
