"""Starting BERT's tasks from pretrained weights."""

import functools
import re
from typing import Self

import attrs

from zoo.core import base_model, errors, hyperparams
from zoo.core.config import checks
from zoo.core.importing import engine
from zoo.core.importing.source import Source
from zoo.tasks.bert import exporter, recipes
from zoo.tasks.bert.embedding import Embedder
from zoo.tasks.bert.formats import base, google, hugging_face, saved_run
from zoo.tasks.bert.masked_lm import MaskedLm
from zoo.tasks.bert.task import BertTask

_POOLER, _HEAD, _PAIR_HEAD = 'encoder.pooler.', 'head.', 'pair_head.'
_MOST_SCALING = 4


class Importer(engine.Importer):
  """Loads BERT, DistilBERT, RoBERTa and MPNet from Hugging Face, Google's release, or a logdir.

  A head that the source has for the same task is loaded with its labels. Any other starts fresh.
  """

  MODEL_TYPES = tuple(hugging_face.NAMES_BY_MODEL_TYPE)

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'keep_head',
      True,
      "Loads the source's head and labels, if it has a head for this task. False always starts a "
      "new head, with Train's labels.",
    )
    p.Define(
      'scaled_learning_rate',
      None,
      "If train.learning_rate has this value, it is scaled inversely to the source's model "
      'dimension, by at most 4 times.',
      validator=checks.POSITIVE,
    )
    return p

  @classmethod
  def TaskFor(cls, source: Source) -> hyperparams.Params | None:
    found = _Recognize(source)
    if found is None or isinstance(found, saved_run.SavedRun):
      return None
    if found.unknown_head:
      raise errors.NotSupportedError(
        f'{source.name} has a head for {found.unknown_head}, which is not implemented. To use its '
        'encoder, name it in task.pretrained.source of a model such as bert.finetune.Embedder.'
      )
    p = recipes.Bert(found.task_class, recipes.Shape()).Set(name='task')
    if found.has_pair_head:
      p.codec.sentence_pairs = True
    return p

  @functools.cached_property
  def format(self) -> base.Format:
    found = _Recognize(self.source)
    if found is None:
      raise errors.NotSupportedError(
        f'{self.source.name} is not a model of the BERT family. It needs a config.json whose '
        f'model_type is one of {", ".join(hugging_face.NAMES_BY_MODEL_TYPE)}, or a '
        'bert_config.json, or to be the logdir of a BERT task.'
      )
    return found

  @classmethod
  def Describe(cls, task: base_model.BaseTask) -> engine.HubModel | None:
    return exporter.Describe(task) if isinstance(task, BertTask) else None

  def Configure(self, task_params: hyperparams.Params) -> None:
    shape = self.format.ReadShape()
    task_params.codec.tokenizer = self.format.TokenizerParams()
    task_params.vocab_size = shape.vocab_size
    if task_params.train.learning_rate == self.params.scaled_learning_rate:
      narrowing = task_params.encoder.trunk.stack.mdl_dim / shape.model_dim
      task_params.train.learning_rate *= min(narrowing, _MOST_SCALING)
    shape.WriteTo(task_params)
    if shape.relative_buckets and 'mean_pooling' in task_params:
      task_params.mean_pooling = False  # It could not be exported.
    if self._KeepsHead(task_params.cls):
      if 'start_at_class_means' in task_params:
        task_params.Set(mean_pooling=False, start_at_class_means=False)
      self.format.ConfigureHead(task_params)
    if issubclass(task_params.cls, Embedder):
      self.format.ConfigureEmbedder(task_params)

  def LayoutFor(self, task: BertTask) -> engine.Layout:
    layout = self.format.AllRules(task)

    def IsAbsent(part: str) -> bool:
      own = [rule for rule in layout.rules if rule.target.startswith(part)]
      return not any(rule.sources[0] in layout.reader.shapes for rule in own)

    if isinstance(task, MaskedLm):
      new_head = not self.params.keep_head or IsAbsent(_HEAD)
    else:
      new_head = not self._KeepsHead(type(task))
    stages = [f'after_pooling[{i}].' for i in range(len(task.children.get('after_pooling', [])))]
    fresh = list(filter(IsAbsent, [_POOLER, _PAIR_HEAD, *stages]))
    if new_head:
      fresh.append(_HEAD)
    rules = [rule for rule in layout.rules if not rule.target.startswith(tuple(fresh))]
    return attrs.evolve(layout, rules=rules, fresh=list(map(re.escape, fresh)))

  def _KeepsHead(self, task_class: type) -> bool:
    return self.params.keep_head and issubclass(task_class, self.format.task_class)


def _Recognize(source: Source) -> base.Format | None:
  if source.path is not None:
    if source.Find('bert_config.json') and not source.Find('model.safetensors'):
      return google.Google(source)
    if source.Find('control/params.json'):
      run = saved_run.SavedRun(source)
      return run if issubclass(run.task_class, BertTask) else None
  kind = source.Json('config.json').get('model_type')
  is_known = isinstance(kind, str) and kind in hugging_face.NAMES_BY_MODEL_TYPE
  return hugging_face.HuggingFace(source) if is_known else None
