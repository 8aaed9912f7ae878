"""The files that BERT's tasks read: tables, CoNLL, SQuAD and raw text."""

import functools
import gzip
import itertools
import json
import pathlib
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import ClassVar, Self, TypeAlias, TypeVar

from zoo.core import data, errors, hyperparams
from zoo.core.config import checks, tree
from zoo.core.data import lines
from zoo.core.data.corpus import FilePattern
from zoo.tasks.bert import conll

_Value: TypeAlias = str | float | list['_Value'] | dict[str, '_Value'] | None
_Kind = TypeVar('_Kind', str, int, list)
_INDEX = checks.That(lambda x: isinstance(x, int), 'a whole number')


class _UsualNames(data.Corpus):
  """Files that `files` names or, if it is empty, that have one of the usual names."""

  NAMES: ClassVar[tuple[str, ...]]
  # These come after `NAMES`, and `legacy_reading` does not look for them.
  OTHER_NAMES: ClassVar[tuple[str, ...]] = ()

  def _Patterns(self, location: data.Location) -> list[FilePattern]:
    names = self.NAMES if self.params.legacy_reading else self.NAMES + self.OTHER_NAMES
    present = (name for name in names if self._Matches(name, location)[1])
    return [self.params.files or next(present, self.NAMES[0])]

  def _Paths(self, location: data.Location) -> list[pathlib.Path]:
    [pattern] = self._Patterns(location)
    return self.Find(pattern, location)


class AnyTable(_UsualNames, data.Table):
  """TSV, CSV, Excel or JSON Lines, as each file's name says."""

  NAMES = ('{split}.tsv', '{split}.csv', '{split}.jsonl')
  OTHER_NAMES = ('{split}.xlsx',)

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(files='', columns=['sentence', 'label'])

  def _Read(self, location: data.Location) -> Iterator[data.Record]:
    return self._ReadFiles(self._Paths(location))


class _Files(_UsualNames):
  """Files that are read one by one."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'files',
      '',
      "The files to read: a name, a glob or a list of those; empty for the format's usual names.",
    )
    return p


class VerticalRecord(data.Record):
  """A sentence with a line for each word. `word_lines` has their numbers."""

  word_lines: Sequence[int] = ()


class Conll(_Files):
  """CoNLL files: a word and its tag on each line, and a blank line after each sentence.

  Tabs or else spaces separate the columns. Comments, document marks, a header, and CoNLL-U's
  multiword ranges and empty nodes are skipped. If column 0 numbers the words, they are in column 1.
  """

  NAMES = ('{split}.conll', '{split}.txt')
  OTHER_NAMES = ('{split}.conllu', '*-{split}.conllu', '{split}.iob', '{split}.bio', '{split}.bmes')

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('word_column', 0, 'The column of the words, counted from 0.', validator=_INDEX)
    p.Define(
      'tag_column',
      -1,
      'The column of the tags, counted from 0, or from -1 at the end.',
      validator=_INDEX,
    )
    return p

  def _Read(self, location: data.Location) -> Iterator[data.Record]:
    p = self.params
    for path in self._Paths(location):
      columns = p.word_column, p.tag_column
      if p.legacy_reading:
        sentences = conll.LegacySentences(self.ReadLines(path))
      else:
        file = conll.File(functools.partial(self.ReadLines, path), str(path), columns)
        sentences, columns = file.Sentences(), file.columns
      for rows in sentences:
        width = len(rows[0].cells)
        pairs = [self._WordAndTag(row, columns, width, path) for row in rows]
        fields = tuple(map(' '.join, zip(*pairs, strict=True)))
        record = VerticalRecord(fields, str(path), rows[0].number)
        record.word_lines = [row.number for row in rows]
        yield record

  def _WordAndTag(
    self, row: conll.Row, wanted: tuple[int, int], width: int, path: pathlib.Path
  ) -> list[str]:
    p, line, cells, place = self.params, row.text, row.cells, f'{path}, line {row.number}'
    if '\r' in line:
      raise errors.BadValueError(f'{place}, holds a lone CR. Lines must end in LF or CRLF.')
    if len(cells) != width:
      raise errors.BadValueError(
        f"{place}, has {len(cells)} columns, but its sentence's first line has {width}."
      )
    present = range(-len(cells), len(cells))
    columns = [i % len(cells) for i in wanted if i in present]
    picked = [cells[i].strip(' ') for i in columns]
    if len(set(columns)) < 2 or not all(picked):
      raise errors.BadValueError(
        f'{place}, is {line!r:.80}, but needs a word in column {wanted[0]} and a tag in column '
        f'{wanted[1]}. Mend it, or set {tree.Join(tree.PathOf(p), "tag_column")}.'
      )
    return [re.sub(r'\s', '\N{NO-BREAK SPACE}', cell) for cell in picked]


class Paragraphs(_Files):
  """Raw text, in which blank lines end paragraphs.

  By default it is `<split>.txt` if there is a `train.txt`, and otherwise every `*.txt`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'max_lines',
      32,
      'The most lines in a paragraph. A longer one is split into several.',
      validator=checks.POSITIVE_INT,
    )
    return p

  def _Patterns(self, location: data.Location) -> list[FilePattern]:
    is_split = self._Matches('train.txt', location)[1]
    return [self.params.files or ('{split}.txt' if is_split else '*.txt')]

  def _Read(self, location: data.Location) -> Iterator[data.Record]:
    for path in self._Paths(location):
      for block in conll.Blocks(self.ReadLines(path)):
        while rows := list(itertools.islice(block, self.params.max_lines)):
          yield data.Record(('\n'.join(line.strip() for _, line in rows),), str(path), rows[0][0])


class Squad(_Files):
  """JSON in the format of SQuAD 1.1 or 2.0. A record's `line` counts the questions."""

  NAMES = ('{split}.json', '{split}-v1.1.json', '{split}-v2.0.json')

  def _Read(self, location: data.Location) -> Iterator[data.Record]:
    for path in self._Paths(location):
      for number, fields in enumerate(_Questions(self._Json(path)), 1):
        yield data.Record(fields, f'the questions of {path}', number)

  def _Json(self, path: pathlib.Path) -> '_Node':
    """The file is often one line, which is longer than `ReadLines` allows."""
    encoding = self.params.encoding
    try:
      with lines.Open(path) as stream:
        content = stream.read()
      # Given bytes, the library follows JSON's own rules for UTF-8, UTF-16 and a BOM.
      text = content if encoding == 'utf-8' else content.decode(encoding).removeprefix('\ufeff')
      return _Node(json.loads(text), str(path))
    except UnicodeError:
      raise errors.BadValueError(
        f'{path} is not {encoding.upper()} text. Set '
        f'{tree.Join(tree.PathOf(self.params), "encoding")} to its encoding, such as cp1252, or '
        'name it *.gz if it is gzipped.'
      ) from None
    except (ValueError, RecursionError, gzip.BadGzipFile, EOFError, zlib.error) as error:
      raise errors.BadValueError(f'{path} is not one whole JSON object: {error}.') from None


class _Node:
  """A part of a JSON file that knows its place."""

  def __init__(self, value: _Value, file: str, path: str = '') -> None:
    self._value, self._file, self._path = value, file, path

  @property
  def place(self) -> str:
    return f'{self._file}, {self._path}'

  def Get(self, key: str, kind: type[_Kind]) -> _Kind:
    found = self._value.get(key) if isinstance(self._value, dict) else None
    if kind is int and (whole := re.fullmatch(r'(\d{1,18})(\.0)?', str(found))):
      found = int(whole[1])  # Some programs write "3" or 3.0.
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


def _Questions(root: _Node) -> Iterator[tuple[str, str, str]]:
  for article in root.Each('data'):
    for paragraph in article.Each('paragraphs'):
      passage = paragraph.Get('context', str)
      questions = paragraph.Each('qas')
      if not questions:
        data.Note('Passages that have no questions', paragraph.place)
      for each in questions:
        answers = [(x.Get('answer_start', int), x.Get('text', str)) for x in each.Each('answers')]
        yield each.Get('question', str), passage, json.dumps(answers, ensure_ascii=False)
