"""Choosing the records of Train that serve as Dev. Records with one first field stay together."""

import collections
import zlib
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from zoo.core.data import messages
from zoo.core.data.corpus import OneLine, Record

IsHeldOut = Callable[[Record], bool]
# A class with fewer examples needs all of them for training.
_ENOUGH_TO_SPARE_ONE = 5
# With more, one example of each small class would take much of Train.
_FEW_CLASSES = 30


def ByHash(fraction: float, most: int) -> IsHeldOut:
  """Holds out each input by chance. It must be asked about the records in their order."""
  held: set[bytes] = set()

  def IsHeld(record: Record) -> bool:
    key = _Key(record)
    if len(held) < most and zlib.crc32(key) < fraction * 2**32:
      held.add(key)
    return key in held

  return IsHeld


def Stratified(
  records: Iterable[Record], classes: Callable[[Record], Sequence[str]], fraction: float, most: int
) -> IsHeldOut:
  """Holds out that share of each class. A record with several counts for the rarest of them."""
  inputs = {zlib.crc32(_Key(record)): sorted(set(classes(record))) for record in records}
  counts = collections.Counter(name for names in inputs.values() for name in names)
  strata = collections.defaultdict(list)
  for key in sorted(inputs):
    strata[min(inputs[key], key=counts.__getitem__, default='')].append(key)
  fraction = min(fraction, most / max(len(inputs), 1))
  held: set[int] = set()
  owed = 0.0  # What rounding has left over from the classes so far.
  for keys in sorted(strata.values()):
    share = fraction * len(keys)
    if len(strata) <= min(_FEW_CLASSES, most):
      count = max(round(share), int(len(keys) >= _ENOUGH_TO_SPARE_ONE))
    else:
      count = min(round(owed + share), len(keys) - 1)
      owed += share - count
    held.update(keys[:count])
  if not held and len(inputs) > 1:
    held.add(max(strata.values(), key=len)[0])
  return lambda record: zlib.crc32(_Key(record)) in held


def _Key(record: Record) -> bytes:
  # Many chats share their system message.
  first = next((x for x in record.fields if messages.Role(x) != messages.SYSTEM), '')
  return OneLine(first).encode() if isinstance(first, str) else np.asarray(first).tobytes()
