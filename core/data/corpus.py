"""Corpora: where records come from."""

import abc
import glob
import hashlib
import itertools
import os
import pathlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import numpy.typing as npt

from zoo.core import errors, hyperparams
from zoo.core.config import checks, tree
from zoo.core.data import globs, legacy, lines, messages, notes
from zoo.core.system import cache, files

FilePattern = str | Sequence[str]
BLANK_ROWS = 'Blank rows'


class Record(NamedTuple):
  """One row of a corpus.

  Attributes:
    fields: The inputs, then usually the label or the target.
    source: The file that it is from, for messages.
    line: Its line in that file, counted from 1; 0 if it has none.
  """

  fields: tuple[Any, ...]
  source: str = 'input'
  line: int = 0

  @property
  def place(self) -> str:
    """The record's file and line, for a message."""
    return f'{self.source}, line {self.line}' if self.line else self.source

  @property
  def is_blank(self) -> bool:
    """Whether every field is a string of nothing but white space."""
    return all(isinstance(field, str) and not field.strip() for field in self.fields)


class Location(NamedTuple):
  """Which part of a corpus to read, and the folder that relative names start from."""

  split: str
  data_dir: str = ''


def OneLine(text: str) -> str:
  """Turns each run of white space, CR and U+2028 included, into one space."""
  return ' '.join(text.split())


def _FieldBytes(field: npt.ArrayLike) -> bytes:
  """Differs for any two fields of records that differ."""
  if isinstance(field, np.ndarray) and not field.dtype.hasobject:
    return f'{field.dtype}{field.shape}'.encode() + field.tobytes()
  if isinstance(field, str | bytes):
    return repr(field).encode()
  with np.printoptions(threshold=sys.maxsize, floatmode='unique'):
    return repr(field).encode()


class Download(hyperparams.Configurable):
  """Public files that are fetched into the cache when no data folder is given."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('name', '', "The name of the files' folder in the cache.")
    p.Define('base_url', '', "The URL to which each file's name is appended.")
    p.Define('sha256', {}, 'The SHA-256 checksum of each file, by its name.')
    return p

  def Fetch(self, name: str) -> pathlib.Path:
    """Downloads `name` or `name.gz`, if `sha256` lists it and it is not in the cache.

    Returns:
      The folder in the cache that holds the files.

    Raises:
      errors.NotFoundError: The download failed, or its checksum is wrong.
    """
    import pooch

    p = self.params
    folder = cache.Directory() / 'data' / p.name
    for listed in {name, f'{name}.gz'} & p.sha256.keys():
      url = p.base_url + listed
      try:
        pooch.retrieve(url, f'sha256:{p.sha256[listed]}', listed, folder)
      except (OSError, ValueError) as error:
        raise errors.NotFoundError(
          f'Cannot download {url}: {str(error)[:200]}\nFetch the files yourself, and pass their '
          'folder as --data_dir.'
        ) from None
    return folder


class Corpus(hyperparams.Configurable):
  """A source of records.

  File names are relative to the data folder. They may hold `{split}` and glob patterns, and
  `name.gz` or the name in another letter case stands in for a missing `name`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'weight',
      None,
      "The corpus's share in a mix, relative to the others' weights, among which None counts as 1.",
      validator=checks.POSITIVE,
    )
    p.Define('tag', '', 'A word to put before the first field of each record, such as <BT>.')
    p.Define(
      'download',
      None,
      'A Download, which fetches the files if no data folder is given.',
      validator=checks.TEMPLATE,
    )
    p.Define(
      'encoding',
      'utf-8',
      'The encoding of the text files, as Python names it, such as cp1252 or utf-16.',
      validator=checks.That(lines.IsEncoding, 'the name of a text encoding'),
    )
    p.Define('exclude', [], 'Names or globs of files to leave out when a glob matches them.')
    legacy.Define(p)
    return p

  @abc.abstractmethod
  def _Read(self, location: Location) -> Iterator[Record]:
    """Yields every record of a split, in order. A subclass defines this."""

  def _Patterns(self, location: Location) -> list[FilePattern]:
    """Returns the names or globs of the files that `_Read` reads."""
    return []

  def Records(self, location: Location) -> Iterator[Record]:
    """Yields the records of a split, with the `tag`, and without those that are wholly blank."""
    tag = self.params.tag
    for record in self._Read(location):
      if record.is_blank:
        notes.Note(BLANK_ROWS, record.place)
      elif tag and record.fields[0].strip():
        first, *others = record.fields
        tagged, role = f'{tag} {first}', messages.Role(first)
        yield record._replace(fields=(messages.New(role, tagged) if role else tagged, *others))
      else:
        yield record

  def ReadLines(self, path: pathlib.Path) -> Iterator[str]:
    """Yields the lines of a text file in this corpus's encoding, without their line ends."""
    return lines.Read(path, self.params.encoding, self._Param('encoding'))

  def IsAbsent(self, location: Location) -> bool:
    """Returns whether this corpus is made of files, none of which exists for this split."""
    patterns = self._Patterns(location)
    names = [name for pattern in patterns for name in _Names(pattern)]
    return bool(names) and not any(self._Matches(name, location)[1] for name in names)

  def _Present(self, location: Location) -> list[pathlib.Path] | None:
    """Those of its files or folders that exist; None if it does not declare any."""
    names = [name for pattern in self._Patterns(location) for name in _Names(pattern)]
    return [path for name in names for path in self._Matches(name, location)[1]] if names else None

  def _OnFiles(self, names: list[str]) -> hyperparams.Params | None:
    """The params that read these files, whole, in place of its own; None if it reads no files."""
    return self.params.Copy().Set(files=names) if 'files' in self.params else None

  def _WithoutPlace(self, record: Record, location: Location) -> Record:
    """The record as it would be wherever its data folder is. This decides if it is held out."""
    return record

  def Fingerprint(self, location: Location) -> str:
    """Returns a digest that changes whenever the records of a split may have."""
    return files.Digest(self.params.Copy().Set(weight=None).ToText(), *self._Stamps(location))

  def _Stamps(self, location: Location) -> Iterable[str]:
    """Returns texts that change with the records: by default, digests of the files or records."""
    if patterns := self._Patterns(location):
      return [cache.ContentDigest(self.Find(each, location)) for each in patterns]
    digest = hashlib.sha256()
    for field in itertools.chain.from_iterable(each.fields for each in self._Read(location)):
      digest.update(_FieldBytes(field))
    return [digest.hexdigest()]

  def Find(self, pattern: FilePattern, location: Location) -> list[pathlib.Path]:
    """Returns the files that a pattern stands for.

    Args:
      pattern: A name, a glob or a list of those. Each may hold `{split}`.
      location: The split and the data folder.

    Raises:
      errors.NotFoundError: A name or a glob matches no file.
    """
    found = []
    for name in _Names(pattern):
      wanted, paths = self._Matches(name, location)
      if not paths:
        raise errors.NotFoundError(f'There is no file {wanted}. {self._Advice(location)}')
      found += paths
    return found

  def _Param(self, name: str) -> str:
    """The key by which an override sets one of its params."""
    return tree.Join(tree.PathOf(self.params), name)

  def _Advice(self, location: Location) -> str:
    if not location.data_dir:
      return 'Pass its folder as --data_dir.'
    there = sorted(glob.glob('*', root_dir=location.data_dir))
    advice = f'--data_dir holds: {", ".join(there) or "(nothing)":.200}. Rename your files'
    if 'files' not in self.params:
      return f'{advice}.'
    return f'{advice}, or name them in {self._Param("files")}.'

  def _Matches(self, name: str, location: Location) -> tuple[pathlib.Path, list[pathlib.Path]]:
    name = os.path.expanduser(name.replace('{split}', location.split))
    folder = pathlib.Path(location.data_dir)
    if not location.data_dir and self.params.download is not None:
      folder = self.params.download.Instantiate().Fetch(name)
    for candidate in self._Candidates(name):
      if (folder / candidate).exists():
        return folder / name, [folder / candidate]
      if matches := sorted(glob.glob(candidate, root_dir=folder)):
        return folder / name, [folder / each for each in self._OfSplit(matches, location.split)]
    return folder / name, []

  def _Candidates(self, name: str) -> list[str]:
    """The globs to try for a name, until one matches."""
    exact = [name, f'{name}.gz']
    return exact if self.params.legacy_reading else [*exact, *map(globs.InAnyCase, exact)]

  def _OfSplit(self, matches: list[str], split: str) -> list[str]:
    """Keeps a glob such as `*.csv` from mixing `dev.csv` and `test.csv` into the training data."""
    p = self.params
    allowed = [each for each in matches if not globs.IsExcluded(each, _Names(p.exclude))]
    kept = globs.OfSplit(allowed, split)
    for name in sorted(set(matches) - set(kept)):
      notes.Note('Files that the glob matches, but that are left out', name)
    if len(kept) > 1 and split not in globs.HELD_OUT_NAMES:
      param = self._Param('exclude')
      for name in filter(globs.LooksHeldOut, kept):
        what = f'Files named like Dev or Test data that are read too, unless {param} names them'
        notes.Count(what, name, warn=True)
    return kept


def _Names(pattern: FilePattern) -> Sequence[str]:
  return [os.fspath(pattern)] if isinstance(pattern, str | os.PathLike) else pattern


class AlignedText(Corpus):
  """One text file for each field, with one line for each example."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'files',
      ['{split}.src', '{split}.tgt'],
      'For each field, a file name, a glob or a list of those. A name with {n} stands for one '
      'field for each of n = 0, 1, and so on.',
      validator=checks.That(
        lambda names: isinstance(names, list | tuple) and names, 'a list of file names'
      ),
    )
    return p

  def _Patterns(self, location: Location) -> list[FilePattern]:
    patterns: list[FilePattern] = []
    for pattern in self.params.files:
      if isinstance(pattern, str) and '{n}' in pattern:
        names = (pattern.replace('{n}', str(n)) for n in itertools.count())
        patterns += [
          next(names),
          *itertools.takewhile(lambda x: self._Matches(x, location)[1], names),
        ]
      else:
        patterns.append(pattern)
    return patterns

  def _OnFiles(self, names: list[str]) -> hyperparams.Params | None:
    if len(names) < min(len(self.params.files), 2):
      raise errors.BadValueError(
        'This model reads a file for each field, such as test.src and test.tgt, or else one table. '
        f'Only {names[0]} was given.'
      )
    return super()._OnFiles(names)

  def _Read(self, location: Location) -> Iterator[Record]:
    sides = [self.Find(pattern, location) for pattern in self._Patterns(location)]
    if len({len(paths) for paths in sides}) > 1:
      counts = ' and '.join(str(len(paths)) for paths in sides)
      raise errors.BadValueError(
        f'{self.params.files} match {counts} files. Each field needs as many.'
      )
    for paths in self._Paired(sides):
      name, number = str(paths[0]), 0
      for number, row in enumerate(itertools.zip_longest(*map(self.ReadLines, paths)), 1):
        if None not in row:
          yield Record(row, name, number)
        elif any(field and field.strip() for field in row):
          raise _UnequalLengths(paths, [sum(1 for _ in self.ReadLines(x)) for x in paths])
      for path in paths[1:] if number else paths:
        notes.Count('Read beside those' if number else 'Empty files', str(path), number)

  def _Paired(self, sides: list[list[pathlib.Path]]) -> list[tuple[pathlib.Path, ...]]:
    """Pairs the files of globs by what their names share, and those of lists by their order."""
    in_order = list(zip(*sides, strict=True))
    if len(in_order) == 1 or not all(isinstance(each, str) for each in self.params.files):
      return in_order
    by_name = globs.PairedByName(sides)
    if by_name == in_order or (by_name and not self.params.legacy_reading):
      return by_name
    what = 'Files that are paired in sorted order, though their names differ. Rename or list them'
    for paths in in_order:
      notes.Note(what, ' with '.join(map(str, paths)), warn=True)
    return in_order


def _UnequalLengths(paths: Sequence[pathlib.Path], counts: list[int]) -> errors.BadValueError:
  other = next(i for i, count in enumerate(counts) if count != counts[0])
  return errors.BadValueError(
    f'{paths[0]} has {counts[0]:,} lines but {paths[other]} has {counts[other]:,}. Parallel files '
    'need one line for each example.'
  )
