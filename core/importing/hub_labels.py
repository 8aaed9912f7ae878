"""The labels of a head, as the `config.json` of Transformers lists them."""

from collections.abc import Sequence

from zoo.core.importing.configs import Config
from zoo.core.importing.source import Json


def Read(config: Config) -> list[str]:
  """Returns the labels in the order of their ids. Raises if the config has any problem."""
  named = config.values.get('id2label') or {}
  if not (isinstance(named, dict) and named.keys() == set(map(str, range(len(named))))):
    config.Refuse(f'id2label must name the ids 0, 1 and so on, not {named!r:.100}')
  count = config.Size('num_labels') if 'num_labels' in config and not named else 2
  config.Check()
  return [str(named.get(str(i), f'LABEL_{i}')) for i in range(len(named) or count)]


def Keys(labels: Sequence[str]) -> dict[str, Json]:
  """The way back: the keys of a config that name these labels."""
  return {
    'id2label': {str(i): label for i, label in enumerate(labels)},
    'label2id': {label: i for i, label in enumerate(labels)},
  }
