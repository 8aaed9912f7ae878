"""Batches that hold about the same number of seconds."""

from typing import Self

from zoo.core import data, hyperparams
from zoo.core.config import checks

_SHORTEST_SECONDS, _GROWTH = 0.5, 1.1
# The codec drops what is too long, and names it, so no recording should reach this.
_LONGEST_SECONDS = 24 * 3600


class SecondsBuckets(data.Batching):
  """Groups recordings of similar length. One that is longer than a batch goes by itself."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'batch_size',
      30.0,
      'The seconds of audio in a batch, padding included.',
      validator=checks.POSITIVE,
    )
    p.Define(
      'sample_rate',
      16000,
      "The sample rate of the recordings, which must be that of the task's codec.",
      validator=checks.POSITIVE_INT,
    )
    return p

  def Buckets(self) -> list[tuple[int, int]]:
    p, buckets, seconds = self.params, [], _SHORTEST_SECONDS
    while seconds < p.batch_size:
      buckets.append((round(seconds * p.sample_rate), int(p.batch_size / seconds)))
      seconds *= _GROWTH
    return [*buckets, (_LONGEST_SECONDS * p.sample_rate, 1)]
