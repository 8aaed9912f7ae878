"""Corpora with named columns: CSV, TSV, Excel and JSON Lines."""

import abc
import itertools
import json
import pathlib
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from zoo.core import errors, hyperparams
from zoo.core.config import checks, tree
from zoo.core.data import lines, notes, rows
from zoo.core.data.corpus import BLANK_ROWS, Corpus, FilePattern, Location, Record
from zoo.core.system.json_value import Json

_SUFFIX = re.compile(r'\.(csv|tsv|jsonl|xlsx)(\.gz)?$', re.IGNORECASE)


def Format(path: pathlib.Path) -> str:
  """`csv`, `tsv`, `jsonl` or `xlsx`, if the file's name says so; otherwise empty."""
  match = _SUFFIX.search(path.name)
  return match[1].lower() if match else ''


class MissingColumnError(errors.BadValueError):
  """A header that lacks a wanted column."""


class WholeRow(NamedTuple):
  """A row with all of its columns. The record of a blank row has no fields."""

  record: Record
  names: Sequence[str]
  values: Sequence[Json]
  separator: str = ','


class _Columns(Corpus):
  """Files whose rows hold every field."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('files', '', 'The files to read: a name, a glob or a list of those.')
    p.Define(
      'columns',
      ['source', 'target'],
      'The name of the column of each field, in any letter case.',
      validator=checks.That(
        lambda names: isinstance(names, list | tuple) and names, 'a list of columns'
      ),
    )
    p.Define('allow_lists', False, 'Lets the last column of JSON Lines hold a list of labels.')
    return p

  def _Patterns(self, location: Location) -> list[FilePattern]:
    return [self.params.files]

  def _Read(self, location: Location) -> Iterator[Record]:
    return self._ReadFiles(self.Find(self.params.files, location))

  def _ReadFiles(self, paths: Sequence[pathlib.Path]) -> Iterator[Record]:
    for path in paths:
      records = self._ReadFile(path)
      if first := next(records, None):
        yield from itertools.chain([first], records)
      else:
        notes.Count('Files without rows', str(path), 0)

  def _ReadFile(self, path: pathlib.Path) -> Iterator[Record]:
    for record, *_ in self._RowsBy(self._ReaderOf(path), path, path.absolute().parent):
      if record.fields:
        yield record
      else:
        notes.Note(BLANK_ROWS, record.place)

  def _ReaderOf(self, path: pathlib.Path, given: str = '') -> '_Columns':
    """This corpus, or its like for the format that is `given` or that the file's name says."""
    suffixes = {suffix.lower() for suffix in path.suffixes}
    kind = given or Format(path) or ('jsonl' if suffixes & {'.jsonl', '.json'} else '')
    wanted = JsonLines if kind == 'jsonl' else Table
    if not kind or isinstance(self, wanted):
      return self
    shared = ['columns', 'allow_lists', 'encoding', 'legacy_reading']
    params = hyperparams.CopyFieldsSubsetTo(self.params, wanted.Params(), shared)
    tree.StampPaths(params, tree.PathOf(self.params))
    return params.Instantiate()

  def _LacksColumns(self, path: pathlib.Path) -> bool:
    """Whether a file lacks a wanted column. Any other fault is reported when it is read."""
    try:
      with notes.Collecting({}):
        next((row for row in self._Rows(path) if row.record.fields), None)
    except errors.UserError as error:
      return isinstance(error, MissingColumnError)
    return False

  def _RowsBy(
    self, reader: '_Columns', path: pathlib.Path, folder: pathlib.Path
  ) -> Iterator[WholeRow]:
    """The rows that `_ReaderOf` reads. Rows that name files get their paths from `folder` here."""
    return reader._Rows(path)

  @abc.abstractmethod
  def _Rows(self, path: pathlib.Path) -> Iterator[WholeRow]:
    """Every row of one file."""

  def _Pick(self, names: Sequence[str], place: str) -> list[int]:
    """The index of each wanted column among `names`."""
    picked = []
    for column in self.params.columns:
      found = [i for i, name in enumerate(names) if name == column]
      found = found or [i for i, name in enumerate(names) if rows.Fold(name) == rows.Fold(column)]
      if len(found) != 1:
        raise (errors.BadValueError if found else MissingColumnError)(
          f'{place} has {len(found) or "no"} columns named {column!r}. Its columns are: '
          f'{", ".join(names):.300}. '
          f'Set {self._Param("columns")} to match, as --columns does.'
        )
      picked += found
    return picked


class Table(_Columns):
  """CSV, TSV or an Excel workbook. The header tells the separator, and rows above it are skipped.

  If `columns` are numbers, from 0, there is no header, and only a `*.csv` is split at commas.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(files='{split}.[ct]sv')
    p.Define(
      'separator',
      None,
      'The character between cells, or \\t for a tab; None to detect it from the header.',
      validator=checks.That(
        lambda x: isinstance(x, str) and (len(x) == 1 or x == r'\t'), 'one character'
      ),
    )
    p.Define(
      'quotes',
      None,
      "Whether quotes follow CSV's rules. None means yes, except in a TSV whose header has none.",
      validator=checks.OneOf((True, False)),
    )
    p.Define('sheet', '', 'The name of the sheet to read, in a workbook that has several.')
    return p

  def _Candidates(self, name: str) -> list[str]:
    candidates = super()._Candidates(name)
    if name.endswith('.[ct]sv') and not self.params.legacy_reading:
      for suffix in ('xlsx', 'jsonl'):
        candidates += super()._Candidates(name.removesuffix('[ct]sv') + suffix)
    return candidates

  def _Rows(self, path: pathlib.Path) -> Iterator[WholeRow]:
    p = self.params
    has_header = not all(isinstance(column, int) for column in p.columns)
    names = set(map(rows.Fold, p.columns)) if has_header else set()
    if Format(path) == 'xlsx':
      sheet = rows.OfWorkbook(path, p.sheet, names, self._Param('sheet'))
    else:
      text = rows.Text(path, lambda: self.ReadLines(path), self._Param('quotes'))
      sheet = text.Rows(names, '\t' if p.separator == r'\t' else p.separator, p.quotes)
    header = next(sheet.rows).cells if has_header else []
    picked = self._Pick(header, str(path)) if has_header else p.columns
    usual = 0
    for number, cells in sheet.rows:
      place = f'{path}, line {number}'
      if not any(map(str.strip, cells)):
        yield WholeRow(Record((), str(path), number), header, [], sheet.separator)
        continue
      if has_header and self._IsHeader(cells, header):
        notes.Note('Further headers', place)
        header, picked, usual = cells, self._Pick(cells, f'{place},'), 0
        continue
      usual = usual or len(cells)
      width = len(header) or usual
      if len(cells) <= max(picked) or any(map(str.strip, cells[width:])):
        raise errors.BadValueError(
          f'{place}, has {len(cells)} cells where {max(width, max(picked) + 1)} are expected. '
          f'{sheet.advice}'
        )
      if len(cells) != usual:
        notes.Note(
          f'Rows with more or fewer cells than the first. {sheet.advice}', place, warn=True
        )
      for cell in (cells[i] for i in picked):
        if isinstance(cell, rows.Valueless):
          raise errors.BadValueError(f'{place}, has {cell.cause}.')
      record = Record(tuple(str(cells[i]) for i in picked), str(path), number)
      yield WholeRow(record, header, cells[:width], sheet.separator)

  def _IsHeader(self, cells: list[str], header: list[str]) -> bool:
    """Joined files repeat their header, perhaps in another order or letter case."""
    if cells == header or self.params.legacy_reading:
      return cells == header
    wanted, folded = set(map(rows.Fold, self.params.columns)), set(map(rows.Fold, cells))
    return wanted <= folded and (len(wanted) > 1 or folded == set(map(rows.Fold, header)))


class JsonLines(_Columns):
  """One JSON object on each line. A column such as `translation.en` looks inside an object."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(files='{split}.jsonl')

  def _Rows(self, path: pathlib.Path) -> Iterator[WholeRow]:
    for number, line in enumerate(self.ReadLines(path), 1):
      if not line.strip():
        yield WholeRow(Record((), str(path), number), [], [])
        continue
      place = f'{path}, line {number},'
      try:
        row = json.loads(line, parse_constant=self._Constant)
        cells = dict(_Cells(row)) if isinstance(row, dict) else None
      except (ValueError, RecursionError):
        cells = None
      if cells is None:
        raise errors.BadValueError(
          f'{place} is not a JSON object. Each line must hold a whole one.'
        )
      record = Record(self._Fields(cells, place), str(path), number)
      yield WholeRow(record, list(row), list(row.values()))

  def _Fields(self, cells: dict[str, Json], place: str) -> tuple[str, ...]:
    """Those of one row's record."""
    *others, last = self._Picked(cells, place)
    if self.params.allow_lists and isinstance(last, list):
      last = json.dumps(last, ensure_ascii=False)
    return tuple(_Text(each, place) for each in (*others, last))

  def _Picked(self, cells: dict[str, Json], place: str) -> list[Json]:
    values = list(cells.values())
    return [values[i] for i in self._Pick(list(cells), place)]

  def _Constant(self, name: str) -> float | None:
    """Python writes NaN for a value that pandas lacks, where JSON has null."""
    return None if name == 'NaN' and not self.params.legacy_reading else float(name)


def _Cells(row: dict[str, Json], prefix: str = '') -> Iterator[tuple[str, Json]]:
  for name, value in row.items():
    if isinstance(value, dict):
      yield from _Cells(value, f'{prefix}{name}.')
    else:
      yield prefix + name, value


def _Text(value: Json, place: str) -> str:
  if isinstance(value, list) or (isinstance(value, str) and lines.HasSurrogate(value)):
    hint = (
      ' For several labels, use bert.finetune.MultiLabelClassifier.'
      if isinstance(value, list)
      else ''
    )
    raise errors.BadValueError(
      f'{place} holds {value!r:.60} where text or a number is expected.{hint}'
    )
  return '' if value is None else value if isinstance(value, str) else json.dumps(value)
