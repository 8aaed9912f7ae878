"""Starting the image tasks from pretrained weights."""

import functools
from typing import Self

from zoo.core import base_model, errors, hyperparams
from zoo.core.importing import engine, readers
from zoo.core.importing.source import Source
from zoo.tasks.image.hub import checkpoints, designs, processors
from zoo.tasks.image.linear_probe import PretrainedClassifier
from zoo.tasks.image.model import ImageClassifier, ImageEmbedder, ImageTask


class Importer(engine.Importer):
  """Loads ViT, DINOv2 and ResNet from Hugging Face, each with its own preprocessing."""

  MODEL_TYPES = tuple(designs.BY_TYPE)

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'keep_head',
      True,
      "Loads the source's head and labels, if it has a head. False always starts a new head, with "
      "Train's labels.",
    )
    return p

  @classmethod
  def TaskFor(cls, source: Source) -> hyperparams.Params | None:
    if _DesignOf(source) is None:
      return None
    head = _Head(source)
    if head not in ('', checkpoints.CLASSIFIER):
      raise errors.NotSupportedError(
        f'{source.name} has a head {head}, which is not implemented. To use its encoder, name it '
        'in task.pretrained.source of image.finetune.Classifier.'
      )
    return (PretrainedClassifier if head else ImageEmbedder).Params()

  @classmethod
  def Describe(cls, task: base_model.BaseTask) -> engine.HubModel | None:
    return checkpoints.Describe(task) if isinstance(task, ImageTask) else None

  def Configure(self, task_params: hyperparams.Params) -> None:
    p, config = task_params, checkpoints.ReadConfig(self.source, self._design)
    p.encoder = self._design.Encoder(config, issubclass(p.cls, ImageClassifier))
    p.codec.channels = 1 if config.Size('num_channels') == 1 else 3
    if self._KeepsHead(p.cls):
      p.codec.labels.names = checkpoints.ReadLabels(config)
      if 'start_at_linear_probe' in p:
        p.start_at_linear_probe = False
    config.Check()
    processors.Configure(self.source, self._design.PROCESSOR, p)

  def LayoutFor(self, task: ImageTask) -> engine.Layout:
    reader, prefix = readers.Safetensors(self.source), f'{self._design.TYPE}.'
    if not any(name.startswith(prefix) for name in reader.shapes):
      prefix = ''
    if designs.Of(task.encoder) is not self._design:
      raise errors.BadValueError(
        f'task.encoder is not a {self._design.NAME}, as {self.source.name} is. To start from '
        'random weights, set task.pretrained:None.'
      )
    rules = list(self._design.Rules(task.encoder, prefix))
    if self._KeepsHead(type(task)):
      rules += checkpoints.HeadRules(self._design)
    return engine.Layout(reader, rules, checkpoints.IGNORED, fresh=[r'softmax\.'])

  @functools.cached_property
  def _design(self) -> designs.Design:
    if (design := _DesignOf(self.source)) is None:
      raise errors.NotSupportedError(
        f'{self.source.name} is not an image model. It needs a config.json whose model_type is one '
        f'of {", ".join(self.MODEL_TYPES)}. To start from a run, export that with '
        '--format=huggingface.'
      )
    return design

  def _KeepsHead(self, task_class: type) -> bool:
    has_head = _Head(self.source) == checkpoints.CLASSIFIER
    return self.params.keep_head and has_head and issubclass(task_class, ImageClassifier)


def _DesignOf(source: Source) -> designs.Design | None:
  return designs.BY_TYPE.get(str(source.Json('config.json').get('model_type')))


def _Head(source: Source) -> str:
  """What the name of the model's class has from `For` on; empty for an encoder alone."""
  match source.Json('config.json').get('architectures'):
    case [str(name), *_]:
      return ''.join(name.partition('For')[1:])
  return ''
