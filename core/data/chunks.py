"""Encoding a corpus a part at a time, so that memory is bounded in bytes."""

import sys
from collections.abc import Iterator, Sequence

import numpy as np
import numpy.typing as npt

from zoo.core import errors
from zoo.core.data import notes
from zoo.core.data.codec import CheckedEncode, Codec, Dropped, Example, Purpose
from zoo.core.data.corpus import Record

MAX_RECORDS = 20_000
MAX_BYTES = 1 << 26
# A record may be the name of a large file, so a few of each chunk are encoded to see their size.
_SAMPLED, _FEW_RECORDS = 8, 32


def Of(records: Iterator[Record]) -> Iterator[list[Record]]:
  """Consecutive records, up to the limit in number or in bytes."""
  chunk, size = [], 0
  for record in records:
    chunk.append(record)
    size += sum(map(_Bytes, record.fields))
    if len(chunk) == MAX_RECORDS or size >= MAX_BYTES:
      yield chunk
      chunk, size = [], 0
  if chunk:
    yield chunk


def Encoded(
  chunk: Sequence[Record], codec: Codec, purpose: Purpose
) -> Iterator[list[tuple[Record, list[Example] | Dropped]]]:
  """Each record with its examples, in parts whose examples take about the limit in bytes."""
  count = max(1, int(MAX_BYTES // max(_BytesPerRecord(chunk, codec, purpose), 1)))
  for start in range(0, len(chunk), count):
    part = chunk[start : start + count]
    yield list(zip(part, CheckedEncode(codec, part, purpose), strict=True))


def _BytesPerRecord(chunk: Sequence[Record], codec: Codec, purpose: Purpose) -> float:
  if len(chunk) <= _FEW_RECORDS:
    return 0
  sampled = [chunk[len(chunk) * i // _SAMPLED] for i in range(_SAMPLED)]
  try:
    with notes.Collecting({}):  # These records are noted when their turn comes.
      results = CheckedEncode(codec, sampled, purpose)
  except errors.UserError:  # Small parts will find the first faulty record, and report that one.
    return MAX_BYTES / _FEW_RECORDS
  examples = [example for each in results if not isinstance(each, Dropped) for example in each]
  return sum(_Bytes(value) for example in examples for value in example.values()) / _SAMPLED


def _Bytes(value: npt.ArrayLike) -> int:
  if isinstance(value, str | bytes):
    return len(value)
  if isinstance(value, np.ndarray):
    return value.nbytes
  if isinstance(value, list | tuple) and value:
    is_nested = isinstance(value[0], list | tuple | np.ndarray | str | bytes)
    return sum(map(_Bytes, value)) if is_nested else 8 * len(value)
  return sys.getsizeof(value)
