"""Layers that run cells over time. Shapes: T steps, B rows, D inputs, M outputs."""

import itertools
from collections.abc import Callable
from typing import Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams, layers
from zoo.core.config import checks
from zoo.core.graph import accumulators, shapes
from zoo.core.nested_map import NestedMap
from zoo.core.rnn import cells


def Scan(
  owner: base_layer.BaseLayer | None,
  step: Callable[[NestedMap, NestedMap], NestedMap],
  state0: NestedMap,
  inputs: NestedMap,
) -> tuple[NestedMap, NestedMap]:
  """`loops.Scan`, with the accumulators of the layer that runs it.

  As in Lingvo, the states of the steps outside `InUse(inputs.padding)` are given as zeros.
  """
  carried = [] if owner is None else base_layer.Accumulators(owner).Flatten()
  states, last = accumulators.Scan(step, state0, inputs, carried)
  if 'padding' not in inputs:
    return states, last
  return ZeroUnless(InUse(inputs.padding), states), last


def InUse(padding: tf.Tensor) -> tf.Tensor:
  """Maps [T, ...] to [T] bools: from the first step at which any row is real to the last."""
  any_real = tf.reduce_any(tf.equal(padding, 0), axis=tf.range(1, tf.rank(padding)))
  counts = tf.cast(any_real, tf.int32)
  return (tf.cumsum(counts) > 0) & (tf.cumsum(counts, reverse=True) > 0)


def ZeroUnless(kept: tf.Tensor, states: NestedMap) -> NestedMap:
  """Keeps those steps of [T, ...] states for which the [T] bools hold."""

  def Masked(x: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.reshape(kept, [-1] + [1] * (x.shape.rank - 1)), x, tf.zeros([], x.dtype))

  return tf.nest.map_structure(Masked, states)


def ResetMask(segment_id: tf.Tensor, is_reverse: bool = False) -> tf.Tensor:
  """Maps [T, B, 1] ids to a mask that is 0 where a segment starts, in the order of the steps."""
  ids = tf.reverse(segment_id, [0]) if is_reverse else segment_id
  goes_on = tf.cast(tf.equal(ids[1:], ids[:-1]), tf.float32)
  return tf.pad(goes_on, [[1, 0], [0, 0], [0, 0]])


def RequireSegments(layer: base_layer.BaseLayer, segment_id: tf.Tensor | None) -> tf.Tensor:
  if segment_id is None:
    raise errors.BadValueError(f'{layer.path} has packed_input set, so it needs segment_id.')
  return segment_id


class FRNN(base_layer.BaseLayer):
  """Runs a cell over a sequence."""

  TIME_MAJOR = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('cell', cells.LSTMCellSimple.Params(), 'The params of the recurrent cell.')
    p.Define('reverse', False, 'Runs from the last step to the first.')
    p.Define(
      'packed_input',
      False,
      'Whether rows hold several sequences, each of which then starts from a state of zeros.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.CreateChild('cell', p.cell.Copy().Set(reset_cell_state=p.packed_input))

  def _child_variable_scope_override(self) -> base_layer.ScopeOverrides:
    return {**super()._child_variable_scope_override(), 'cell': []}

  @property
  def rnn_cell(self) -> cells.RNNCell:
    """The recurrent cell."""
    return self.cell

  def zero_state(self, theta: NestedMap, batch_size: tf.Tensor | int) -> NestedMap:
    """Returns the cell's state before the first step, with `batch_size` rows."""
    return self.cell.zero_state(theta.cell, batch_size)

  def FProp(
    self,
    theta: NestedMap,
    inputs: tf.Tensor | list[tf.Tensor],
    paddings: tf.Tensor,
    state0: NestedMap | None = None,
    segment_id: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, NestedMap]:
    """Runs the cell over whole sequences, which are time-major.

    Args:
      theta: The layer's weights.
      inputs: The [T, B, D] inputs, or a list of as many tensors as the cell takes.
      paddings: Their [T, B, 1] paddings. A padded step repeats the state and the output before it.
      state0: The first state; None for `zero_state`.
      segment_id: With `packed_input`, the [T, B, 1] segment ids.

    Returns:
      The [T, B, M] outputs and the last state.
    """
    p = self.params
    acts = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    steps = NestedMap(act=acts, padding=shapes.HasRank(paddings, 3))
    if p.reverse:
      steps = steps.Transform(lambda x: tf.reverse(x, [0]))
    if p.packed_input:
      steps.reset_mask = ResetMask(RequireSegments(self, segment_id), p.reverse)
    if state0 is None:
      state0 = self.zero_state(theta, shapes.GetShape(acts[0])[1])
    states, last = Scan(
      self, lambda state, x: self.cell.FProp(theta.cell, state, x)[0], state0, steps
    )
    outputs = self.cell.GetOutput(states)
    return (tf.reverse(outputs, [0]) if p.reverse else outputs), last


class BidirectionalFRNN(base_layer.BaseLayer):
  """Runs one cell forward and another backward, and concatenates their outputs."""

  TIME_MAJOR = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('fwd', cells.LSTMCellSimple.Params(), 'The params of the forward cell.')
    p.Define('bak', cells.LSTMCellSimple.Params(), 'The params of the backward cell.')
    p.Define('rnn', FRNN.Params(), 'The template of the layer that runs each cell over time.')
    p.Define(
      'packed_input',
      False,
      'Whether rows hold several sequences, each of which then starts from a state of zeros.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    for name in ('fwd', 'bak'):
      rnn = p.rnn.Copy().Set(name=name, reverse=name == 'bak', packed_input=p.packed_input)
      rnn.cell = p.Get(name).Copy().Set(name=p.Get(name).name or f'{p.name}_{name}')
      self.CreateChild(f'{name}_rnn', rnn)

  def _child_variable_scope_override(self) -> base_layer.ScopeOverrides:
    return {**super()._child_variable_scope_override(), 'fwd_rnn': [], 'bak_rnn': []}

  def FProp(
    self,
    theta: NestedMap,
    inputs: tf.Tensor | list[tf.Tensor],
    paddings: tf.Tensor,
    segment_id: tf.Tensor | None = None,
  ) -> tf.Tensor:
    """Runs both cells over whole sequences. The arguments are those of `FRNN.FProp`.

    Returns:
      The [T, B, M] outputs of the forward and the backward cell, joined along the last axis.
    """
    forward, _ = self.fwd_rnn.FProp(theta.fwd_rnn, inputs, paddings, segment_id=segment_id)
    backward, _ = self.bak_rnn.FProp(theta.bak_rnn, inputs, paddings, segment_id=segment_id)
    return tf.concat([forward, backward], axis=-1)


class _Stack(base_layer.BaseLayer):
  """Recurrent layers one after another, with dropout and skip connections."""

  TIME_MAJOR = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_layers', 1, 'The number of recurrent layers.', validator=checks.POSITIVE_INT)
    p.Define(
      'num_input_nodes',
      -1,
      'If it is above 0, the input size of the first layer, which then has no skip connection.',
    )
    p.Define(
      'num_output_nodes',
      -1,
      'If it is above 0, the output size of the last layer, which then has no skip connection.',
    )
    p.Define(
      'skip_start', 1, 'The first layer, counted from 0, that has a skip connection; -1 for none.'
    )
    p.Define(
      'cell_tpl',
      cells.LSTMCellSimple.Params(),
      'The template of the cells, or a list with one for each layer.',
    )
    p.Define(
      'dropout', layers.DropoutLayer.Params(), "The params of the dropout on each layer's output."
    )
    p.Define(
      'packed_input',
      False,
      'Whether rows hold several sequences, each of which then starts from a state of zeros.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChild('dropout', self.params.dropout)

  def _Cells(self, directions: int) -> list[hyperparams.Params]:
    """The cell of each layer, whose output is concatenated over so many directions."""
    p = self.params
    given = p.cell_tpl if isinstance(p.cell_tpl, list | tuple) else [p.cell_tpl] * p.num_layers
    if len(given) != p.num_layers:
      raise errors.BadValueError(f'{self.path} has {len(given)} cells for {p.num_layers} layers.')
    chosen = [each.Copy() for each in given]
    if p.num_input_nodes > 0:
      chosen[0].num_input_nodes = p.num_input_nodes
    if p.num_output_nodes > 0:
      chosen[-1].num_output_nodes = p.num_output_nodes // directions
    for i, (below, above) in enumerate(itertools.pairwise(chosen)):
      if directions > 1:
        above.num_input_nodes = below.num_output_nodes * directions
      elif below.num_output_nodes != above.num_input_nodes:
        raise errors.BadValueError(
          f'{self.path}: layer {i} gives {below.num_output_nodes} features, but the '
          f'next cell has num_input_nodes={above.num_input_nodes}.'
        )
    return chosen

  def _AfterLayer(
    self, theta: NestedMap, index: int, inputs: tf.Tensor, outputs: tf.Tensor
  ) -> tf.Tensor:
    p = self.params
    outputs = self.dropout.FProp(theta.dropout, outputs)
    first = max(p.skip_start, 1) if p.num_input_nodes > 0 else p.skip_start
    end = p.num_layers - 1 if p.num_output_nodes > 0 else p.num_layers
    skips = p.skip_start >= 0 and first <= index < end and inputs.shape[-1] == outputs.shape[-1]
    return self._CastToFPropDtype(inputs) + outputs if skips else outputs


class StackedFRNNLayerByLayer(_Stack):
  """A stack of `FRNN`s."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('rnn_tpl', FRNN.Params(), 'The template of the layer that runs each cell over time.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    rnns = [
      p.rnn_tpl.Copy().Set(
        name=f'frnn_{i}', cell=cell.Set(name=f'{p.name}_{i}'), packed_input=p.packed_input
      )
      for i, cell in enumerate(self._Cells(directions=1))
    ]
    self.CreateChildren('rnn', rnns)

  def _child_variable_scope_override(self) -> base_layer.ScopeOverrides:
    return {**super()._child_variable_scope_override(), 'rnn': []}

  def zero_state(self, theta: NestedMap, batch_size: tf.Tensor | int) -> NestedMap:
    """Returns the state before the first step, whose list `rnn` has that of each layer."""
    pairs = zip(self.rnn, theta.rnn, strict=True)
    return NestedMap(rnn=[rnn.zero_state(weight, batch_size) for rnn, weight in pairs])

  def FProp(
    self,
    theta: NestedMap,
    inputs: tf.Tensor,
    paddings: tf.Tensor,
    state0: NestedMap | None = None,
    segment_id: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, NestedMap]:
    """Runs each layer in turn, with the arguments and the results of `FRNN.FProp`.

    A state holds a list, `rnn`, with that of each layer.
    """
    state0 = state0 or self.zero_state(theta, shapes.GetShape(inputs)[1])
    states = []
    for i, rnn in enumerate(self.rnn):
      outputs, state = rnn.FProp(theta.rnn[i], inputs, paddings, state0.rnn[i], segment_id)
      inputs = self._AfterLayer(theta, i, inputs, outputs)
      states.append(state)
    return inputs, NestedMap(rnn=states)

  def FPropFullSequence(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor
  ) -> tf.Tensor:
    """Returns only the [T, B, M] outputs of `FProp`, from a state of zeros."""
    return self.FProp(theta, inputs, paddings)[0]


class StackedBiFRNNLayerByLayer(_Stack):
  """A stack of `BidirectionalFRNN`s."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'frnn_tpl',
      BidirectionalFRNN.Params(),
      'The template of the layer that runs each pair of cells over time.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    rnns = [
      p.frnn_tpl.Copy().Set(
        name=f'bidi_rnn_{i}',
        fwd=cell.Copy().Set(name=f'f_rnn_{i}'),
        bak=cell.Copy().Set(name=f'b_rnn_{i}'),
        packed_input=p.packed_input,
      )
      for i, cell in enumerate(self._Cells(directions=2))
    ]
    self.CreateChildren('rnn', rnns)

  def _child_variable_scope_override(self) -> base_layer.ScopeOverrides:
    return {**super()._child_variable_scope_override(), 'rnn': []}

  def FProp(
    self,
    theta: NestedMap,
    inputs: tf.Tensor,
    paddings: tf.Tensor,
    segment_id: tf.Tensor | None = None,
  ) -> tf.Tensor:
    """Runs each layer in turn, with the arguments and the result of `BidirectionalFRNN.FProp`."""
    for i, rnn in enumerate(self.rnn):
      outputs = rnn.FProp(theta.rnn[i], inputs, paddings, segment_id)
      inputs = self._AfterLayer(theta, i, inputs, outputs)
    return inputs

  def FPropFullSequence(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor
  ) -> tf.Tensor:
    """Calls `FProp` without segment ids."""
    return self.FProp(theta, inputs, paddings)
