"""The step context: the only ambient state that a layer sees.

It carries eval mode, the step and a seed in, and summaries, auxiliary losses and variable updates
out. With none open, a layer is in training mode, draws fresh randomness and updates at once.
"""

import collections
import contextlib
import contextvars
import functools
from collections.abc import Iterator
from typing import Any

import attrs
import tensorflow as tf

from zoo.core.graph import seeds


@attrs.define
class Outputs:
  """What layers report during one forward pass."""

  summaries: dict[str, tf.Tensor] = attrs.Factory(dict)
  aux_losses: list[tf.Tensor] = attrs.Factory(list)
  updates: list[tuple[tf.Variable, tf.Tensor]] = attrs.Factory(list)


@attrs.frozen
class StepContext:
  """The state of one forward pass.

  Attributes:
    do_eval: Whether layers are in eval mode.
    step: The global step; None for the process-wide step variable.
    progress: The share of the run's limit that is used up, if a trainer is running.
    seed: An int64 [2] tensor; None for fresh randomness.
    draws: How many seeds each layer has drawn.
    outputs: Where layers report; None to apply updates at once and drop summaries.
  """

  do_eval: bool = False
  step: Any = None
  progress: Any = None
  seed: Any = None
  draws: collections.Counter[str] = attrs.Factory(collections.Counter)
  outputs: Outputs | None = None


_current: contextvars.ContextVar[StepContext | None] = contextvars.ContextVar('step', default=None)


def Current() -> StepContext:
  return _current.get() or StepContext()


@contextlib.contextmanager
def Open(**changes: Any) -> Iterator[StepContext]:
  """Opens a context that differs from the current one in the given fields."""
  context = attrs.evolve(Current(), **changes)
  token = _current.set(context)
  try:
    yield context
  finally:
    _current.reset(token)


def DrawSeed(layer_key: str, layer_seed: int | None = None) -> tf.Tensor:
  """A new int64 [2] seed: a hash of the context's seed, the layer and its count of draws."""
  context = Current()
  if context.seed is None:
    return tf.random.uniform([2], maxval=tf.int64.max, dtype=tf.int64, seed=layer_seed)
  context.draws[layer_key] += 1
  salt = seeds.Pair(layer_key, layer_seed, context.draws[layer_key])
  return tf.bitwise.bitwise_xor(context.seed, salt)


def Iteration(index: tf.Tensor) -> contextlib.AbstractContextManager[StepContext]:
  """For the body of a graph loop, which is traced once: mixes `index` into the seed."""
  seed = Current().seed
  return Open(seed=None if seed is None else tf.random.fold_in(seed, tf.cast(index, tf.int64)))


def AddSummary(name: str, value: tf.Tensor) -> None:
  """Reports a scalar to `metrics.jsonl` and TensorBoard."""
  if outputs := Current().outputs:
    outputs.summaries[name] = value


def AddAuxLoss(value: tf.Tensor) -> None:
  """Adds a scalar to the task's `loss`."""
  if outputs := Current().outputs:
    outputs.aux_losses.append(value)


def AddToVariable(variable: tf.Variable, delta: tf.Tensor) -> None:
  """Moves a non-trainable variable. A trainer averages over replicas and applies after the step."""
  if outputs := Current().outputs:
    outputs.updates.append((variable, tf.stop_gradient(delta)))
  else:
    variable.assign_add(delta)


@functools.cache
def GetOrCreateGlobalStepVar() -> tf.Variable:
  """The step that layers see outside any context. Tasks and trainers keep their own."""
  with tf.init_scope():
    return tf.Variable(0, dtype=tf.int64, trainable=False, name='global_step')


def GetGlobalStep() -> tf.Tensor:
  step = Current().step
  return tf.cast(GetOrCreateGlobalStepVar() if step is None else step, tf.int64)


def GlobalStepContext(step: Any) -> contextlib.AbstractContextManager[StepContext]:
  return Open(step=step)
