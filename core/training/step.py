"""A training step, and an evaluation step, over the shards of a batch.

Each shard gives sums: of the loss's gradients, of each metric and of its weight. They are added
over micro-batches and replicas, and divided once.
"""

import collections
import contextlib
import functools
import logging
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.core import errors
from zoo.core.graph import step_context, structures, weights
from zoo.core.nested_map import NestedMap
from zoo.core.training import shards
from zoo.core.training.cluster import Cluster

_log = logging.getLogger(__name__)
_MANY_SHAPES = 100
_EMA = 'ExponentialMovingAverage'

# For each metric: [value * weight, weight].
MetricSums = dict[str, np.ndarray]


def AddSums(total: Mapping[str, Any], more: Mapping[str, Any]) -> dict[str, list[float]]:
  """Adds up metrics in float64, as lists that JSON keeps exactly."""
  return dict(total) | {
    name: np.add(total.get(name, 0), pair, dtype=float).tolist() for name, pair in more.items()
  }


def Means(sums: Mapping[str, Any]) -> dict[str, float]:
  return {name: float(total / weight) if weight else 0.0 for name, (total, weight) in sums.items()}


class _ShardedPass:
  """Runs one function of a shard on every shard of a batch, and adds up the results."""

  def __init__(self, task: Any, cluster: Cluster, signature: NestedMap) -> None:
    self._task, self._cluster = task, cluster
    self._seed = task.params.random_seed or 0
    self._lanes = shards.NumLanes(task.params.train, cluster.num_replicas)
    self._rounds = task.params.train.micro_batches * self._lanes
    spec = shards.Spec(signature, self._rounds * cluster.num_replicas)
    self._specs = [spec] * cluster.num_local, tf.TensorSpec([], tf.int64), tf.TensorSpec([])
    self._add = tf.function(functools.partial(self._OnReplicas, _Add), autograph=False)
    self._metric_names: list[str] = []
    self._is_warm = False

  def _Trace(self, fn: Callable[..., NestedMap]) -> Any:
    def OnLocalShards(local: list[shards.Shard], *args: tf.Tensor) -> Any:
      shard = self._cluster.strategy.experimental_distribute_values_from_function(
        lambda context: local[context.replica_id_in_sync_group % len(local)]
      )
      return self._OnReplicas(fn, shard, *args)

    return tf.function(OnLocalShards, autograph=False).get_concrete_function(*self._specs)

  def _OnReplicas(self, fn: Callable[..., Any], *args: Any) -> Any:
    return self._cluster.strategy.run(
      tf.autograph.experimental.do_not_convert(lambda *a: fn(*a)), args
    )

  def _Sum(self, traced: Any, features: NestedMap, step: int, scale: float) -> Any:
    """Each replica's sums over its micro-batches."""
    replicas = self._cluster.num_replicas
    parts = shards.Split(features, self._rounds * replicas, self._seed, step)
    rounds = [
      [parts[i * replicas + r] for r in self._cluster.local_replicas] for i in range(self._rounds)
    ]
    args = tf.constant(step, tf.int64), tf.constant(scale, tf.float32)
    tensors = tf.nest.map_structure(tf.convert_to_tensor, rounds)
    # TensorFlow optimizes a graph at its first call, and lanes would each do that.
    lanes, self._is_warm = self._lanes if self._is_warm else 1, True
    return functools.reduce(
      self._add, shards.MapInLanes(lambda local: traced(local, *args), tensors, lanes)
    )

  def _Forward(
    self, shard: shards.Shard, step: tf.Tensor, do_eval: bool
  ) -> tuple[dict[str, Any], step_context.Outputs]:
    outputs = step_context.Outputs()
    with step_context.Open(
      do_eval=do_eval, step=step, seed=shard.seed, draws=collections.Counter(), outputs=outputs
    ):
      reported, _ = self._task.FProp(self._task.theta, shard.features.DeepCopy())
    pairs = {name: (value, 1.0) for name, value in outputs.summaries.items()} | dict(reported)
    pairs.pop('num_samples_in_batch', None)
    self._metric_names = sorted(pairs)
    return {
      name: [tf.reshape(tf.cast(x, tf.float32), []) for x in pairs[name]]
      for name in self._metric_names
    }, outputs

  @staticmethod
  def _Weighted(pairs: dict[str, Any], live: tf.Tensor) -> tf.Tensor:
    """The [metrics, 2] sums. A value of no weight counts for nothing, even if it is NaN."""
    values, weight = tf.unstack(tf.stack([tf.stack(pair) for pair in pairs.values()]), axis=1)
    return tf.stack([tf.math.multiply_no_nan(values, weight * live), weight * live], axis=1)

  def _Local(self, result: Any) -> Any:
    first = self._cluster.strategy.experimental_local_results(result)[0]
    return tf.nest.map_structure(lambda x: x.numpy(), first)


def _Add(a: Any, b: Any) -> Any:
  return tf.nest.map_structure(tf.add, a, b)


def _AllReduce(sums: Any) -> Any:
  context = tf.distribute.get_replica_context()
  if context.num_replicas_in_sync == 1:
    return sums
  # A function's own arguments have no device, which a collective needs.
  return context.all_reduce('sum', tf.nest.map_structure(tf.identity, sums))


class EvalStep(_ShardedPass):
  """Computes a task's metrics in eval mode."""

  def __init__(self, task: Any, cluster: Cluster, signature: NestedMap) -> None:
    super().__init__(task, cluster, signature)
    self._shard_sums = self._Trace(
      lambda shard, step, _: self._Weighted(self._Forward(shard, step, True)[0], shard.live)
    )
    self._reduce = tf.function(functools.partial(self._OnReplicas, _AllReduce), autograph=False)
    self.metric_names = self._metric_names

  def __call__(self, features: NestedMap, step: int) -> MetricSums:
    sums = self._Local(self._reduce(self._Sum(self._shard_sums, features, step, 1.0)))
    return dict(zip(self._metric_names, sums, strict=True))


class OptimizerState:
  """What training keeps beside the weights: the optimizers' slots and the moving averages."""

  def __init__(self, task: Any, cluster: Cluster) -> None:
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
          (var, tf.Variable(var.numpy(), trainable=False)) for var in trainable.Flatten()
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


class TrainStep(_ShardedPass):
  """Computes gradients and applies them, unless they are not finite."""

  def __init__(
    self, task: Any, cluster: Cluster, signature: NestedMap, state: OptimizerState
  ) -> None:
    super().__init__(task, cluster, signature)
    self._state = state
    self._moved: list[tf.Variable] = []
    self._shapes: set[Any] = set()
    compiled = tf.function(self._Gradients, autograph=False, jit_compile=True)
    self._shard_sums = self._Trace(compiled if task.params.train.xla else self._Gradients)
    self._apply = tf.function(functools.partial(self._OnReplicas, self._Apply), autograph=False)

  def __call__(
    self, features: NestedMap, step: int, progress: float | None = None, loss_scale: float = 1.0
  ) -> tuple[MetricSums, bool]:
    """Takes step number `step`, from 0. Returns the metrics, and whether the weights moved."""
    if self._task.params.train.xla:
      self._CountShapes(features)
    sums = self._Sum(self._shard_sums, features, step, loss_scale)
    progress = None if progress is None else tf.constant(progress, tf.float64)
    result = self._Local(
      self._apply(sums, tf.constant(step, tf.int64), progress, tf.constant(loss_scale, tf.float32))
    )
    reported = dict(zip(self._metric_names, result.metrics, strict=True))
    reported |= {name: np.array([value, 1]) for name, value in result.learners.items()}
    return reported, bool(result.applied)

  def _Gradients(self, shard: shards.Shard, step: tf.Tensor, loss_scale: tf.Tensor) -> NestedMap:
    learners = self._task.learners
    with tf.GradientTape(persistent=len(learners) > 1, watch_accessed_variables=False) as tape:
      tape.watch(self._state.variables)
      pairs, outputs = self._Forward(shard, step, False)
    grads = []
    for each, variables in zip(learners, self._state.variables, strict=True):
      if each.loss_name not in pairs:
        raise errors.BadValueError(
          f'ComputeLoss returns no metric named {each.loss_name}. '
          f'{errors.Suggest(each.loss_name, pairs)}'
        )
      loss, weight = pairs[each.loss_name]
      found = tape.gradient(loss, variables, output_gradients=weight * shard.live * loss_scale)
      grads.append(
        {str(i): tf.convert_to_tensor(grad) for i, grad in enumerate(found) if grad is not None}
      )
    self._moved = [variable for variable, _ in outputs.updates]
    deltas = [delta * tf.cast(shard.live, delta.dtype) for _, delta in outputs.updates]
    return NestedMap(
      grads=grads, metrics=self._Weighted(pairs, shard.live), deltas=deltas, live=shard.live
    )

  def _Apply(
    self, sums: NestedMap, step: tf.Tensor, progress: tf.Tensor | None, loss_scale: tf.Tensor
  ) -> NestedMap:
    sums = _AllReduce(sums)
    result = NestedMap(metrics=sums.metrics, learners={}, applied=tf.constant(True))
    for i, each in enumerate(self._task.learners):
      loss, weight = tf.unstack(sums.metrics[self._metric_names.index(each.loss_name)])
      factor = tf.where(
        tf.math.is_finite(loss), tf.math.divide_no_nan(1 / loss_scale, weight), math.nan
      )
      var_grads = [
        structures.VarGrad(self._state.variables[i][int(j)], grad * tf.cast(factor, grad.dtype))
        for j, grad in sorted(sums.grads[i].items())
      ]
      with step_context.Open(step=step, progress=progress):
        outcome = each.ApplyGradients(NestedMap(all=var_grads))
      result.applied &= outcome.pop('applied')
      result.learners |= {
        f'{name}/{each.params.name}_{i}' if i else name: x for name, x in outcome.items()
      }
    if self._moved or self._state.averaged:
      tf.cond(result.applied, lambda: self._UpdateAverages(sums, step), lambda: None)
    return result

  def _UpdateAverages(self, sums: NestedMap, step: tf.Tensor) -> None:
    for variable, delta in zip(self._moved, sums.deltas, strict=True):
      variable.assign_add(delta / tf.cast(sums.live, delta.dtype))
    updates = tf.cast(step, tf.float32)
    decay = tf.minimum(self._task.params.train.ema_decay, (1 + updates) / (10 + updates))
    for variable, average in self._state.averaged:
      average.assign_add(tf.cast(1 - decay, average.dtype) * (variable - average))

  def _CountShapes(self, features: NestedMap) -> None:
    before = len(self._shapes)
    self._shapes.add(tuple(tuple(x.shape) for x in features.Flatten()))
    if before < len(self._shapes) == _MANY_SHAPES:
      _log.warning(
        'XLA has compiled the step for %d shapes, and more keep coming. Use fewer buckets, or '
        'turn train.xla off.',
        _MANY_SHAPES,
      )
