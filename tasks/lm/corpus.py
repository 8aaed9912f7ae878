"""Plain text files and chats as records."""

import itertools
import pathlib
from collections.abc import Iterable, Iterator
from typing import Self

from zoo.core import data, errors, hyperparams
from zoo.core.config import checks
from zoo.core.data import messages
from zoo.core.data.corpus import FilePattern
from zoo.core.system.json_value import Json

_Numbered = Iterable[tuple[int, str]]


class Passage(str):
  """A stretch of running text. More may follow it, so it gets no EOS."""


class PlainText(data.Corpus):
  """Text files, read as running text or as one document for each line, paragraph or file."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('files', '{split}.txt', 'The files to read: a name, a glob or a list of those.')
    p.Define(
      'document',
      None,
      "What counts as one document: 'line', 'paragraph' or 'file'; None for running text, which "
      'has no ends.',
      validator=checks.OneOf(('line', 'paragraph', 'file')),
    )
    p.Define(
      'passage_length',
      2048,
      'Running text is cut at the first line end after this many characters.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'span',
      [0.0, 1.0],
      'The [start, end] of the part of each file to read, as fractions of its characters.',
      validator=checks.That(
        lambda span: len(span) == 2 and 0 <= span[0] < span[1] <= 1, 'like [0.0, 0.9]'
      ),
    )
    return p

  def _Patterns(self, location: data.Location) -> list[FilePattern]:
    return [self.params.files]

  def _OnFiles(self, names: list[str]) -> hyperparams.Params:
    return self.params.Copy().Set(files=names, span=[0.0, 1.0])

  def _Read(self, location: data.Location) -> Iterator[data.Record]:
    for path in self.Find(self.params.files, location):
      for group in self._Groups(self._Lines(path)):
        text = ''.join(line for _, line in group)
        field = text.removesuffix('\n') if self.params.document else Passage(text)
        yield data.Record((field,), str(path), group[0][0])

  def _Lines(self, path: pathlib.Path) -> _Numbered:
    """What lies within the span of each line, with its line end."""
    numbered = enumerate((line + '\n' for line in self.ReadLines(path)), 1)
    if list(self.params.span) == [0, 1]:
      yield from numbered
      return
    size = sum(len(line) + 1 for line in self.ReadLines(path))
    start, stop = (int(share * size) for share in self.params.span)
    data.Note('Characters outside the span', str(path), size - (stop - start))
    for number, line in numbered:
      if part := line[max(start, 0) : max(stop, 0)]:
        yield number, part
      start, stop = start - len(line), stop - len(line)

  def _Groups(self, numbered: _Numbered) -> Iterable[list[tuple[int, str]]]:
    match self.params.document:
      case 'line':
        return ([each] for each in numbered)
      case 'paragraph':
        return (list(run) for _, run in itertools.groupby(numbered, lambda x: x[1].isspace()))
      case 'file':
        return filter(None, [list(numbered)])
    return _Passages(numbered, self.params.passage_length)


class Chats(data.JsonLines):
  """JSON Lines whose rows have `messages`, or else `columns`, each a text or a list of messages.

  A row's record has a field for each message. If only the prompt's column is read, as it is to
  predict, a last message by the assistant is left out, like any other answer.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(columns=['prompt', 'answer'])
    p.Define(
      'messages_column',
      'messages',
      'The column that holds a whole chat. If a row has it, `columns` is not read.',
    )
    return p

  def _Fields(self, cells: dict[str, Json], place: str) -> tuple[str, ...]:
    p = self.params
    if cells.get(p.messages_column) is None:
      values = self._Picked(cells, place)
      if not any(isinstance(each, list) for each in values):
        return super()._Fields(cells, place)
      prompt, *answers = values
      turns = self._Turns(prompt, messages.USER, place)
      return sum((self._Turns(each, messages.ASSISTANT, place) for each in answers), turns)
    turns = self._Turns(cells[p.messages_column], None, place)
    is_prompt = len(p.columns) == 1 and p.columns[0] != p.messages_column
    return turns[:-1] if is_prompt and turns[-1].role == messages.ASSISTANT else turns

  def _Turns(self, value: Json, role: str | None, place: str) -> tuple[messages.Message, ...]:
    """A list of messages or, if there is a `role` to give it, a text."""
    if self.params.tag:
      raise errors.NotSupportedError(f'{place} holds messages, which take no {self._Param("tag")}.')
    is_text = role and isinstance(value, str)
    return messages.Parse([{'role': role, 'content': value}] if is_text else value, place)


def _Passages(numbered: _Numbered, length: int) -> Iterator[list[tuple[int, str]]]:
  group: list[tuple[int, str]] = []
  size = 0
  for number, line in numbered:
    if size >= length and not line.isspace():
      yield group
      group, size = [], 0
    group.append((number, line))
    size += len(line)
  if group:
    yield group
