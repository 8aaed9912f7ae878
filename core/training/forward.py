"""The pure part of a step: from weights, a shard, the clock and a seed to sums.

Nothing here changes a variable or keeps state, so one trace serves any step of any run. Each result
is a sum, to be added over shards and divided once.
"""

import collections
from collections.abc import Callable, Mapping, Sequence, Set
from typing import NamedTuple

import tensorflow as tf

from zoo.core import errors, metrics
from zoo.core.graph import outputs as outputs_lib
from zoo.core.graph import step_context, weights
from zoo.core.graph.step_context import Clock
from zoo.core.nested_map import NestedMap
from zoo.core.training import trainable
from zoo.core.training.shards import Shard
from zoo.core.training.trainable import Trainable

# Tensors or variables, by the names of the variables.
Weights = Mapping[str, tf.Tensor]
# The metric by which an evaluation tells that `Draw` has something to give.
HAS_FIGURES = '_has_figures'


class Sums(NamedTuple):
  """What one or more shards give.

  Attributes:
    metrics: [value * weight, weight] for each metric.
    grads: For each learner, the gradients of its weighted loss, by variable name.
    deltas: The changes that layers ask for in variables that do not train, by name.
    live: How many shards had rows of their own.
  """

  metrics: dict[str, tf.Tensor]
  grads: list[dict[str, tf.Tensor]]
  deltas: dict[str, tf.Tensor]
  live: tf.Tensor

  @property
  def couples_rows(self) -> bool:
    """Whether layers computed something of the batch as a whole, which splitting would change."""
    # A multi-task model reports each task's as `<task>/aux_loss`.
    return bool(self.deltas) or any(name.split('/')[-1] == 'aux_loss' for name in self.metrics)


# From the weights, a shard, the clock and the loss scale; and the same once it has its weights.
PassFn = Callable[[Weights, Shard, Clock, tf.Tensor], Sums]
BoundPassFn = Callable[[Shard, Clock, tf.Tensor], Sums]


def Evaluate(task: Trainable, values: Weights, shard: Shard, clock: Clock) -> Sums:
  """The sums in eval mode."""
  reported, _ = _Forward(task, values, shard, clock, do_eval=True)
  return Sums(Weighted(reported, shard.live), [], {}, shard.live)


def Draw(task: Trainable, features: NestedMap, clock: Clock) -> list[metrics.Summary]:
  """The histograms and pictures that the task's layers make of a batch, in an eager pass."""
  figures = outputs_lib.Figures()
  with step_context.Evaluating(clock.AsTensors()), step_context.Open(figures=figures, updates=[]):
    task.FProp(task.theta, features.Transform(tf.convert_to_tensor))
  return figures.drawn


def Gradients(
  task: Trainable,
  learned: Sequence[Sequence[str]],
  values: Weights,
  shard: Shard,
  clock: Clock,
  loss_scale: tf.Tensor,
) -> Sums:
  """The sums in training mode. `learned` names the variables of each learner."""
  with tf.GradientTape(persistent=len(learned) > 1, watch_accessed_variables=False) as tape:
    tape.watch([values[name] for names in learned for name in names])
    reported, deltas = _Forward(task, values, shard, clock, do_eval=False)
  grads = []
  for learner, names in zip(task.learners, learned, strict=True):
    if learner.loss_name not in reported:
      raise errors.BadValueError(
        f'ComputeLoss returns no metric named {learner.loss_name}. '
        f'{errors.Suggest(learner.loss_name, reported)}'
      )
    loss, weight = reported[learner.loss_name]
    sources = {name: values[name] for name in names}
    found = tape.gradient(loss, sources, output_gradients=weight * shard.live * loss_scale)
    grads.append({name: tf.convert_to_tensor(x) for name, x in found.items() if x is not None})
  deltas = {name: delta * tf.cast(shard.live, delta.dtype) for name, delta in deltas.items()}
  return Sums(Weighted(reported, shard.live), grads, deltas, shard.live)


def _Forward(
  task: Trainable, values: Weights, shard: Shard, clock: Clock, do_eval: bool
) -> tuple[metrics.Metrics, dict[str, tf.Tensor]]:
  """The float32 metrics, the layers' reports among them, and the changes to variables."""
  outputs, figures = outputs_lib.Outputs(), outputs_lib.Figures() if do_eval else None
  updates: list[tuple[tf.Variable, tf.Tensor]] = []
  with (
    step_context.Pass(clock, shard.seed, do_eval),
    step_context.Open(weights=values, outputs=outputs, figures=figures, updates=updates),
  ):
    reported, _ = task.FProp(task.theta, shard.features.DeepCopy())
  reported = trainable.WithAuxLosses(task, dict(reported), outputs)
  reported = _Logged(outputs, reported.keys()) | reported
  reported.pop('num_samples_in_batch', None)
  if figures is not None and figures.are_asked_for:
    reported[HAS_FIGURES] = 1.0, 1.0
  deltas: dict[str, tf.Tensor] = {}
  for variable, delta in updates:
    name = weights.Name(variable)
    outputs.RequireReachable(delta, f'The update of {name}')
    deltas[name] = deltas[name] + delta if name in deltas else delta
  return {name: (_Scalar(x), _Scalar(weight)) for name, (x, weight) in reported.items()}, deltas


def _Logged(outputs: outputs_lib.Outputs, metric_names: Set[str]) -> metrics.Metrics:
  """Each report under its key, and each summary's mean over the layers under its bare name.

  A summary whose key a metric or an auxiliary loss has taken goes under `summary/`.
  """
  taken = metric_names | outputs.aux_losses.keys()
  values = outputs.aux_losses | {
    f'summary/{key}' if key in taken else key: value for key, value in outputs.summaries.items()
  }
  by_name = collections.defaultdict(list)
  for each in outputs.reports:
    if not each.is_loss:
      by_name[each.name].append(each)
  means = {name: outputs_lib.Mean(group) for name, group in by_name.items()}
  return {name: (value, 1.0) for name, value in (means | values).items()}


def _Scalar(x: tf.Tensor | float) -> tf.Tensor:
  return tf.reshape(tf.cast(x, tf.float32), [])


def Weighted(reported: metrics.Metrics, live: tf.Tensor | float = 1.0) -> dict[str, tf.Tensor]:
  """Turns each (value, weight) into [value * weight, weight], to be summed over shards and steps.

  A value of no weight counts for nothing, even if it is NaN.
  """
  return {
    name: tf.stack([tf.math.multiply_no_nan(_Scalar(value), weight * live), weight * live])
    for name, (value, weight) in reported.items()
  }
