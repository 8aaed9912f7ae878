"""The files that BERT's tasks read: tables, CoNLL, SQuAD and raw text."""

import gzip
import itertools
import json
import pathlib
import re
import zlib
from collections.abc import Iterator
from typing import ClassVar, Self, TypeAlias, TypeVar

from zoo.core import data, errors, hyperparams
from zoo.core.config import checks, tree
from zoo.core.data import lines
from zoo.core.data.corpus import FilePattern

_Value: TypeAlias = str | float | list['_Value'] | dict[str, '_Value'] | None
_Kind = TypeVar('_Kind', str, int, list)
_NOT_A_WORD = re.compile(r'-DOCSTART-|#\s*\w[\w. ]*=')
_INDEX = checks.That(lambda x: isinstance(x, int), 'a whole number')


class _UsualNames(data.Corpus):
  """Files that `files` names or, if it is empty, that have one of the usual names."""

  NAMES: ClassVar[tuple[str, ...]]

  def _Patterns(self, location: data.Location) -> list[FilePattern]:
    present = (name for name in self.NAMES if self._Matches(name, location)[1])
    return [self.params.files or next(present, self.NAMES[0])]

  def _Paths(self, location: data.Location) -> list[pathlib.Path]:
    [pattern] = self._Patterns(location)
    return self.Find(pattern, location)


class AnyTable(_UsualNames, data.Table):
  """TSV, CSV or JSON Lines, as each file's name says."""

  NAMES = ('{split}.tsv', '{split}.csv', '{split}.jsonl')

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(files='', columns=['sentence', 'label'])

  def _Read(self, location: data.Location) -> Iterator[data.Record]:
    as_json = hyperparams.CopyFieldsSubsetTo(self.params, data.JsonLines.Params(), ['columns'])
    tree.StampPaths(as_json, tree.PathOf(self.params))
    for path in self._Paths(location):
      if {'.jsonl', '.json'} & set(path.suffixes):
        yield from as_json.Set(files=str(path)).Instantiate().Records(data.Location(location.split))
      else:
        yield from self._ReadFile(path)


class _Files(_UsualNames):
  """Files that are read one by one."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('files', '', 'A name, a glob or a list; empty for the usual names.')
    return p


class VerticalRecord(data.Record):
  """A sentence whose words are on consecutive lines, from `line`."""

  __slots__ = ()


class Conll(_Files):
  """A word and its tag on each line, and a blank line after each sentence.

  Tabs or else spaces separate the columns. `-DOCSTART-` and `# name = value` lines are skipped.
  """

  NAMES = ('{split}.conll', '{split}.txt')

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('word_column', 0, 'Counted from 0.', validator=_INDEX)
    p.Define('tag_column', -1, 'Counted from 0, or from -1 at the end.', validator=_INDEX)
    return p

  def _Read(self, location: data.Location) -> Iterator[data.Record]:
    for path in self._Paths(location):
      for block in _Blocks(path):
        rows = list(itertools.dropwhile(lambda row: _NOT_A_WORD.match(row[1]), block))
        if rows:
          width = len(_Cells(rows[0][1]))
          pairs = [self._WordAndTag(line, width, f'{path}, line {i}') for i, line in rows]
          fields = tuple(map(' '.join, zip(*pairs, strict=True)))
          yield VerticalRecord(fields, str(path), rows[0][0])

  def _WordAndTag(self, line: str, width: int, place: str) -> list[str]:
    p, cells = self.params, _Cells(line)
    if '\r' in line:
      raise errors.BadValueError(f'{place}, holds a lone CR. Lines must end in LF or CRLF.')
    if len(cells) != width:
      raise errors.BadValueError(
        f"{place}, has {len(cells)} columns, but its sentence's first line has {width}."
      )
    present = range(-len(cells), len(cells))
    columns = [i % len(cells) for i in (p.word_column, p.tag_column) if i in present]
    picked = [cells[i].strip(' ') for i in columns]
    if len(set(columns)) < 2 or not all(picked):
      raise errors.BadValueError(
        f'{place}, is {line!r:.80}, but needs a word in column {p.word_column} and a tag in column '
        f'{p.tag_column}. Mend it, or set {tree.Join(tree.PathOf(p), "tag_column")}.'
      )
    return [re.sub(r'\s', '\N{NO-BREAK SPACE}', cell) for cell in picked]


def _Cells(line: str) -> list[str]:
  line = line.rstrip(' \t')
  return line.split('\t') if '\t' in line else re.findall('[^ ]+', line)


class Paragraphs(_Files):
  """Raw text, in which blank lines end paragraphs.

  By default it is `<split>.txt` if there is a `train.txt`, and otherwise every `*.txt`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'max_lines', 32, 'A longer paragraph counts as several.', validator=checks.POSITIVE_INT
    )
    return p

  def _Patterns(self, location: data.Location) -> list[FilePattern]:
    is_split = self._Matches('train.txt', location)[1]
    return [self.params.files or ('{split}.txt' if is_split else '*.txt')]

  def _Read(self, location: data.Location) -> Iterator[data.Record]:
    for path in self._Paths(location):
      for block in _Blocks(path):
        while rows := list(itertools.islice(block, self.params.max_lines)):
          yield data.Record(('\n'.join(line.strip() for _, line in rows),), str(path), rows[0][0])


def _Blocks(path: pathlib.Path) -> Iterator[Iterator[tuple[int, str]]]:
  """Each run of lines that are not blank, with their numbers."""
  runs = itertools.groupby(enumerate(lines.Read(path), 1), lambda row: bool(row[1].strip()))
  return (rows for is_text, rows in runs if is_text)


class Squad(_Files):
  """JSON in the format of SQuAD 1.1 or 2.0. A record's `line` counts the questions."""

  NAMES = ('{split}.json', '{split}-v1.1.json', '{split}-v2.0.json')

  def _Read(self, location: data.Location) -> Iterator[data.Record]:
    for path in self._Paths(location):
      for number, fields in enumerate(_Questions(_Json(path)), 1):
        yield data.Record(fields, f'the questions of {path}', number)


class _Node:
  """A part of a JSON file that knows its place."""

  def __init__(self, value: _Value, file: str, path: str = '') -> None:
    self._value, self._file, self._path = value, file, path

  def Get(self, key: str, kind: type[_Kind]) -> _Kind:
    found = self._value.get(key) if isinstance(self._value, dict) else None
    if not isinstance(found, kind) or (kind is str and re.search('[\ud800-\udfff]', str(found))):
      keys = ', '.join(self._value) if isinstance(self._value, dict) else ''
      what = {list: 'a list', str: 'text', int: 'a whole number'}[kind]
      raise errors.BadValueError(
        f"{self._file} is not in SQuAD's format: {tree.Join(self._path, key)} must be {what}. The "
        f'keys there are: {keys or "(none)":.300}.'
      )
    return found

  def Each(self, key: str) -> list['_Node']:
    return [
      _Node(item, self._file, f'{tree.Join(self._path, key)}[{i}]')
      for i, item in enumerate(self.Get(key, list))
    ]


def _Json(path: pathlib.Path) -> _Node:
  try:
    with lines.Open(path) as stream:
      return _Node(json.load(stream), str(path))
  except (ValueError, RecursionError, gzip.BadGzipFile, EOFError, zlib.error) as error:
    raise errors.BadValueError(f'{path} is not one whole JSON object in UTF-8: {error}.') from None


def _Questions(root: _Node) -> Iterator[tuple[str, str, str]]:
  for article in root.Each('data'):
    for paragraph in article.Each('paragraphs'):
      passage = paragraph.Get('context', str)
      for each in paragraph.Each('qas'):
        answers = [(x.Get('answer_start', int), x.Get('text', str)) for x in each.Each('answers')]
        yield each.Get('question', str), passage, json.dumps(answers, ensure_ascii=False)
