"""Batches that hold about the same number of seconds."""

from typing import Self

from zoo.core import data, errors, hyperparams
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
    return p

  def UseCodec(self, codec: data.Codec) -> None:
    rates = [field.sample_rate for field in codec.ExampleSchema().values() if field.sample_rate]
    if not rates:
      raise errors.BadValueError(
        'SecondsBuckets batches recordings, but no field of the codec declares a sample_rate.'
      )
    self._sample_rate = rates[0]

  def Buckets(self) -> list[tuple[int, int]]:
    p, buckets, seconds = self.params, [], _SHORTEST_SECONDS
    while seconds < p.batch_size:
      buckets.append((round(seconds * self._sample_rate), int(p.batch_size / seconds)))
      seconds *= _GROWTH
    return [*buckets, (_LONGEST_SECONDS * self._sample_rate, 1)]
