"""Which lines of a CoNLL file are words, in CoNLL-U and in the other dialects."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from zoo.core import data
from zoo.core.data import notes

_DOCUMENT_MARK = re.compile(r'-DOCSTART-|#(begin|end) document\b')
_SETTING = re.compile(r'#\s*\w[\w. ]*=')  # As in `# sent_id = 1`.
_ID = re.compile(r'\d+([-.]\d+)?')  # Of a word, a range of words or an empty node.
_ENTITY_TAG = re.compile(r'O|[BIMESLU]([-_].+)?')
_COLUMN_NAME = re.compile(
  r'(.*[-_ ])?(tags?|labels?|ner?|entity|[ux]?pos|chunk|class|bio|iob2?)', re.IGNORECASE
)
_QUOTED = re.compile(r'"(([^"]|"")+)"')
_CONLLU_WIDTH, _FORM, _UPOS = 10, 1, 3


class Row(NamedTuple):
  """A line that is not blank."""

  number: int
  text: str

  @property
  def cells(self) -> list[str]:
    text = self.text.rstrip(' \t')
    return text.split('\t') if '\t' in text else re.findall('[^ ]+', text)

  @property
  def layout(self) -> tuple[bool, int]:
    """Whether tabs separate its columns, and how many it has."""
    return '\t' in self.text.rstrip(' \t'), len(self.cells)


def Blocks(lines: Iterable[str]) -> Iterator[Iterator[Row]]:
  """Yields each run of lines that are not blank."""
  rows = itertools.starmap(Row, enumerate(lines, 1))
  runs = itertools.groupby(rows, lambda row: bool(row.text.strip()))
  return (run for is_text, run in runs if is_text)


def LegacySentences(lines: Iterable[str]) -> Iterator[list[Row]]:
  """Yields the rows that `legacy_reading` takes for the words of each sentence."""

  def IsSkipped(row: Row) -> bool:
    return row.text.startswith('-DOCSTART-') or bool(_SETTING.match(row.text))

  return filter(None, (list(itertools.dropwhile(IsSkipped, block)) for block in Blocks(lines)))


class File:
  """One file. Its plain rows tell what a first row, or one that starts with `#`, is.

  Attributes:
    columns: Those of the word and of the tag.
  """

  def __init__(
    self, read: Callable[[], Iterator[str]], name: str, columns: tuple[int, int]
  ) -> None:
    self._read, self._name, self.columns = read, name, columns
    with notes.Collecting({}):  # The lines are accounted for when `Sentences` reads them.
      self._first = next(self._PlainRows(), Row(0, ''))
      self._sample = next(self._LaterRows(), self._first)
      self._has_ids = len(self._sample.cells) > 2 and all(
        _ID.fullmatch(row.cells[0]) for row in itertools.chain([self._sample], self._LaterRows())
      )
      if self._has_ids and columns[0] == 0:
        is_conllu = len(self._sample.cells) == _CONLLU_WIDTH
        self.columns = _FORM, (_UPOS if is_conllu and columns[1] == -1 else columns[1])
      self._tags = set(map(self._Tag, self._LaterRows()))
    if self.columns != columns:
      data.Note(
        f'Files whose column 0 numbers the words, so that word_column is {self.columns[0]} and '
        f'tag_column is {self.columns[1]} (set both to choose others)',
        name,
        warn=True,
      )

  def Sentences(self) -> Iterator[list[Row]]:
    """Yields the rows of each sentence's words, and notes all other lines."""
    for block in map(list, Blocks(self._read())):
      plain = next(filter(_IsPlain, block), self._sample)
      words: list[Row] = []
      for row in block:
        place = f'{self._name}, line {row.number}'
        if _DOCUMENT_MARK.match(row.text) or self._IsComment(row, plain, is_first=not words):
          data.Note('Comments and document marks', place)
        elif row.text == self._first.text and self._has_header:
          data.Note(
            'Header rows, which are skipped (if one is a word, set legacy_reading:True)',
            place,
            warn=True,
          )
        elif self._has_ids and _ID.fullmatch(row.cells[0]) and not row.cells[0].isdigit():
          data.Note('Multiword ranges and empty nodes, which are not words', place)
        else:
          words.append(self._Unquoted(row, place))
      if words:
        yield words

  def _Unquoted(self, row: Row, place: str) -> Row:
    """Undoes the quoting of a spreadsheet, which doubles a word's quotes or quotes every cell."""
    if '"' not in row.text or '\t' not in row.text or self._has_ids:
      return row
    cells, is_all = row.cells, all(map(_QUOTED.fullmatch, row.cells))
    for i, cell in enumerate(row.cells):
      if (quoted := _QUOTED.fullmatch(cell)) and (is_all or '""' in quoted[1]):
        cells[i] = quoted[1].replace('""', '"')
    if cells == row.cells:
      return row
    what = "Rows whose quotes were read as a spreadsheet's (to keep them, set legacy_reading:True)"
    data.Note(what, place, warn=True)
    return Row(row.number, '\t'.join(cells))

  def _IsComment(self, row: Row, plain: Row, is_first: bool) -> bool:
    """A word may start with `#` too, but it has the columns of the `plain` row, and a tag."""
    if not row.text.startswith('#'):
      return False
    if self._has_ids:
      return True
    tag = self._Tag(row)
    is_tagged = tag in self._tags or tag == '#' or bool(_ENTITY_TAG.fullmatch(tag))
    if is_tagged and len(row.cells) == len(plain.cells):
      return row.text.startswith('# ') and ' = ' in row.text
    if row.layout != plain.layout:
      return is_first or row.text.startswith('# ')
    return is_first and (row.text.startswith('# ') or bool(_SETTING.match(row.text)))

  @functools.cached_property
  def _has_header(self) -> bool:
    """Whether the first row has, in place of a tag, a name that no word bears."""
    if self._has_ids:
      return not _ID.fullmatch(self._first.cells[0])
    tag = self._Tag(self._first)
    if not tag or not self._tags or tag in self._tags or _ENTITY_TAG.fullmatch(tag):
      return False
    return bool(_COLUMN_NAME.fullmatch(tag)) or all(map(_ENTITY_TAG.fullmatch, self._tags))

  def _Tag(self, row: Row) -> str:
    cells, column = row.cells, self.columns[1]
    return (
      cells[column].strip(' "') if len(cells) > 1 and -len(cells) <= column < len(cells) else ''
    )

  def _PlainRows(self) -> Iterator[Row]:
    return filter(_IsPlain, itertools.chain.from_iterable(Blocks(self._read())))

  def _LaterRows(self) -> Iterator[Row]:
    """The plain rows but the first and its copies, which may be headers."""
    return (row for row in self._PlainRows() if row.text != self._first.text)


def _IsPlain(row: Row) -> bool:
  return not row.text.startswith(('#', '-DOCSTART-'))
