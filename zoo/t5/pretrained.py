"""Released models, to predict with as they are. `task.pretrained.source` takes any other T5."""

from zoo import model_registry
from zoo.core import base_model_params, hyperparams
from zoo.tasks.t5 import recipes
from zoo.tasks.t5.importer import Importer
from zoo.tasks.t5.recipes import Shape, Version11


@model_registry.RegisterSingleTaskModel
class T5Small(base_model_params.SingleTaskModelParams):
  """T5 with 61M parameters. Start each input with a task, such as "summarize:"."""

  SOURCE = 'google-t5/t5-small'
  SHAPE = Shape(model_dim=512, hidden_dim=2048, num_heads=8, num_layers=6)
  DROPOUT = 0.1

  def Task(self) -> hyperparams.Params:
    p = recipes.T5(self.SHAPE, self.DROPOUT)
    return p.Set(pretrained=Importer.Params().Set(source=self.SOURCE))


@model_registry.RegisterSingleTaskModel
class T5Base(T5Small):
  """T5 with 223M parameters."""

  SOURCE = 'google-t5/t5-base'
  SHAPE = Shape(model_dim=768, hidden_dim=3072, num_heads=12, num_layers=12)


@model_registry.RegisterSingleTaskModel
class T5Large(T5Small):
  """T5 with 738M parameters."""

  SOURCE = 'google-t5/t5-large'
  SHAPE = Shape(model_dim=1024, hidden_dim=4096, num_heads=16, num_layers=24)


@model_registry.RegisterSingleTaskModel
class T5_3B(T5Small):
  """T5 with 2.9B parameters."""

  SOURCE = 'google-t5/t5-3b'
  SHAPE = Shape(model_dim=1024, hidden_dim=16384, num_heads=32, dim_per_head=128, num_layers=24)


@model_registry.RegisterSingleTaskModel
class T5_11B(T5Small):
  """T5 with 11B parameters."""

  SOURCE = 'google-t5/t5-11b'
  SHAPE = Shape(model_dim=1024, hidden_dim=65536, num_heads=128, dim_per_head=128, num_layers=24)


@model_registry.RegisterSingleTaskModel
class FlanT5Small(T5Small):
  """FLAN-T5, which follows instructions, with 77M parameters."""

  SOURCE = 'google/flan-t5-small'
  SHAPE = Version11(model_dim=512, hidden_dim=1024, num_heads=6, num_layers=8)


@model_registry.RegisterSingleTaskModel
class FlanT5Base(T5Small):
  """FLAN-T5 with 248M parameters."""

  SOURCE = 'google/flan-t5-base'
  SHAPE = Version11(model_dim=768, hidden_dim=2048, num_heads=12, num_layers=12)


@model_registry.RegisterSingleTaskModel
class FlanT5Large(T5Small):
  """FLAN-T5 with 783M parameters."""

  SOURCE = 'google/flan-t5-large'
  SHAPE = Version11(model_dim=1024, hidden_dim=2816, num_heads=16, num_layers=24)


@model_registry.RegisterSingleTaskModel
class FlanT5Xl(T5Small):
  """FLAN-T5 with 2.8B parameters."""

  SOURCE = 'google/flan-t5-xl'
  SHAPE = Version11(model_dim=2048, hidden_dim=5120, num_heads=32, num_layers=24)


@model_registry.RegisterSingleTaskModel
class FlanT5Xxl(T5Small):
  """FLAN-T5 with 11B parameters."""

  SOURCE = 'google/flan-t5-xxl'
  SHAPE = Version11(model_dim=4096, hidden_dim=10240, num_heads=64, num_layers=24)
