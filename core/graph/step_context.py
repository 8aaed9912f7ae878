"""The step context: the only ambient state that a layer sees.

It carries eval mode, the step, a seed and the weights in, and reports and variable updates out.
With none open, a layer is in training mode, draws fresh randomness and updates at once.
"""

import collections
import contextlib
import contextvars
import functools
import threading
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np
import tensorflow as tf

from zoo.core.graph import seeds
from zoo.core.graph.outputs import Figures, Outputs

_EVAL_SEED = np.zeros([2], np.int64)


class Clock(NamedTuple):
  """How far training is.

  Attributes:
    step: The global step.
    progress: The share of the run's limit that is used up.
  """

  step: tf.Tensor | int = 0
  progress: tf.Tensor | float = 0.0

  def AsTensors(self) -> 'Clock':
    return Clock(tf.constant(self.step, tf.int64), tf.constant(self.progress, tf.float64))


CLOCK_SPEC = Clock(tf.TensorSpec([], tf.int64), tf.TensorSpec([], tf.float64))


@attrs.frozen
class StepContext:
  """The state of one forward pass.

  Attributes:
    do_eval: Whether layers are in eval mode.
    step: The global step; None to read the process's step variable.
    progress: The share of the run's limit that is used up; None outside a run.
    seed: An int64 [2] tensor; None for fresh randomness.
    draws: How many seeds each layer has drawn.
    weights: By variable name, the values that `theta` holds in place of the variables' own.
    outputs: Where layers report; None to drop their reports.
    figures: Where histograms and pictures go; None to drop them.
    updates: Where changes to variables wait; None to apply them at once.
    before_search: Within a search's loop, the graph that runs once before it.
    sampling_seed: An int64 scalar that takes the place of the seed in `Sampling`'s params.
  """

  do_eval: bool = False
  step: tf.Tensor | int | None = None
  progress: tf.Tensor | float | None = None
  seed: tf.Tensor | None = None
  draws: collections.Counter[str] = attrs.Factory(collections.Counter)
  weights: Mapping[str, tf.Tensor] = attrs.Factory(dict)
  outputs: Outputs | None = None
  figures: Figures | None = None
  updates: list[tuple[tf.Variable, tf.Tensor]] | None = None
  before_search: tf.Graph | None = None
  sampling_seed: tf.Tensor | None = None


Scope = contextlib.AbstractContextManager[StepContext]
_current: contextvars.ContextVar[StepContext | None] = contextvars.ContextVar('step', default=None)


def Current() -> StepContext:
  return _current.get() or StepContext()


@contextlib.contextmanager
def Use(context: StepContext) -> Iterator[StepContext]:
  token = _current.set(context)
  try:
    yield context
  finally:
    _current.reset(token)


def Open(**changes: Any) -> Scope:
  """Opens a context that differs from the current one in the given fields."""
  return Use(attrs.evolve(Current(), **changes))


def Pass(clock: Clock, seed: tf.Tensor, do_eval: bool) -> Scope:
  """The context of a whole forward pass. It inherits nothing from the caller's."""
  return Use(StepContext(do_eval, clock.step, clock.progress, seed))


def Evaluating(clock: Clock) -> Scope:
  """The context of decoding, predicting and exporting."""
  return Pass(clock, _EVAL_SEED, do_eval=True)


def DrawSeed(layer_key: str, layer_seed: int | None = None) -> tf.Tensor:
  """A new int64 [2] seed: a hash of the context's seed, the layer and its count of draws."""
  context = Current()
  if context.seed is None:
    return tf.random.uniform([2], maxval=tf.int64.max, dtype=tf.int64, seed=layer_seed)
  context.draws[layer_key] += 1
  salt = seeds.Pair(layer_key, layer_seed, context.draws[layer_key])
  return tf.bitwise.bitwise_xor(context.seed, salt)


def AddToVariable(variable: tf.Variable, delta: tf.Tensor) -> None:
  """Moves a non-trainable variable. A trainer averages over replicas and applies after the step."""
  updates = Current().updates
  if updates is None:
    variable.assign_add(delta)
  else:
    updates.append((variable, tf.stop_gradient(delta)))


@functools.cache
def GetOrCreateGlobalStepVar() -> tf.Variable:
  """Returns the process's int64 step variable. While a task runs, it holds that task's step."""
  with tf.init_scope():
    return tf.Variable(0, dtype=tf.int64, trainable=False, name='global_step')


def GetGlobalStep() -> tf.Tensor:
  """Returns the current step as an int64 scalar."""
  step = Current().step
  return tf.cast(GetOrCreateGlobalStepVar() if step is None else step, tf.int64)


def GlobalStepContext(step: tf.Tensor | int) -> Scope:
  """Returns a context manager within which `GetGlobalStep` gives `step`."""
  return Open(step=step)


_lending = threading.Lock()
_values_to_restore: list[tf.Tensor] = []


@contextlib.contextmanager
def StepVariableAt(step: tf.Tensor | int) -> Iterator[None]:
  """Sets the step variable while a traced function runs, as a layer may read it directly."""
  variable = GetOrCreateGlobalStepVar()
  with _lending:
    _values_to_restore.append(variable.read_value())
    variable.assign(step, read_value=False)
  try:
    yield
  finally:
    with _lending:  # Calls on several threads may end in any order.
      variable.assign(_values_to_restore.pop(), read_value=False)
