"""A model of the BERT family as Transformers would have it."""

import attrs
import numpy as np

from zoo.core import errors
from zoo.core.exporting import hugging_face
from zoo.core.importing import engine, hub_labels
from zoo.core.importing.hub_names import THEIR_ACTIVATIONS
from zoo.core.system.json_value import Json
from zoo.tasks.bert import mean_pooling, recipes, tensor_names
from zoo.tasks.bert.classification import Classifier, Regressor
from zoo.tasks.bert.codec import BertCodec
from zoo.tasks.bert.embedding import Embedder
from zoo.tasks.bert.formats import sentence_transformers_export
from zoo.tasks.bert.formats.base import SIZE_KEYS
from zoo.tasks.bert.formats.hugging_face import (
  DISTILBERT_SIZE_KEYS,
  MPNET_BUCKETS,
  MPNET_PAD_ID,
  MULTI_LABEL,
  NAMES_BY_MODEL_TYPE,
)
from zoo.tasks.bert.masked_lm import MaskedLm
from zoo.tasks.bert.multi_label import MultiLabelClassifier
from zoo.tasks.bert.question_answering import QuestionAnswering
from zoo.tasks.bert.tagging import Tagger
from zoo.tasks.bert.task import BertTask

_DESIGNS = {'bert': 'Bert', 'distilbert': 'DistilBert', 'roberta': 'Roberta', 'mpnet': 'MPNet'}
_HEADS: dict[type[BertTask], str] = {
  Classifier: 'ForSequenceClassification',
  MultiLabelClassifier: 'ForSequenceClassification',
  Regressor: 'ForSequenceClassification',
  Tagger: 'ForTokenClassification',
  QuestionAnswering: 'ForQuestionAnswering',
  MaskedLm: 'ForMaskedLM',
  Embedder: 'Model',
}


def Describe(task: BertTask) -> engine.HubModel | None:
  """Returns None for a task that Transformers has no head for."""
  task_class = next((each for each in _HEADS if isinstance(task, each)), None)
  if task_class is None:
    return None
  p = task.params
  kind, shape = _NearestShape(task)
  parts = ['encoder', 'head'] if 'head' in p else ['encoder']
  nearest = recipes.Bert(task_class, shape)
  if task_class is MaskedLm and kind in ('roberta', 'mpnet'):
    nearest.head.transform_tpl.activation = 'GELU'  # Whatever the encoder's is.
  hugging_face.RequireLike(p, nearest, parts, _DESIGNS[kind])
  names, head = NAMES_BY_MODEL_TYPE[kind], _HEADS[task_class]
  if task_class is MaskedLm and task.uses_pooler:
    if kind != 'bert':
      raise errors.NotSupportedError(f'In Transformers, {kind} has no task.codec.sentence_pairs.')
    head = 'ForPreTraining'
  constants: dict[str, np.ndarray] = {}
  notes = []
  if getattr(p, 'mean_pooling', False):
    if kind == 'mpnet':  # Its biases by distance would reach the layer that takes the mean.
      raise errors.NotSupportedError(
        'In Transformers, mpnet has no task.mean_pooling. For a SavedModel, leave out --format.'
      )
    prefix = names.prefix + names.stack.layer.format(shape.num_layers)
    constants = mean_pooling.LayerTensors(names.stack, prefix, shape.model_dim, shape.hidden_dim)
    shape = attrs.evolve(shape, num_layers=shape.num_layers + 1)
    notes = ['The export has one more layer, which takes the mean of the tokens for the pooler.']
  config = _Config(task, kind, shape) | {'architectures': [_DESIGNS[kind] + head]}
  files: dict[str, Json | bytes] = {'config.json': config, **_TokenizerFiles(task.codec, shape)}
  if isinstance(task, Embedder):
    names = attrs.evolve(names, prefix='')
    files |= sentence_transformers_export.Files(task)
  return engine.HubModel(tensor_names.Rules(task, names), files, notes, constants)


def _NearestShape(task: BertTask) -> tuple[str, recipes.Shape]:
  shape = recipes.Shape.Of(task.params)
  has_relative_bias = bool(shape.relative_buckets)
  shape = attrs.evolve(
    shape,
    vocab_size=task.encoder.params.vocab_size,
    activation=shape.activation if shape.activation in THEIR_ACTIVATIONS else 'GELU',
    pooler_activation='TANH',
    relative_buckets=0,
  )
  pad = task.codec.tokenizer.special.pad
  if has_relative_bias and pad == MPNET_PAD_ID:
    return 'mpnet', attrs.evolve(
      shape, num_segments=0, position_offset=pad + 1, relative_buckets=MPNET_BUCKETS
    )
  if not shape.num_segments:
    return 'distilbert', attrs.evolve(
      shape, position_offset=0, pooler_activation='RELU', epsilon=recipes.Shape().epsilon
    )
  if not shape.position_offset:
    return 'bert', shape
  return 'roberta', attrs.evolve(shape, position_offset=pad + 1)


def _Config(task: BertTask, kind: str, shape: recipes.Shape) -> dict[str, Json]:
  is_distilled = kind == 'distilbert'
  keys = DISTILBERT_SIZE_KEYS if is_distilled else SIZE_KEYS
  config = {theirs: getattr(shape, ours) for ours, theirs in keys.items()}
  config['max_position_embeddings'] += shape.position_offset
  config |= {
    'model_type': kind,
    'pad_token_id': task.codec.tokenizer.special.pad,
    'activation' if is_distilled else 'hidden_act': THEIR_ACTIVATIONS[shape.activation],
  }
  if shape.num_segments:
    config['type_vocab_size'] = shape.num_segments
  if not is_distilled:
    config['layer_norm_eps'] = shape.epsilon
  labels = ['value'] if isinstance(task, Regressor) else getattr(task, 'label_names', None)
  if isinstance(task, MultiLabelClassifier):
    config['problem_type'] = MULTI_LABEL
  if labels:
    config |= hub_labels.Keys(labels)
  return config


def _TokenizerFiles(codec: BertCodec, shape: recipes.Shape) -> dict[str, Json]:
  own = codec.tokenizer
  segments = ['token_type_ids'] if shape.num_segments > 1 and own.params.use_segments else []
  return hugging_face.TokenizerFiles(
    own,
    own.backend,
    cls_token=own.params.bos_token,
    sep_token=own.params.eos_token,
    mask_token=own.params.mask_token,
    model_max_length=codec.params.max_length,
    model_input_names=['input_ids', *segments, 'attention_mask'],
  )
