"""What the importer needs of a checkpoint, whichever program wrote it."""

import abc
import pathlib
import re
from typing import ClassVar, NamedTuple, Self

from zoo.core import hyperparams
from zoo.core.importing.engine import Layout
from zoo.core.importing.source import Source
from zoo.core.seq2seq.model import EncoderDecoder
from zoo.tasks.t5.recipes import Shape
from zoo.tasks.t5.tokenizer import T5Tokenizer

_VOCABULARIES = ('spiece.model', 'sentencepiece.model')


class Slots(NamedTuple):
  """The names under which Adafactor may keep its state for one weight."""

  whole: str
  rows: str
  columns: str
  momentum: str


class Checkpoint(abc.ABC):
  """A T5 in one format."""

  name: str

  @classmethod
  @abc.abstractmethod
  def Find(cls, source: Source) -> Self | None:
    """The checkpoint of this format that `source` holds, if any. It reads no weights."""

  @abc.abstractmethod
  def Shape(self) -> Shape:
    """Raises one error with every option that we do not implement."""

  @abc.abstractmethod
  def Layout(self, model: EncoderDecoder) -> Layout:
    """The mapping for a model of that shape."""

  @abc.abstractmethod
  def Tokenizer(self) -> hyperparams.Params:
    """The tokenizer's params. Their `path` says where it belongs, even if it is not there."""


class TrainingCheckpoint(Checkpoint):
  """A checkpoint that holds Adafactor's state too.

  Attributes:
    SQUARE_ROW_AXIS: Adafactor's `rows` are means over a matrix's longer axis; if the matrix is
      square, over this one.
    folders: Where a vocabulary or a config may be, nearest first.
  """

  SQUARE_ROW_AXIS: ClassVar[int]
  folders: list[pathlib.Path]

  @abc.abstractmethod
  def Step(self) -> int:
    """How many steps it was trained for."""

  @abc.abstractmethod
  def SlotsOf(self, weight: str) -> Slots:
    """Given the weight's name in the checkpoint."""

  def Tokenizer(self) -> hyperparams.Params:
    path = self._Nearby(*_VOCABULARIES) or self.folders[0] / _VOCABULARIES[0]
    return T5Tokenizer.Params().Set(path=str(path.absolute()))

  def _Nearby(self, *names: str) -> pathlib.Path | None:
    paths = (folder / name for folder in self.folders for name in names)
    return next((path for path in paths if path.is_file()), None)


def StepInName(path: pathlib.Path) -> int:
  """The last number in a checkpoint's name, or -1."""
  numbers = re.findall(r'\d+', path.name)
  return int(numbers[-1]) if numbers else -1
