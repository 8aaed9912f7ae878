"""How one graph trains several tasks in turn: an idle task computes nothing and learns nothing."""

import math
from collections.abc import Callable
from typing import Self, TypeVar

import tensorflow as tf

from zoo.core import hyperparams, learner
from zoo.core.graph import step_context, structures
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
  """A learner of one task of several. While that is idle, it changes no weight and no slot."""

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

  def ApplyGradients(self, var_grads: NestedMap) -> NestedMap:
    # An idle task's gradients are all zero. As NaN, they make the base class leave out the update.
    is_idle = tf.linalg.global_norm([grad for _, grad in var_grads.Flatten()]) == 0
    factor = tf.where(is_idle, math.nan, 1.0)
    outcome = super().ApplyGradients(
      var_grads.Transform(
        lambda x: structures.VarGrad(x.var, x.grad * tf.cast(factor, x.grad.dtype))
      )
    )
    outcome.applied |= is_idle
    outcome.grad_norm = tf.where(is_idle, 0.0, outcome.grad_norm)
    return outcome
