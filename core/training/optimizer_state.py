"""What training keeps beside the weights."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf

from zoo.core import errors
from zoo.core.graph import weights
from zoo.core.training.cluster import Cluster
from zoo.core.training.trainable import Trainable

_EMA = 'ExponentialMovingAverage'


class OptimizerState:
  """The optimizers' slots and the moving averages."""

  def __init__(self, task: Trainable, cluster: Cluster) -> None:
    trainable = task.TrainableVariables()
    self.variables = [each.GetTrainableVariables(trainable).Flatten() for each in task.learners]
    if not any(self.variables):
      raise errors.BadValueError('No variable is left to train. Check train.bprop_variable_filter.')
    self._task = task
    self.averaged: list[tuple[tf.Variable, tf.Variable]] = []
    with cluster.strategy.scope():
      for each, variables in zip(task.learners, self.variables, strict=True):
        each.optimizer.CreateSlots(variables)
      if task.params.train.ema_decay:
        self.averaged = [
          (var, tf.Variable(var.numpy(), trainable=False))
          for var in weights.ByName(trainable).values()
        ]

  def ByName(self) -> dict[str, tf.Variable]:
    """Its variables, by their names in a checkpoint."""
    state = {AverageName(weights.Name(var)): average for var, average in self.averaged}
    for i, each in enumerate(self._task.learners):
      prefix = f'{each.params.name}_{i}/' if i else ''
      state |= {prefix + name: slot for name, slot in each.optimizer.State().items()}
    return state

  @contextlib.contextmanager
  def Averaged(self) -> Iterator[None]:
    """Within this context the task computes with the moving averages, if there are any."""
    originals = [var.numpy() for var, _ in self.averaged]
    for var, average in self.averaged:
      var.assign(average)
    try:
      yield
    finally:
      for (var, _), original in zip(self.averaged, originals, strict=True):
        var.assign(original)


def AverageName(variable_name: str) -> str:
  return f'{variable_name}/{_EMA}'
