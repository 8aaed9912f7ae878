"""Averaging the weights of several checkpoints."""

import logging
import pathlib
from collections.abc import Iterator, Sequence

import numpy as np

from zoo.core import errors
from zoo.core.checkpoints import bundle, restore
from zoo.core.runners.logdir import Logdir
from zoo.core.system import files, progress
from zoo.core.training import optimizer_state

_log = logging.getLogger(__name__)


def Average(logdir: Logdir, count: int, best: bool = False) -> pathlib.Path:
  """Writes the mean of the `count` newest, or best, checkpoints to `average/`, and returns it."""
  newest = logdir.checkpoints.Newest()
  if newest is None:
    raise errors.NotFoundError(f'{logdir.path} has no checkpoint. Train first, or check --logdir.')
  recent = [each for each in reversed(logdir.checkpoints.Steps()) if each <= newest.step]
  steps = logdir.BestSteps(newest) if best else recent
  if not 0 < count <= len(steps):
    param = 'save_best_to_keep' if best else 'save_max_to_keep'
    raise errors.BadValueError(
      f'Cannot average {count} checkpoints: {logdir.path} has {len(steps)} such. train.{param} '
      'sets how many are kept.'
    )
  return AverageSteps(logdir, sorted(steps[:count]), newest)


@progress.Doing('Averaging checkpoints')
def AverageSteps(logdir: Logdir, steps: Sequence[int], newest: bundle.Reader) -> pathlib.Path:
  """Writes the mean of these checkpoints under the number of the `newest`."""
  readers = [logdir.checkpoints.Open(each) for each in steps]
  # A moving average may have been turned on or off between two of them.
  names = [
    name
    for name in readers[0].shapes
    if restore.IsWeight(name)
    or (optimizer_state.IsAverage(name) and all(name in each.shapes for each in readers))
  ]
  means = {name: _Mean(each.Get(name) for each in readers) for name in names}
  kept = {
    name: x for name, x in newest.state.items() if name in ('frozen_digest', 'epoch', 'tokens')
  }
  state = dict(kept, averaged_steps=steps, averaged_digests=[each.digest for each in readers])
  with files.Writing(logdir.path):
    logdir.average.Save(newest.step, means, state)
    logdir.average.CleanUp(1)
  _log.info('Averaged the checkpoints of steps %s.', ', '.join(map(str, steps)))
  return logdir.average.Open(newest.step).prefix


def _Mean(arrays: Iterator[np.ndarray]) -> np.ndarray:
  first = next(arrays)
  total, count = first.astype(np.float64), 1
  for array in arrays:
    total, count = total + array, count + 1
  return np.asarray(total / count, first.dtype)
