"""Runs side by side: the params that differ, and the Dev scores with their spread over seeds."""

import collections
import json
import math
import os
import pathlib
import re
import statistics
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from zoo.core import errors
from zoo.core.runners import config_changes
from zoo.core.runners.logdir import Logdir
from zoo.core.system import spreadsheet
from zoo.core.system.json_value import Json

_SEED = 'task.random_seed'
COUNTS = ('num_samples', 'num_records')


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
    self,
    folders: Sequence[str | os.PathLike[str]],
    metrics: Sequence[str] = (),
    file: pathlib.Path | None = None,
  ) -> None:
    """With a `file`, the scores are those of `--mode=evaluate` on it, and otherwise Dev's."""
    self.file = file
    logdirs = list({each.path.resolve(): each for x in folders for each in _Logdirs(x)}.values())
    configs = list(map(_Values, logdirs))
    columns = _Columns(configs)
    groups: dict[tuple[str, ...], Group] = {}
    for logdir, config in zip(logdirs, configs, strict=True):
      params = {name: config.get(key, '') for name, key in columns.items()}
      group = groups.setdefault(tuple(params.values()), Group(params, [], {}))
      group.logdirs.append(logdir)
      for name, value in logdir.ReadScores(*self.Scored(logdir)).items():
        group.scores.setdefault(name, []).append(value)
    self.groups = list(groups.values())
    known = sorted({name for group in self.groups for name in group.scores})
    if unknown := set(metrics) - set(known):
      name = min(unknown)
      raise errors.BadValueError(f'No run has the metric {name}. {errors.Suggest(name, known)}')
    self.metrics = list(metrics) or [name for name in known if not name.startswith(COUNTS)]

  def Scored(self, logdir: Logdir) -> tuple[str, int]:
    """The data set and the step whose scores are compared. Of several for the file, the newest."""
    if self.file is None:
      return 'dev', max(logdir.ScoredSteps('dev'), default=0)
    records = sorted(logdir.path.glob('eval_*/score-*.json'), key=lambda x: -x.stat().st_mtime)
    for record in records:
      name, read = record.parent.name.partition('_')[2], json.loads(record.read_bytes())['files']
      if name != 'dev' and any(
        pathlib.Path(x).resolve().is_relative_to(self.file.resolve()) for x in read
      ):
        return name, int(record.stem.partition('-')[2])
    raise errors.NotFoundError(
      f'{logdir.path} has no scores on {self.file}. Run --mode=evaluate --input={self.file} on it.'
    )

  def _Steps(self, group: Group) -> str:
    """Shows if a run lags behind the others."""
    steps = [self.Scored(each)[1] for each in group.logdirs]
    return ' to '.join(map(str, sorted({min(steps), max(steps)})))

  def Table(self, width: int) -> str:
    """Tables in Markdown that fit the width, with each mean and its sample standard deviation.

    Params that do not fit go in the list of runs below.
    """
    groups = self.groups
    numbers = ['#', *(str(i + 1) for i in range(len(groups)))]
    columns = [[name, *(_Figure(each, name) for each in groups)] for name in self.metrics]
    columns.append(['runs', *(str(len(each.logdirs)) for each in groups)])
    columns.append(['step', *map(self._Steps, groups)])
    params = [[name, *(each.params[name] for each in groups)] for name in groups[0].params]
    has_room = _Width([numbers, *columns, *params]) <= width
    parts = [[numbers]]
    for column in columns + params if has_room else columns:
      if len(parts[-1]) > 1 and _Width([*parts[-1], column]) > width:
        parts.append([numbers])
      parts[-1].append(column)
    legend = ''
    for number, group in enumerate(groups, 1):
      more = f' and {len(group.logdirs) - 1} more' if len(group.logdirs) > 1 else ''
      values = [] if has_room else [f'{name}={x}' for name, x in group.params.items()]
      text = _AsMarkdown(', '.join([f'{number}. {group.logdirs[0].path}{more}', *values]))
      legend += textwrap.fill(text, width, subsequent_indent='   ', break_on_hyphens=False) + '\n'
    return '\n'.join([*map(_Markdown, parts), legend])

  def Csv(self) -> str:
    """One table, with the deviations in columns of their own."""
    names = [name + suffix for name in self.metrics for suffix in ('', '_std')]
    rows: list[Sequence[spreadsheet.Cell]] = [[*self.groups[0].params, 'runs', 'step', *names]]
    for group in self.groups:
      row: list[spreadsheet.Cell] = [*group.params.values(), len(group.logdirs), self._Steps(group)]
      for name in self.metrics:
        spread = _Spread(group.scores.get(name, []))
        row += [*spread, *[None] * (2 - len(spread))]
      rows.append(row)
    return spreadsheet.Csv(rows)


def _Figure(group: Group, metric: str) -> str:
  return ' ± '.join(map(format, _Spread(group.scores.get(metric, [])), ('.4g', '.2g')))


def _Width(columns: Sequence[Sequence[str]]) -> int:
  return len(_Markdown(columns).partition('\n')[0])


def _Markdown(columns: Sequence[Sequence[str]]) -> str:
  rows = [list(map(_AsMarkdown, row)) for row in zip(*columns, strict=True)]
  widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
  rows.insert(1, ['-' * width for width in widths])
  return ''.join(f'| {" | ".join(map(str.ljust, row, widths))} |\n' for row in rows)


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


def _Spread(values: Sequence[float]) -> list[float]:
  """The mean of one or more values, then the deviation of two or more."""
  if len(values) < 2 or not all(map(math.isfinite, values)):
    return [sum(values) / len(values)] if values else []
  return [statistics.fmean(values), statistics.stdev(values)]


def _AsMarkdown(text: str) -> str:
  printable = ''.join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
  return re.sub(r'[\\|*<`\[]|\b_|_\b', r'\\\g<0>', printable)
