"""Batching: which examples go together."""

import abc
import math
from typing import NamedTuple, Self

import numpy as np

from zoo.core import errors, hyperparams
from zoo.core.config import checks
from zoo.core.data.codec import Codec


class Planned(NamedTuple):
  """The positions of a batch's examples, and a length that none of them exceeds."""

  members: np.ndarray
  bound: int


class Batching(hyperparams.Configurable):
  """Groups examples of similar length."""

  @abc.abstractmethod
  def Buckets(self) -> list[tuple[int, int]]:
    """Returns (the greatest length, the batch size) of each bucket, from short to long."""

  def UseCodec(self, codec: Codec) -> None:
    """Takes the codec whose examples it will group. By default it needs nothing from that."""

  @property
  def max_length(self) -> int:
    """The greatest length of the last bucket. Training drops longer examples."""
    return self.Buckets()[-1][0]

  def Slots(self, lengths: np.ndarray) -> int:
    """Returns the tokens, padding included, in a batch whose examples have these [B] lengths."""
    return len(lengths) * int(lengths.max())

  def Plan(self, lengths: np.ndarray) -> list[Planned]:
    """Puts each example into one batch.

    Each bucket is sorted by length. Its remainder moves up to the next, so that only the last
    batch is short. An example beyond the last bucket is a batch by itself.

    Args:
      lengths: An [examples, fields] array, with the length of each field that varies.

    Returns:
      For each batch, the indices of its `members`, and a `bound` that none of their lengths
      exceeds.
    """
    buckets, longest = self.Buckets(), lengths.max(axis=1)
    bucket_of = np.searchsorted([bound for bound, _ in buckets], longest)
    top = bucket_of[bucket_of < len(buckets)].max(initial=-1)
    plan: list[Planned] = []
    members = np.zeros(0, np.int64)
    for i, (bound, rows) in enumerate(buckets[: top + 1]):
      members = np.concatenate([members, np.flatnonzero(bucket_of == i)])
      members = members[np.lexsort(lengths[members].T[::-1])]
      whole = len(members) if i == top else len(members) - len(members) % rows
      plan += [Planned(members[start : start + rows], bound) for start in range(0, whole, rows)]
      members = members[whole:]
    too_long = np.flatnonzero(bucket_of == len(buckets))
    return plan + [Planned(np.array([i]), int(longest[i])) for i in too_long]

  def _PlanInOrder(self, lengths: np.ndarray) -> list[Planned]:
    """Cuts the examples, as they come, into even batches that would hold the longest of them."""
    bound, rows = next(each for each in self.Buckets() if each[0] >= lengths.max())
    parts = np.array_split(np.arange(len(lengths)), math.ceil(len(lengths) / rows))
    return [Planned(members, bound) for members in parts]


class TokenBuckets(Batching):
  """THUMT's scheme: buckets that widen geometrically, each with about `batch_size` tokens."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'batch_size',
      2048,
      'The tokens in a batch, or its examples if constant_rows is set.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'max_length',
      256,
      'The greatest length of a training example. Longer ones are dropped.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'mantissa_bits',
      3,
      'How fine the buckets are: each doubling of length has 2 to this power of them.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define(
      'constant_rows', False, 'Gives every batch batch_size examples, whatever their length.'
    )
    p.Define(
      'shard_multiplier',
      1,
      'A factor on the examples in each batch, such as the number of replicas.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'length_multiplier',
      1,
      "A factor on each bucket's greatest length. Its batch size stays the same.",
      validator=checks.POSITIVE_INT,
    )
    return p

  def Buckets(self) -> list[tuple[int, int]]:
    p, bounds, bound = self.params, [], 8
    while bound < p.max_length:
      bounds.append(bound)
      bound += 2 ** max(0, bound.bit_length() - 1 - p.mantissa_bits)
    return [
      (
        bound * p.length_multiplier,
        p.shard_multiplier * (p.batch_size if p.constant_rows else max(1, p.batch_size // bound)),
      )
      for bound in [*bounds, p.max_length]
    ]


class Buckets(Batching):
  """Lingvo's scheme: explicit bounds and numbers of rows."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'bucket_upper_bound',
      [2560],
      'The greatest length of each bucket, in rising order.',
      validator=checks.That(lambda x: x and list(x) == sorted(set(x)), 'a rising list'),
    )
    p.Define(
      'bucket_batch_limit',
      [8],
      'The number of examples in a batch, for each bucket.',
      validator=checks.That(lambda x: min(x) > 0, 'a list of numbers above 0'),
    )
    return p

  def Buckets(self) -> list[tuple[int, int]]:
    p = self.params
    if len(p.bucket_upper_bound) != len(p.bucket_batch_limit):
      raise errors.BadValueError('bucket_upper_bound and bucket_batch_limit need as many items.')
    return list(zip(p.bucket_upper_bound, p.bucket_batch_limit, strict=True))


class FixedBatches(Batching):
  """The same number of rows in every batch."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('batch_size', 32, 'The number of examples in a batch.', validator=checks.POSITIVE_INT)
    p.Define(
      'max_length',
      4096,
      'The greatest length of a training example. Longer ones are dropped.',
      validator=checks.POSITIVE_INT,
    )
    return p

  def Buckets(self) -> list[tuple[int, int]]:
    return [(self.params.max_length, self.params.batch_size)]
