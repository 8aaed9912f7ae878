"""`--job`: training, evaluating and decoding."""

import logging
import os
import pathlib
import re
import shlex
from collections.abc import Mapping

from zoo import _built_in
from zoo._commands.request import Request
from zoo.core import errors
from zoo.core.runners import error_summary, evaluation, following, interrupts, loop, startup
from zoo.core.runners.logdir import Logdir
from zoo.core.runners.run import Run
from zoo.core.system import process, progress
from zoo.core.training import cluster, devices

_log = logging.getLogger(__name__)
_SCORING_JOB = re.compile(
  r'(?P<kind>evaler|decoder)_(?:once_(?P<once>\w+?)(?:@(?P<step>\d+))?|(?P<followed>\w+))'
)
_TRAINING_JOBS = ('trainer', 'trainer_client')
_SCORERS: dict[str, type[evaluation.Job]] = {
  'evaler': evaluation.Evaler,
  'decoder': evaluation.Decoder,
}


def RunJobs(request: Request) -> int | None:
  for job in request.job:
    if job not in (*_TRAINING_JOBS, 'controller') and not _SCORING_JOB.fullmatch(job):
      known = [
        *_TRAINING_JOBS,
        'controller',
        *(f'{kind}{once}_Dev' for kind in _SCORERS for once in ('', '_once')),
      ]
      raise errors.BadValueError(f'There is no job {job}. {errors.Suggest(job, known)}')
  trains = bool(set(_TRAINING_JOBS) & set(request.job))
  if request.input and not trains:
    raise errors.BadValueError('To score the model on --input, use --mode=evaluate.')
  run = request.FindRun(to_train=trains or request.job == ['controller'])
  scoring = [match for job in request.job if (match := _SCORING_JOB.fullmatch(job))]
  for match in scoring:
    run.experiment.DatasetName(match['once'] or match['followed'])
  if trains:
    if status := _TrainAndReport(request, run):
      return status
  else:
    UseOneDevice(request, run)
    if 'controller' in request.job:
      startup.RunController(run)
  for match in scoring:
    scorer, step = _SCORERS[match['kind']], int(match['step']) if match['step'] else None
    if match['once']:
      PrintScores(following.ScoreOnce(run, scorer, match['once'], step))
      continue
    for number, scores in following.Follow(run, scorer, match['followed']):
      progress.Print(f'step {number}: {evaluation.Describe(scores)}')
  return None


def Train(request: Request, run: Run) -> loop.Result:
  if run.experiment.key == request.model and _built_in.IsPretrainedName(run.experiment.key):
    raise errors.BadValueError(
      f'--model={request.model} can predict, be evaluated and be exported. To fine-tune it, name a '
      f'recipe, as in --model=bert.finetune.Classifier --source={request.model}. '
      '--mode=list_models lists them.'
    )
  chosen = SetUpTraining(request, run)
  with process.Silenced(), interrupts.InstantCtrlC():
    workers = cluster.Connect(chosen)
  return loop.Train(run, workers, request.profile_steps)


def SetUpTraining(request: Request, run: Run) -> list[str]:
  """Chooses the devices and the threads, before TensorFlow's first op. Returns the former."""
  with process.Silenced():
    chosen = _Bind(request.Devices(run))
    _ChooseThreads(run, len(chosen))
  return chosen


def UseOneDevice(request: Request, run: Run, in_lanes: bool = True) -> None:
  """Sets a job that does not train on the first of the devices. `in_lanes` suits many batches."""
  with process.Silenced():
    chosen = _Bind(request.Devices(run)[:1])
    if in_lanes:
      _ChooseThreads(run, 1)
    devices.SetTf32(run.experiment.task.train)
    _log.info('%s', devices.Describe(devices.Choose(chosen)[:1], run.experiment.task))


def _Bind(asked_for: list[str]) -> list[str]:
  devices.WarnIfGpuIsUnusable(asked_for)
  chosen = devices.Bind(asked_for)
  if process.HasNvidiaDriver() and not devices.HasGpu():
    process.KeepFreedMemory()  # `Tune` could not know that the CPU would do the work.
  return chosen


def _ChooseThreads(run: Run, num_devices: int) -> None:
  train = run.experiment.task.train
  is_split = train.split_across_cores and num_devices <= 1 and not devices.HasGpu()
  if train.threads_per_op:
    process.SetThreadsPerOp(train.threads_per_op)
  elif is_split and train.num_lanes != 1:
    process.UseOneThreadAnOp()


def _TrainAndReport(request: Request, run: Run) -> int | None:
  try:
    result = Train(request, run)
  except interrupts.Interrupted as stop:
    _log.info('%s To go on, run: %s', stop, _Command(run.logdir.path))
    return 128 + stop.signal_number
  Report(result)
  return None


def _Command(logdir: pathlib.Path) -> str:
  return f'{os.environ.get("ZOO_LAUNCHER") or "zoo-trainer"} --logdir={shlex.quote(str(logdir))}'


def Report(result: loop.Result) -> None:
  """Prints how a run ended, and what to try next."""
  command = _Command(result.logdir)
  PrintScores(result.scores)
  error_summary.Log(Logdir(result.logdir), 'dev', result.step)
  if result.samples:
    width = min(50, max(len(source) for source, *_ in result.samples))
    rows = [f'  {source:{width}}  ->  {output}' for source, output, *_ in result.samples]
    progress.Print('', *rows, '')
    _log.info('To try more, type lines into: %s --mode=predict', command)
  if result.scores:
    _log.info('For curves and errors, run: %s --mode=report', command)


def PrintScores(scores: Mapping[str, float]) -> None:
  for name, value in sorted(scores.items()):
    if name != 'num_samples_in_batch':
      progress.Print(f'{name}: {value:.6g}')
