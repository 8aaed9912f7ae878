"""What each mode and job of the trainer does."""

import functools
import logging
import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from zoo import _runs, model_registry, pretrained
from zoo.core import data, errors, files, process
from zoo.core.config import overrides
from zoo.core.exporting import ctranslate2_model, export, folder, hugging_face, saved_model
from zoo.core.runners import (
  averaging,
  data_report,
  evaluation,
  following,
  inspection,
  interrupts,
  line_jobs,
  prediction,
  startup,
  training,
)
from zoo.core.runners.run import Run
from zoo.core.training import cluster

_log = logging.getLogger(__name__)
_SCORING_JOB = re.compile(r'(evaler|decoder)_(?:(once)_(\w+?)(?:@(\d+))?|(\w+))')
_TRAINING_JOBS = ('trainer', 'trainer_client')
_SCORERS: dict[str, type[evaluation.Job]] = {
  'evaler': evaluation.Evaler,
  'decoder': evaluation.Decoder,
}
# The modes that each of these flags serves. Elsewhere it is refused, rather than ignored.
_FLAG_MODES = {
  'input': ('predict', 'score', 'export'),
  'output': ('predict', 'score', 'export', 'write_inference_graph'),
  'last': ('average',),
  'best': ('average',),
}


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
  last: int | None
  best: int | None
  devices: list[str]
  run_locally: str | None
  worker_gpus: int | None
  saver_max_to_keep: int | None
  profile_steps: bool
  short_forms: dict[str, Any]

  @classmethod
  def FieldNames(cls) -> list[str]:
    return [name for name in attrs.fields_dict(cls) if name != 'short_forms']

  def FindRun(self, to_train: bool = False) -> Run:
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
    changes += _runs.DecodingOverrides(short_forms, '--')
    return _runs.Find(self.model, self.logdir, changes, self.data_dir, to_train)

  def FindConfig(self) -> Run:
    """For the modes that describe a model: `--model` means the class as it is now."""
    return self.FindRun(to_train=not self.logdir)

  def Devices(self, run: Run) -> list[str]:
    if self.run_locally == 'cpu' and not self.devices:
      return ['CPU:0']
    gpus = self.worker_gpus or int(self.run_locally == 'gpu')
    return self.devices or [f'GPU:{i}' for i in range(gpus)] or run.experiment.model.cluster.devices


def Execute(request: Request) -> int:
  for flag, modes in _FLAG_MODES.items():
    if getattr(request, flag) and request.mode not in modes:
      raise errors.BadValueError(f'--{flag} is for --mode={modes[0]}, not {request.mode}.')
  return _MODES[request.mode](request) or 0


def _RunJobs(request: Request) -> int | None:
  for job in request.job:
    if job not in (*_TRAINING_JOBS, 'controller') and not _SCORING_JOB.fullmatch(job):
      known = [
        *_TRAINING_JOBS,
        'controller',
        *(f'{kind}{once}_Dev' for kind in _SCORERS for once in ('', '_once')),
      ]
      raise errors.BadValueError(f'There is no job {job}. {errors.Suggest(job, known)}')
  trains = bool(set(_TRAINING_JOBS) & set(request.job))
  run = request.FindRun(to_train=trains or request.job == ['controller'])
  scoring = [match for job in request.job if (match := _SCORING_JOB.fullmatch(job))]
  for match in scoring:
    run.experiment.DatasetName(match[3] or match[5])
  devices = request.Devices(run)
  if run.experiment.task.train.split_across_cores and len(devices) <= 1:
    process.UseOneThreadAnOp()
  if trains:
    if status := _Train(request, run):
      return status
  else:
    with process.Silenced():
      cluster.UseOneDevice(devices)
    if 'controller' in request.job:
      startup.RunController(run)
  for kind, once, dataset, step, followed in (match.groups() for match in scoring):
    if once:
      _PrintScores(following.ScoreOnce(run, _SCORERS[kind], dataset, int(step) if step else None))
      continue
    for number, scores in following.Follow(run, _SCORERS[kind], followed):
      print(f'step {number}: {evaluation.Describe(scores)}', flush=True)
  return None


def _Train(request: Request, run: Run) -> int | None:
  with process.Silenced():
    workers = cluster.Connect(request.Devices(run))
  command = f'zoo-trainer --logdir={shlex.quote(str(run.logdir.path))}'
  if os.environ.get('ZOO_LAUNCHER'):
    command = command.replace('zoo-trainer', os.environ['ZOO_LAUNCHER'], 1)
  try:
    result = training.Train(run, workers, request.profile_steps)
  except interrupts.Interrupted as stop:
    _log.info('%s To go on, run: %s', stop, command)
    return 128 + stop.signal_number
  _PrintScores(result.scores)
  if result.samples:
    width = min(50, max(len(source) for source, *_ in result.samples))
    print(
      '',
      *(f'  {source:{width}}  ->  {output}' for source, output, *_ in result.samples),
      '',
      sep='\n',
      flush=True,
    )
    _log.info('To try more, type lines into: %s --mode=predict', command)
  return None


def _PrintScores(scores: Mapping[str, float]) -> None:
  for name, value in sorted(scores.items()):
    if name != 'num_samples_in_batch':
      print(f'{name}: {value:.6g}', flush=True)


def _ListModels(request: Request) -> None:
  if request.model:
    model_registry.GetClass(request.model)
  classes = model_registry.GetAllRegisteredClasses()
  width = max(map(len, classes))
  for key, cls in classes.items():
    summary = (cls.__doc__ or '').strip().partition('\n')[0]
    print(f'{key:{width}}  {summary}'.rstrip())


def _InspectModel(request: Request) -> None:
  outline = request.FindConfig().Outline()
  print(inspection.CostsByLayer(outline), inspection.ListVariables(outline), sep='\n', end='')


def _InspectParams(request: Request) -> None:
  run = request.FindConfig()
  run.Outline()
  experiment = run.experiment
  texts = {name: experiment.ModelParams(name).ToText() for name in experiment.datasets}
  print(texts.get('Train') or experiment.model.ToText(), end='')
  if request.logdir:
    with files.Writing(run.logdir.path):
      for name, text in texts.items():
        files.WriteWhole(run.logdir.path / f'{name.lower()}-params.txt', text)


def _InspectDatasets(request: Request) -> None:
  run = request.FindConfig()
  serves = request.mode == 'inspect_evaler' or run.Outline().can_decode
  print(','.join(sorted(name.lower() for name in run.experiment.datasets if serves)))


def _CheckData(request: Request) -> None:
  print(data_report.Report(request.FindConfig()), end='')


def _AnswerLines(request: Request) -> None:
  run = request.FindRun()
  if request.input and not os.path.exists(request.input):
    raise errors.NotFoundError(f'There is no file {request.input}. Check --input.')
  if request.output and os.path.isdir(request.output):
    raise errors.BadValueError(f'--output={request.output} is a folder. Name a file.')
  with process.Silenced():
    cluster.UseOneDevice(request.Devices(run))
  task, step = run.LoadTask()
  purpose = data.Purpose.PREDICT if request.mode == 'predict' else data.Purpose.EVAL
  if not request.input and sys.stdin.isatty():
    _log.info('Type a line and press Enter. Ctrl-D ends.')
  line_jobs.Run(
    prediction.Engine(task),
    purpose,
    request.input,
    request.output,
    f'{step} {task.params.ToText()}',
  )


def _Average(request: Request) -> None:
  if request.last and request.best:
    raise errors.BadValueError('Give --last or --best, not both.')
  run = request.FindRun()
  count = request.best or request.last or min(5, len(run.logdir.checkpoints.Steps()))
  print(averaging.Average(run.logdir, count, best=bool(request.best)))
  _log.info('To use these weights, add --weights=average.')


def _Export(request: Request) -> None:
  if request.quantization != 'float32' and request.format != 'ctranslate2':
    raise errors.BadValueError(f'--quantization is for --format=ctranslate2, not {request.format}.')
  if request.mode == 'export' and not request.output:
    raise errors.BadValueError('--mode=export needs --output, the folder to write.')
  writers: dict[str, export.Writer] = {
    'saved_model': saved_model.Export,
    'ctranslate2': functools.partial(ctranslate2_model.Export, quantization=request.quantization),
    'huggingface': functools.partial(
      hugging_face.Export, describe=pretrained.Describe, load=pretrained.Load
    ),
  }
  run = request.FindRun()
  output = request.output or run.logdir.path / 'inference_graphs'
  folder.RequireReplaceable(output)
  with process.Silenced():
    cluster.UseOneDevice(['CPU:0'])
  task, step = run.LoadTask()
  facts = {'model': run.experiment.key, 'step': step, 'format': request.format}
  with process.Silenced():
    report = export.Export(task, writers[request.format], output, request.input, **facts)
  print(f'Wrote {output}.', *report, sep='\n')


_MODES: dict[str, Callable[[Request], int | None]] = {
  'sync': _RunJobs,
  'async': _RunJobs,
  'list_models': _ListModels,
  'inspect_model': _InspectModel,
  'inspect_params': _InspectParams,
  'inspect_evaler': _InspectDatasets,
  'inspect_decoder': _InspectDatasets,
  'check_data': _CheckData,
  'predict': _AnswerLines,
  'score': _AnswerLines,
  'average': _Average,
  'export': _Export,
  'write_inference_graph': _Export,
}
