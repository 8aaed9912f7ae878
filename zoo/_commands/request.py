"""What the command line asks for."""

from __future__ import annotations

import pathlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs

from zoo import _options
from zoo.core import errors
from zoo.core.config import overrides
from zoo.core.system import loading

if TYPE_CHECKING:
  from zoo.core.runners.run import Run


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
  short_forms: dict[str, _options.Option]
  folders: list[str]

  @classmethod
  def FlagNames(cls) -> list[str]:
    return [name for name in attrs.fields_dict(cls) if name not in ('short_forms', 'folders')]

  def FindRun(self, to_train: bool = False, more: Sequence[overrides.Override] = ()) -> Run:
    changes, runs = [*self.Overrides(to_train), *more], loading.Import('zoo._runs')
    return runs.Find(self.model, self.logdir, changes, self.data_dir, to_train)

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
    short_forms = dict(self.short_forms)
    if to_train and (seed := short_forms.pop('seed')) is not None:
      changes.append(overrides.Override('task.random_seed', str(seed), '--seed'))
    return [*changes, *_options.DecodingOverrides(short_forms, '--')]

  def InputPath(self) -> pathlib.Path | None:
    """None for standard input."""
    path = pathlib.Path(self.input).expanduser() if self.input and self.input != '-' else None
    if path and not path.exists():
      raise errors.NotFoundError(f'There is no file {self.input}. Check --input.')
    return path

  def FilesRead(self, run: Run) -> list[pathlib.Path]:
    """The files and folders that the model comes from, its data included."""
    names = [self.model_params_file_override, run.pretrained.source if run.pretrained else None]
    named = [pathlib.Path(name).expanduser() for name in names if name]
    data_files = [path for path in run.DataFiles() or () if path.is_file()]
    return [*run.logdir.model_folders, *named, *data_files]

  def FindConfig(self) -> Run:
    """For the modes that describe a model: `--model` means the class as it is now."""
    return self.FindRun(to_train=not self.logdir)

  def Devices(self, run: Run) -> list[str]:
    if self.run_locally == 'cpu' and not self.devices:
      return ['CPU:0']
    gpus = self.worker_gpus or int(self.run_locally == 'gpu')
    return self.devices or [f'GPU:{i}' for i in range(gpus)] or run.experiment.model.cluster.devices
