"""The codec of BART and Marian."""

from collections.abc import Sequence
from typing import Self

from zoo.core import data, hyperparams
from zoo.core.seq2seq import Seq2SeqCodec
from zoo.tasks.bart.tokenizers import MarianTokenizer


class BartCodec(Seq2SeqCodec):
  """Pairs of texts with their white space. Training drops those of more than `max_tokens`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(keep_white_space=True)

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.assets += [each.vocabulary for each in self.assets if isinstance(each, MarianTokenizer)]

  def Encode(
    self, records: Sequence[data.Record], purpose: data.Purpose
  ) -> list[list[data.Example] | data.Dropped]:
    results, limit = super().Encode(records, purpose), self.params.max_tokens
    if purpose is not data.Purpose.TRAIN:
      return results
    return [
      data.Dropped(f'with more than {limit:,} tokens on a side')
      if isinstance(each, list) and max(map(len, each[0].values())) > limit
      else each
      for each in results
    ]
