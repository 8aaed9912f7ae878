"""`--mode=predict` with `--engine=ctranslate2`, which needs TensorFlow only to convert."""

import pathlib
from typing import TYPE_CHECKING

from zoo import _built_in, _converted
from zoo._commands.request import Request
from zoo.core import data, errors
from zoo.core.runners import line_jobs
from zoo.core.system.output import Output

if TYPE_CHECKING:
  from zoo.core.base_model import BaseTask


def AnswerLines(request: Request) -> None:
  if request.mode != 'predict':
    raise errors.BadValueError(f'--engine is for --mode=predict, not {request.mode}.')
  logdir = pathlib.Path(request.logdir or f'runs/{request.model}').expanduser()
  path, output = request.InputPath(), Output(request.output)
  named = map(pathlib.Path, filter(None, [request.model_params_file_override]))
  output.Spare([path or 0, *named, *(logdir / name for name in _converted.MODEL_FOLDERS)])

  def Load() -> 'BaseTask':
    run = request.FindRun()
    output.Spare(request.FilesRead(run))
    return run.LoadTask()

  wanted = _converted.Wanted(request.model or '', logdir, request.Overrides(), request.quantization)
  is_ours = not request.model or request.model in _built_in.Docstrings()
  line_jobs.Run(_converted.Open(wanted, Load, is_ours), data.Purpose.PREDICT, path, output)
