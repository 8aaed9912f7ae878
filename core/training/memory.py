"""How much memory the busiest replica needs for a model's state, from shapes alone."""

import math
from typing import NamedTuple

import numpy as np

from zoo.core.graph import weights
from zoo.core.training import placement
from zoo.core.training.trainable import Trainable

# A weight that is applied, the next one, a gradient, and the copy that is sent of one of them.
_WHOLE_AT_ONCE = 4


class Need(NamedTuple):
  """Bytes, apart from activations and TensorFlow's own.

  Attributes:
    held: Between steps: weights, slots and moving averages.
    peak: Within a step, with the gradients.
    on_cpu: The peak of a worker that has no other memory than the host's.
  """

  held: float
  peak: float
  on_cpu: float


class Sizes:
  """The bytes of each variable of a task, and of what training adds to it."""

  def __init__(self, task: Trainable) -> None:
    self._task, self._variables = task, weights.ByName(task.vars)
    self._weights = {k: math.prod(x.shape) * x.dtype.size for k, x in self._variables.items()}
    self._slots, self._grads = dict.fromkeys(self._weights, 0), dict.fromkeys(self._weights, 0)
    trainable = task.TrainableVariables()
    for learner in task.learners:
      for name, var in weights.ByName(learner.GetTrainableVariables(trainable)).items():
        shapes = learner.optimizer._SlotShapes(var).values()
        self._slots[name] += sum(map(math.prod, shapes)) * var.dtype.size
        self._grads[name] += self._weights[name]
    for name in weights.ByName(trainable) if task.params.train.ema_decay else ():
      self._slots[name] += self._weights[name]

  def Plain(self, num_replicas: int) -> Need:
    """A step has each gradient as it was computed, and summed. Workers also send and receive it."""
    held = sum(self._weights.values()) + sum(self._slots.values())
    grads = sum(self._grads.values())
    return Need(held, held + 2 * grads, held + (4 if num_replicas > 1 else 2) * grads)

  def WithSlotsSharded(self, num_replicas: int) -> Need:
    """A step has the whole gradient, and its pieces of the sum and of the weights."""
    places = placement.Plan(self._task, num_replicas)
    _, slots, grads = self._Shares(places, num_replicas)
    held = sum(self._weights.values()) + slots
    peak = (held + 2 * grads).max() + sum(self._grads.values()) + self._InTransit(places)
    return Need(held.max(), peak, peak)

  def WithWeightsSharded(self, num_replicas: int) -> Need:
    """The host has the whole weights at the start, and while Dev is scored."""
    places = placement.Plan(self._task, num_replicas)
    own, slots, grads = self._Shares(places, num_replicas)
    held, whole = (own + slots).max(), sum(self._weights[name] for name in places)
    peak = (own + slots + 2 * grads).max() + self._InTransit(places)
    return Need(held, peak, max(peak, held + whole + self._InTransit(places)))

  def _InTransit(self, places: dict[str, placement.Place]) -> int:
    return _WHOLE_AT_ONCE * max((self._weights[name] for name in places), default=0)

  def _Shares(self, places: dict[str, placement.Place], num_replicas: int) -> np.ndarray:
    """[3, replicas]: the bytes of each replica's weights, slots and gradients."""
    shares = np.zeros([3, num_replicas])
    for name, var in self._variables.items():
      fractions = [
        placement.Fraction(places[name], replica, var.shape) if name in places else 1.0
        for replica in range(num_replicas)
      ]
      shares += np.outer([self._weights[name], self._slots[name], self._grads[name]], fractions)
    return shares
