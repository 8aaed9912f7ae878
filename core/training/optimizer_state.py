"""What training keeps beside the weights, and how replicas hold it: here, each has all of it."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import ClassVar, NamedTuple

import tensorflow as tf

from zoo.core import errors, learner
from zoo.core.checkpoints import bundle
from zoo.core.graph import weights
from zoo.core.nested_map import NestedMap
from zoo.core.nn import freezing
from zoo.core.training.cluster import Cluster
from zoo.core.training.forward import BoundPassFn, PassFn, Sums
from zoo.core.training.shards import Shard
from zoo.core.training.trainable import Trainable

_EMA = 'ExponentialMovingAverage'


class Share(NamedTuple):
  """What one replica updates.

  Attributes:
    variables: The weights, or this replica's pieces of them, in the structure of the task's `vars`.
    learners: The learners that update those variables, with the slots for them.
    averaged: Pairs of such a variable and its moving average.
    norm: Maps the gradients of those variables to the norm of the whole model's gradient.
  """

  variables: NestedMap
  learners: Sequence[learner.Learner]
  averaged: Sequence[tuple[tf.Variable, tf.Variable]]
  norm: Callable[[list[tf.Tensor]], tf.Tensor]


class OptimizerState:
  """The optimizers' slots and the moving averages. The classes of `sharded_state` divide them.

  Attributes:
    IS_SHARDED: Whether a checkpoint needs pieces from every worker.
    variables: For each learner, those that it trains.
    averages: The moving averages, by the names of their weights.
  """

  IS_SHARDED: ClassVar[bool] = False

  def __init__(self, task: Trainable, cluster: Cluster) -> None:
    trainable = task.TrainableVariables()
    self.variables = [each.GetTrainableVariables(trainable).Flatten() for each in task.learners]
    if not any(self.variables):
      raise errors.BadValueError('No variable is left to train. Check train.bprop_variable_filter.')
    self._task, self._cluster, self._weights = task, cluster, weights.ByName(task.vars)
    self.averages: dict[str, bundle.Stored] = {}
    self._Create(weights.ByName(trainable) if task.params.train.ema_decay else ())

  @staticmethod
  def Building(cluster: Cluster) -> contextlib.AbstractContextManager[None]:
    """The context in which to make the task's variables."""
    return cluster.strategy.scope()

  def _Create(self, averaged: Collection[str]) -> None:
    with self._cluster.strategy.scope():
      for each, variables in zip(self._task.learners, self.variables, strict=True):
        each.optimizer.CreateSlots(variables)
      for name in averaged:
        self.averages[name] = tf.Variable(self._weights[name].numpy(), trainable=False)

  def ByName(self) -> dict[str, bundle.Stored]:
    """Its tensors, by their names in a checkpoint."""
    state = {AverageName(name): average for name, average in self.averages.items()}
    for i, each in enumerate(self._task.learners):
      prefix = f'{each.params.name}_{i}/' if i else ''
      state |= {prefix + name: slot for name, slot in self._Slots(i).items()}
    return state

  def _Slots(self, index: int) -> dict[str, bundle.Stored]:
    return self._task.learners[index].optimizer.State()

  def Weights(self) -> dict[str, bundle.Stored]:
    """The weights that a checkpoint holds, by name."""
    return freezing.Unfrozen(self._task)

  def RestartAverages(self, kept: Collection[str] = ()) -> None:
    """Sets the moving averages to the task's weights, but for those with these checkpoint names."""
    for name, average in self.averages.items():
      if AverageName(name) not in kept:
        average.assign(self._weights[name].numpy())

  def Start(self) -> None:
    """Comes between setting the task's weights and the first step."""

  def Bind(self, fn: PassFn, spec: Shard) -> BoundPassFn:
    """Gives a pass its weights. The result runs on a replica, for shards that fit `spec`."""
    return functools.partial(fn, self._weights)

  def Reduce(self, sums: Sums) -> Sums:
    """On a replica: the sums over all replicas, with the gradients of its own share."""
    return AllReduce(sums)

  @contextlib.contextmanager
  def Updating(self) -> Iterator[Share]:
    """On a replica: what it updates. Afterwards every replica computes with the new weights."""
    averaged = [(self._weights[name], average) for name, average in self.averages.items()]
    yield Share(self._task.vars, self._task.learners, averaged, tf.linalg.global_norm)

  def Whole(self) -> contextlib.AbstractContextManager[None]:
    """Within this context the task's own variables hold its weights. All workers must enter it."""
    return contextlib.nullcontext()

  @contextlib.contextmanager
  def Averaged(self) -> Iterator[None]:
    """Like `Whole`, but the task computes with the moving averages, if there are any."""
    with Replaced([(self._weights[name], average) for name, average in self.averages.items()]):
      yield


@contextlib.contextmanager
def Replaced(pairs: Sequence[tuple[tf.Variable, bundle.Stored]]) -> Iterator[None]:
  """Within this context the first of each pair has the value of the second."""
  originals = [variable.numpy() for variable, _ in pairs]
  try:
    for variable, other in pairs:
      variable.assign(other.numpy())
    yield
  finally:
    for (variable, _), original in zip(pairs, originals, strict=True):
      variable.assign(original)


def AllReduce(sums: Sums) -> Sums:
  context = tf.distribute.get_replica_context()
  if context.num_replicas_in_sync == 1:
    return sums
  # A function's own arguments have no device, which a collective needs.
  return context.all_reduce('sum', tf.nest.map_structure(tf.identity, sums))


def AverageName(variable_name: str) -> str:
  """The name in a checkpoint of a variable's moving average."""
  return f'{variable_name}/{_EMA}'


def IsAverage(name: str) -> bool:
  return name.endswith(f'/{_EMA}')
