"""The cache of encoded examples: written once, then memory-mapped.

A store is a folder with `<field>.values` and `<field>.sizes` for each field, and `summary.json`.
The summary is rewritten after each chunk of records, so work that is killed goes on from there.
"""

import collections
import itertools
import json
import os
import pathlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import filelock
import numpy as np

from zoo.core import files, progress
from zoo.core.data.codec import Codec, Dropped, Example, Purpose
from zoo.core.data.corpus import Record

_LAYOUT = '1'
_CHUNK_RECORDS = 20_000
_ORIGIN = '_origin'  # [index into `sources`, line]
_TEXT = 'text'


@attrs.define
class Summary:
  """What a store holds so far. `digest` depends only on the content of the examples."""

  records: int = 0
  complete: bool = False
  digest: str = ''
  dropped: dict[str, int] = attrs.Factory(dict)
  sources: list[str] = attrs.Factory(list)
  dtypes: dict[str, str] = attrs.Factory(dict)
  file_sizes: dict[str, int] = attrs.Factory(dict)


class Store:
  """Random access to the examples of one corpus."""

  def __init__(self, folder: pathlib.Path, summary: Summary) -> None:
    self.summary = summary
    self._sizes = {name: _Map(folder / f'{name}.sizes', 'int32') for name in summary.dtypes}
    self._ends = {name: np.cumsum(sizes, dtype=np.int64) for name, sizes in self._sizes.items()}
    self._values = {
      name: _Map(folder / f'{name}.values', 'uint8' if dtype == _TEXT else dtype)
      for name, dtype in summary.dtypes.items()
    }

  def __len__(self) -> int:
    return len(self._sizes.get(_ORIGIN, ()))

  def __getitem__(self, index: int) -> Example:
    return {name: self._Field(name, index) for name in self._values if name != _ORIGIN}

  def Lengths(self, fields: Sequence[str]) -> np.ndarray:
    """[examples, fields]. With no fields, each example has the one length 1."""
    if not fields:
      return np.ones((len(self), 1), np.int32)
    return np.stack([self._sizes.get(name, np.zeros(0, np.int32)) for name in fields], axis=1)

  def Values(self, field: str) -> np.ndarray:
    """One field of every example, end to end."""
    return self._values[field]

  def Origin(self, index: int) -> Record:
    """The file and line of an example, as a record without fields."""
    source, line = self._Field(_ORIGIN, index)
    return Record((), self.summary.sources[source], int(line))

  def _Field(self, name: str, index: int) -> Any:
    end = self._ends[name][index]
    values = self._values[name][end - self._sizes[name][index] : end]
    return values.tobytes().decode() if self.summary.dtypes[name] == _TEXT else values


def Open(
  key: str, records: Callable[[], Iterator[Record]], codec: Codec, purpose: Purpose
) -> Store:
  """The store of `records`, which `key` identifies. It is built first if need be."""
  folder = (
    files.CacheDir() / 'examples' / files.Digest(_LAYOUT, key, codec.Fingerprint(), purpose.value)
  )
  with files.Writing(folder):
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_suffix('.lock')):
      summary = _Recover(folder)
      if not summary.complete:
        _Fill(folder, summary, itertools.islice(records(), summary.records, None), codec, purpose)
  return Store(folder, summary)


def _Recover(folder: pathlib.Path) -> Summary:
  """Cuts the files back to the last summary, or to nothing if they do not bear it out."""
  try:
    summary = Summary(**json.loads((folder / 'summary.json').read_bytes()))
    if any((folder / name).stat().st_size < size for name, size in summary.file_sizes.items()):
      summary = Summary()
  except (FileNotFoundError, ValueError, TypeError):
    summary = Summary()
  if not summary.complete:
    for path in (*folder.glob('*.values'), *folder.glob('*.sizes')):
      os.truncate(path, summary.file_sizes.get(path.name, 0))
  return summary


def _Fill(
  folder: pathlib.Path, summary: Summary, records: Iterator[Record], codec: Codec, purpose: Purpose
) -> None:
  with progress.Counter('Tokenizing', 'records', summary.records) as counter:
    while not summary.complete:
      chunk = list(itertools.islice(records, _CHUNK_RECORDS))
      columns = collections.defaultdict(list)
      for record, result in zip(chunk, codec.Encode(chunk, purpose) if chunk else (), strict=True):
        if isinstance(result, Dropped):
          summary.dropped[result.reason] = summary.dropped.get(result.reason, 0) + 1
          continue
        if record.source not in summary.sources[-1:]:
          summary.sources.append(record.source)
        for example in result:
          columns[_ORIGIN].append([len(summary.sources) - 1, record.line])
          for name, value in example.items():
            columns[name].append(value)
      for name, column in columns.items():
        _Append(folder, summary, name, column)
      summary.records += len(chunk)
      summary.complete = len(chunk) < _CHUNK_RECORDS
      files.WriteWhole(folder / 'summary.json', json.dumps(attrs.asdict(summary)))
      counter.Add(len(chunk))


def _Append(folder: pathlib.Path, summary: Summary, name: str, column: list[Any]) -> None:
  if isinstance(column[0], str):
    column = [text.encode() for text in column]
    summary.dtypes[name], values = _TEXT, b''.join(column)
  else:
    is_list = isinstance(column[0], list)
    array = (
      np.fromiter(itertools.chain.from_iterable(column), np.int32)
      if is_list
      else np.concatenate(column)
    )
    summary.dtypes[name], values = array.dtype.name, array.tobytes()
  sizes = np.fromiter(map(len, column), np.int32).tobytes()
  if name != _ORIGIN:
    summary.digest = files.Digest(summary.digest, sizes, values)
  for path, content in ((folder / f'{name}.values', values), (folder / f'{name}.sizes', sizes)):
    with path.open('ab') as stream:
      stream.write(content)
      summary.file_sizes[path.name] = stream.tell()
    files.Sync(path)


def _Map(path: pathlib.Path, dtype: str) -> np.ndarray:
  return np.asarray(np.memmap(path, dtype, 'r')) if path.stat().st_size else np.zeros(0, dtype)
