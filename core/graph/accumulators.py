"""Values that a layer builds up during a forward pass, apart from its results."""

import abc
from collections.abc import Callable, Iterable, Sequence

import tensorflow as tf

from zoo.core.graph import loops, outputs
from zoo.core.nested_map import NestedMap


class Accumulator(abc.ABC):
  """A tensor that a layer reads and sets as it runs, and that a recurrent layer carries in time.

  It starts again from `DefaultValue` in each traced function.
  """

  def __init__(self) -> None:
    self._value: tf.Tensor | None = None
    self._times_disabled = 0

  @abc.abstractmethod
  def DefaultValue(self) -> tf.Tensor:
    """Returns the value that it has before any is set. A subclass defines this."""

  @property
  def is_disabled(self) -> bool:
    """Whether `Disable` has been called more often than `Enable`."""
    return self._times_disabled > 0

  def Disable(self) -> None:
    """Makes it hold its default and ignore new values, until a matching call of `Enable`."""
    self._times_disabled += 1

  def Enable(self) -> None:
    """Undoes one call of `Disable`."""
    if not self.is_disabled:
      raise AssertionError('Enable was called more often than Disable.')
    self._times_disabled -= 1

  def GetValue(self) -> tf.Tensor:
    """Returns the value that was last set in this graph, or else the default."""
    is_set = self._value is not None and outputs.IsReachable(self._value, outputs.CurrentGraph())
    return self._value if is_set and not self.is_disabled else self.DefaultValue()

  def SetValue(self, value: tf.Tensor) -> None:
    """Sets the value, unless the accumulator is disabled."""
    if not self.is_disabled:
      self._value = value

  def Reset(self) -> None:
    """Goes back to the default value, unless the accumulator is disabled."""
    if not self.is_disabled:
      self._value = None


def Scan(
  step: Callable[[NestedMap, NestedMap], NestedMap],
  state0: NestedMap,
  inputs: NestedMap,
  carried: Sequence[Accumulator],
) -> tuple[NestedMap, NestedMap]:
  """`loops.Scan`, which also takes the values of accumulators from each step to the next."""

  def Step(v: NestedMap, inputs: NestedMap) -> NestedMap:
    SetValues(carried, v.carried)
    state = step(v.state, inputs)
    return NestedMap(state=state, carried=[each.GetValue() for each in carried])

  start = NestedMap(state=state0, carried=[each.GetValue() for each in carried])
  each_step, end = loops.Scan(Step, start, inputs)
  SetValues(carried, end.carried)
  return each_step.state, end.state


def SetValues(accumulators: Iterable[Accumulator], values: Iterable[tf.Tensor]) -> None:
  for accumulator, value in zip(accumulators, values, strict=True):
    accumulator.SetValue(value)
