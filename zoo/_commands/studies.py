"""The modes that sweep, compare and report."""

import logging
import pathlib
import shutil

import attrs

from zoo import _built_in
from zoo._commands import jobs
from zoo._commands.request import Request
from zoo.core import errors
from zoo.core.runners.logdir import Logdir
from zoo.core.runners.studies import bootstrap, comparison, curves, report, sweep
from zoo.core.system import progress
from zoo.core.system.output import Output

_log = logging.getLogger(__name__)
_USUAL_WIDTH = 100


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

  failed = sweep.Run(trials, Train)
  if done := [str(root / trial.name) for trial in trials if trial not in failed]:
    _Compare(request, done)
  if failed:
    _log.warning('These trials failed:%s', ''.join(f'\n  {trial.name}' for trial in failed))
  return int(bool(failed))


def Compare(request: Request) -> None:
  folders = [*filter(None, [request.logdir]), *request.arguments]
  if not folders:
    raise errors.BadValueError('Name what to compare: zoo-trainer --mode=compare runs/a runs/b')
  _Compare(request, folders)


def Report(request: Request) -> None:
  if not (request.logdir or request.model):
    raise errors.BadValueError('--mode=report needs the --logdir of a run.')
  logdir = Logdir(request.logdir or _built_in.DefaultLogdir(request.model or ''))
  page, output = report.Page(logdir), Output(request.output or str(logdir.path / 'report.html'))
  output.Spare(logdir.model_folders)
  output.Write(page.encode(errors='replace'))
  if output.path:
    _log.info('Wrote %s.', output.path)


def _Compare(request: Request, folders: list[str]) -> None:
  paths = request.InputPaths() if request.mode == 'compare' else []
  compared = comparison.Comparison(folders, request.metrics, paths[0] if paths else None)
  table, picture = Output(request.output), Output(request.plot, '--plot')
  logdirs = [logdir for group in compared.groups for logdir in group.logdirs]
  for output in filter(lambda output: output.path, (table, picture)):
    output.Spare(folder for logdir in logdirs for folder in logdir.model_folders)
  if request.output != '-':
    width = shutil.get_terminal_size((_USUAL_WIDTH, 0)).columns
    progress.Print(compared.Table(width) + bootstrap.Describe(compared, width), end='')
  if request.output:
    table.Write(compared.Csv().encode(errors='surrogateescape'))
  if request.plot:
    picture.Write(curves.Draw(compared, pathlib.Path(request.plot)))
