"""Pretrained embeddings from users' files."""

import collections
import logging
import pathlib
import re
from collections.abc import Sequence
from typing import Self

import numpy as np

from zoo.core import errors, hyperparams
from zoo.core.config import checks
from zoo.core.data import lines
from zoo.core.system import files

_log = logging.getLogger(__name__)


class WordVectors(hyperparams.Configurable):
  """A `.npy` table with one row for each id, or word2vec or GloVe text, matched by token."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'path',
      '',
      'The file of word vectors, in the data folder or elsewhere.',
      validator=checks.That(bool, 'set'),
    )
    p.Define(
      'trainable',
      True,
      'Whether the embeddings train. False freezes the whole table, and a softmax that is tied to '
      'it.',
    )
    return p

  def Fill(self, table: np.ndarray, pieces: Sequence[str], data_dir: str) -> np.ndarray:
    """Returns the [V, D] `table` with the rows that the file has replaced."""
    path = files.InDataDirOrElsewhere(self.params.path, data_dir)
    rows = (
      _FromArray(path, table.shape)
      if path.suffix == '.npy'
      else _FromText(path, pieces, table.shape[1])
    )
    if not rows:
      raise errors.BadValueError(f'{path} has no vector for any token of the vocabulary.')
    table = table.copy()
    table[list(rows)] = list(rows.values())
    if not np.isfinite(table).all():
      raise errors.BadValueError(f'{path} holds numbers that are not finite.')
    _log.info(
      '%s covers %s of %s tokens (%.1f%%).',
      path,
      f'{len(rows):,}',
      f'{len(table):,}',
      100 * len(rows) / len(table),
    )
    return table


def _FromArray(path: pathlib.Path, shape: tuple[int, ...]) -> dict[int, np.ndarray]:
  try:
    array = np.load(path, mmap_mode='r', allow_pickle=False)
  except (OSError, ValueError, EOFError) as error:
    raise errors.BadValueError(f'Cannot read {path} as an array of numbers: {error}') from None
  if array.shape != shape or array.dtype.kind != 'f':
    raise errors.BadValueError(
      f'{path} is {array.dtype} {array.shape}, but the embeddings are float {shape}.'
    )
  return dict(enumerate(array))


def _FromText(path: pathlib.Path, pieces: Sequence[str], dim: int) -> dict[int, np.ndarray]:
  """A word also fills the SentencePiece token that starts a word and spells it."""
  ids = collections.defaultdict(list)
  for i, piece in enumerate(pieces):
    for spelling in {piece, piece.removeprefix('▁')}:
      ids[spelling].append(i)
  rows: dict[int, np.ndarray] = {}
  for number, line in enumerate(lines.Read(path), 1):
    word, *numbers = re.split('[ \t]+', line.strip(' \t'))
    is_header = number == 1 and word.isdigit() and len(numbers) == 1 and dim > 1
    if not word or (is_header and numbers == [str(dim)]):
      continue
    # GloVe has a few "words" with spaces in them, which no token can match.
    if len(numbers) > dim and not re.fullmatch(r'[-+.\de]*\d', numbers[-dim - 1]):
      continue
    if len(numbers) != dim:
      size = numbers[0] if is_header else len(numbers)
      raise errors.BadValueError(
        f'{path}, line {number}: the vectors have size {size}, but the model needs {dim}.'
      )
    for i in ids.get(word, ()):
      if i not in rows or pieces[i] == word:
        rows[i] = _Vector(numbers, f'{path}, line {number},')
  return rows


def _Vector(numbers: list[str], place: str) -> np.ndarray:
  try:
    return np.array(numbers, np.float32)
  except ValueError as error:
    raise errors.BadValueError(f'{place} is not a word and numbers: {error}.') from None
