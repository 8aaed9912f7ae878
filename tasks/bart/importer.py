"""Loading BART and Marian from Hugging Face's format."""

import re
from typing import Self

import numpy as np

from zoo.core import base_layer, base_model, errors, hyperparams
from zoo.core.importing import engine, generation, readers
from zoo.core.importing.source import Source
from zoo.tasks.bart import configs, exporter, recipes, rules, tokenizer_configs
from zoo.tasks.bart.model import BartTask

_VERSIONS = r'model\.(encoder|decoder)\.version'
_SINUSOID_TOLERANCE = 5e-3  # They may have been saved in 16 bits.


class Importer(engine.Importer):
  """BART and Marian, with their tokenizers and their settings for the search."""

  MODEL_TYPES = tuple(configs.ARCHITECTURES)

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('use_generation_config', True, "Takes task.decode's search and rules from the source.")
    return p

  @classmethod
  def TaskFor(cls, source: Source) -> hyperparams.Params | None:
    if source.Json('config.json').get('model_type') not in cls.MODEL_TYPES:
      return None
    return recipes.Bart(recipes.Shape())

  @classmethod
  def Describe(cls, task: base_model.BaseTask) -> engine.HubModel | None:
    return exporter.Describe(task) if isinstance(task, BartTask) else None

  def Configure(self, task_params: hyperparams.Params) -> None:
    config = configs.Read(self.source, generation.KEYS)
    shape = configs.ShapeOf(config)
    shape.WriteTo(task_params)
    tokenizer_configs.Configure(self.source, config, shape, task_params.codec)
    if self.params.use_generation_config:
      generation.Configure(self.source, config, shape.vocab_size, task_params.decode)

  def LayoutFor(self, task: BartTask) -> engine.Layout:
    reader = _Tensors(self.source, task.model.params.target_vocab_size)
    tables, spare = {}, [rules.SHARED]
    for path, names in rules.Tables(task.model).items():
      tables[path], *others = [name for name in names if name in reader.shapes] or names[:1]
      # An untied model may hold a shared table that nothing reads.
      for name in set(others) - {rules.SHARED}:
        self._RequireCopy(reader, name, tables[path])
      spare += others
    for side in rules.SIDES:
      positions, name = task.model.children[side].position, rules.POSITIONS.format(side)
      if name in reader.shapes and 'wm' not in positions.vars:
        self._RequireSinusoids(reader, name, positions)
        spare.append(name)
    ignored = [_VERSIONS, *map(re.escape, spare)]
    return engine.Layout(reader, rules.Rules(task.model, tables), ignored)

  def _RequireCopy(self, reader: readers.TensorReader, name: str, table: str) -> None:
    if not np.array_equal(reader.Get(name), reader.Get(table)):
      raise errors.BadValueError(
        f'The config.json of {self.source.name} ties {name} to {table}, but they differ. Set '
        'tie_word_embeddings to false there.'
      )

  def _RequireSinusoids(
    self, reader: readers.TensorReader, name: str, positions: base_layer.BaseLayer
  ) -> None:
    saved = reader.Get(name).astype(np.float32)
    ours = positions.params.Copy().Set(fprop_dtype=None).Instantiate().FPropDefaultTheta(len(saved))
    if saved.shape != ours.shape or not np.allclose(saved, ours, atol=_SINUSOID_TOLERANCE):
      raise errors.NotSupportedError(
        f"Cannot load {self.source.name}: {name} does not hold Marian's sinusoids, and other "
        'positions are not implemented.'
      )


class _Tensors:
  """A checkpoint as the whole model would save it. One of the body alone has a bias of zeros."""

  def __init__(self, source: Source, num_classes: int) -> None:
    self._reader = readers.Safetensors(source)
    saved = self._reader.shapes
    self._prefix = '' if any(name.startswith(rules.BODY) for name in saved) else rules.BODY
    self.shapes: dict[str, tuple[int, ...]] = {rules.BIAS: (1, num_classes)}
    self.shapes |= {self._prefix + name: shape for name, shape in saved.items()}

  def Get(self, name: str) -> np.ndarray:
    if name == rules.BIAS and name not in self._reader.shapes:
      return np.zeros(self.shapes[name], np.float32)
    return self._reader.Get(name.removeprefix(self._prefix))
