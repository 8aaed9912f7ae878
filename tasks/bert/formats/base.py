"""What the importer needs of a folder, and the config that Google and Hugging Face share."""

import abc
import re
from typing import Any

from zoo.core import errors, hyperparams
from zoo.core.data import lines
from zoo.core.importing.engine import Layout
from zoo.core.importing.hub_names import ACTIVATIONS
from zoo.core.importing.source import Source
from zoo.tasks.bert.recipes import Shape
from zoo.tasks.bert.task import BertTask

SIZE_KEYS = {
  'vocab_size': 'vocab_size',
  'num_layers': 'num_hidden_layers',
  'model_dim': 'hidden_size',
  'hidden_dim': 'intermediate_size',
  'num_heads': 'num_attention_heads',
  'max_positions': 'max_position_embeddings',
}
# The only value of each option that is implemented.
_FIXED_OPTIONS = {
  'position_embedding_type': 'absolute',
  'is_decoder': False,
  'add_cross_attention': False,
  'tie_word_embeddings': True,
  'pruned_heads': {},
  'quantization_config': None,
}


class Format(abc.ABC):
  """What one folder says of its model."""

  def __init__(self, source: Source) -> None:
    self.source = source

  @property
  @abc.abstractmethod
  def task_class(self) -> type[BertTask]:
    """The task that the model's head is for."""

  @abc.abstractmethod
  def ReadShape(self) -> Shape:
    """Raises if the model has an option that is not implemented."""

  @abc.abstractmethod
  def TokenizerParams(self) -> hyperparams.Params:
    """With the path of the model's own file."""

  @abc.abstractmethod
  def AllRules(self, task: Any) -> Layout:
    """A layout with a rule for every variable, be its tensor in the file or not."""

  @property
  def has_pair_head(self) -> bool:
    return False

  @abc.abstractmethod
  def ConfigureHead(self, p: hyperparams.Params) -> None:
    """Writes what goes with the head, such as its labels, into the params of a `task_class`."""


def ShapeFrom(
  config: dict[str, Any], place: str, keys: dict[str, str], activation_key: str
) -> Shape:
  problems = [
    f'{key} must be a whole number above 0, not {config.get(key)!r}'
    for key in keys.values()
    if not (isinstance(config.get(key), int) and config[key] > 0)
  ]
  problems += [
    f'{key} is {config[key]!r}, but only {value!r} is implemented'
    for key, value in _FIXED_OPTIONS.items()
    if config.get(key) not in (None, value)
  ]
  activation = str(config.get(activation_key, 'gelu'))
  if activation not in ACTIVATIONS:
    problems.append(f'{activation_key} is {activation!r}, not one of {", ".join(ACTIVATIONS)}')
  if problems:
    raise errors.NotSupportedError('\n  '.join([f'{place} cannot be followed:', *problems]))
  sizes: dict[str, Any] = {ours: config[theirs] for ours, theirs in keys.items()}
  return Shape(
    **sizes,
    num_segments=config.get('type_vocab_size', 2),
    activation=ACTIVATIONS[activation],
    epsilon=config.get('layer_norm_eps', 1e-12),
  )


def IsUncased(vocabulary: Any) -> bool:
  return not any(re.fullmatch('[A-Z][a-z]*', piece) for piece in lines.Read(vocabulary))
