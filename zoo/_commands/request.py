"""What the command line asks for."""

from __future__ import annotations

import mimetypes
import pathlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import attrs

from zoo import _options
from zoo._commands import short_forms
from zoo.core import errors
from zoo.core.config import overrides
from zoo.core.system import loading

if TYPE_CHECKING:
  from zoo.core.runners.run import Run

# In the other modes, --input and --columns describe the training data.
_MODES_THAT_READ_INPUT = ('predict', 'score', 'evaluate', 'export')


@attrs.frozen
class Request:
  """The trainer's flags, which `trainer.py` describes."""

  model: str | None
  logdir: str | None
  data_dir: str | None
  model_params_override: list[str]
  model_params_file_override: str | None
  mode: str
  job: list[str]
  input: str | None
  output: str | None
  format: str
  quantization: str
  engine: str
  last: int | None
  best: int | None
  sweep: list[str]
  seeds: list[str]
  metrics: list[str]
  plot: str | None
  devices: list[str]
  run_locally: str | None
  worker_gpus: int | None
  saver_max_to_keep: int | None
  profile_steps: bool
  source: str | None
  learning_rate: float | None
  epochs: float | None
  batch_size: int | None
  columns: list[str]
  input_format: str | None
  probabilities: bool
  teacher: str | None
  unlabeled: list[str]
  rounds: int | None
  model_task_name: str | None
  short_forms: Mapping[str, _options.Option]
  arguments: list[str]

  @classmethod
  def FlagNames(cls) -> list[str]:
    return [name for name in attrs.fields_dict(cls) if name not in ('short_forms', 'arguments')]

  def FindRun(self, to_train: bool = False, more: Sequence[overrides.Override] = ()) -> Run:
    find, changes = loading.Import('zoo._api').FindRun, [*self.Overrides(to_train), *more]
    if self.model_task_name:
      if to_train:
        raise errors.BadValueError('All tasks train together, so leave out --model_task_name.')
      find_task = loading.Import('zoo._multitask').FindTaskRun
      return find_task(self.model, self.logdir, changes, self.data_dir, self.model_task_name)
    run = find(self.model, self.logdir, changes, self.data_dir, to_train)
    if self.mode in _MODES_THAT_READ_INPUT:
      return run
    datasets, paths = run.experiment.datasets, self.InputPaths()
    if not (of_data := list(short_forms.OfData(datasets, self.batch_size, self.columns, paths))):
      return run
    # A corpus is swapped before its params are set.
    return find(self.model, self.logdir, [*of_data, *changes], self.data_dir, to_train)

  def Overrides(self, to_train: bool = False) -> list[overrides.Override]:
    if self.model_params_override and self.model_params_file_override:
      raise errors.BadValueError(
        'Give --model_params_override or --model_params_file_override, not both.'
      )
    changes = overrides.Parse(';'.join(self.model_params_override), '--model_params_override')
    if self.model_params_file_override:
      changes += overrides.ParseFile(self.model_params_file_override)
    if self.saver_max_to_keep:
      changes.append(
        overrides.Override(
          'train.save_max_to_keep', str(self.saver_max_to_keep), '--saver_max_to_keep'
        )
      )
    changes += short_forms.OfTask(
      {'source': self.source, 'learning_rate': self.learning_rate, 'epochs': self.epochs}
    )
    if self.batch_size and self.mode in ('predict', 'score'):
      changes.append(
        overrides.Override('task.decode.batching.batch_size', str(self.batch_size), '--batch_size')
      )
    decoding = dict(self.short_forms)
    if to_train and (seed := decoding.pop('seed')) is not None:
      changes.append(overrides.Override('task.random_seed', str(seed), '--seed'))
    return [*changes, *_options.DecodingOverrides(decoding, '--')]

  def InputPath(self) -> pathlib.Path | None:
    """None for standard input."""
    path = pathlib.Path(self.input).expanduser() if self.input and self.input != '-' else None
    if path and not path.exists():
      raise errors.NotFoundError(f'There is no file {self.input}. Check --input.')
    if path and (path.is_dir() or _IsRecordingOrPicture(path)):
      raise errors.BadValueError(
        f'--input must be a table, or a text file with an input on each line, unlike {self.input}. '
        'For recordings or pictures, list their names in such a file.'
      )
    return path

  def InputPaths(self) -> list[pathlib.Path]:
    """The files to train or evaluate on. Commas separate them, unless one file has that name."""
    whole = self.input or ''
    names = [whole] if pathlib.Path(whole).expanduser().exists() else whole.split(',')
    paths = [pathlib.Path(name).expanduser() for name in names if name]
    for path in paths:
      if not path.exists():
        raise errors.NotFoundError(f'There is no file {path}. Check --input.')
    return paths

  def FilesRead(self, run: Run) -> Iterator[pathlib.Path]:
    """The files and folders that the model comes from. Its data, slow to list, comes last."""
    names = [self.model_params_file_override, run.pretrained.source if run.pretrained else None]
    yield from run.logdir.model_folders
    yield from (pathlib.Path(name).expanduser() for name in names if name)
    yield from (path for path in run.DataFiles() or () if path.is_file())

  def FindConfig(self) -> Run:
    """For the modes that describe a model: `--model` means the class as it is now."""
    return self.FindRun(to_train=not self.logdir)

  def Devices(self, run: Run) -> list[str]:
    return self.DevicesOfFlags() or run.experiment.model.cluster.devices

  def DevicesOfFlags(self) -> list[str]:
    if self.run_locally == 'cpu' and not self.devices:
      return ['CPU:0']
    gpus = self.worker_gpus or int(self.run_locally == 'gpu')
    return self.devices or [f'GPU:{i}' for i in range(gpus)]


def _IsRecordingOrPicture(path: pathlib.Path) -> bool:
  """The name alone does not tell, since many a language's code is also such a suffix."""
  media_type, compression = mimetypes.guess_type(path)
  if compression or not (path.is_file() and (media_type or '').startswith(('audio/', 'image/'))):
    return False
  with path.open('rb') as stream:
    return b'\0' in stream.read(1024)
