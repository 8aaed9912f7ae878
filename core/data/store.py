"""The cache of encoded examples: written once, then memory-mapped.

A store is a folder with `<field>.values` and `<field>.shapes` for each field, and `summary.json`.
The summary is rewritten after each chunk of records, so work that is killed goes on from there.
"""

import collections
import itertools
import json
import os
import pathlib
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from zoo.core import errors
from zoo.core.data import chunks, columns, notes
from zoo.core.data.codec import Codec, Dropped, Example, Purpose
from zoo.core.data.corpus import Record
from zoo.core.graph import schema
from zoo.core.system import cache, files, progress

_ORIGIN = '_origin'  # [index into `sources`, line]
_BLOCK_BYTES = 1 << 22


def _AsNotes(saved: Mapping[str, Mapping[str, Any]]) -> notes.Notes:
  return {what: notes.Tally(**tally) for what, tally in saved.items()}


@attrs.define(on_setattr=attrs.setters.NO_OP)
class Summary:
  """What a store holds so far.

  Attributes:
    sources: The files that the records are from.
    counts: How many records each of them gave.
    read_notes: What the corpus noted.
    encode_notes: What the codec noted.
    kinds: The dtype of each field, or `text`.
    ranks: The number of axes of each field.
    checks: The size and the CRC-32 of each file.
  """

  records: int = 0
  examples: int = 0
  complete: bool = False
  dropped: dict[str, int] = attrs.Factory(dict)
  sources: list[str] = attrs.Factory(list)
  counts: list[int] = attrs.Factory(list)
  read_notes: notes.Notes = attrs.field(factory=dict, converter=_AsNotes)
  encode_notes: notes.Notes = attrs.field(factory=dict, converter=_AsNotes)
  kinds: dict[str, str] = attrs.Factory(dict)
  ranks: dict[str, int] = attrs.Factory(dict)
  checks: dict[str, list[int]] = attrs.Factory(dict)

  def Origin(self, source: int, line: int) -> Record:
    return Record((), self.sources[source], int(line))

  @property
  def digest(self) -> str:
    """Depends only on the content of the examples."""
    return files.Digest(
      repr(sorted(x for x in self.checks.items() if not x[0].startswith(_ORIGIN)))
    )


class Store:
  """Random access to the examples of one corpus."""

  def __init__(self, folder: pathlib.Path, summary: Summary) -> None:
    self.summary = summary
    self._shapes = {
      name: _Map(folder / f'{name}.shapes', 'int32').reshape(summary.examples, rank)
      for name, rank in summary.ranks.items()
    }
    self._starts = {
      name: np.concatenate([[0], np.cumsum(shapes.prod(axis=1, dtype=np.int64))])
      for name, shapes in self._shapes.items()
    }
    self._values = {
      name: _Map(folder / f'{name}.values', 'uint8' if kind == columns.TEXT else kind)
      for name, kind in summary.kinds.items()
    }

  def __len__(self) -> int:
    return self.summary.examples

  def __getitem__(self, index: int) -> Example:
    return {name: self._Field(name, index) for name in self._values if name != _ORIGIN}

  def Lengths(self, time_axes: Mapping[str, int]) -> np.ndarray:
    """[examples, fields]. With no fields, each example has the one length 1."""
    if not (time_axes and len(self)):
      return np.ones((len(self), len(time_axes) or 1), np.int32)
    for name, axis in time_axes.items():
      if self.summary.ranks.get(name, 0) <= axis:
        raise errors.BadValueError(
          f'{name} decides batching, but the examples have no such sequence. Their fields are: '
          f"{', '.join(self.summary.ranks)}. Check the codec's ExampleSchema."
        )
    return np.stack([self._shapes[name][:, axis] for name, axis in time_axes.items()], axis=1)

  def Values(self, field: str) -> np.ndarray:
    """One field of every example, end to end."""
    return self._values[field]

  def Origin(self, index: int) -> Record:
    """The file and line of an example, as a record without fields."""
    return self.summary.Origin(*self._values[_ORIGIN][2 * index : 2 * index + 2])

  def _Field(self, name: str, index: int) -> np.ndarray | str:
    values = self._values[name][self._starts[name][index] : self._starts[name][index + 1]]
    if self.summary.kinds[name] == columns.TEXT:
      return values.tobytes().decode()
    return values if self.summary.ranks[name] == 1 else values.reshape(self._shapes[name][index])


def Open(
  key: str, records: Callable[[], Iterator[Record]], codec: Codec, purpose: Purpose
) -> Store:
  """The store of `records`, which `key` identifies with their code. It is built if need be."""
  with cache.Holding('examples', files.Digest(key, codec.Fingerprint(), purpose.value)) as folder:
    summary = _Recover(folder)
    if not summary.complete:
      _Fill(folder, summary, itertools.islice(records(), summary.records, None), codec, purpose)
    return Store(folder, summary)


def _Recover(folder: pathlib.Path) -> Summary:
  """Cuts the files back to the last summary, or to nothing if they do not bear it out."""
  try:
    summary = Summary(**json.loads((folder / 'summary.json').read_bytes()))
    if not _IsIntact(folder, summary):
      summary = Summary()
  except (FileNotFoundError, ValueError, TypeError):
    summary = Summary()
  if not summary.complete:
    for path in (*folder.glob('*.values'), *folder.glob('*.shapes')):
      if path.name in summary.checks:
        os.truncate(path, summary.checks[path.name][0])
      else:
        path.unlink()  # Another process may have it mapped.
  return summary


def _IsIntact(folder: pathlib.Path, summary: Summary) -> bool:
  """The files are read again only if they were touched since the last check."""

  def Check() -> bytes:
    found = {name: _SizeAndCrc(folder / name, size) for name, (size, _) in summary.checks.items()}
    return b'intact' if found == summary.checks else b'damaged'

  stamps = [files.Stamp(folder / name) for name in ('summary.json', *summary.checks)]
  return cache.Remembered('digests', files.Digest(*stamps), Check) == b'intact'


def _SizeAndCrc(path: pathlib.Path, limit: int) -> list[int]:
  size = crc = 0
  with path.open('rb') as stream:
    while block := stream.read(min(_BLOCK_BYTES, limit - size)):
      size, crc = size + len(block), zlib.crc32(block, crc)
  return [size, crc]


def _Fill(
  folder: pathlib.Path, summary: Summary, records: Iterator[Record], codec: Codec, purpose: Purpose
) -> None:
  def Commit() -> None:
    for name in summary.checks:
      files.Sync(folder / name)
    files.WriteWhole(folder / 'summary.json', json.dumps(attrs.asdict(summary)))

  summary.read_notes = {}  # The corpus is read from its start, even when the work goes on.
  with (
    progress.Counter('Encoding', 'records', summary.records) as counter,
    notes.Collecting(summary.read_notes),
  ):
    for chunk in chunks.Of(records):
      with notes.Collecting(summary.encode_notes):
        for part in chunks.Encoded(chunk, codec, purpose):
          _AppendExamples(folder, summary, part, codec)
          counter.Add(len(part))
      summary.records += len(chunk)
      Commit()
  summary.complete = True
  Commit()


def _AppendExamples(
  folder: pathlib.Path,
  summary: Summary,
  encoded: Sequence[tuple[Record, list[Example] | Dropped]],
  codec: Codec,
) -> None:
  names, by_name = summary.kinds.keys() - {_ORIGIN}, collections.defaultdict(list)
  for record, result in encoded:
    if record.source not in summary.sources[-1:]:
      summary.sources.append(record.source)
      summary.counts.append(0)
    summary.counts[-1] += 1
    if isinstance(result, Dropped):
      summary.dropped[result.reason] = summary.dropped.get(result.reason, 0) + 1
      continue
    for example in result:
      names = names or set(example)
      if example.keys() != names:
        raise errors.BadValueError(
          f'{record.place}, gives an example with the fields {sorted(example)}, but those before '
          f'it have {sorted(names)}. {type(codec).__name__}.Encode must give the same for all.'
        )
      summary.examples += 1
      by_name[_ORIGIN].append([len(summary.sources) - 1, record.line])
      for name, value in example.items():
        by_name[name].append(value)

  def Place(row: int) -> str:
    return summary.Origin(*by_name[_ORIGIN][row]).place

  fields = codec.ExampleSchema()
  for name, values in by_name.items():
    what = f'The field {name} of {type(codec).__name__}'
    try:
      column = columns.Flatten(values, fields.get(name), what)
    except errors.BadValueError:
      for row, value in enumerate(values):
        columns.Flatten([value], fields.get(name), f'{Place(row)}: {what}')
      raise
    _AppendColumn(folder, summary, name, column, what)
    if name in codec.TokenFields():
      _NoteUnknownTokens(codec, name, column, Place)
    elif column.values.dtype.kind == 'f':
      odd = np.isnan(column.values)
      _NoteValues(f'Values in {name} that are NaN', column, odd, Place, warn=True)


def _NoteValues(
  what: str, column: columns.Column, chosen: np.ndarray, place: Callable[[int], str], warn: bool
) -> None:
  """Counts the chosen values of a column. `place` tells where an example is from."""
  if chosen.any():
    first = np.searchsorted(np.cumsum(column.shapes.prod(axis=1)), chosen.argmax(), side='right')
    notes.Note(what, place(int(first)), int(chosen.sum()), warn=warn)


def _NoteUnknownTokens(
  codec: Codec, field: str, column: columns.Column, place: Callable[[int], str]
) -> None:
  special = codec.TokenFields()[field].special
  if special.unk not in (special.pad, special.bos, special.eos):
    is_target = field in codec.TARGET_FIELDS
    what = f'Tokens in {field} that are unknown to the vocabulary'
    cost = ', so the model cannot learn to write them' if is_target else ''
    _NoteValues(what + cost, column, column.values == special.unk, place, warn=is_target)


def _AppendColumn(
  folder: pathlib.Path, summary: Summary, name: str, column: columns.Column, what: str
) -> None:
  kind = summary.kinds.setdefault(name, column.kind)
  rank = summary.ranks.setdefault(name, column.shapes.shape[1])
  if rank != column.shapes.shape[1] or (kind == columns.TEXT) != column.is_text:
    raise errors.BadValueError(f'{what} is not of one type and rank in all examples.')
  values = column.values if column.is_text else schema.Cast(column.values, np.dtype(kind), what)
  for file, array in ((f'{name}.values', values), (f'{name}.shapes', column.shapes)):
    content = array.tobytes()
    with (folder / file).open('ab') as stream:
      stream.write(content)
    size, crc = summary.checks.get(file, (0, 0))
    summary.checks[file] = [size + len(content), zlib.crc32(content, crc)]


def _Map(path: pathlib.Path, dtype: str) -> np.ndarray:
  return np.asarray(np.memmap(path, dtype, 'r')) if path.stat().st_size else np.zeros(0, dtype)
