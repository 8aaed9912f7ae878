"""Training outside the trainer, on batches whose shapes are not known ahead."""

import tensorflow as tf

from zoo.core.graph import schema
from zoo.core.graph.step_context import Clock
from zoo.core.nested_map import NestedMap
from zoo.core.training import shards, step, sums
from zoo.core.training.cluster import Cluster
from zoo.core.training.loss_scale import LossScale
from zoo.core.training.optimizer_state import OptimizerState
from zoo.core.training.trainable import Trainable


class Stepper:
  """The trainer's own step, with one optimizer state for batches of any shape."""

  def __init__(self, task: Trainable, batch_schema: schema.Schema) -> None:
    self._task, self._schema, self._cluster = task, batch_schema, Cluster()
    self._state, self._loss_scale = OptimizerState(task, self._cluster), LossScale()
    self._steps: list[tuple[NestedMap, step.TrainStep]] = []

  def __call__(self, batch: NestedMap, clock: Clock) -> dict[str, float]:
    batch = batch.Transform(tf.convert_to_tensor)
    exact = batch.Transform(lambda x: tf.TensorSpec(x.shape, x.dtype))
    fitting = (each for signature, each in self._steps if _Covers(signature, exact))
    train_step = next(fitting, None) or self._Trace(exact)
    return sums.Means(train_step(batch, clock, self._loss_scale).sums)

  def _Trace(self, exact: NestedMap) -> step.TrainStep:
    """For any number of rows, and for any size of an axis that has been seen to vary."""
    signature = shards.WithAnyRows(self._schema, exact)
    if self._steps and self._steps[-1][0].IsCompatible(signature):
      signature = tf.nest.map_structure(_Common, signature, self._steps[-1][0])
    try:
      return self._Add(signature)
    except (TypeError, ValueError):  # The task reads sizes from static shapes.
      return self._Add(exact)

  def _Add(self, signature: NestedMap) -> step.TrainStep:
    layout = step.BatchLayout(signature, self._schema)
    self._steps.append((signature, step.TrainStep(self._task, self._cluster, layout, self._state)))
    return self._steps[-1][1]


def _Covers(signature: NestedMap, exact: NestedMap) -> bool:
  pairs = zip(signature.Flatten(), exact.Flatten(), strict=False)
  return signature.IsCompatible(exact) and all(a.is_compatible_with(b) for a, b in pairs)


def _Common(new: tf.TensorSpec, old: tf.TensorSpec) -> tf.TensorSpec:
  if new.shape.rank != old.shape.rank:
    return new
  return tf.TensorSpec(new.shape.most_specific_compatible_shape(old.shape), new.dtype)
