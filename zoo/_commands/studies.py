"""The modes that work on several runs."""

import logging
import pathlib

import attrs

from zoo._commands import jobs
from zoo._commands.request import Request
from zoo.core import errors
from zoo.core.runners import interrupts
from zoo.core.runners.studies import comparison, curves, sweep
from zoo.core.system import progress
from zoo.core.system.output import Output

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
  table, picture = Output(request.output), Output(request.plot, '--plot')
  logdirs = [logdir for group in compared.groups for logdir in group.logdirs]
  for output in filter(lambda output: output.path, (table, picture)):
    output.Spare(folder for logdir in logdirs for folder in logdir.model_folders)
  if request.output != '-':
    progress.Print(compared.Table(), end='')
  if request.output:
    table.Write(compared.Csv().encode(errors='surrogateescape'))
  if request.plot:
    picture.Write(curves.Draw(compared, pathlib.Path(request.plot)))
