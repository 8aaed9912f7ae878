"""The modes that use a trained model."""

import functools
import logging

from zoo import pretrained
from zoo._commands import answering, jobs
from zoo._commands.request import Request
from zoo.core import data, errors
from zoo.core.codec_task import engine
from zoo.core.exporting import (
  ctranslate2_model,
  export,
  folder,
  hugging_face,
  litert,
  peft,
  saved_model,
)
from zoo.core.graph import weights
from zoo.core.nn import freezing
from zoo.core.runners import averaging, file_scores, line_jobs
from zoo.core.system import process, progress
from zoo.core.system.output import Output
from zoo.core.training import devices

_log = logging.getLogger(__name__)


def AnswerLines(request: Request) -> None:
  if request.quantization != 'float32':
    _log.warning('--quantization has no effect without --engine=ctranslate2.')
  run = request.FindRun()
  path, output = request.InputPath(), Output(request.output)
  output.Spare([path or 0])
  output.Spare(request.FilesRead(run))
  jobs.UseOneDevice(request, run, in_lanes=False)
  answerer = engine.Engine(run.LoadTask())
  if request.mode == 'predict':
    answering.Predict(request, answerer, file_scores.TableCorpus(run), path, output)
  else:
    line_jobs.Run(answerer, data.Purpose.EVAL, path, output)


def Evaluate(request: Request) -> None:
  if not (paths := request.InputPaths()):
    raise errors.BadValueError('--mode=evaluate needs --input, a file with the right answers.')
  run = request.FindRun()
  jobs.UseOneDevice(request, run)
  jobs.PrintScores(file_scores.Evaluate(run, paths, request.columns).scores)


def Average(request: Request) -> None:
  if request.last and request.best:
    raise errors.BadValueError('Give --last or --best, not both.')
  run = request.FindRun()
  count = request.best or request.last or min(5, len(run.logdir.checkpoints.Steps()))
  progress.Print(averaging.Average(run.logdir, count, best=bool(request.best)))
  _log.info('To use these weights, add --weights=average.')


def Export(request: Request) -> None:
  if request.quantization != 'float32' and request.format not in ('ctranslate2', 'litert'):
    raise errors.BadValueError(
      f'--quantization is for --format=litert or ctranslate2, not {request.format}.'
    )
  if request.mode == 'export' and not request.output:
    raise errors.BadValueError('--mode=export needs --output, the folder to write.')
  writers: dict[str, export.Writer] = {
    'saved_model': saved_model.Export,
    'ctranslate2': functools.partial(ctranslate2_model.Export, quantization=request.quantization),
    'litert': functools.partial(litert.Export, quantization=request.quantization),
    'huggingface': functools.partial(
      hugging_face.Export, describe=pretrained.Describe, load=pretrained.Load
    ),
  }
  if request.output == '-':
    raise errors.BadValueError('An export is a folder, so it cannot go to standard output.')
  run = request.FindRun()
  output = request.output or run.logdir.path / 'inference_graphs'
  folder.RequireReplaceable(output)
  with process.Silenced():
    devices.Choose(devices.Bind(['CPU:0']))
  task = run.LoadTask()
  facts: dict[str, str | int] = {
    'model': run.experiment.key,
    'step': int(task.clock.step),
    'weights': weights.Digest(freezing.Unfrozen(task).values()),
    'format': request.format,
  }
  with process.Silenced():
    if request.format == 'peft':
      writers['peft'] = peft.Writer(task, pretrained.Describe, pretrained.Load)
    report = export.Export(task, writers[request.format], output, request.InputPath(), **facts)
  progress.Print(f'Wrote {output}.', *report)
