"""What may change between two starts of one run."""

import json
import pathlib
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from zoo.core import errors
from zoo.core.config import tree
from zoo.core.runners.experiment import Experiment, Saved
from zoo.core.system.json_value import Json

# Beside these, a float may change, as a rate does, unless its `Define` says that it is fixed.
_MAY_CHANGE = re.compile(
  r'(?!task\b)|task\.(task_params\.\w+\.)?(train|eval|decode|pretrained)\b'
  r'|.*\.(fprop_dtype|recompute|query_block_size|low_precision\w*|\w*dropout_prob|path|legacy_reading)$'
)


class Change(NamedTuple):
  key: str
  old: Json
  new: Json

  def __str__(self) -> str:
    old, new = (json.dumps(value, ensure_ascii=False) for value in (self.old, self.new))
    return f'{self.key}: {old} -> {new}'

  def IsAllowed(self, fixed: Collection[str]) -> bool:
    kinds = {type(self.old), type(self.new)}
    return bool(_MAY_CHANGE.match(self.key)) or (
      float in kinds and kinds <= {float, int} and self.key not in fixed
    )


def Leaves(config: Saved) -> dict[str, Json]:
  """The values of a saved config by key. A template's own value is the name of its class."""
  roots = {'task': config['task'], **config['datasets']}
  return dict(leaf for key, value in roots.items() for leaf in _Leaves(key, value))


def _Leaves(key: str, value: Json) -> Iterator[tuple[str, Json]]:
  match value:
    case {'params': dict(fields)}:
      yield key, fields.get('cls', {}).get('symbol', 'Params').rpartition('/')[2]
      for name in fields.keys() - {'cls'}:
        yield from _Leaves(f'{key}.{name}', fields[name])
    case [{'params': _}, *_]:
      yield key, f'a list of {len(value)}'
      for i, item in enumerate(value):
        yield from _Leaves(f'{key}[{i}]', item)
    case _:
      yield key, value


def Between(before: Saved, after: Saved) -> list[Change]:
  """The differences of two configs, in the params that both have."""
  old, new = Leaves(before), Leaves(after)
  shared = sorted(old.keys() & new.keys())
  return [Change(key, old[key], new[key]) for key in shared if old[key] != new[key]]


def Refused(saved: Saved, experiment: Experiment) -> list[Change]:
  """The changes from the saved config that make it another model."""
  fixed = {
    tree.Join(path, name)
    for path, node in tree.Subtrees(experiment.task, 'task')
    for name, entry in tree.Entries(node).items()
    if entry.fixed
  }
  return [each for each in Between(saved, experiment.ToJson()) if not each.IsAllowed(fixed)]


def Check(saved: Saved, experiment: Experiment, logdir: pathlib.Path) -> list[Change]:
  """The changes from the saved config, unless one of them makes it another model."""
  config = experiment.ToJson()
  mend = (
    'To go on with the saved config, give --logdir alone. To train this one, use a new --logdir, '
    'with train.init_from to keep the weights.'
  )
  if saved['model'] != config['model']:
    raise errors.BadValueError(
      f'{logdir} holds a run of {saved["model"]}, not {config["model"]}. {mend}'
    )
  if refused := [f'  {change}' for change in Refused(saved, experiment)]:
    raise errors.BadValueError(
      '\n'.join(
        [f'These changes would make the run in {logdir} another model:', *refused[:12], mend]
      )
    )
  return Between(saved, config)
