"""Assets: what a model needs beside its weights, such as a vocabulary."""

import itertools
import pathlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, NamedTuple, Self

from zoo.core import errors, hyperparams
from zoo.core.config import tree
from zoo.core.data.corpus import Record
from zoo.core.system import cache, files


class TrainingData(NamedTuple):
  """The data that assets are learned from.

  Attributes:
    records: Returns an iterator over the training records.
    data_dir: The data folder.
    key: A digest that changes whenever the records or their use may have.
    held_out: Returns an iterator over the records of the training files that serve as Dev.
  """

  records: Callable[[], Iterator[Record]]
  data_dir: str
  key: str
  held_out: Callable[[], Iterator[Record]] = lambda: iter(())


class Asset(hyperparams.Configurable):
  """A small file that is given, or learned from the training data, and then kept in the logdir."""

  SUFFIX: ClassVar[str] = ''

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'name',
      '',
      "The name of the asset's file in the logdir, without its suffix. Its codec sets this.",
    )
    p.Define(
      'path',
      '',
      'A file to use, in the data folder or elsewhere; empty to learn one from the training data.',
    )
    p.Define(
      'assets_dir', '', 'The folder in the logdir where the asset is kept. The trainer sets this.'
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self._kept = pathlib.Path(p.assets_dir, p.name + self.SUFFIX) if p.assets_dir else None
    self._file: pathlib.Path | None = None
    self._content: bytes | None = None
    if self._kept and self._kept.exists():
      self._Use(self._kept)
    elif p.path and self._Given('').is_file():
      self._Use(self._Given(''))

  @property
  def is_ready(self) -> bool:
    """Whether the content has been read or learned yet."""
    return self._content is not None

  @property
  def content(self) -> bytes:
    """The bytes of the file. Until it `is_ready`, reading this raises `errors.NotFoundError`."""
    if self._content is None:
      missing = self.params.path or self._kept or self.params.name
      raise errors.NotFoundError(
        f'There is no {missing}. Training makes it and keeps it in the logdir.'
      )
    return self._content

  @property
  def description(self) -> str:
    """What to call the asset in a message: its file, or else its name."""
    return str(self._file or self.params.name)

  def Prepare(self, training: TrainingData, pick: Callable[[Record], Iterable[Any]]) -> None:
    """Reads the given file or learns one, and keeps it in the logdir, unless it is there already.

    Args:
      training: The data to learn from.
      pick: Maps a record to the values to learn from, such as its target texts.

    Raises:
      errors.NotFoundError: `params.path` names no file.
      errors.BadValueError: The content cannot be used, or differs from what the run began with.
    """
    is_kept = self._kept is not None and self._kept.exists()
    given = self._Given(training.data_dir) if self.params.path else None
    if is_kept:
      if given and given.is_file() and given.read_bytes() != self.content:
        raise errors.BadValueError(
          f'{given} differs from the vocabulary that this run began with, {self._kept}. Use a new '
          '--logdir.'
        )
      return
    if given is None:

      def Learn() -> bytes:
        return self._Learn(itertools.chain.from_iterable(map(pick, training.records())))

      key = files.Digest(training.key, self.params.name)
      self._content = cache.Remembered('assets', key, Learn)
    elif given.is_file():
      self._Use(given)
    else:
      raise errors.NotFoundError(
        f'There is no file {given}. Check {tree.PathOf(self.params)}.path.'
      )
    self.Check()
    if self._kept:
      files.WriteWhole(self._kept, self.content)

  def Check(self) -> None:
    """Raises an `errors.UserError` if the content cannot be used. A subclass may define this."""

  def _Learn(self, values: Iterable[Any]) -> bytes:
    """Returns the content of the file, learned from the values that `Prepare` picked."""
    raise errors.BadValueError(
      f'{type(self).__name__} cannot be learned: set {tree.PathOf(self.params)}.path.'
    )

  def _Given(self, data_dir: str) -> pathlib.Path:
    return files.InDataDirOrElsewhere(self.params.path, data_dir)

  def _Use(self, path: pathlib.Path) -> None:
    self._file, self._content = path, path.read_bytes()


class Count(Asset):
  """A number that the first training record decides, such as how many texts each has."""

  SUFFIX = '.txt'

  @property
  def value(self) -> int | None:
    """The number; None until the data has been seen."""
    return int(self.content) if self.is_ready else None

  def _Learn(self, values: Iterable[int]) -> bytes:
    return b'%d\n' % next(iter(values), 1)
