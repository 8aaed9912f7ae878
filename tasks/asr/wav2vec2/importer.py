"""Loading wav2vec 2.0 from Hugging Face's format."""

import numpy as np

from zoo.core import base_model, hyperparams
from zoo.core.importing import engine, readers
from zoo.core.importing.source import Source
from zoo.tasks.asr.model import CtcRecognizer
from zoo.tasks.asr.wav2vec2 import configs, exporter, recipes, rules
from zoo.tasks.asr.wav2vec2.encoder import Wav2Vec2Encoder

# What only pretraining and masking use.
_UNUSED = (r'wav2vec2\.masked_spec_embed', r'(quantizer|project_q|project_hid)\..*')


class Importer(engine.Importer):
  """wav2vec 2.0. One that was only pretrained gets a new output layer, and learns its letters."""

  MODEL_TYPES = (configs.MODEL_TYPE,)

  @classmethod
  def TaskFor(cls, source: Source) -> hyperparams.Params | None:
    if source.Json('config.json').get('model_type') not in cls.MODEL_TYPES:
      return None
    return recipes.Wav2Vec2(recipes.Shape())

  @classmethod
  def Describe(cls, task: base_model.BaseTask) -> engine.HubModel | None:
    if isinstance(task, CtcRecognizer) and isinstance(task.encoder, Wav2Vec2Encoder):
      return exporter.Describe(task)
    return None

  def Configure(self, task_params: hyperparams.Params) -> None:
    config = configs.Read(self.source)
    configs.ShapeOf(self.source, config).WriteTo(task_params)
    if configs.HasHead(config):
      task_params.codec.tokenizer = configs.TokenizerParams(self.source, config)

  def LayoutFor(self, task: CtcRecognizer) -> engine.Layout:
    reader = readers.Safetensors(self.source)
    is_old = rules.OLD_WEIGHT_NORM[0] in reader.shapes
    mapped = rules.EncoderRules(
      task.encoder, rules.OLD_WEIGHT_NORM if is_old else rules.WEIGHT_NORM
    )
    if not configs.HasHead(configs.Read(self.source)):
      return engine.Layout(reader, mapped, _UNUSED, fresh=['ctc_proj'])
    tokenizer = task.codec.tokenizer
    blank = tokenizer.classes.index(tokenizer.params.blank_token)
    return engine.Layout(_BlankLast(reader, blank), mapped + rules.HeadRules(task), _UNUSED)


class _BlankLast:
  """A reader that moves the blank's row of the output layer to the end."""

  def __init__(self, reader: readers.TensorReader, blank: int) -> None:
    self._reader, self._blank, self.shapes = reader, blank, reader.shapes

  def Get(self, name: str) -> np.ndarray:
    value = self._reader.Get(name)
    if not name.startswith(rules.HEAD):
      return value
    return np.concatenate([np.delete(value, self._blank, axis=0), value[[self._blank]]])
