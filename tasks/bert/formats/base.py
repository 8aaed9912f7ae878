"""What the importer needs of a folder, and the config that Google and Hugging Face share."""

import abc
import pathlib
import re

from zoo.core import hyperparams
from zoo.core.data import lines
from zoo.core.importing.configs import Config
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
  def AllRules(self, task: BertTask) -> Layout:
    """A layout with a rule for every variable, be its tensor in the file or not."""

  @property
  def unknown_head(self) -> str:
    """The name of the model's head if no task has its like, and otherwise empty."""
    return ''

  @property
  def has_pair_head(self) -> bool:
    return False

  @abc.abstractmethod
  def ConfigureHead(self, p: hyperparams.Params) -> None:
    """Writes what goes with the head, such as its labels, into the params of a `task_class`."""

  def ConfigureEmbedder(self, p: hyperparams.Params) -> None:
    """Writes how the model makes one vector of a text, if it says, into an `Embedder`'s params."""
    del p


def ReadConfig(source: Source, name: str) -> Config:
  return Config(source.Json(name), f'The {name} of {source.name}')


def ShapeFrom(config: Config, keys: dict[str, str], activation_key: str) -> Shape:
  """Reads the sizes that `keys` name, and raises if the config has an option that we lack."""
  defaults = {'type_vocab_size': 2, 'layer_norm_eps': 1e-12, activation_key: 'gelu'}
  config.values = defaults | config.values
  config.RequireAmong(
    {
      'position_embedding_type': ['absolute'],
      'is_decoder': [False],
      'add_cross_attention': [False],
      'tie_word_embeddings': [True],
      'pruned_heads': [{}],
      'quantization_config': [],
    }
  )
  shape = Shape(
    num_segments=config.Size('type_vocab_size', least=0),
    activation=config.Choice(activation_key, ACTIVATIONS),
    pooler_activation='TANH',
    epsilon=config.Number('layer_norm_eps'),
    **{ours: config.Size(theirs) for ours, theirs in keys.items()},
  )
  config.Check()
  return shape


def IsUncased(vocabulary: pathlib.Path) -> bool:
  return not any(re.fullmatch('[A-Z][a-z]*', piece) for piece in lines.Read(vocabulary))
