"""`--mode=predict` with `--engine=ctranslate2`, which needs TensorFlow only to convert."""

import pathlib
from typing import TYPE_CHECKING

from zoo import _built_in, _converted
from zoo._commands import answering
from zoo._commands.request import Request
from zoo.core import errors
from zoo.core.data import tables
from zoo.core.system import loading
from zoo.core.system.output import Output

if TYPE_CHECKING:
  from zoo.core.base_model import BaseTask


def AnswerLines(request: Request) -> None:
  if request.mode != 'predict':
    raise errors.BadValueError(f'--engine is for --mode=predict, not {request.mode}.')
  if request.model_task_name:
    raise errors.BadValueError(
      f'With --engine, give as --logdir the folder tasks/{request.model_task_name}, which any '
      'other use of --model_task_name writes in the run.'
    )
  logdir = pathlib.Path(request.logdir or _built_in.DefaultLogdir(request.model or '')).expanduser()
  path, output = request.InputPath(), Output(request.output)
  named = map(pathlib.Path, filter(None, [request.model_params_file_override]))
  output.Spare([path or 0, *named, *(logdir / name for name in _converted.MODEL_FOLDERS)])

  def Load() -> 'BaseTask':
    run = request.FindRun()
    output.Spare(request.FilesRead(run))
    return run.LoadTask()

  name = request.model or ''
  wanted = _converted.Wanted(name, logdir, request.Overrides(), request.quantization)
  is_ours = not name or name in _built_in.Docstrings() or _built_in.IsPretrainedName(name)
  engine, corpus = _converted.Open(wanted, Load, is_ours), None
  if request.input_format != 'lines' and (request.input_format or (path and tables.Format(path))):
    corpus = loading.Import('zoo.core.runners.file_scores').TableCorpus(request.FindRun())
  answering.Predict(request, engine, corpus, path, output)
