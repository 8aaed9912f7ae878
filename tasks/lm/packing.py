"""Packing: several documents to a row, so that little of a training batch is padding."""

import bisect
from typing import Self

import numpy as np

from zoo.core import data, hyperparams
from zoo.core.config import checks
from zoo.core.data.batching import Planned
from zoo.tasks.lm.codec import FillRows


class Packing(data.Batching):
  """Best-fit-decreasing packing (Ding et al., 2024), which cuts no example.

  A batch lists its examples row by row, so `FillRows` needs no more rows for it than were planned.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'batch_size',
      2048,
      'The number of tokens in a batch, which has at least one row.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'max_length',
      256,
      'The number of tokens in a row. PackedInput sets this.',
      validator=checks.POSITIVE_INT,
    )
    return p

  def Buckets(self) -> list[tuple[int, int]]:
    p = self.params
    return [(p.max_length, max(1, p.batch_size // p.max_length))]

  def Slots(self, lengths: np.ndarray) -> int:
    rows = FillRows(lengths, self.max_length)
    return len(rows) * max(int(lengths[row].sum()) for row in rows)

  def Plan(self, lengths: np.ndarray) -> list[Planned]:
    ((width, count),), longest = self.Buckets(), lengths.max(axis=1)
    # Examples arrive shuffled, so this order leaves a batch with rows of every kind.
    rows = sorted(_BestFit(longest, width))
    batches = (np.concatenate(rows[i : i + count]) for i in range(0, len(rows), count))
    return [Planned(members, max(width, int(longest[members].max()))) for members in batches]


def _BestFit(lengths: np.ndarray, width: int) -> list[list[int]]:
  """From long to short, puts each example in the fullest row that has room for it."""
  rows: list[list[int]] = []
  unfilled: list[tuple[int, int]] = []  # (room, row), sorted.
  for i in np.argsort(-lengths, kind='stable').tolist():
    length = int(lengths[i])
    place = bisect.bisect_left(unfilled, (length, 0))
    if place < len(unfilled):
      room, row = unfilled.pop(place)
    else:
      room, row = width, len(rows)
      rows.append([])
    rows[row].append(i)
    if room > length:
      bisect.insort(unfilled, (room - length, row))
  return rows


class PackedInput(data.ExampleInput):
  """A training input whose rows are as long as the codec's `row_length`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(batching=Packing.Params())

  def UseCodec(self, codec: data.Codec) -> None:
    super().UseCodec(codec)
    width = codec.row_length  # type: ignore[attr-defined]
    self.batching = self.params.batching.Copy().Set(max_length=width).Instantiate()
