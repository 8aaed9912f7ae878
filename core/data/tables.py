"""Corpora with named columns: CSV, TSV and JSON Lines."""

import abc
import collections
import csv
import itertools
import json
import pathlib
import re
from collections.abc import Iterator, Sequence
from typing import Any, Self

from zoo.core import errors, hyperparams
from zoo.core.config import checks, tree
from zoo.core.data import lines
from zoo.core.data.corpus import Corpus, FilePattern, Location, Record

_DELIMITERS = '\t,;|'
_HEADER_SEARCH_LINES = 20
_HEADER_CHARACTERS = 100_000  # Within the csv module's limit on a cell.


class _Columns(Corpus):
  """Files whose rows hold every field."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('files', '', 'A name, a glob or a list.')
    p.Define(
      'columns',
      ['source', 'target'],
      'The column of each field, in any letter case.',
      validator=checks.That(
        lambda names: isinstance(names, list | tuple) and names, 'a list of columns'
      ),
    )
    return p

  def _Patterns(self, location: Location) -> list[FilePattern]:
    return [self.params.files]

  def _Read(self, location: Location) -> Iterator[Record]:
    for path in self.Find(self.params.files, location):
      yield from self._ReadFile(path)

  @abc.abstractmethod
  def _ReadFile(self, path: pathlib.Path) -> Iterator[Record]:
    """The records of one file."""

  def _Pick(self, names: Sequence[str], place: str) -> list[int]:
    """The index of each wanted column among `names`."""
    picked = []
    for column in self.params.columns:
      found = [i for i, name in enumerate(names) if name == column]
      found = found or [i for i, name in enumerate(names) if _Fold(name) == _Fold(column)]
      if len(found) != 1:
        raise errors.BadValueError(
          f'{place} has {len(found) or "no"} columns named {column!r}. Its columns are: '
          f'{", ".join(names):.300}. '
          f'Set {tree.Join(tree.PathOf(self.params), "columns")} to match.'
        )
      picked += found
    return picked


def _Fold(name: Any) -> str:
  return str(name).strip().casefold()


class Table(_Columns):
  """CSV or TSV. The header tells the separator, and lines above it are skipped.

  Quotes follow CSV's rules, but are text in a tab-separated file whose header has none. If
  `columns` are numbers, from 0, there is no header, and only a `*.csv` is split at commas.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(files='{split}.[ct]sv')

  def _ReadFile(self, path: pathlib.Path) -> Iterator[Record]:
    if all(isinstance(column, int) for column in self.params.columns):
      delimiter, skipped, header = ',' if '.csv' in path.suffixes else '\t', 0, None
      picked, has_quotes = self.params.columns, delimiter != '\t'
    else:
      delimiter, skipped, header = self._FindHeader(path)
      picked = self._Pick(header, str(path))
      header_line = next(itertools.islice(lines.Read(path), skipped - 1, None))
      has_quotes = delimiter != '\t' or header_line.startswith('"')
    width = len(header) if header else None
    for number, cells in _Rows(path, delimiter, skipped, has_quotes):
      if not any(map(str.strip, cells)) or cells == header:
        continue
      width = width or len(cells)
      if len(cells) <= max(picked) or any(map(str.strip, cells[width:])):
        raise errors.BadValueError(
          f'{path}, line {number}, has {len(cells)} cells where {max(width, max(picked) + 1)} are '
          f'expected. Is there a stray or missing {delimiter!r}?'
        )
      yield Record(tuple(cells[i] for i in picked), str(path), number)

  def _FindHeader(self, path: pathlib.Path) -> tuple[str, int, list[str]]:
    """The separator, line number and cells of the first line that names the most columns."""
    wanted = set(map(_Fold, self.params.columns))
    top = itertools.islice(lines.Read(path), _HEADER_SEARCH_LINES)
    candidates = [
      (delimiter, number, _HeaderCells(line, delimiter))
      for number, line in enumerate(top, 1)
      for delimiter in _DELIMITERS
      if line.strip()
    ]
    if not candidates:
      raise errors.BadValueError(f'{path} is empty.')
    widths = collections.Counter((delimiter, len(cells)) for delimiter, _, cells in candidates)

    def Rank(candidate: tuple[str, int, list[str]]) -> tuple[int, ...]:
      """If no line names a column, the message should list the header's cells, not a title's."""
      delimiter, number, cells = candidate
      rows_alike = widths[delimiter, len(cells)] if sum(map(bool, cells)) > 1 else 0
      named = len(wanted & set(map(_Fold, cells)))
      return named, bool(rows_alike) if named else rows_alike, -number, len(cells)

    return max(candidates, key=Rank)


def _HeaderCells(line: str, delimiter: str) -> list[str]:
  [cells] = csv.reader([line.replace('\r', ' ')[:_HEADER_CHARACTERS]], delimiter=delimiter)
  return [cell.strip().strip('"') for cell in cells]


def _Rows(
  path: pathlib.Path, delimiter: str, skipped: int, has_quotes: bool
) -> Iterator[tuple[int, list[str]]]:
  """The first line number and the cells of each row."""
  rest = itertools.islice(lines.Read(path), skipped, None)
  if not has_quotes:
    yield from enumerate((line.split('\t') for line in rest), skipped + 1)
    return
  reader = csv.reader(
    (line.replace('\r', ' ') + '\n' for line in rest),
    delimiter=delimiter,
    skipinitialspace=True,
    strict=True,
  )
  number = skipped + 1
  try:
    for cells in reader:
      yield number, cells
      number = skipped + reader.line_num + 1
  except csv.Error as error:
    raise errors.BadValueError(
      f'{path}, line {number}, is not valid CSV: {error}. Check its quotes.'
    ) from None


class JsonLines(_Columns):
  """One JSON object on each line. A column such as `translation.en` looks inside an object."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(files='{split}.jsonl')

  def _ReadFile(self, path: pathlib.Path) -> Iterator[Record]:
    for number, line in enumerate(lines.Read(path), 1):
      if not line.strip():
        continue
      place = f'{path}, line {number},'
      try:
        row = json.loads(line)
        cells = dict(_Cells(row)) if isinstance(row, dict) else None
      except (ValueError, RecursionError):
        cells = None
      if cells is None:
        raise errors.BadValueError(
          f'{place} is not a JSON object. Each line must hold a whole one.'
        )
      values = list(cells.values())
      yield Record(
        tuple(_Text(values[i], place) for i in self._Pick(list(cells), place)), str(path), number
      )


def _Cells(row: dict[str, Any], prefix: str = '') -> Iterator[tuple[str, Any]]:
  for name, value in row.items():
    if isinstance(value, dict):
      yield from _Cells(value, f'{prefix}{name}.')
    else:
      yield prefix + name, value


def _Text(value: Any, place: str) -> str:
  if isinstance(value, list) or (isinstance(value, str) and re.search('[\ud800-\udfff]', value)):
    raise errors.BadValueError(f'{place} holds {value!r:.60} where text or a number is expected.')
  return '' if value is None else value if isinstance(value, str) else json.dumps(value)
