"""`--mode=predict` for a table: the same rows come out, with columns for the answer."""

import contextlib
import itertools
import json
import logging
import pathlib
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs

from zoo.core import errors, hyperparams
from zoo.core.codec_task.answering import Answerer
from zoo.core.codec_task.readout import Prediction
from zoo.core.data import lines, notes, rows, tables, workbook
from zoo.core.system import progress, spreadsheet
from zoo.core.system.json_value import Json
from zoo.core.system.output import Output

_log = logging.getLogger(__name__)
_OTHER_FORMATS = ('.json', '.xls', '.ods', '.parquet')
_CHUNK_ROWS = 1024
_DIGITS = 6


@attrs.frozen
class Options:
  """What the command line says of the table.

  Attributes:
    input_format: `lines`, or the format that the input has whatever its name.
    columns: Those that hold the inputs, in place of training's.
  """

  input_format: str = ''
  columns: Sequence[str] = ()

  @property
  def demands_table(self) -> bool:
    return self.input_format not in ('', 'lines') or bool(self.columns)


class Table(NamedTuple):
  """An input file, with what reads its input columns.

  Attributes:
    path: The file, or a copy of a pipe's content.
    corpus: The model's own corpus for tables.
    reader: That corpus, or its like for the file's format.
    format: `csv`, `tsv`, `xlsx` or `jsonl`.
    folder: Where the relative names of any files that it lists start.
  """

  path: pathlib.Path
  corpus: tables._Columns
  reader: tables._Columns
  format: str
  folder: pathlib.Path

  def Rows(self) -> Iterator[tables.WholeRow]:
    return self.corpus._RowsBy(self.reader, self.path, self.folder)


@contextlib.contextmanager
def Opened(
  path: pathlib.Path | None, corpus: hyperparams.Params | None, engine: Answerer, options: Options
) -> Iterator[Table | None]:
  """Yields None if the input is lines. `corpus` is the model's own, if it reads tables."""
  is_file = path is not None and path.is_file()
  is_workbook = path is not None and tables.Format(path) == 'xlsx'
  may_be = options.demands_table or is_workbook or (is_file and corpus is not None)
  if options.input_format == 'lines' or not may_be:
    yield None
    return
  given = options.input_format
  own = _InputCorpus(corpus, engine, options.columns)
  folder = path.absolute().parent if path and is_file else pathlib.Path.cwd()
  with tempfile.TemporaryDirectory() as scratch:
    path = path if path and is_file else _Copied(path, pathlib.Path(scratch))
    reader = own._ReaderOf(path, given)
    is_json = isinstance(reader, tables.JsonLines)
    kind = 'jsonl' if is_json else given or tables.Format(path) or 'tsv'
    table = Table(path, own, reader, kind, folder)
    yield table if options.demands_table or is_workbook or _NamesItsColumns(table) else None


def _InputCorpus(
  corpus: hyperparams.Params | None, engine: Answerer, columns: Sequence[str]
) -> tables._Columns:
  """The corpus that reads the columns of the inputs, and not that of the answer."""
  if corpus is None and not columns:
    raise errors.BadValueError('This model was not trained on a table. Give --columns.')
  p = tables.Table.Params() if corpus is None else corpus.Copy()
  count, trained = engine.codec._num_input_columns, list(p.columns)
  names = list(columns or trained)
  has_answer = corpus is not None and [*map(rows.Fold, names)] == [*map(rows.Fold, trained)]
  if count is None:
    count = max(len(names) - 1 if has_answer else len(names), 1)
  elif len(names) < count or (len(names) > count and not has_answer):
    raise errors.BadValueError(
      f'To predict, --columns names only the input, which for this model is {count} '
      f'{"column" if count == 1 else "columns"}, not {",".join(map(str, names))}. The other '
      'columns are copied anyway.'
    )
  return p.Set(columns=names[:count], allow_lists=False).Instantiate()


def _Copied(pipe: pathlib.Path | None, folder: pathlib.Path) -> pathlib.Path:
  """A table is read more than once, which a pipe cannot be."""
  path = folder / (pipe.name if pipe else 'standard input')
  with (
    open(pipe or sys.stdin.fileno(), 'rb', closefd=bool(pipe)) as source,
    path.open('wb') as copy,
  ):
    shutil.copyfileobj(source, copy)
  return path


def _NamesItsColumns(table: Table) -> bool:
  """Where the file's name is not a table's, its first line must be a header of several columns."""
  wanted = table.reader.params.columns
  if all(isinstance(each, int) for each in wanted):
    return False
  with notes.Collecting({}):
    top = list(itertools.islice(filter(str.strip, table.reader.ReadLines(table.path)), 1))
    if not top or (table.format == 'jsonl' and not top[0].lstrip().startswith('{')):
      return False
    if table.format != 'jsonl' and not tables.Format(table.path):
      cells = set(map(rows.Fold, top[0].split('\t')))
      return len(cells) > 1 and cells.issuperset(map(rows.Fold, wanted))
  return not table.reader._LacksColumns(table.path)


def Run(engine: Answerer, table: Table, output: Output, probabilities: bool) -> None:
  """The output's name chooses its format. Without one, that is the input's, or CSV for Excel's."""
  if probabilities and not engine.readout._ClassNames():
    raise errors.BadValueError('--probabilities is for classifiers.')
  header, separator, count = _Survey(table)
  named = tables.Format(output.path) if output.path else ''
  if output.path and output.path.suffix.lower() in _OTHER_FORMATS:
    raise errors.BadValueError(
      f'A table cannot be written as {output.path.suffix}. Use .csv, .tsv, .xlsx or .jsonl.'
    )
  _log.info('Reading %s from each row.', ' and '.join(map(repr, table.reader.params.columns)))
  kind = named or table.format.replace('xlsx', 'csv')
  if kind == 'xlsx' and count >= workbook.MOST_ROWS:
    raise errors.BadValueError(f'A workbook cannot hold {count:,} rows. Write a CSV file.')
  answers = _Answers(engine, header, probabilities, is_typed=kind in ('jsonl', 'xlsx'))
  answered = _Answered(engine, table, answers)
  with output.Open() as (stream, _):
    if kind == 'jsonl':
      for row, added in answered:
        stream.write(_JsonLine(row, dict(zip(answers.names, added, strict=True))))
      return
    cells = ([*_Under(header, row), *added] for row, added in answered)
    every: Iterator[Sequence[Json]] = itertools.chain([[*header, *answers.names]], cells)
    if kind == 'xlsx':
      workbook.Write((list(map(_Flat, each)) for each in every), stream)
      return
    if output.path and _NeedsBom(table):
      stream.write(spreadsheet.BOM.encode())
    if kind != table.format or len(header) < 2:
      separator = {'csv': ',', 'tsv': '\t'}[kind]
    for each in every:
      text = spreadsheet.Csv([list(map(_Flat, each))], separator)
      stream.write((errors.Printable(text) if stream.isatty() else text).encode(errors='replace'))


def _Survey(table: Table) -> tuple[list[str], str, int]:
  """Finds any broken row before the slow work. Returns the columns, the separator and the rows."""
  header: list[str] = []
  separator, count = ',', 0
  with notes.Collecting({}) as noted:
    for row in table.Rows():
      names = row.names or [str(i) for i in range(len(row.values))]
      header += [name for name in names if _Index(header, name) is None] if header else names
      separator, count = row.separator, count + 1
  notes.Log(noted)
  if not count:
    raise errors.BadValueError(f'{table.path} has no rows.')
  return header, separator, count


def _Index(names: Sequence[str], name: str) -> int | None:
  if name in names:
    return names.index(name)
  return next((i for i, each in enumerate(names) if rows.Fold(each) == rows.Fold(name)), None)


def _Under(header: Sequence[str], row: tables.WholeRow) -> list[Json]:
  """The row's values in the order of the header, which its own file or object may not have."""
  cells: list[Json] = [None] * len(header)
  is_in_order = list(row.names) == header[: len(row.names)]
  for i, value in enumerate(row.values):
    cells[i if is_in_order else _Index(header, row.names[i]) or 0] = value
  return cells


class _Answers:
  """The columns that are added, under names that the table does not have."""

  def __init__(
    self, engine: Answerer, header: Sequence[str], probabilities: bool, is_typed: bool
  ) -> None:
    self._readout, self._probabilities, self._is_typed = engine.readout, probabilities, is_typed
    self._count = self._readout._NumListed()
    ranks = ['', *(f'_{i}' for i in range(2, self._count + 1))]
    names = [name + rank for rank in ranks for name in ('prediction', 'score')]
    if probabilities:
      names += [f'probability_{name}' for name in self._readout._ClassNames()]
    while any(_Index(header, name) is not None for name in names):
      names = [f'new_{name}' for name in names]
    self.names = names

  def Of(self, predictions: list[Prediction]) -> list[Json]:
    cells: list[Json] = []
    for each in predictions[: self._count]:
      cells.append(self._readout._Json(each) if self._is_typed else each.text)
      cells.append(None if each.score is None else round(each.score, _DIGITS))
    cells += [None] * (2 * self._count - len(cells))
    if self._probabilities:
      cells += self._readout._Numbers(predictions).round(_DIGITS).tolist()
    return cells


def _Answered(
  engine: Answerer, table: Table, answers: _Answers
) -> Iterator[tuple[tables.WholeRow, list[Json]]]:
  """A row without text gets empty cells."""
  remaining = table.Rows()
  with progress.Counter('Answered', 'rows') as counter:
    while chunk := list(itertools.islice(remaining, _CHUNK_ROWS)):
      found = iter(engine.Predict([row.record for row in chunk if not row.record.is_blank]))
      for row in chunk:
        yield row, [None] * len(answers.names) if row.record.is_blank else answers.Of(next(found))
      counter.Add(len(chunk))


def _JsonLine(row: tables.WholeRow, added: dict[str, Json]) -> bytes:
  if not row.values:
    return b'\n'
  own = dict(itertools.zip_longest(row.names or range(len(row.values)), row.values))
  return f'{json.dumps(own | added, ensure_ascii=False)}\n'.encode(errors='backslashreplace')


def _Flat(value: Json) -> spreadsheet.Cell:
  return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value  # type: ignore[return-value]


def _NeedsBom(table: Table) -> bool:
  """Whether the input seems to be a spreadsheet program's, which will open the output too."""
  if table.format == 'xlsx' or table.reader.params.encoding != 'utf-8':
    return True
  with lines.Open(table.path) as stream:
    return stream.read(3) == spreadsheet.BOM.encode()
