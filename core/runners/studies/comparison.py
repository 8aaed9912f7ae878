"""Runs side by side: the params that differ, and the Dev scores with their spread over seeds."""

import collections
import csv
import io
import json
import math
import os
import re
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from zoo.core import errors
from zoo.core.runners import config_changes
from zoo.core.runners.logdir import Logdir
from zoo.core.system.json_value import Json

_SEED = 'task.random_seed'
_COUNTS = ('num_samples', 'num_records')


class Group(NamedTuple):
  """Runs that differ in nothing but their seed.

  Attributes:
    params: Their values of the params in which groups differ.
    logdirs: The runs.
    scores: For each metric, its last Dev value in each run.
  """

  params: dict[str, str]
  logdirs: list[Logdir]
  scores: dict[str, list[float]]


class Comparison:
  """Groups the runs in some folders, each of which is a logdir or holds logdirs."""

  def __init__(
    self, folders: Sequence[str | os.PathLike[str]], metrics: Sequence[str] = ()
  ) -> None:
    logdirs = list({each.path.resolve(): each for x in folders for each in _Logdirs(x)}.values())
    configs = list(map(_Values, logdirs))
    columns = _Columns(configs)
    groups: dict[tuple[str, ...], Group] = {}
    for logdir, config in zip(logdirs, configs, strict=True):
      params = {name: config.get(key, '') for name, key in columns.items()}
      group = groups.setdefault(tuple(params.values()), Group(params, [], {}))
      group.logdirs.append(logdir)
      for name, value in logdir.ReadScores('dev', _LastScored(logdir)).items():
        group.scores.setdefault(name, []).append(value)
    self.groups = list(groups.values())
    known = sorted({name for group in self.groups for name in group.scores})
    for name in set(metrics) - set(known):
      raise errors.BadValueError(f'No run has the metric {name}. {errors.Suggest(name, known)}')
    self.metrics = list(metrics) or [name for name in known if not name.startswith(_COUNTS)]

  def Table(self) -> str:
    """In Markdown, with each mean and its sample standard deviation."""
    rows = [[*self.groups[0].params, 'runs', 'step', *self.metrics]]
    for group in self.groups:
      spreads = (_Spread(group.scores.get(name, [])) for name in self.metrics)
      figures = [' ± '.join(map(format, each, ('.4g', '.2g'))) for each in spreads]
      rows.append([*group.params.values(), str(len(group.logdirs)), _Steps(group), *figures])
    rows = [[_AsMarkdown(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ['-' * width for width in widths])
    return ''.join(f'| {" | ".join(map(str.ljust, row, widths))} |\n' for row in rows)

  def Csv(self) -> str:
    """The same, with the deviations in columns of their own."""
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator='\n')
    names = [name + suffix for name in self.metrics for suffix in ('', '_std')]
    writer.writerow(map(_AsCell, [*self.groups[0].params, 'runs', 'step', *names]))
    for group in self.groups:
      row: list[str | float | None] = [
        *map(_AsCell, group.params.values()),
        len(group.logdirs),
        _Steps(group),
      ]
      for name in self.metrics:
        cells: list[str | float] = [*_Spread(group.scores.get(name, [])), '', '']
        row += cells[:2]
      writer.writerow(row)
    return stream.getvalue()


def _Logdirs(folder: str | os.PathLike[str]) -> list[Logdir]:
  root = Logdir(folder)
  found = [Logdir(each.parents[1]) for each in sorted(root.path.glob('*/control/params.json'))]
  if not (found or root.config.exists()):
    raise errors.NotFoundError(f'{root.path} is not a logdir, and holds none.')
  return [root] if root.config.exists() else found


def _Values(logdir: Logdir) -> dict[str, str]:
  config = logdir.Config()
  values: dict[str, Json] = {'model': config['model'], 'data_dir': config['data_dir']}
  values |= sorted(config_changes.Leaves(config).items())
  values.pop(_SEED, None)
  return {
    key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    for key, value in values.items()
  }


def _Columns(configs: Sequence[dict[str, str]]) -> dict[str, str]:
  """The keys that differ, by short names. Of those that one `*` has set, the first serves."""
  kept: dict[tuple[str | None, ...], str] = {}
  for key in dict.fromkeys(key for config in configs for key in config):
    values = [config.get(key) for config in configs]
    if len(set(values) - {None}) > 1:
      kept.setdefault((key.rpartition('.')[2], *values), key)
  uses = collections.Counter(end for key in kept.values() for end in _Endings(key))
  return {next((x for x in _Endings(key) if uses[x] == 1), key): key for key in kept.values()}


def _Endings(key: str) -> Iterator[str]:
  parts = key.split('.')
  return ('.'.join(parts[i:]) for i in reversed(range(len(parts))))


def _LastScored(logdir: Logdir) -> int:
  return max(logdir.ScoredSteps('dev'), default=0)


def _Steps(group: Group) -> str:
  """Shows if a run lags behind the others."""
  steps = list(map(_LastScored, group.logdirs))
  return ' to '.join(map(str, sorted({min(steps), max(steps)})))


def _Spread(values: Sequence[float]) -> list[float]:
  """The mean of one or more values, then the deviation of two or more."""
  if len(values) < 2 or not all(map(math.isfinite, values)):
    return [sum(values) / len(values)] if values else []
  return [statistics.fmean(values), statistics.stdev(values)]


def _AsMarkdown(text: str) -> str:
  printable = ''.join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
  return re.sub(r'[\\|*<`\[]|\b_|_\b', r'\\\g<0>', printable)


def _AsCell(text: str) -> str:
  """A spreadsheet would run text that starts like a formula."""
  return f"'{text}" if re.match(r'[=+@\t\r]|-(?![\d.e-]+$)', text) else text
