"""Frozen weights: they come from a source, do not train, and are left out of checkpoints."""

import tensorflow as tf

from zoo.core import base_layer
from zoo.core.graph import weights


class Freezer(base_layer.BaseLayer):
  """A layer that is added to a model and freezes some weights: LoRA, or a frozen sub-model.

  Its own variables are not expected in the model's pretrained source or warm start.
  """

  def FrozenVariables(self) -> list[tf.Variable]:
    """Returns the variables that this layer freezes, which need not be its own."""
    raise NotImplementedError


def Frozen(model: base_layer.BaseLayer) -> dict[str, tf.Variable]:
  """The frozen variables of a model by name, in the order of `vars`."""
  freezers = base_layer.DescendantsOfType(model, Freezer)
  names = {weights.Name(var) for each in freezers for var in each.FrozenVariables()}
  return {name: var for name, var in weights.ByName(model.vars).items() if name in names}


def Unfrozen(model: base_layer.BaseLayer) -> dict[str, tf.Variable]:
  """The variables that a checkpoint holds, by name."""
  frozen = Frozen(model)
  return {name: var for name, var in weights.ByName(model.vars).items() if name not in frozen}


def AddedNames(model: base_layer.BaseLayer) -> set[str]:
  """The names of the variables that freezers own, such as adapters."""
  freezers = base_layer.DescendantsOfType(model, Freezer)
  return {name for each in freezers for name in weights.ByName(each.vars)}


def Digest(model: base_layer.BaseLayer) -> str:
  """Identifies the values of the frozen variables; empty if there are none."""
  variables = Frozen(model)
  return weights.Digest(variables.values()) if variables else ''
