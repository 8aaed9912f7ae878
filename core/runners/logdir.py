"""The layout of a logdir, and its lock."""

import contextlib
import json
import os
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

import filelock

from zoo.core import errors
from zoo.core.checkpoints import bundle, directory
from zoo.core.runners import experiment
from zoo.core.runners.run_state import RunState
from zoo.core.system import files

_CONFIG_TYPES = {
  'format_version': int,
  'model': str,
  'overrides': list,
  'rebuilds': bool,
  'task': dict,
  'datasets': dict,
  'data_dir': str,
}
# Long enough to outlast an evaler that is only looking at the lock.
_LOCK_WAIT_SECONDS = 2


class Logdir:
  """A run's folder. Nothing in it names its own path, so it can be moved."""

  def __init__(self, path: str | os.PathLike[str]) -> None:
    if '://' in os.fspath(path):
      raise errors.NotSupportedError(f'{path}: a logdir must be a local or mounted folder.')
    self.path = pathlib.Path(path).expanduser()
    self.control, self.train = self.path / 'control', self.path / 'train'
    self.config, self.assets = self.control / 'params.json', self.control / 'assets'
    self.metrics = self.train / 'metrics.jsonl'
    self.checkpoints = directory.Directory(self.train)
    self.average = directory.Directory(self.path / 'average')
    self.frozen = directory.Directory(self.path / 'frozen')
    self._lock = self.control / 'trainer.lock'

  def ReadConfig(self) -> dict[str, Any] | None:
    """The content of `control/params.json`, if there is one."""
    try:
      saved = json.loads(self.config.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
      return None
    except (ValueError, RecursionError):
      saved = None
    version = saved.get('format_version') if isinstance(saved, dict) else None
    if isinstance(version, int) and version > experiment.FORMAT_VERSION:
      raise errors.NotSupportedError(
        f'{self.config} has format version {version}, but this paramzoo reads up to '
        f'{experiment.FORMAT_VERSION}. Upgrade paramzoo.'
      )
    if version is None or not all(
      isinstance(saved.get(key), kind) for key, kind in _CONFIG_TYPES.items()
    ):
      raise errors.BadValueError(
        f'{self.config} is damaged. Remove it, and give --model and the overrides again.'
      )
    return saved

  @contextlib.contextmanager
  def Locked(self) -> Iterator[None]:
    """Holds the trainer's lock, which the system frees when its process dies."""
    self.control.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(self._lock)
    try:
      lock.acquire(timeout=_LOCK_WAIT_SECONDS)
    except filelock.Timeout:
      raise errors.UserError(
        f'Another trainer is running in {self.path}. Stop it, or use another --logdir.'
      ) from None
    try:
      yield
    finally:
      lock.release()

  def HasTrainer(self) -> bool:
    try:
      with (
        filelock.FileLock(self._lock, timeout=0)
        if self._lock.exists()
        else contextlib.nullcontext()
      ):
        return False
    except filelock.Timeout:
      return True
    except OSError:  # The logdir is read-only.
      return False

  def BestSteps(self, newest: bundle.Reader) -> list[int]:
    """The checkpoints that the `newest` ranks best and that are still there, best first."""
    ranked = RunState.FromJson(newest.step, newest.state).standing.best_steps
    return [step for step in ranked if step in self.checkpoints.Steps()]

  def ScoredSteps(self, dataset: str) -> list[int]:
    """The steps at which a data set was evaluated or decoded, in order."""
    paths = self.path.glob(f'*_{dataset}/score-[0-9]*.txt')
    return sorted({int(step) for path in paths if (step := path.stem.partition('-')[2]).isdigit()})

  def ReadScores(self, dataset: str, step: int) -> dict[str, float]:
    """What evaluation and decoding gave at a step."""
    paths = [
      self.path / f'{kind}_{dataset}' / f'score-{step:08d}.txt' for kind in ('eval', 'decoder')
    ]
    lines = [line for path in paths if path.exists() for line in path.read_text().splitlines()]
    return {name: float(value) for name, _, value in (line.rpartition(': ') for line in lines)}

  def WriteScores(self, job: str, step: int, scores: Mapping[str, float]) -> None:
    text = ''.join(f'{name}: {value:.9g}\n' for name, value in sorted(scores.items()))
    files.WriteWhole(self.path / job / f'score-{step:08d}.txt', text)
