"""`--mode=predict` for any engine: a table where the input is one, and otherwise lines."""

import logging
import pathlib

from zoo._commands.request import Request
from zoo.core import data, errors, hyperparams
from zoo.core.codec_task.answering import Answerer
from zoo.core.data import tables
from zoo.core.runners import line_jobs, table_jobs
from zoo.core.system.output import Output

_log = logging.getLogger(__name__)


def Predict(
  request: Request,
  engine: Answerer,
  corpus: hyperparams.Params | None,
  path: pathlib.Path | None,
  output: Output,
) -> None:
  """`corpus` is that by which the model reads tables, if it has one."""
  if output.path and (write := engine.readout._FileFormat(output.path.suffix.lower())):
    line_jobs.RunOne(engine, write, path, output)
    return
  options = table_jobs.Options(request.input_format or '', request.columns)
  with table_jobs.Opened(path, corpus, engine, options) as table:
    if table:
      table_jobs.Run(engine, table, output, request.probabilities)
      return
  wanted = f' {corpus.columns[0]!r}' if corpus else ''
  if request.probabilities or (output.path and tables.Format(output.path) == 'xlsx'):
    raise errors.BadValueError(
      f'{"--probabilities" if request.probabilities else "A workbook as --output"} needs a table '
      f'as --input. If it is one, and does not have the column{wanted} of training, give --columns.'
    )
  if path and tables.Format(path) and not request.input_format:
    _log.warning(
      '%s is read as plain lines, since no header names the column%s of training. If it is a '
      'table, name its input in --columns. If it is not, give --input_format=lines.',
      path,
      wanted,
    )
  line_jobs.Run(engine, data.Purpose.PREDICT, path, output)
