"""From records to predict straight to batches, with no cache between."""

from collections.abc import Iterator, Sequence

from zoo.core import errors
from zoo.core.data.codec import CheckedEncode, Codec, Dropped, Example, Purpose
from zoo.core.data.corpus import Record
from zoo.core.nested_map import NestedMap

_BATCH_ROWS = 32


def Chunks(records: Sequence[Record]) -> Iterator[Sequence[Record]]:
  return (records[i : i + _BATCH_ROWS] for i in range(0, len(records), _BATCH_ROWS))


def Encode(codec: Codec, records: Sequence[Record], purpose: Purpose) -> list[list[Example]]:
  """The examples of each record. A blank record has none."""
  filled = [i for i, record in enumerate(records) if not record.is_blank]
  encoded = CheckedEncode(codec, [records[i] for i in filled], purpose) if filled else []
  results: list[list[Example]] = [[] for _ in records]
  for i, examples in zip(filled, encoded, strict=True):
    if isinstance(examples, Dropped):
      raise errors.BadValueError(
        f'{records[i].place}, was dropped ({examples.reason}), but only training may drop records.'
      )
    results[i] = examples
  return results


def Examples(codec: Codec, records: Sequence[Record]) -> list[Example]:
  return [example for each in Encode(codec, records, Purpose.PREDICT) for example in each]


def Batches(codec: Codec, records: Sequence[Record]) -> Iterator[NestedMap]:
  for chunk in Chunks(records):
    if examples := Examples(codec, chunk):
      yield codec.Collate(examples, None)
