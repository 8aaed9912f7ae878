"""The training step and the evaluation step, whoever calls them.

Each runs a function of `forward` on every shard of a batch, and adds up the results over
micro-batches, cores and replicas.
"""

import functools
import logging
import math
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from zoo.core import base_layer
from zoo.core.graph import forms, schema, seeds, specs, step_context, structures, weights
from zoo.core.graph.step_context import Clock
from zoo.core.nested_map import NestedMap
from zoo.core.system import process
from zoo.core.training import forward, functions, optimizer_state, shards
from zoo.core.training.cluster import Cluster
from zoo.core.training.forward import Sums
from zoo.core.training.loss_scale import LossScale
from zoo.core.training.optimizer_state import OptimizerState, Share
from zoo.core.training.sums import MetricSums
from zoo.core.training.trainable import Trainable

_log = logging.getLogger(__name__)
_MANY_SHAPES = 100
_POST_UPDATE_SEED = seeds.Pair('post update')


class BatchLayout(NamedTuple):
  """What is known of every batch of an input: a TensorSpec for each field, and its schema."""

  signature: NestedMap
  schema: schema.Schema


class _ShardedPass:
  """Traces one function of a shard, runs it on every shard of a batch, and adds up the results.

  Attributes:
    lanes: Into how many parts each micro-batch is cut for a CPU's cores.
    metric_names: Of the metrics that the task reports.
  """

  def __init__(
    self,
    task: Trainable,
    cluster: Cluster,
    layout: BatchLayout,
    bind: Callable[[shards.Shard], forward.BoundPassFn],
    lanes: int,
    maker: functions.Maker,
  ) -> None:
    """`bind` gives the function, for the TensorSpecs of a shard."""
    self._cluster, self._layout, self._splitter = cluster, layout, shards.Splitter(layout.schema)
    self._seed, self._micro_batches = task.params.random_seed or 0, task.params.train.micro_batches
    step_context.GetOrCreateGlobalStepVar()  # Made within a replica, it would be mirrored.
    count = self._micro_batches * lanes * cluster.num_replicas
    spec = self._splitter.Spec(layout.signature, count)
    self._traced, outputs = maker.OfShards(bind(spec), spec)
    self.lanes = 1 if outputs.couples_rows else lanes
    self.metric_names = sorted(outputs.metrics.keys() - {forward.HAS_FIGURES})
    self._add = maker.OnReplicas(_Add, 'add')

  def __call__(self, features: NestedMap, clock: Clock, loss_scale: float = 1.0) -> Sums:
    """Each replica's sums over its shards."""
    replicas, local = self._cluster.num_replicas, self._cluster.local_replicas
    count = self._micro_batches * self.lanes * replicas
    features = specs.AsTensors(features, self._layout.signature)
    parts = self._splitter.Split(features, count, self._seed, clock.step)
    rounds = [parts[start : start + replicas] for start in range(0, count, replicas)]
    rounds = [each for each in rounds if any(shard.live for shard in each)] or rounds[:1]
    tensors = tf.nest.map_structure(tf.convert_to_tensor, [[x[r] for r in local] for x in rounds])
    args = clock.AsTensors(), tf.constant(loss_scale, tf.float32)
    threads = min(self.lanes, process.NumCores())
    results = shards.MapInLanes(lambda shard: self._traced(shard, *args), tensors, threads)
    return functools.reduce(self._add, results)


def _Add(a: Sums, b: Sums) -> Sums:
  return tf.nest.map_structure(tf.add, a, b)


def _WithRows(metrics: dict[str, tf.Tensor], rows: int) -> MetricSums:
  sums = {name: pair.numpy().tolist() for name, pair in metrics.items()}
  return sums | {'num_samples_in_batch': [rows, 1]}


class EvalStep:
  """Computes a task's metrics in eval mode. In a trainer, `state` has the weights."""

  def __init__(
    self,
    task: Trainable,
    cluster: Cluster,
    layout: BatchLayout,
    lanes: int | None = None,
    state: OptimizerState | None = None,
  ) -> None:
    self._cluster, self._schema = cluster, layout.schema

    def Evaluate(
      values: forward.Weights, shard: shards.Shard, clock: Clock, scale: tf.Tensor
    ) -> Sums:
      del scale  # The name `_` would not do for an input of a graph.
      return forward.Evaluate(task, values, shard, clock)

    def Bind(spec: shards.Shard) -> forward.BoundPassFn:
      if state is None:
        return functools.partial(Evaluate, weights.ByName(task.vars))
      return state.Bind(Evaluate, spec)

    lanes = shards.NumLanes(task.params.train, cluster.num_replicas, lanes)
    maker = functions.Maker(task, cluster, 'eval')
    self._sums = _ShardedPass(task, cluster, layout, Bind, lanes, maker)
    self._reduce = maker.OnReplicas(optimizer_state.AllReduce, 'reduce')
    self.metric_names = self._sums.metric_names

  def __call__(self, features: NestedMap, clock: Clock) -> MetricSums:
    with step_context.StepVariableAt(clock.step):
      sums = self._cluster.FirstLocal(self._reduce(self._sums(features, clock)))
    return _WithRows(sums.metrics, schema.CountRows(self._schema, features))


class Outcome(NamedTuple):
  """How a training step went.

  Attributes:
    sums: Its metrics.
    applied: Whether the weights moved. If any learner's gradient is not finite, none do.
    overflowed: Whether it was skipped for a float16 overflow that a lower loss scale may cure.
  """

  sums: MetricSums
  applied: bool
  overflowed: bool


class TrainStep:
  """Computes the gradients of a batch, and applies every learner or none.

  Attributes:
    lanes: Into how many parts each micro-batch is cut for a CPU's cores.
  """

  def __init__(
    self,
    task: Trainable,
    cluster: Cluster,
    layout: BatchLayout,
    state: OptimizerState,
    lanes: int | None = None,
  ) -> None:
    self._task, self._cluster, self._schema, self._state = task, cluster, layout.schema, state
    self._variables = weights.ByName(task.vars)
    self._scales_loss = UsesDtype(task, tf.float16)
    self._shapes: set[tuple[tuple[int, ...], ...]] = set()
    learned = [list(map(weights.Name, each)) for each in state.variables]
    train = task.params.train

    def Bind(spec: shards.Shard) -> forward.BoundPassFn:
      fn = state.Bind(functools.partial(forward.Gradients, task, learned), spec)
      if train.xla:
        return tf.function(lambda *args: fn(*args), autograph=False, jit_compile=True)
      return fn

    lanes = shards.NumLanes(train, cluster.num_replicas, lanes)
    maker = functions.Maker(task, cluster, 'train', state.ByName())
    self._sums = _ShardedPass(task, cluster, layout, Bind, lanes, maker)
    self._apply = maker.OnReplicas(self._Apply, 'apply')
    self.lanes = self._sums.lanes

  def __call__(self, features: NestedMap, clock: Clock, loss_scale: LossScale) -> Outcome:
    """Takes step number `clock.step`, from 0. In float16 it also adjusts `loss_scale`."""
    if self._task.params.train.xla:
      self._CountShapes(features)
    scale = loss_scale.value if self._scales_loss else 1.0
    with step_context.StepVariableAt(clock.step):
      sums = self._sums(features, clock, scale)
      result = self._apply(sums, clock.AsTensors(), tf.constant(scale, tf.float32))
    metrics, applied = self._cluster.FirstLocal(result)
    return Outcome(
      _WithRows(metrics, schema.CountRows(self._schema, features)),
      bool(applied),
      overflowed=self._scales_loss and loss_scale.Update(bool(applied)),
    )

  def _Apply(
    self, sums: Sums, clock: Clock, loss_scale: tf.Tensor
  ) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
    """The metrics, with the learners' own, and whether the weights moved."""
    sums = self._state.Reduce(sums)
    with self._state.Updating() as share:
      metrics, applied = self._Learn(share, sums, clock, loss_scale)
      if sums.deltas or share.averaged:
        tf.cond(applied, lambda: self._UpdateAverages(share, sums, clock), lambda: None)
    if _HasPostUpdate(self._task):
      tf.cond(applied, lambda: self._RunPostUpdate(clock), lambda: None)
    return metrics, applied

  def _Learn(
    self, share: Share, sums: Sums, clock: Clock, loss_scale: tf.Tensor
  ) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
    """Gives each learner the gradients of its mean loss. Returns what `_Apply` does."""
    learners = share.learners
    losses, totals = zip(*(tf.unstack(sums.metrics[x.loss_name]) for x in learners), strict=True)
    factors = [tf.math.divide_no_nan(1 / loss_scale, total) for total in totals]
    checked = list(losses)
    if len(learners) > 1:  # A learner checks its own gradients, but too late for the others.
      for grads, factor in zip(sums.grads, factors, strict=True):
        checked.append(share.norm([tf.cast(x, tf.float32) * factor for x in grads.values()]))
    applied = tf.reduce_all(tf.math.is_finite(checked))
    # An override of ApplyGradients gets only gradients, so only NaN ones can tell it to skip.
    factors = [tf.where(applied, factor, math.nan) for factor in factors]
    metrics = dict(sums.metrics)
    for i, (learner, grads, factor) in enumerate(zip(learners, sums.grads, factors, strict=True)):
      var_grads = _Paired(share.variables, {name: _Scaled(x, factor) for name, x in grads.items()})
      with step_context.Open(step=clock.step, progress=clock.progress):
        went_well, reported = learner._TakeStep(var_grads, totals[i])
      applied &= went_well
      suffix = f'/{learner.params.name}_{i}' if i else ''
      metrics |= {name + suffix: x for name, x in forward.Weighted(reported).items()}
    return metrics, applied

  def _RunPostUpdate(self, clock: Clock) -> None:
    with step_context.Pass(clock, tf.random.fold_in(_POST_UPDATE_SEED, clock.step), do_eval=False):
      self._task.PostTrainingStepUpdate()

  def _UpdateAverages(self, share: Share, sums: Sums, clock: Clock) -> None:
    """Moves the layers' own statistics, such as batch norm's, and the weights' moving averages."""
    for name, delta in sums.deltas.items():
      self._variables[name].assign_add(delta / tf.cast(sums.live, delta.dtype))
    updates = tf.cast(clock.step, tf.float32)
    decay = tf.minimum(self._task.params.train.ema_decay, (1 + updates) / (10 + updates))
    for variable, average in share.averaged:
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


def _Paired(variables: NestedMap, grads: dict[str, tf.Tensor]) -> NestedMap:
  """A `VarGrad` for each gradient, at the first place where `variables` has its variable."""
  left = dict(grads)
  pairs = variables.Transform(lambda x: structures.VarGrad(x, left.pop(weights.Name(x), None)))
  return pairs.Filter(lambda pair: pair.grad is not None)


def _HasPostUpdate(task: Trainable) -> bool:
  return any(
    base_layer.Overrides(each, base_layer.BaseLayer, 'PostTrainingStepUpdate')
    for each in base_layer.Descendants(task)
  )


def _Scaled(grad: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
  return forms.Remember(grad * tf.cast(factor, grad.dtype), forms.Scaled(grad, factor))


def UsesDtype(model: base_layer.BaseLayer, dtype: tf.DType) -> bool:
  return any(structures.FPropDtype(each.params) == dtype for each in base_layer.Descendants(model))
