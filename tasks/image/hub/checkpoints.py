"""What the designs share: the rest of `config.json`, the head, and the files of an export."""

import collections

import numpy as np

from zoo.core.exporting import hugging_face
from zoo.core.importing import engine, hub_labels
from zoo.core.importing.configs import Config
from zoo.core.importing.rules import Rule
from zoo.core.importing.source import Json, Source
from zoo.tasks.image.hub import designs, processors
from zoo.tasks.image.model import ImageClassifier, ImageTask

CLASSIFIER = 'ForImageClassification'
# Other tasks' heads, ViT's pooler, and what only pretraining uses.
IGNORED = (
  r'(classifier|decoder|(vit\.)?pooler)\..*',
  r'.*\.(mask_token|num_batches_tracked)',
)
# The keys that are read elsewhere, or that matter only to training or to a backbone.
_OTHER_KEYS = """model_type architectures num_channels id2label label2id num_labels problem_type
_name_or_path transformers_version dtype torch_dtype initializer_range layerscale_value
hidden_dropout_prob attention_probs_dropout_prob drop_path_rate finetuning_task use_cache
gradient_checkpointing encoder_stride pooler_act pooler_output_size use_mask_token apply_layernorm
reshape_hidden_states out_features out_indices stage_names output_attentions output_hidden_states
return_dict _attn_implementation_autoset attn_implementation _commit_hash chunk_size_feed_forward
torchscript use_bfloat16 tf_legacy_loss"""


def ReadConfig(source: Source, design: designs.Design) -> Config:
  """Returns a model's config, in which all that is unknown or not implemented is noted."""
  defaults = {'num_channels': 3, **design.DEFAULTS}
  config = Config(source.Json('config.json'), f'The config.json of {source.name}', defaults)
  config.RequireAmong({'num_channels': [1, 3], **design.FIXED})
  config.RefuseOthers([*design.DEFAULTS, *design.FIXED, *_OTHER_KEYS.split()])
  return config


def ReadLabels(config: Config) -> list[str]:
  """A name that several classes have, as ImageNet's `crane`, gets each one's id after it."""
  config.RequireAmong({'problem_type': ['single_label_classification']})
  labels = hub_labels.Read(config)
  if len(labels) == 1:
    config.Refuse('a head with one output is not implemented')
  counts = collections.Counter(labels)
  return [f'{name} ({i})' if counts[name] > 1 else name for i, name in enumerate(labels)]


def HeadRules(design: designs.Design) -> list[Rule]:
  return [
    Rule('softmax.weight_0', f'{design.HEAD}.weight', 'c d -> d c'),
    Rule('softmax.bias_0', f'{design.HEAD}.bias'),
  ]


def Describe(task: ImageTask) -> engine.HubModel | None:
  """A task as Transformers would have it; None if it has no such encoder."""
  if (design := designs.Of(task.encoder)) is None:
    return None
  has_head = isinstance(task, ImageClassifier)
  config: dict[str, Json] = {
    'model_type': design.TYPE,
    'architectures': [design.NAME + (CLASSIFIER if has_head else 'Model')],
    'num_channels': task.codec.params.channels,
    **design.Keys(task.encoder),
  }
  nearest = ImageClassifier.Params().Set(encoder=design.Encoder(Config(config, ''), has_head))
  rules = list(design.Rules(task.encoder, f'{design.TYPE}.' if has_head else ''))
  # Without the counters of its batch norms, Transformers warns of missing weights.
  constants = {
    name.replace('running_mean', 'num_batches_tracked'): np.array(0, np.int64)
    for rule in rules
    if (name := rule.sources[0]).endswith('running_mean')
  }
  notes = []
  if design.TYPE == 'vit':  # Its table of positions must have the size of the pictures.
    [table] = [rule for rule in rules if rule.target == 'encoder.positions']
    rules.remove(table)
    constants[table.sources[0]] = np.asarray(task.encoder.Positions(task.encoder.theta))[None]
    nearest.encoder.position_grid = task.params.encoder.position_grid
    if not has_head:
      notes.append('It has no pooler. The vectors are last_hidden_state[:, 0].')
  parts = ['encoder', 'softmax'] if has_head else ['encoder']
  hugging_face.RequireLike(task.params, nearest, parts, design.NAME)
  if isinstance(task, ImageClassifier):
    rules += HeadRules(design)
    config |= hub_labels.Keys(task.label_names)
  if task.codec.params.lay_on_white:
    notes.append('Transformers will drop transparency, rather than lay pictures on white.')
  files = {'config.json': config, processors.FILE: processors.Describe(task)}
  return engine.HubModel(rules, files, notes, constants)
