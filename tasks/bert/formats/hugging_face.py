"""Hugging Face's BERT, DistilBERT, RoBERTa and MPNet, and the folders of Sentence Transformers."""

import functools
import re
from collections.abc import Collection

import attrs
import numpy as np

from zoo.core import errors, hyperparams
from zoo.core.importing import hub_labels, readers
from zoo.core.importing.engine import Layout
from zoo.core.importing.rules import Rule
from zoo.core.importing.source import Source
from zoo.tasks.bert import tensor_names
from zoo.tasks.bert.classification import Classifier, Regressor
from zoo.tasks.bert.embedding import Embedder
from zoo.tasks.bert.formats import base, sentence_transformers, tokenizer_config
from zoo.tasks.bert.masked_lm import MaskedLm
from zoo.tasks.bert.multi_label import MultiLabelClassifier
from zoo.tasks.bert.question_answering import QuestionAnswering
from zoo.tasks.bert.recipes import Shape
from zoo.tasks.bert.tagging import Tagger
from zoo.tasks.bert.task import BertTask

NAMES_BY_MODEL_TYPE = {
  'bert': tensor_names.BERT,
  'distilbert': tensor_names.DISTILBERT,
  'roberta': tensor_names.ROBERTA,
  'xlm-roberta': tensor_names.ROBERTA,
  'mpnet': tensor_names.MPNET,
}
MULTI_LABEL = 'multi_label_classification'
# Transformers fixes these for MPNet, whatever a config says.
MPNET_BUCKETS, MPNET_PAD_ID = 32, 1
_TASKS: dict[str, type[BertTask]] = {
  'MaskedLM': MaskedLm,
  'PreTraining': MaskedLm,
  'SequenceClassification': Classifier,
  'TokenClassification': Tagger,
  'QuestionAnswering': QuestionAnswering,
}
DISTILBERT_SIZE_KEYS = base.SIZE_KEYS | {
  'num_layers': 'n_layers',
  'model_dim': 'dim',
  'hidden_dim': 'hidden_dim',
  'num_heads': 'n_heads',
}
_OUTPUT_TABLES = (
  'cls.predictions.decoder.weight',
  'lm_head.decoder.weight',
  'vocab_projector.weight',
)
# Older files name a norm's tensors as TensorFlow did, and some keep the other name of a tied bias.
_OTHER_NAMES = (
  (r'LayerNorm\.weight$', 'LayerNorm.gamma'),
  (r'LayerNorm\.bias$', 'LayerNorm.beta'),
  (r'^(cls\.predictions|lm_head)\.bias$', r'\1.decoder.bias'),
)


class HuggingFace(base.Format):
  """`config.json`, `model.safetensors`, and `tokenizer.json` or `vocab.txt`."""

  def __init__(self, source: Source) -> None:
    super().__init__(source)
    self.config = source.Json('config.json')
    self.names = NAMES_BY_MODEL_TYPE[self.config['model_type']]

  @functools.cached_property
  def _modules(self) -> list[sentence_transformers.Module]:
    return sentence_transformers.Modules(self.source)

  @functools.cached_property
  def _head(self) -> str:
    """Sentence Transformers saves no head, though the config may name one that the model had."""
    match self.config.get('architectures'):
      case [str(name), *_] if not any(each.kind == 'Pooling' for each in self._modules):
        return name.partition('For')[2]
    return ''

  @property
  def unknown_head(self) -> str:
    return '' if self._head in _TASKS else self._head

  @property
  def task_class(self) -> type[BertTask]:
    task = _TASKS.get(self._head, Embedder)
    if task is not Classifier:
      return task
    if len(self._Labels()) == 1:
      return Regressor
    return MultiLabelClassifier if self.config.get('problem_type') == MULTI_LABEL else Classifier

  @property
  def has_pair_head(self) -> bool:
    return self._head == 'PreTraining'

  def ReadShape(self) -> Shape:
    config = base.ReadConfig(self.source, 'config.json')
    if self.names is tensor_names.DISTILBERT:
      shape = base.ShapeFrom(config, DISTILBERT_SIZE_KEYS, 'activation')
      return attrs.evolve(shape, num_segments=0, pooler_activation='RELU', epsilon=Shape().epsilon)
    offset, buckets = 0, 0
    if self.names is tensor_names.ROBERTA:  # Its positions start after the id of padding.
      offset = 1 + (config.Size('pad_token_id', least=0) if 'pad_token_id' in config else 1)
    elif self.names is tensor_names.MPNET:
      offset, buckets = 1 + MPNET_PAD_ID, MPNET_BUCKETS
      config.RequireAmong({'relative_attention_num_buckets': [buckets]})
      config.values['type_vocab_size'] = 0
    shape = base.ShapeFrom(config, base.SIZE_KEYS, 'hidden_act')
    return attrs.evolve(
      shape,
      position_offset=offset,
      max_positions=shape.max_positions - offset,
      relative_buckets=buckets,
    )

  def TokenizerParams(self) -> hyperparams.Params:
    kind, class_name = self.config['model_type'], self.config.get('tokenizer_class')
    return tokenizer_config.TokenizerParams(self.source, kind, class_name)

  def ConfigureHead(self, p: hyperparams.Params) -> None:
    kind = self.config.get('problem_type')
    if self.task_class is Classifier and kind not in (None, 'single_label_classification'):
      raise errors.NotSupportedError(
        f'{self.source.name} has the problem_type {kind} with several outputs, which is not '
        'implemented. To train a new head on it, set task.pretrained.keep_head:False.'
      )
    if 'labels' in p.codec:
      p.codec.labels.names = self._Labels()
    if self.task_class is MaskedLm and self.names in (tensor_names.ROBERTA, tensor_names.MPNET):
      p.head.transform_tpl.activation = 'GELU'  # Whatever `hidden_act` is.

  def ConfigureEmbedder(self, p: hyperparams.Params) -> None:
    if self._modules:
      sentence_transformers.Configure(self.source, self._modules, p)

  def AllRules(self, task: BertTask) -> Layout:
    reader, names = readers.Safetensors(self.source), self.names
    if not any(name.startswith(names.prefix) for name in reader.shapes):
      names = attrs.evolve(names, prefix='')
    rules = [_AsInFile(rule, reader.shapes) for rule in tensor_names.Rules(task, names)]
    layout = Layout(reader, rules, tensor_names.IGNORED)
    if isinstance(task, MaskedLm):
      self._RequireTied(reader, f'{names.prefix}embeddings.word_embeddings.weight')
    if isinstance(task, Embedder) and self._modules:
      return sentence_transformers.WithStages(layout, self.source, self._modules, task)
    return layout

  def _RequireTied(self, reader: readers.TensorReader, table: str) -> None:
    """Transformers uses an output table that differs from the embeddings, and we have none."""
    for name in _OUTPUT_TABLES:
      is_twice = {name, table} <= reader.shapes.keys()
      if is_twice and not np.array_equal(reader.Get(name), reader.Get(table)):
        raise errors.NotSupportedError(
          f'In {self.source.name}, {name} differs from {table}. An output table that is not tied '
          'to the embeddings is not implemented. The model can still start any other task.'
        )

  def _Labels(self) -> list[str]:
    return hub_labels.Read(base.ReadConfig(self.source, 'config.json'))


def _AsInFile(rule: Rule, present: Collection[str]) -> Rule:
  [name] = rule.sources
  spellings = [name, *(re.sub(usual, other, name) for usual, other in _OTHER_NAMES)]
  return attrs.evolve(rule, sources=next((x for x in spellings if x in present), name))
