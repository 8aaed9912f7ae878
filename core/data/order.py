"""The order of training examples: any stretch of any epoch, computed directly from a seed."""

from collections.abc import Sequence

import numpy as np

from zoo.core.graph import seeds

_ROUNDS = 6


def Permute(positions: np.ndarray, size: int, *key: int | str) -> np.ndarray:
  """Where a permutation of `range(size)`, chosen by `key`, sends `positions`.

  It is a Feistel network over the next power of 4, applied again to whatever lands outside.
  """
  half = np.uint64(max(1, ((size - 1).bit_length() + 1) // 2))
  mask = (np.uint64(1) << half) - np.uint64(1)
  round_keys = [np.uint64(seeds.Hash(i, *key)) for i in range(_ROUNDS)]
  values = positions.astype(np.uint64)
  pending = np.arange(len(values))
  while len(pending):
    left, right = values[pending] >> half, values[pending] & mask
    for round_key in round_keys:
      left, right = right, left ^ (_Scramble(right + round_key) & mask)
    values[pending] = (left << half) | right
    pending = pending[values[pending] >= size]
  return values.astype(np.int64)


def _Scramble(x: np.ndarray) -> np.ndarray:
  """The finalizer of SplitMix64."""
  x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
  x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
  return x ^ (x >> np.uint64(31))


class Mixture:
  """Epochs over several corpora.

  An epoch has as many examples as all of them together. Without weights each example is in it
  once. With weights, each corpus fills its share from an endless run of its own shuffles.
  """

  def __init__(self, sizes: Sequence[int], shares: Sequence[float | None], seed: int) -> None:
    self._sizes, self._seed = sizes, seed
    self._quotas = list(sizes)
    if any(shares):
      given = [share or 1.0 for share in shares]
      self._quotas = [max(1, round(sum(sizes) * share / sum(given))) for share in given]
    self.epoch_size = sum(self._quotas)

  def Stretch(self, epoch: int, start: int, stop: int) -> np.ndarray:
    """The examples at these positions of an epoch, numbered through all corpora."""
    slots = Permute(np.arange(start, stop), self.epoch_size, self._seed, epoch)
    examples = np.empty_like(slots)
    first_slot = first_example = 0
    for corpus, (size, quota) in enumerate(zip(self._sizes, self._quotas, strict=True)):
      places = np.flatnonzero((slots >= first_slot) & (slots < first_slot + quota))
      laps, within = np.divmod(epoch * quota + slots[places] - first_slot, size)
      if size != quota:
        for lap in np.unique(laps):
          within[laps == lap] = Permute(within[laps == lap], size, self._seed, corpus, int(lap))
      examples[places] = first_example + within
      first_slot, first_example = first_slot + quota, first_example + size
    return examples
