"""Loading Whisper from Hugging Face's format."""

import re
from typing import Self

from zoo.core import base_model, hyperparams
from zoo.core.importing import engine, readers
from zoo.core.importing.source import Source
from zoo.tasks.asr.whisper import configs, exporter, generation, recipes, rules
from zoo.tasks.asr.whisper.model import WhisperTask


class Importer(engine.Importer):
  """Whisper, with its features, its tokenizer and its settings for the search."""

  MODEL_TYPES = (configs.MODEL_TYPE,)

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('use_generation_config', True, "Takes task.decode's search and rules from the source.")
    return p

  @classmethod
  def TaskFor(cls, source: Source) -> hyperparams.Params | None:
    if source.Json('config.json').get('model_type') not in cls.MODEL_TYPES:
      return None
    return recipes.Whisper(recipes.Shape())

  @classmethod
  def Describe(cls, task: base_model.BaseTask) -> engine.HubModel | None:
    return exporter.Describe(task) if isinstance(task, WhisperTask) else None

  def Configure(self, task_params: hyperparams.Params) -> None:
    config = configs.Read(self.source, generation.KEYS)
    shape = configs.ShapeOf(config)
    shape.WriteTo(task_params)
    configs.ConfigureFeatures(self.source, shape, task_params)
    task_params.codec.tokenizer = configs.TokenizerParams(self.source)
    generation.ConfigurePrompt(self.source, config, task_params)
    if self.params.use_generation_config:
      generation.ConfigureSearch(self.source, config, task_params)

  def LayoutFor(self, task: WhisperTask) -> engine.Layout:
    reader = readers.Safetensors(self.source)
    table, copies = readers.TiedTable(reader, [rules.TABLE, rules.OUTPUT])
    return engine.Layout(reader, rules.Rules(task, table), list(map(re.escape, copies)))
