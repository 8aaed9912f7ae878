"""Loading GPT-2 and Llama models from Hugging Face's format."""

from typing import Any

from zoo.core import base_model, data, errors, hyperparams
from zoo.core.data import lines
from zoo.core.importing import engine, readers
from zoo.core.importing.configs import Config
from zoo.core.importing.source import Source
from zoo.tasks.lm import configs, exporter, recipes, rules
from zoo.tasks.lm.model import LanguageModelTask


class Importer(engine.Importer):
  """Reads `config.json`, `tokenizer.json`, any chat template, and safetensors."""

  MODEL_TYPES = tuple(configs.ARCHITECTURES)

  @classmethod
  def TaskFor(cls, source: Source) -> hyperparams.Params | None:
    if source.Json('config.json').get('model_type') not in configs.ARCHITECTURES:
      return None
    return recipes.Gpt2(num_layers=12, model_dim=768, num_heads=12)

  @classmethod
  def Describe(cls, task: base_model.BaseTask) -> engine.HubModel | None:
    return exporter.Describe(task)

  def Configure(self, task_params: hyperparams.Params) -> None:
    config = self._Config()
    configs.Apply(config, task_params)
    self._ConfigureCodec(config, task_params.codec)

  def LayoutFor(self, task: LanguageModelTask) -> engine.Layout:
    reader, ignored = readers.Safetensors(self.source), (*rules.IGNORED, rules.HEAD)
    if self._Config().values['model_type'] == 'llama':
      return engine.Layout(reader, rules.Llama(task), ignored)
    table = rules.Gpt2(task, prefix='') if 'wte.weight' in reader.shapes else rules.Gpt2(task)
    return engine.Layout(reader, table, ignored)

  def _Config(self) -> Config:
    self.source.Require('config.json')
    config = self.source.Json('config.json')
    if config.get('model_type') not in configs.ARCHITECTURES:
      raise errors.NotSupportedError(
        f'{self.source.name} is a {config.get("model_type")} model, but this task loads '
        f'{" and ".join(configs.ARCHITECTURES)}. Check task.pretrained.source.'
      )
    return configs.Read(config, self.source.name)

  def _ConfigureCodec(self, config: Config, codec: hyperparams.Params) -> None:
    path = self.source.Require('tokenizer.json').absolute()
    codec.tokenizer = data.HuggingFaceTokenizer.Params().Set(path=str(path))
    tokenizer, settings = codec.tokenizer.Instantiate(), self.source.Json('tokenizer_config.json')
    ends = self.source.Json('generation_config.json').get('eos_token_id') or []
    ends = _AsList(config.values['eos_token_id']) + _AsList(ends)

    def Token(role: str, fallback_id: int) -> str:
      named = settings.get(f'{role}_token')
      named = named.get('content') if isinstance(named, dict) else named
      if not named and not 0 <= fallback_id < tokenizer.vocab_size:
        raise errors.BadValueError(
          f'The config.json of {self.source.name} has {role}_token_id {fallback_id}, but its '
          f'tokenizer has only {tokenizer.vocab_size:,} ids.'
        )
      return named or tokenizer.pieces[fallback_id]

    bos, eos = Token('bos', config.values['bos_token_id']), Token('eos', ends[0])
    pad = Token('pad', tokenizer.TokenId(eos))
    codec.tokenizer.Set(
      bos_token=bos, eos_token=eos, pad_token=pad if pad in tokenizer.pieces else eos
    )
    codec.Set(
      start_prompts=tokenizer.backend.encode('').ids[:1] == [tokenizer.TokenId(bos)],
      other_eos_ids=sorted(set(ends) - {tokenizer.TokenId(eos)}),
      chat_template=self._ChatTemplate(settings) or codec.chat_template,
    )

  def _ChatTemplate(self, settings: dict[str, Any]) -> str:
    template = settings.get('chat_template')
    if isinstance(template, list):
      return {each['name']: each['template'] for each in template}.get('default', '')
    if not template and (path := self.source.Find('chat_template.jinja')):
      return '\n'.join(lines.Read(path))
    return template or ''


def _AsList(ids: int | list[int]) -> list[int]:
  return ids if isinstance(ids, list) else [ids]
