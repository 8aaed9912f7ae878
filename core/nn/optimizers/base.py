"""The contract of an optimizer."""

import abc
import copy
from collections.abc import Iterable, Mapping
from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import base_layer, hyperparams
from zoo.core.graph import weights
from zoo.core.nested_map import NestedMap


class Base(base_layer.BaseLayer):
  """An update rule, with state ("slots") that checkpoints hold as `<variable>/<slot>`.

  A subclass declares its slots in `_SlotValues` and updates one variable in `_Update`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(name=cls.__name__)

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._slots: dict[str, dict[str, tf.Variable]] = {}
    self._shared: dict[str, tf.Variable] = {}

  def Apply(self, lr: tf.Tensor | float, var_grad: NestedMap) -> None:
    """Takes one step.

    Args:
      lr: The scalar learning rate.
      var_grad: A map of `VarGrad`. Variables whose gradient is None are passed over.
    """
    pairs = [(var, grad) for var, grad in var_grad.Flatten() if grad is not None]
    self.CreateSlots([var for var, _ in pairs])
    self._UpdateAll(lr, [(var, tf.convert_to_tensor(grad, var.dtype)) for var, grad in pairs])
    self._Advance()

  def CreateSlots(self, variables: Iterable[tf.Variable]) -> None:
    """Makes the state for those of `variables` that have none yet."""
    with tf.init_scope():
      self._shared = self._shared or _Variables(self._SharedValues())
      for var in variables:
        if weights.Name(var) not in self._slots:
          values = self._SlotValues(var)
          self._slots[weights.Name(var)] = _Variables(values, var.dtype)

  def State(self) -> dict[str, tf.Variable]:
    """Returns every variable of the optimizer's state, by its name in a checkpoint."""
    slots = self._slots.items()
    return self._shared | {
      f'{var}/{name}': slot for var, each in slots for name, slot in each.items()
    }

  def _SlotValues(self, var: tf.Variable) -> dict[str, np.ndarray]:
    """Returns the initial value of each slot of `var`, by the slot's name."""
    return {}

  def _SlotShapes(self, var: tf.Variable) -> dict[str, tuple[int, ...]]:
    return {name: np.shape(value) for name, value in self._SlotValues(var).items()}

  def _IsElementwise(self, var: tf.Variable) -> bool:
    """Whether it is known that no element of the variable affects the update of another."""
    return False

  def _WithoutState(self) -> Self:
    twin = copy.copy(self)
    twin._slots, twin._shared = {}, {}
    return twin

  def _SharedValues(self) -> dict[str, float]:
    """Returns the initial value, by name, of any state that belongs to no one variable."""
    return {}

  def _UpdateAll(self, lr: tf.Tensor | float, pairs: list[tuple[tf.Variable, tf.Tensor]]) -> None:
    """Calls `_Update` for each (variable, gradient). Override it to update several at once."""
    for var, grad in pairs:
      self._Update(tf.cast(lr, var.dtype), var, grad, self._slots[weights.Name(var)])

  @abc.abstractmethod
  def _Update(
    self, lr: tf.Tensor, var: tf.Variable, grad: tf.Tensor, slots: dict[str, tf.Variable]
  ) -> None:
    """Updates one variable and its slots, in place. A subclass defines this.

    Args:
      lr: The scalar learning rate, in the variable's type.
      var: The variable.
      grad: Its dense gradient.
      slots: Its state, under the names that `_SlotValues` gave.
    """

  def _Advance(self) -> None:
    """Updates the shared state, after all variables."""


def _Variables(
  values: Mapping[str, float | np.ndarray], dtype: tf.DType = tf.float32
) -> dict[str, tf.Variable]:
  return {
    name: tf.Variable(np.asarray(value, dtype.as_numpy_dtype), trainable=False)
    for name, value in values.items()
  }
