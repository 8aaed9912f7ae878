"""Released models, to predict with as they are. `task.pretrained.source` takes any other BART."""

from zoo import model_registry
from zoo.core import base_model_params, hyperparams
from zoo.tasks.bart import recipes
from zoo.tasks.bart.importer import Importer


@model_registry.RegisterSingleTaskModel
class BartLargeCnn(base_model_params.SingleTaskModelParams):
  """BART-large, trained to summarize English news."""

  SOURCE = 'facebook/bart-large-cnn'
  SHAPE = recipes.Shape(vocab_size=50264)

  def Task(self) -> hyperparams.Params:
    return recipes.Bart(self.SHAPE).Set(pretrained=Importer.Params().Set(source=self.SOURCE))
