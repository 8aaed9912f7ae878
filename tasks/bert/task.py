"""What BERT's tasks share: the encoder, and the way from decoded windows to metrics."""

import collections
from collections.abc import Sequence
from typing import ClassVar, Generic, NamedTuple, Self, TypeAlias, TypeVar, cast

import numpy as np
import tensorflow as tf

from zoo.core import codec_task, errors, hyperparams, metrics
from zoo.core.codec_task import Prediction
from zoo.core.config import checks
from zoo.core.graph import weights
from zoo.core.nested_map import NestedMap
from zoo.tasks.bert.codec import BertCodec
from zoo.tasks.bert.encoder import BertEncoder

# Finds the names of the variables that a pretrained encoder may lack.
HEAD_VARIABLES = '/(pooler|head|pair_head)/'
_BOOKKEEPING = ('example_id', 'window', 'num_windows', 'line', 'text', 'reference')
_SAMPLE_WIDTH = 100

_Result = TypeVar('_Result')
_Answer: TypeAlias = float | str | Sequence[str]


class Judgement(NamedTuple):
  """How one record was answered.

  Attributes:
    reference: The right answer, spelled as a prediction would be.
    measured: The task's `_MEASURE` of the answer.
    weight: The record's weight in the mean of that.
    classes: As `metrics.ClassScores` takes them.
  """

  reference: str
  measured: float
  weight: float = 1.0
  classes: Sequence[tuple[str | None, str | None]] = ()


class _Records(metrics.BaseMetric, Generic[_Result]):
  """Counts records, and holds the results of each one's windows until all have come."""

  def __init__(self) -> None:
    self._waiting: dict[int, dict[int, _Result]] = collections.defaultdict(dict)
    self._count = 0

  def Add(
    self, example_id: int, window: int, num_windows: int, result: _Result
  ) -> list[_Result] | None:
    """Returns the record's results, in order, if this was the last."""
    first = example_id - window
    self._waiting[first][window] = result
    if len(self._waiting[first]) < num_windows:
      return None
    self._count += 1
    return [each for _, each in sorted(self._waiting.pop(first).items())]

  @property
  def value(self) -> float:
    return self._count


class BertTask(codec_task.CodecTask):
  """An encoder, on which a subclass puts a head."""

  codec: BertCodec
  _NEW_VARIABLES = HEAD_VARIABLES
  _MEASURE: ClassVar[str] = 'exact_match'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'vocab_size',
      None,
      'The number of rows in the token embeddings; None for the size of the tokenizer.',
      validator=checks.POSITIVE_INT,
    )
    return p.Set(
      encoder=BertEncoder.Params(), params_init=weights.WeightInit.TruncatedGaussian(0.02)
    )

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, tokenizer = self.params, self.codec.tokenizer
    positions = getattr(p.encoder.trunk.position_tpl, 'max_positions', p.codec.max_length)
    if p.codec.max_length > positions:
      raise errors.BadValueError(
        f'task.codec.max_length is {p.codec.max_length}, but the model has only {positions} '
        'positions. Lower it.'
      )
    encoder = p.encoder.Copy().Set(vocab_size=tokenizer.TableRows(p.vocab_size))
    self.CreateChild('encoder', encoder if self.uses_pooler else encoder.Set(pooler_tpl=None))

  @property
  def uses_pooler(self) -> bool:
    return False

  def Encode(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """The encoder's outputs for a batch."""
    return self.encoder.FProp(
      theta.encoder, input_batch.ids, input_batch.paddings, input_batch.get('segment_ids')
    )

  def Decode(self, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    carried = {name: input_batch[name] for name in _BOOKKEEPING if name in input_batch}
    return super().Decode(input_batch) | (carried if 'reference' in carried else {})

  def CreateDecoderMetrics(self) -> dict[str, metrics.BaseMetric]:
    ours = {
      'num_records': _Records(),
      'samples': metrics.Samples(),
      'classes': metrics.ClassScores(),
      'predictions': metrics.Predictions(self._MEASURE),
    }
    return super().CreateDecoderMetrics() | ours | self._CorpusMetrics()

  def PostProcessDecodeOut(
    self, decode_out_dict: dict[str, np.ndarray], decode_metrics_dict: dict[str, metrics.BaseMetric]
  ) -> list[tuple[int, str]]:
    measured, results = decode_metrics_dict, self.ReadOut(decode_out_dict)
    measured['num_samples_in_batch'].Update(len(results))
    records = cast(_Records, measured['num_records'])
    columns = [decode_out_dict[name].tolist() for name in _BOOKKEEPING]
    pairs: list[tuple[int, str]] = []
    for result, number, window, count, line, text, reference in zip(results, *columns, strict=True):
      if windows := records.Add(number, window, count, result):
        predictions = self.Combine(windows)
        for name in self._CorpusMetrics():
          measured[name].Update(*self._Compared(reference.decode(), predictions[0]))
        measured['samples'].Update(line, text.decode()[:_SAMPLE_WIDTH], predictions[0].text)
        if {'classes', 'predictions'} <= measured.keys():
          best = predictions[0]
          shown, *figures, classes = self._Judge(reference.decode(), best)
          measured['classes'].Update(classes)
          measured['predictions'].Update(
            number, text.decode(), shown, best.text, best.score, *figures
          )
        pairs.append((line, self.FormatLine(predictions)))
    return pairs

  def _CorpusMetrics(self) -> dict[str, metrics.CorpusMetric]:
    """The metrics over whole records, which are updated with `_Compared`."""
    return {}

  def _Compared(self, reference: str, best: Prediction) -> tuple[_Answer, _Answer]:
    """A record's last field and its best prediction, as the metrics take them."""
    return reference, best.text

  def _Judge(self, reference: str, best: Prediction) -> Judgement:
    return Judgement(reference, float(reference == best.text))


def JudgeSets(reference: str, classes: Sequence[tuple[str | None, str | None]]) -> Judgement:
  """The F1 of a record's labels or entities, weighted so that the mean is the micro F1."""
  total = sum(name is not None for pair in classes for name in pair)
  right = sum(wanted == given for wanted, given in classes)
  return Judgement(reference, 2 * right / total if total else 1.0, total, classes)
