"""The modes that use a trained model."""

import functools
import logging
import os
import sys

from zoo import pretrained
from zoo._commands.request import Request
from zoo.core import data, errors
from zoo.core.codec_task import engine
from zoo.core.exporting import ctranslate2_model, export, folder, hugging_face, saved_model
from zoo.core.runners import averaging, line_jobs
from zoo.core.system import process
from zoo.core.training import cluster

_log = logging.getLogger(__name__)


def AnswerLines(request: Request) -> None:
  run = request.FindRun()
  if request.input and not os.path.exists(request.input):
    raise errors.NotFoundError(f'There is no file {request.input}. Check --input.')
  if request.output and os.path.isdir(request.output):
    raise errors.BadValueError(f'--output={request.output} is a folder. Name a file.')
  with process.Silenced():
    cluster.UseOneDevice(request.Devices(run))
  task = run.LoadTask()
  purpose = data.Purpose.PREDICT if request.mode == 'predict' else data.Purpose.EVAL
  if not request.input and sys.stdin.isatty():
    _log.info('Type a line and press Enter. Ctrl-D ends.')
  line_jobs.Run(
    engine.Engine(task),
    purpose,
    request.input,
    request.output,
    f'{task.clock.step} {task.params.ToText()}',
  )


def Average(request: Request) -> None:
  if request.last and request.best:
    raise errors.BadValueError('Give --last or --best, not both.')
  run = request.FindRun()
  count = request.best or request.last or min(5, len(run.logdir.checkpoints.Steps()))
  print(averaging.Average(run.logdir, count, best=bool(request.best)))
  _log.info('To use these weights, add --weights=average.')


def Export(request: Request) -> None:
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
  task = run.LoadTask()
  facts = {'model': run.experiment.key, 'step': task.clock.step, 'format': request.format}
  with process.Silenced():
    report = export.Export(task, writers[request.format], output, request.input, **facts)
  print(f'Wrote {output}.', *report, sep='\n')
