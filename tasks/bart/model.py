"""The task and the codec of BART and Marian."""

from collections.abc import Sequence
from typing import Self

import tensorflow as tf

from zoo.core import data, errors, hyperparams
from zoo.core.config import checks
from zoo.core.nested_map import NestedMap
from zoo.core.seq2seq import Seq2SeqCodec, Seq2SeqTask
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


class BartTask(Seq2SeqTask):
  """An encoder-decoder whose positions may be a table, and whose tokenizers may share their ids."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(name='bart', codec=BartCodec.Params())
    p.Define(
      'source_vocab_size',
      None,
      "Rows of the source's own table; None if it has the target's ids and table.",
      validator=checks.POSITIVE_INT,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    positions = [each.position_tpl for each in (p.encoder, p.decoder)]
    sizes = [each.max_positions for each in positions if each and 'max_positions' in each]
    self._max_positions = min(sizes, default=None)
    if self._max_positions and p.codec.max_tokens > self._max_positions:
      raise errors.BadValueError(
        f'task.codec.max_tokens is {p.codec.max_tokens:,}, but the model has only '
        f'{self._max_positions:,} positions. For longer sources, set task.codec.cut_sources:True.'
      )

  def ModelParams(self) -> hyperparams.Params:
    model, own = super().ModelParams(), self.params.source_vocab_size
    rows = self.codec.source_tokenizer.TableRows(own or model.target_vocab_size)
    return model.Set(source_vocab_size=rows if own else None)

  def MaxLengths(self, input_batch: NestedMap) -> tf.Tensor:
    limits = super().MaxLengths(input_batch)
    return tf.minimum(limits, self._max_positions) if self._max_positions else limits
