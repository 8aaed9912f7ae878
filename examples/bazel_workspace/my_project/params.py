"""The project's models."""

from my_project import layers

from zoo import model_registry
from zoo.core import hyperparams
from zoo.mt import demo


@model_registry.RegisterSingleTaskModel
class BoundedDates(demo.Dates):
  """The demo, with the project's norm at the end of its encoder."""

  def Task(self) -> hyperparams.Params:
    p = super().Task()
    p.encoder.stack.layernorm_tpl = layers.BoundedNorm.Params()
    return p
