"""Running a function of a batch in eval mode, as decoding, predicting and exports' checks do."""

from collections.abc import Callable
from typing import Generic, TypeVar

import tensorflow as tf

from zoo.core import base_layer
from zoo.core.graph import specs, step_context, stored
from zoo.core.graph.step_context import Clock
from zoo.core.nested_map import NestedMap
from zoo.core.training import graph_owner

_Result = TypeVar('_Result')


class EvalFunction(Generic[_Result]):
  """`fn`, traced once in the eval context. It maps arrays to arrays, and is safe across threads."""

  def __init__(
    self,
    fn: Callable[[NestedMap], _Result],
    signature: NestedMap,
    method_of: tuple[base_layer.BaseLayer, str] | None = None,
  ) -> None:
    """`method_of` names the model and the method that `fn` runs, if its graph may be stored."""

    def Run(features: NestedMap, clock: Clock) -> _Result:
      with step_context.Evaluating(clock):
        return fn(features.DeepCopy())

    model, name = method_of or (None, 'eval')
    owner = graph_owner.Of(model) if model else stored.NOBODY
    self._signature = signature
    self._traced = stored.Function(Run, [signature, step_context.CLOCK_SPEC], owner, name)

  def __call__(self, features: NestedMap, clock: Clock) -> _Result:
    with step_context.StepVariableAt(clock.step):
      results = self._traced(specs.AsTensors(features, self._signature), clock.AsTensors())
    return tf.nest.map_structure(lambda x: x.numpy() if tf.is_tensor(x) else x, results)
