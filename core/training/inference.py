"""Running a function of a batch in eval mode, as decoding, predicting and exports' checks do."""

from collections.abc import Callable
from typing import Generic, TypeVar

import tensorflow as tf

from zoo.core.graph import schema, step_context
from zoo.core.graph.step_context import Clock
from zoo.core.nested_map import NestedMap

_Result = TypeVar('_Result')


class EvalFunction(Generic[_Result]):
  """`fn`, traced once in the eval context. It maps arrays to arrays, and is safe across threads."""

  def __init__(self, fn: Callable[[NestedMap], _Result], signature: NestedMap) -> None:
    def Run(features: NestedMap, clock: Clock) -> _Result:
      with step_context.Evaluating(clock):
        return fn(features.DeepCopy())

    self._signature = signature
    self._traced = tf.function(Run, autograph=False).get_concrete_function(
      signature, step_context.CLOCK_SPEC
    )

  def __call__(self, features: NestedMap, clock: Clock) -> _Result:
    with step_context.StepVariableAt(clock.step):
      results = self._traced(schema.AsTensors(features, self._signature), clock.AsTensors())
    return tf.nest.map_structure(lambda x: x.numpy() if tf.is_tensor(x) else x, results)
