"""The rows of a table, from delimited text or from a workbook."""

import collections
import csv
import datetime
import io
import itertools
import pathlib
import re
import shlex
import zipfile
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import attrs

from zoo.core import errors
from zoo.core.data import lines, notes

if TYPE_CHECKING:
  from openpyxl.cell.read_only import ReadOnlyCell

_ESCAPED = re.compile('_x(00[0-9A-F]{2})_')  # How a workbook spells a control character.
_SEPARATORS = '\t,;|'
_HEADER_SEARCH_ROWS = 20
_ABOVE_THE_HEADER = 'Lines above the header'
_QUOTED_CELL = re.compile(r'(?:^|\t)"(?:[^"\t]*"")+[^"\t]*"(?:\t|$)')


class Row(NamedTuple):
  """Cells, with the number of the line on which they start."""

  line: int
  cells: list[str]


class Valueless(str):
  """The error code or the formula of a workbook's cell that holds no value."""

  @property
  def cause(self) -> str:
    if self.startswith('#'):
      return f'the error {self}. Mend that cell'
    return 'a formula whose result was never saved. Save it from a spreadsheet program'


class Typed(str):
  """The text of a workbook's cell that holds a number, a date or a truth value."""

  value: float | datetime.date | datetime.time | datetime.timedelta


class Sheet(NamedTuple):
  """The rows from the header on, and what to say of one that has too many cells or too few."""

  rows: Iterator[Row]
  advice: str
  separator: str = ','


def Fold(name: str | int) -> str:
  return str(name).strip().casefold()


@attrs.frozen
class Text:
  """A CSV or TSV file. `quotes_param` is for messages."""

  path: pathlib.Path
  read: Callable[[], Iterator[str]]
  quotes_param: str

  def Rows(self, names: set[str], separator: str | None, quotes: bool | None) -> Sheet:
    """`names` are those to look for in a header; there are none if it has no header."""
    csv.field_size_limit(max(csv.field_size_limit(), lines.MAX_LINE_LENGTH))
    header, quoted_header = [], False
    if names:
      with notes.Collecting({}):
        top = list(itertools.islice(self.read(), _HEADER_SEARCH_ROWS))
      separator, row = self._FindHeader(top, names, separator or _SEPARATORS)
      header, quoted_header = [row], top[row.line - 1].startswith('"')
      notes.Note(_ABOVE_THE_HEADER, str(self.path), row.line - 1)
    separator = separator or (',' if '.csv' in self.path.name.lower() else '\t')
    skipped = header[0].line if header else 0
    advice = f'Is there a stray or missing {separator!r}?'
    if quotes is None and separator == '\t' and not quoted_header:
      rows = self._UndeclaredTsv(skipped)
    elif quotes is False:
      rows = self._Plain(separator, skipped)
    else:
      rows = self._Quoted(separator, skipped)
    return Sheet(itertools.chain(header, rows), advice, separator)

  def _FindHeader(self, top: list[str], names: set[str], separators: str) -> tuple[str, Row]:
    """The separator and the first row that names the most columns."""
    candidates = [
      (separator, Row(number, _HeaderCells(line, separator)))
      for number, line in enumerate(top, 1)
      for separator in separators
      if line.strip()
    ]
    if not candidates:
      raise errors.BadValueError(f'{self.path} is empty.')
    widths = collections.Counter((separator, len(row.cells)) for separator, row in candidates)

    def Rank(candidate: tuple[str, Row]) -> tuple[int, ...]:
      """If no line names a column, the message should list the header's cells, not a title's."""
      separator, (number, cells) = candidate
      rows_alike = widths[separator, len(cells)] if sum(map(bool, cells)) > 1 else 0
      named = len(names & set(map(Fold, cells)))
      return named, bool(rows_alike) if named else rows_alike, -number, len(cells)

    return max(candidates, key=Rank)

  def _UndeclaredTsv(self, skipped: int) -> Iterator[Row]:
    """Quotes are text, unless only CSV's rules give every row as many cells as the first line."""
    above = max(skipped - 1, 0)
    if not _IsRectangular(self._Plain('\t', above)) and _IsRectangular(self._Quoted('\t', above)):
      yield from self._Quoted('\t', skipped)
      return
    for row in self._Plain('\t', skipped):
      if _QUOTED_CELL.search('\t'.join(row.cells)):
        notes.Note(
          f'Rows whose quotes are kept as text. If Excel or pandas wrote them, set '
          f'{self.quotes_param}:True',
          f'{self.path}, line {row.line}',
          warn=True,
        )
      yield row

  def _Plain(self, separator: str, skipped: int) -> Iterator[Row]:
    for number, line in itertools.islice(enumerate(self.read(), 1), skipped, None):
      yield Row(number, line.split(separator))

  def _Quoted(self, separator: str, skipped: int) -> Iterator[Row]:
    rest = (line.replace('\r', ' ') + '\n' for line in itertools.islice(self.read(), skipped, None))
    reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
    number = skipped + 1
    try:
      for cells in reader:
        following = skipped + reader.line_num + 1
        if following > number + 1:
          _NoteLongRow(cells, separator, f'{self.path}, line {number}')
        yield Row(number, cells)
        number = following
    except csv.Error as error:
      raise errors.BadValueError(
        f'{self.path}, line {number}, is not valid CSV: {error}. Check its quotes or, if they are '
        f'plain text, set {self.quotes_param}:False.'
      ) from None


def _HeaderCells(line: str, separator: str) -> list[str]:
  [cells] = csv.reader([line.replace('\r', ' ')], delimiter=separator)
  return [cell.strip().strip('"') for cell in cells]


def _IsRectangular(rows: Iterator[Row]) -> bool:
  try:
    with notes.Collecting({}):
      return len({len(cells) for _, cells in rows if any(map(str.strip, cells))}) == 1
  except errors.BadValueError:
    return False


def _NoteLongRow(cells: list[str], separator: str, place: str) -> None:
  """A quote that was left open swallows lines that each have a whole row's cells."""
  parts = filter(None, separator.join(cells).split('\n'))
  if len(cells) > 1 and all(part.count(separator) >= len(cells) - 1 for part in parts):
    what = 'Rows of several lines, each of which looks like a row. Is a quote left open?'
    notes.Note(what, place, warn=True)
  else:
    notes.Note('Rows of several lines', place)


def OfWorkbook(path: pathlib.Path, sheet: str, names: set[str], sheet_param: str) -> Sheet:
  """The rows of an `.xlsx` file, with each formula's last result."""
  rows = _WorkbookRows(path, sheet, sheet_param)
  top = list(itertools.islice(rows, _HEADER_SEARCH_ROWS))
  if not top:
    raise errors.BadValueError(f'{path} is empty.')

  def Rank(row: Row) -> tuple[int, bool]:
    """If no row names a column, the message should list the header's cells, not a title's."""
    if not names:
      return 0, False
    named = len(names & set(map(Fold, row.cells)))
    return named, not named and sum(map(bool, row.cells)) > 1

  header = max(top, key=Rank)
  notes.Note(_ABOVE_THE_HEADER, str(path), header.line - 1)
  width = len(header.cells)
  padded = (
    Row(line, cells + [''] * (width - len(cells)))
    for line, cells in itertools.chain(top[header.line - 1 :], rows)
  )
  return Sheet(padded, 'Does each column have a name?')


def _WorkbookRows(path: pathlib.Path, name: str, sheet_param: str) -> Iterator[Row]:
  openpyxl = errors.ImportExtra('openpyxl', 'excel')
  with lines.Open(path) as stream:
    content = io.BytesIO(stream.read())
  try:
    book, formulas = (
      openpyxl.load_workbook(content, read_only=True, data_only=results)
      for results in (True, False)
    )
    for each in (*book.worksheets, *formulas.worksheets):
      each.reset_dimensions()  # Some programs record a wrong size, which would cut the sheet short.
    filled = {each.title: each for each in book.worksheets if any(map(any, each.values))}
    if name not in filled and (name or len(filled) > 1):
      raise errors.BadValueError(
        f'{path} has the sheets {", ".join(filled)}. Name one of them in {sheet_param}, as in '
        f'--model_params_override={shlex.quote(f"{sheet_param}:{next(iter(filled), name)}")}.'
      )
    for each in [filled[name]] if name else filled.values():
      for number, pair in enumerate(zip(each.rows, formulas[each.title].rows, strict=True), 1):
        cells = list(map(_CellText, *pair))
        while cells and not cells[-1]:
          cells.pop()
        yield Row(number, cells)
  except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
    raise errors.BadValueError(f'{path} is not a whole Excel workbook: {error}.') from None


def _CellText(result: 'ReadOnlyCell', typed: 'ReadOnlyCell') -> str:
  value = result.value
  if result.data_type == 'e':
    return Valueless(value)
  if typed.data_type == 'f' and value is None and result.data_type == 'n':
    return Valueless(getattr(typed.value, 'text', typed.value))
  if isinstance(value, str):
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value)
  if value is None:
    return ''
  if isinstance(value, float) and value.is_integer():
    value = int(value)
  if isinstance(value, datetime.datetime) and value.time() == datetime.time():
    value = value.date()
  text = Typed(value)
  text.value = value
  return text
