"""Lingvo's `recurrent`, on the scan that our recurrent layers use."""

from collections.abc import Callable

import tensorflow as tf

from zoo.core import base_layer, errors
from zoo.core.nested_map import NestedMap
from zoo.core.rnn import layers

__all__ = ['Recurrent']


def Recurrent(
  theta: NestedMap,
  state0: NestedMap,
  inputs: NestedMap,
  cell_fn: Callable[[NestedMap, NestedMap, NestedMap], tuple[NestedMap, NestedMap]],
  cell_grad: None = None,
  cell_type: str | None = None,
  stop_fn: Callable[[tf.Tensor, NestedMap, NestedMap], tf.Tensor] | None = None,
  extras: NestedMap | None = None,
  check_stateful_ops: bool = False,
  accumulator_layer: base_layer.BaseLayer | None = None,
  allow_implicit_capture: bool = False,
) -> tuple[NestedMap, NestedMap]:
  """Runs `cell_fn(theta, state, inputs of a step)`, which gives the next state and any extras.

  Args:
    theta: Is passed to `cell_fn`.
    state0: The first state.
    inputs: [T, ...] tensors. Steps at either end where all of `padding` is 1 are skipped.
    cell_fn: One step.
    cell_grad: Must be None, since TensorFlow derives the gradient.
    cell_type: Unused.
    stop_fn: Maps the step's number, `theta` and the state to whether to skip it and all after it.
    extras: Unused.
    check_stateful_ops: Unused: no step runs twice, so random ops are safe.
    accumulator_layer: The layer whose accumulators go from step to step.
    allow_implicit_capture: Unused: `cell_fn` may read any tensor.

  Returns:
    The [T, ...] states, with zeros for skipped steps, and the last state.
  """
  if cell_grad is not None:
    raise errors.NotSupportedError('cell_grad must be None. Use tf.custom_gradient in cell_fn.')
  if stop_fn is None and 'padding' not in inputs:
    return layers.Scan(accumulator_layer, lambda s, x: cell_fn(theta, s, x)[0], state0, inputs)

  def Step(v: NestedMap, x: NestedMap) -> NestedMap:
    stopped = v.stopped if stop_fn is None else v.stopped | stop_fn(x.t, theta, v.state)
    taken = x.in_use & ~stopped
    new = cell_fn(theta, v.state.DeepCopy(), x.inputs)[0]
    state = tf.nest.map_structure(lambda a, b: tf.where(taken, a, b), new, v.state)
    return NestedMap(state=state, stopped=stopped, taken=taken)

  times = tf.range(tf.shape(tf.nest.flatten(inputs)[0])[0])
  in_use = layers.InUse(inputs.padding) if 'padding' in inputs else times >= 0
  start = NestedMap(state=state0, stopped=False, taken=False)
  each, last = layers.Scan(
    accumulator_layer, Step, start, NestedMap(inputs=inputs, t=times, in_use=in_use)
  )
  return layers.ZeroUnless(each.taken, each.state), last.state
