"""Loading language models from Hugging Face's format."""

import attrs

from zoo.core import base_model, errors, hyperparams
from zoo.core.importing import engine, hub_settings, readers
from zoo.core.importing.configs import Config
from zoo.core.importing.source import Source
from zoo.tasks.lm import configs, exporter, hub_codec, recipes, rules
from zoo.tasks.lm.model import LanguageModelTask


class Importer(engine.Importer):
  """Loads a language model from `config.json`, its tokenizer, any chat template and safetensors."""

  MODEL_TYPES = tuple(configs.TYPES)

  @classmethod
  def TaskFor(cls, source: Source) -> hyperparams.Params | None:
    if source.Json('config.json').get('model_type') not in cls.MODEL_TYPES:
      return None
    return recipes.Gpt2(num_layers=12, model_dim=768, num_heads=12)

  @classmethod
  def Describe(cls, task: base_model.BaseTask) -> engine.HubModel | None:
    return exporter.Describe(task)

  def Configure(self, task_params: hyperparams.Params) -> None:
    config = self._Config()
    configs.Apply(config, task_params)
    hub_codec.Configure(self.source, config, task_params.codec)
    hub_settings.WarnOfSearch(self.source)
    if task_params.emb is None and readers.HasOwnHead(self.source, rules.HEAD, rules.EMBEDDINGS):
      config.values['tie_word_embeddings'] = False
      configs.Apply(config, task_params)

  def LayoutFor(self, task: LanguageModelTask) -> engine.Layout:
    reader = readers.Safetensors(self.source)
    if 'wpe.weight' in reader.shapes:
      table = rules.Gpt2(task, prefix='')
    else:
      table = rules.Of(task, self._Config().values['model_type'])
    if task.params.emb is not None:
      return engine.Layout(reader, table, rules.IGNORED)
    name, copies = readers.TiedTable(reader, [*table[0].sources, rules.HEAD])
    if task.codec.params.legacy_reading:  # Such a run began without the head, whatever it holds.
      copies = [rules.HEAD]
    table[0] = attrs.evolve(table[0], sources=(name,))
    return engine.Layout(reader, table, [*rules.IGNORED, *copies])

  def _Config(self) -> Config:
    self.source.Require('config.json')
    config = self.source.Json('config.json')
    if config.get('model_type') not in self.MODEL_TYPES:
      raise errors.NotSupportedError(
        f'{self.source.name} is a {config.get("model_type")} model, but this task loads '
        f'{", ".join(configs.TYPES)}. Check task.pretrained.source.'
      )
    return configs.Read(config, self.source.name)
