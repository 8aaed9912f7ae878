"""Task schedulers: which task of a multi-task model trains at each step.

The choice depends only on the step and the seed, so a run that is resumed makes the same ones.
"""

import abc
import bisect
import itertools
import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from zoo.core import base_layer, errors, hyperparams
from zoo.core.config import checks
from zoo.core.graph import seeds

_NOT_EMPTY = checks.That(lambda x: isinstance(x, list | tuple) and x, 'a list that is not empty')
_WITH_STEPS = checks.That(
  lambda pairs: pairs and all(isinstance(steps, int) and steps > 0 for _, steps in pairs),
  'a list of pairs that each end in a number of steps above 0',
)


class TaskScheduler(base_layer.BaseLayer):
  """Chooses a task for each step. A subclass defines `Sample`, and may list its `tasks`.

  Attributes:
    tasks: The names that it may choose, which the model checks before it trains.
  """

  tasks: Sequence[str] = ()

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(name='task_scheduler')

  @abc.abstractmethod
  def Sample(self, current_step: int) -> str:
    """Returns the name of the task that trains at this step, counted from 0."""


class ShiftedExponentialScheduler(TaskScheduler):
  """Draws each task with a chance in proportion to a + b exp(-alpha * step).

  Attributes:
    cur_probs: The chances at the last step that was sampled.
  """

  cur_probs: tuple[float, ...] | None = None

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'alpha',
      0.0,
      "The rate at which the tasks' weights change, for each step.",
      validator=checks.NON_NEGATIVE,
    )
    p.Define(
      'task_probs',
      [],
      "Pairs of a task's name and its weight or, where that changes, (initial, final) weights.",
      validator=_NOT_EMPTY,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    pairs = self.params.task_probs
    try:
      self.tasks = [name for name, _ in pairs]
      self._a, self._b = np.array([self._Coefficients(given) for _, given in pairs], float).T
    except (TypeError, ValueError):
      raise errors.BadValueError(
        f'The task_probs of a {type(self).__name__} cannot be {pairs}. {self.__doc__}'
      ) from None
    if any(weights.min() < 0 or not weights.sum() > 0 for weights in (self._a, self._a + self._b)):
      raise errors.BadValueError(f'No weight may be negative, and some must be above 0: {pairs}.')

  def _Coefficients(self, given: tuple[float, float]) -> tuple[float, float]:
    """a and b, from what `task_probs` gives for one task."""
    a, b = given
    return a, b

  def Sample(self, current_step: int) -> str:
    weights = self._a + self._b * math.exp(-self.params.alpha * current_step)
    self.cur_probs = tuple((weights / weights.sum()).tolist())
    rng = np.random.default_rng(seeds.Hash('task', self.params.random_seed or 0, current_step))
    return self.tasks[rng.choice(len(self.tasks), p=self.cur_probs)]


class ConstantScheduler(ShiftedExponentialScheduler):
  """Draws tasks with fixed weights, such as [('a', 0.8), ('b', 0.2)]."""

  def _Coefficients(self, given: float) -> tuple[float, float]:  # type: ignore[override]
    return float(given), 0.0


class ExponentialScheduler(ShiftedExponentialScheduler):
  """Moves from initial to final weights, such as [('a', (0, 1)), ('b', (1, 0))], exponentially."""

  def _Coefficients(self, given: tuple[float, float]) -> tuple[float, float]:
    initial, final = given
    return final, initial - final


class SigmoidScheduler(ShiftedExponentialScheduler):
  """Takes pairs such as [('a', (0.5, 1)), ('b', (0.5, 0))], and moves along a sigmoid."""

  def _Coefficients(self, given: tuple[float, float]) -> tuple[float, float]:
    initial, final = given
    return final, 2 * initial - final


class RoundRobinScheduler(TaskScheduler):
  """The tasks take turns, in the order given."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('tasks', [], 'The names of the tasks that take turns.', validator=_NOT_EMPTY)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.tasks = list(self.params.tasks)

  def Sample(self, current_step: int) -> str:
    return self.tasks[current_step % len(self.tasks)]


class SequentialScheduler(TaskScheduler):
  """Each task trains for its number of steps, and the last goes on to the end."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'task_steps',
      [],
      "Pairs of a task's name and the number of steps that it trains for.",
      validator=_WITH_STEPS,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.tasks, self._steps = zip(*self.params.task_steps, strict=True)

  def Sample(self, current_step: int) -> str:
    return self.tasks[_Stretch(self._steps, current_step)]


class PieceWiseScheduler(TaskScheduler):
  """Each scheduler decides for its number of steps, which it counts from 0. The last goes on."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'schedule_steps',
      [],
      "Pairs of a scheduler's params and the number of steps that it decides.",
      validator=_WITH_STEPS,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    schedules, self._steps = zip(*self.params.schedule_steps, strict=True)
    self.CreateChildren('schedules', list(schedules))
    self.tasks = sorted({name for each in self.schedules for name in each.tasks})

  def Sample(self, current_step: int) -> str:
    index = _Stretch(self._steps, current_step)
    return self.schedules[index].Sample(current_step - sum(self._steps[:index]))


def _Stretch(lengths: Sequence[int], step: int) -> int:
  """Which of some consecutive stretches holds a step. The last one has no end."""
  return bisect.bisect_right(list(itertools.accumulate(lengths[:-1])), step)
