"""How the parts of a step become graphs: stored ones on one device, or else a strategy's."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import tensorflow as tf

from zoo.core.graph import step_context, stored
from zoo.core.graph.step_context import Clock
from zoo.core.training import graph_owner
from zoo.core.training.cluster import Cluster
from zoo.core.training.forward import BoundPassFn, Sums
from zoo.core.training.shards import Shard
from zoo.core.training.trainable import Trainable

_Result = TypeVar('_Result')


class Maker:
  """Traces the functions of one step. `slots` has the variables that are not the task's own."""

  def __init__(
    self,
    task: Trainable,
    cluster: Cluster,
    name: str,
    slots: Mapping[str, tf.Variable] | None = None,
  ) -> None:
    self._cluster, self._name = cluster, name
    self._owner = None if cluster.has_strategy else graph_owner.Of(task, slots)

  def OfShards(
    self, fn: BoundPassFn, spec: Shard
  ) -> tuple[Callable[[list[Shard], Clock, tf.Tensor], Sums], Sums]:
    """`fn` for a list with a shard for each local replica, and the structure of its result."""
    cluster = self._cluster

    def OnLocalShards(local: list[Shard], clock: Clock, loss_scale: tf.Tensor) -> Sums:
      shard = cluster.strategy.experimental_distribute_values_from_function(
        lambda context: local[context.replica_id_in_sync_group % len(local)]
      )
      return cluster.OnReplicas(fn, shard, clock, loss_scale)

    specs = [spec] * cluster.num_local, step_context.CLOCK_SPEC, tf.TensorSpec([])
    if self._owner is None:
      traced = tf.function(OnLocalShards, autograph=False).get_concrete_function(*specs)
      return traced, traced.structured_outputs
    function = stored.Function(OnLocalShards, specs, self._owner, self._name)
    return function, function.outputs

  def OnReplicas(self, fn: Callable[..., _Result], name: str) -> Callable[..., _Result]:
    """`fn` on each replica. It is traced at its first call, for arguments of those shapes."""
    on_replicas, owner = functools.partial(self._cluster.OnReplicas, fn), self._owner
    if owner is None:
      return tf.function(on_replicas, autograph=False)
    made: list[stored.Function[_Result]] = []

    def Call(*args: Any) -> _Result:
      if not made:
        specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, args)
        made.append(stored.Function(on_replicas, specs, owner, f'{self._name}_{name}'))
      return made[0](*args)

    return Call
