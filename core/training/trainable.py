"""What a step asks of a task."""

import abc

import tensorflow as tf

from zoo.core import base_layer, errors, learner, metrics
from zoo.core.graph.outputs import Outputs
from zoo.core.nested_map import NestedMap


class Trainable(base_layer.BaseLayer):
  """A layer with a loss and learners. `BaseTask` is the one that users subclass."""

  learners: list[learner.Learner]

  @abc.abstractmethod
  def TrainableVariables(self) -> NestedMap:
    """Returns the variables that learners may choose from."""


def RequireWeights(task: Trainable, reported: metrics.Metrics) -> None:
  """Refuses a metric that is a bare scalar."""
  for name, pair in reported.items():
    if isinstance(pair, tf.Tensor) and pair.shape.rank == 0:
      raise errors.BadValueError(
        f'{type(task).__name__} reports {name} without a weight. Each metric is a pair, such as '
        '(mean, number of examples).'
      )


def WithAuxLosses(task: Trainable, reported: metrics.Metrics, outputs: Outputs) -> metrics.Metrics:
  """Adds the task's auxiliary losses that are not yet counted to `loss` and each learner's loss."""
  extra = outputs.TakeAuxLoss()
  names = sorted({'loss', *(each.loss_name for each in task.learners)} & reported.keys())
  if extra is None or not names:
    return reported
  reported = {'aux_loss': (0.0, reported[names[0]][1]), **reported}
  for name in {*names, 'aux_loss'}:
    value, weight = reported[name]
    value = tf.convert_to_tensor(value)
    reported[name] = value + tf.cast(extra, value.dtype), weight
  return reported
