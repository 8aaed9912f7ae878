"""Loops in a graph that keep the step context: fresh seeds go in, and reports come out."""

from collections.abc import Callable

import attrs
import tensorflow as tf

from zoo.core import errors
from zoo.core.graph import step_context
from zoo.core.graph.outputs import Outputs, Report
from zoo.core.nested_map import NestedMap

# What a body reports is known only once it is traced, so the loop carries a table of fixed size.
_MOST_REPORTS = 1024


def WhileLoop(
  cond: Callable[[NestedMap], tf.Tensor],
  body: Callable[[NestedMap], NestedMap],
  loop_state: NestedMap,
  *,
  shape_invariants: NestedMap | None = None,
  maximum_iterations: tf.Tensor | int | None = None,
) -> NestedMap:
  """Runs `body` while `cond` holds, and returns the last state.

  Unlike in `tf.while_loop`, each iteration draws its own seeds, auxiliary losses add up over the
  iterations, and summaries give their mean.

  Args:
    cond: Maps the state to a scalar bool.
    body: Maps the state to the next.
    loop_state: The first state.
    shape_invariants: A TensorShape for each tensor of the state, if any changes its shape.
    maximum_iterations: A bound, which XLA needs for the loop's gradient.
  """
  outer, table = step_context.Current(), _Table()
  draws_before = outer.draws.copy()

  def Step(index: tf.Tensor, state: NestedMap, sums: list[tf.Tensor]) -> list[tf.Tensor]:
    seed = None if outer.seed is None else tf.random.fold_in(outer.seed, tf.cast(index, tf.int64))
    outputs, draws = None if outer.outputs is None else Outputs(), draws_before.copy()
    with step_context.Use(attrs.evolve(outer, seed=seed, draws=draws, outputs=outputs)):
      state = body(state)
    for key, count in draws.items():
      outer.draws[key] = count
    return [index + 1, state, [] if outputs is None else [table.Add(sums[0], outputs)]]

  state = tf.nest.map_structure(_AsLoopVariable, loop_state)
  sums = [] if outer.outputs is None else [tf.zeros([_MOST_REPORTS, 2], tf.float64)]
  invariants = shape_invariants and [tf.TensorShape([]), shape_invariants, [x.shape for x in sums]]
  _, state, sums = tf.while_loop(
    lambda index, state, sums: cond(state),
    Step,
    [tf.zeros([], tf.int32), state, sums],
    invariants,
    parallel_iterations=1,
    maximum_iterations=maximum_iterations,
  )
  if outer.outputs is not None:
    outer.outputs.reports += table.Reports(sums[0])
  return state


def Scan(
  step: Callable[[NestedMap, NestedMap], NestedMap], state0: NestedMap, inputs: NestedMap
) -> tuple[NestedMap, NestedMap]:
  """Runs `step` over the first axis of `inputs`, with the seeds and reports of `WhileLoop`.

  Args:
    step: Maps a state and the inputs of one time step to the next state, of the same shapes.
    state0: The first state.
    inputs: [T, ...] tensors.

  Returns:
    The [T, ...] states after each step, and the last state.
  """
  state0, inputs = tf.nest.map_structure(tf.convert_to_tensor, (state0, inputs))
  first = tf.nest.flatten(inputs)[0]
  length = tf.shape(first)[0] if first.shape[0] is None else first.shape[0]
  if first.shape[0] == 0:
    return tf.nest.map_structure(lambda x: x[None][:0], state0), state0

  def Array(dtype: tf.DType, shape: tf.TensorShape) -> tf.TensorArray:
    return tf.TensorArray(dtype, length, element_shape=shape, clear_after_read=False)

  # Slicing a tensor in the loop would make its gradient quadratic in T.
  by_time = tf.nest.map_structure(lambda x: Array(x.dtype, x.shape[1:]).unstack(x), inputs)

  def Body(v: NestedMap) -> NestedMap:
    state = step(v.state, tf.nest.map_structure(lambda array: array.read(v.t), by_time))
    state = tf.nest.map_structure(_ShapedLike, state, state0)
    written = tf.nest.map_structure(lambda array, x: array.write(v.t, x), v.written, state)
    return NestedMap(t=v.t + 1, state=state, written=written)

  empty = tf.nest.map_structure(lambda x: Array(x.dtype, x.shape), state0)
  start = NestedMap(t=0, state=state0, written=empty)
  end = WhileLoop(lambda v: v.t < length, Body, start, maximum_iterations=length)
  return tf.nest.map_structure(lambda array: array.stack(), end.written), end.state


def _ShapedLike(x: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
  x = tf.convert_to_tensor(x, first.dtype)
  x.set_shape(first.shape)
  return x


def _AsLoopVariable(x: tf.Tensor | tf.TensorArray) -> tf.Tensor | tf.TensorArray:
  return x if isinstance(x, tf.TensorArray) else tf.convert_to_tensor(x)


class _Table:
  """Gives each report of a loop's body a row, which holds its total and its count."""

  def __init__(self) -> None:
    self._rows: dict[tuple[str, str, bool], int] = {}
    self._is_float64 = False

  def Add(self, sums: tf.Tensor, outputs: Outputs) -> tf.Tensor:
    for each in outputs.reports:
      outputs.RequireReachable(each.total, each.key)
      row = self._rows.setdefault((each.layer, each.name, each.is_loss), len(self._rows))
      if row >= _MOST_REPORTS:
        raise errors.NotSupportedError(f'A loop can report at most {_MOST_REPORTS:,} names.')
      total = tf.reshape(each.total, [])
      self._is_float64 |= total.dtype == tf.float64
      pair = tf.stack([tf.cast(total, tf.float64), tf.cast(each.count, tf.float64)])
      sums = tf.tensor_scatter_nd_add(sums, [[row]], pair[None])
    return sums

  def Reports(self, sums: tf.Tensor) -> list[Report]:
    sums = sums if self._is_float64 else tf.cast(sums, tf.float32)
    return [
      Report(layer, name, sums[row, 0], tf.stop_gradient(sums[row, 1]), is_loss)
      for (layer, name, is_loss), row in self._rows.items()
    ]
