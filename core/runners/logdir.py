"""The layout of a logdir, and its lock."""

import contextlib
import itertools
import json
import logging
import os
import pathlib
import re
from collections.abc import Iterator, Mapping, Sequence

from zoo.core import errors
from zoo.core.checkpoints import bundle, directory
from zoo.core.data.assets import Asset
from zoo.core.runners import experiment
from zoo.core.runners.run_state import RunState
from zoo.core.system import files, locks

_log = logging.getLogger(__name__)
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
_RESULT_OF_A_STEP = re.compile(r'(?:[a-z]+-|decoder_out_)(\d{8,})(\..*)?')
_REPLACED_BY_A_NEW_RUN = (
  'control/assets/*',
  'control/params.txt',
  'control/model_analysis.txt',
  'train/metrics.jsonl',
  'train/trainer_params.txt',
  'frozen/ckpt-*',
)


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

  @property
  def model_folders(self) -> list[pathlib.Path]:
    return [self.control, self.train, self.average.path, self.frozen.path]

  def AssetPath(self, name: str, kind: type[Asset]) -> pathlib.Path:
    """The absolute path at which the run keeps an asset of its codec, such as `tokenizer`."""
    return self.assets.absolute() / f'{name}{kind.SUFFIX}'

  def ReadConfig(self) -> experiment.Saved | None:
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

  def Config(self) -> experiment.Saved:
    saved = self.ReadConfig()
    if saved is None:
      raise errors.NotFoundError(f'{self.path} is not a logdir: it has no control/params.json.')
    return saved

  def RequireOwn(self) -> None:
    """Refuses a folder in which a first start would replace files that no trainer wrote."""
    if self.config.exists() or self._lock.exists() or self.checkpoints.Steps():
      return
    replaced = itertools.chain.from_iterable(map(self.path.glob, _REPLACED_BY_A_NEW_RUN))
    if path := next(replaced, None):
      raise errors.BadValueError(
        f'{self.path} holds no run, and a new one would replace {path}. Move that, or use another '
        '--logdir.'
      )

  @contextlib.contextmanager
  def Locked(self) -> Iterator[None]:
    """Holds the trainer's lock."""
    self.RequireOwn()
    self.control.mkdir(parents=True, exist_ok=True)
    with locks.Holding(self._lock, _LOCK_WAIT_SECONDS) as is_held:
      if not is_held:
        raise errors.UserError(
          f'Another trainer is running in {self.path}. Stop it, or use another --logdir.'
        )
      yield

  def HasTrainer(self) -> bool:
    if not (self._lock.exists() and os.access(self._lock, os.W_OK)):
      return False
    with locks.Holding(self._lock, timeout=0) as is_held:
      return not is_held

  def BestSteps(self, newest: bundle.Reader) -> list[int]:
    """The checkpoints that the `newest` ranks best and that are still there, best first."""
    ranked = RunState.FromJson(newest.step, newest.state).standing.best_steps
    return [step for step in ranked if step in self.checkpoints.Steps()]

  def ScoredSteps(self, dataset: str) -> list[int]:
    """The steps at which a data set was evaluated or decoded, in order."""
    folders = [self.path / f'{kind}_{dataset}' for kind in ('eval', 'decoder')]
    paths = [path for folder in folders for path in folder.glob('score-[0-9]*.txt')]
    return sorted({int(step) for path in paths if (step := path.stem.partition('-')[2]).isdigit()})

  def ReadScores(self, dataset: str, step: int) -> dict[str, float]:
    """What evaluation and decoding gave at a step."""
    paths = [
      self.path / f'{kind}_{dataset}' / f'score-{step:08d}.txt' for kind in ('eval', 'decoder')
    ]
    lines = [line for path in paths if path.exists() for line in path.read_text().splitlines()]
    return {name: float(value) for name, _, value in (line.rpartition(': ') for line in lines)}

  def TablePath(self, dataset: str, name: str, step: int) -> pathlib.Path:
    """Of the `predictions`, `classes`, `confusions` or `attention` of a decoding."""
    return self.path / f'decoder_{dataset}' / f'{name}-{step:08d}.csv'

  def ScoredDatasets(self) -> list[str]:
    """The data sets and files that have scores, Dev first."""
    paths = [x for kind in ('eval', 'decoder') for x in self.path.glob(f'{kind}_*/score-*.txt')]
    names = {path.parent.name.partition('_')[2] for path in paths}
    return sorted(names, key=lambda name: (name != 'dev', name))

  def WriteScores(
    self, job: str, step: int, scores: Mapping[str, float], origin: Mapping[str, str | list[str]]
  ) -> None:
    """Writes scores with their `origin`, and sets aside any of that step that had another."""
    path = self.path / job / f'score-{step:08d}.txt'
    record, content = path.with_suffix('.json'), json.dumps(origin, indent=1) + '\n'
    if path.exists() and not (record.exists() and record.read_text() == content):
      earlier = [path, record, path.with_name(f'decoder_out_{step:09d}')]
      earlier += path.parent.glob(f'*-{step:08d}.csv')
      self._SetAside([each for each in earlier if each.exists()], 'The earlier scores of this step')
    files.WriteWhole(record, content)
    files.WriteWhole(path, ''.join(f'{name}: {x:.9g}\n' for name, x in sorted(scores.items())))

  def SetAsideAfter(self, step: int) -> None:
    """Moves away the scores and averages of later steps, whose checkpoints are gone."""
    folders = [*self.path.glob('eval_*'), *self.path.glob('decoder_*'), self.average.path]
    stale = [
      path
      for folder in folders
      for path in folder.glob('*')
      if (match := _RESULT_OF_A_STEP.fullmatch(path.name)) and int(match[1]) > step
    ]
    if stale and not step:
      stale += [path for folder in folders for path in folder.glob('events.*.follower')]
    if stale:
      self._SetAside(stale, f'Results from after step {step}, where this run starts,')

  def _SetAside(self, paths: Sequence[pathlib.Path], what: str) -> None:
    numbered = (self.path / 'superseded' / str(number) for number in itertools.count(1))
    folder = next(each for each in numbered if not each.exists())
    for path in paths:
      (folder / path.parent.name).mkdir(parents=True, exist_ok=True)
      path.rename(folder / path.parent.name / path.name)
    _log.info('%s are now in %s.', what, folder)
