"""The modes that work on several runs."""

import logging
import pathlib

import attrs

from zoo._commands import jobs
from zoo._commands.request import Request
from zoo.core import errors
from zoo.core.runners import (
  interrupts,
)
from zoo.core.runners.studies import comparison, curves, sweep
from zoo.core.system import files

_log = logging.getLogger(__name__)


def Sweep(request: Request) -> int:
  if not request.model:
    raise errors.BadValueError('--mode=sweep needs --model.')
  trials = sweep.Trials(request.sweep, request.seeds)
  root = pathlib.Path(request.logdir or f'runs/{request.model}.sweep').expanduser()
  # A mistake that all trials share is reported once.
  attrs.evolve(request, logdir=str(root)).FindRun(to_train=True)

  def Train(trial: sweep.Trial) -> None:
    own = attrs.evolve(request, logdir=str(root / trial.name))
    jobs.Train(own, own.FindRun(to_train=True, more=trial.overrides))

  try:
    failed = sweep.Run(trials, Train)
  except interrupts.Interrupted as stop:
    _log.info('%s To go on, run the same command.', stop)
    return 128 + stop.signal_number
  if done := [str(root / trial.name) for trial in trials if trial not in failed]:
    _Report(request, done)
  if failed:
    _log.warning('These trials failed:%s', ''.join(f'\n  {trial.name}' for trial in failed))
  return int(bool(failed))


def Compare(request: Request) -> None:
  folders = [*filter(None, [request.logdir]), *request.folders]
  if not folders:
    raise errors.BadValueError('Name what to compare: zoo-trainer --mode=compare runs/a runs/b')
  _Report(request, folders)


def _Report(request: Request, folders: list[str]) -> None:
  compared = comparison.Comparison(folders, request.metrics)
  print(compared.Table(), end='')
  with files.Writing(pathlib.Path()):
    if request.output:
      files.WriteWhole(pathlib.Path(request.output), compared.Csv())
    if request.plot:
      curves.Draw(compared, pathlib.Path(request.plot))
