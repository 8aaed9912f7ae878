"""Training one model over a grid of overrides and seeds."""

import collections
import itertools
import logging
import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from zoo.core import errors
from zoo.core.config import literals, overrides
from zoo.core.config.overrides import Override
from zoo.core.runners import interrupts
from zoo.core.system import files

MAX_TRIALS = 10_000
_log = logging.getLogger(__name__)
_NAME_LENGTH = 100


class Trial(NamedTuple):
  """A point of the grid. Its name, that of its folder, depends on nothing but the point."""

  name: str
  overrides: list[Override]


def Trials(axes: Sequence[str], seeds: Sequence[str] = ()) -> list[Trial]:
  """Every combination of the axes, for the first seed and then for each other.

  An axis is `key:[a,b]`, or several such with `;` between them, which vary together.
  """
  grid = [_Axis(each) for each in axes]
  seeded = [[Override('task.random_seed', seed, '--seeds')] for seed in seeds] or [[]]
  if (count := math.prod(map(len, [seeded, *grid]))) > MAX_TRIALS:
    raise errors.BadValueError(f'The sweep has {count:,} trials, but the limit is {MAX_TRIALS:,}.')
  points = [[*itertools.chain(*point), *seed] for seed, *point in itertools.product(seeded, *grid)]
  if not points[0]:
    raise errors.BadValueError("A sweep needs --sweep='key:[a,b]', or --seeds=0,1, or both.")
  trials = [Trial(_Name(point), point) for point in points]
  name, count = collections.Counter(trial.name for trial in trials).most_common(1)[0]
  if count > 1:
    raise errors.BadValueError(f'The sweep has the trial {name} more than once.')
  return trials


def Run(trials: Sequence[Trial], train: Callable[[Trial], object]) -> list[Trial]:
  """Trains each in turn, and returns those that failed. Only an interruption stops the rest."""
  failed = []
  for number, trial in enumerate(trials, 1):
    _log.info('Trial %d of %d: %s', number, len(trials), trial.name)
    try:
      train(trial)
    except interrupts.Interrupted:
      raise
    except Exception as error:
      is_a_bug = not isinstance(error, errors.UserError)
      _log.warning('%s failed. %s', trial.name, error, exc_info=is_a_bug)
      failed.append(trial)
  return failed


def _Axis(text: str) -> list[list[Override]]:
  columns = [
    [Override(each.key, value, each.source) for value in _Values(each)]
    for each in overrides.Parse(text, '--sweep')
  ]
  if len(set(map(len, columns))) != 1:
    raise errors.BadValueError(
      f'The keys of --sweep={text!r} vary together, so each needs as many values. For every '
      'combination, give --sweep once for each key.'
    )
  return list(map(list, zip(*columns, strict=True)))


def _Values(override: Override) -> list[str]:
  if not (values := literals.Items(override.value)):
    raise errors.BadValueError(
      f'--sweep needs a list of values for {override.key}, such as [1,2] or [RELU,GELU], not '
      f'{override.value!r:.100}. Put quotes around paths.'
    )
  return values


def _Name(point: Sequence[Override]) -> str:
  words = [re.split(r'[.*]', each.key.rstrip('*'))[-1] + '=' + each.value for each in point]
  name = ','.join(words)
  plain = re.sub(r'[^\w=,.+-]+', '_', name, flags=re.ASCII)[:_NAME_LENGTH]
  return name if plain == name else f'{plain}-{files.Digest(name)[:8]}'
