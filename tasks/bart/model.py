"""The task of BART and Marian."""

from typing import Self

from zoo.core import errors, hyperparams
from zoo.core.config import checks
from zoo.core.seq2seq import Seq2SeqTask
from zoo.core.serving.limits import OutputLimit
from zoo.tasks.bart.codec import BartCodec


class BartTask(Seq2SeqTask):
  """An encoder-decoder whose positions may be a table, and whose tokenizers may share their ids."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(name='bart', codec=BartCodec.Params())
    p.Define(
      'source_vocab_size',
      None,
      "The number of rows in the source's own embedding table; None if it shares the target's ids "
      'and table.',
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

  def _OutputLimit(self) -> OutputLimit:
    limit = super()._OutputLimit()
    return limit._replace(most=min(limit.most, self._max_positions or limit.most))
