"""How one graph trains several tasks in turn: an idle task computes nothing and learns nothing."""

from collections.abc import Callable
from typing import Self, TypeVar

import tensorflow as tf

from zoo.core import hyperparams, learner
from zoo.core.graph import step_context
from zoo.core.metrics import Metrics
from zoo.core.nested_map import NestedMap

_Tensors = TypeVar('_Tensors')


def IfActive(is_active: tf.Tensor, compute: Callable[[], _Tensors]) -> _Tensors:
  """In a graph, `compute()` if the scalar bool is true, and otherwise zeros in the same structure.

  Changes to variables, such as batch norm's, are carried out of the branch. Summaries are dropped.
  """
  variables: list[tf.Variable] = []
  traced: list[tuple[_Tensors, list[tf.Tensor]]] = []

  def Active() -> tuple[_Tensors, list[tf.Tensor]]:
    updates: list[tuple[tf.Variable, tf.Tensor]] = []
    with step_context.Open(outputs=None, updates=updates):
      result = tf.nest.map_structure(tf.convert_to_tensor, compute())
    variables.extend(variable for variable, _ in updates)
    traced.append((result, [delta for _, delta in updates]))
    return traced[0]

  def Zeros(x: tf.Tensor) -> tf.Tensor:
    return tf.zeros([size or 0 for size in x.shape] if x.shape.rank else [], x.dtype)

  result, deltas = tf.cond(is_active, Active, lambda: tf.nest.map_structure(Zeros, traced[0]))
  for variable, delta in zip(variables, deltas, strict=True):
    step_context.AddToVariable(variable, delta)
  return result


class TaskLearner(learner.Learner):
  """A learner of one task of several.

  At the steps of other tasks its loss has a weight of 0, and it then changes no weight and no slot.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'task_name',
      '',
      'The name of the task whose variables this learner updates. The model sets this.',
    )
    return p

  def GetTrainableVariables(self, vmap: NestedMap) -> NestedMap:
    return super().GetTrainableVariables(vmap.by_name[self.params.task_name])

  def _TakeStep(self, var_grads: NestedMap, loss_weight: tf.Tensor) -> tuple[tf.Tensor, Metrics]:
    is_active = loss_weight > 0
    outcome = self._ApplyIf(is_active, var_grads)
    went_well, weight = outcome.pop('applied') | ~is_active, tf.cast(is_active, tf.float32)
    return went_well, {name: (value, weight) for name, value in outcome.items()}
