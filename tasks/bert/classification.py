"""Classifying, or giving a number to, one text or a pair."""

import abc
import functools
import math
import re
from collections.abc import Sequence
from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import (
  base_input_generator,
  base_model,
  codec_task,
  data,
  errors,
  hyperparams,
  metrics,
)
from zoo.core.codec_task import Prediction
from zoo.core.graph import schema
from zoo.core.nested_map import NestedMap
from zoo.core.serving import litert_form, signatures
from zoo.core.system.json_value import Json
from zoo.tasks.bert import (
  class_means,
  codec,
  corpora,
  heads,
  labeled,
  mean_pooling,
  scoring,
  serving,
)
from zoo.tasks.bert.task import BertTask, Judgement

_DECIMAL_COMMA = re.compile(r'[-+]?\d*,\d+([eE][-+]?\d+)?')
_THOUSANDS = re.compile(r'[-+]?[1-9]\d{0,2},\d{3}')
_TEXT_NAMES = {1: ['text'], 2: ['first text', 'second text']}


class _SentenceCodec(codec.BertCodec):
  """A record is one or two texts, then a label."""

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    count = data.Count.Params().Set(assets_dir=self.params.tokenizer.assets_dir)
    self._count = self._CreateAsset('num_texts', count)

  @property
  def num_texts(self) -> int | None:
    """As Train had; None for a model that was trained elsewhere, which takes one or two."""
    return self._count.value

  def Prepare(self, training: data.TrainingData) -> None:
    self._count.Prepare(training, lambda record: [1 if len(record.fields) < 3 else 2])
    super().Prepare(training)

  @classmethod
  def _UsualCorpus(cls, is_table: bool) -> hyperparams.Params:
    return corpora.AnyTable.Params()

  def SampleInputs(self) -> list[data.Record]:
    count = self.num_texts or 1
    return [each._replace(fields=each.fields[:1] * count) for each in self.SampleRecords()]

  def ParseLine(self, line: str, purpose: data.Purpose) -> tuple[str, ...]:
    is_one_text = purpose is data.Purpose.PREDICT and self.num_texts == 1
    return (line,) if is_one_text else tuple(line.split('\t'))

  def _Examples(
    self, record: data.Record, purpose: data.Purpose
  ) -> list[data.Example] | data.Dropped:
    answer = [] if purpose is data.Purpose.PREDICT else ['label']
    count = self.num_texts or (1 if len(record.fields) - len(answer) < 2 else 2)
    texts = codec.Fields(record, _TEXT_NAMES[count] + answer)[:count]
    if purpose is data.Purpose.TRAIN and not all(map(str.strip, texts)):
      return data.Dropped('with an empty text')
    return [self._Fitted(*texts) | ({'labels': self._Label(record)} if answer else {})]

  @abc.abstractmethod
  def _Label(self, record: data.Record) -> list[int] | np.ndarray:
    """The record's last field, as a field of an example."""


class ClassifierCodec(_SentenceCodec, labeled.LabeledCodec):
  """Encodes texts with one label each. A batch has [B] class ids as `labels`."""

  def ExampleSchema(self) -> schema.Schema:
    return {**super().ExampleSchema(), 'labels': codec.INTEGER}

  def _Classes(self, record: data.Record) -> Sequence[str]:
    return [data.OneLine(record.fields[-1])] if record.fields[-1].strip() else []

  def SampleRecords(self) -> list[data.Record]:
    first, last = self.labels.names[0], self.labels.names[-1]
    return codec.Samples(
      ('A dull film.', first), ('I loved every minute.', last), ('No.', first), ('Such fun!', last)
    )

  def _Label(self, record: data.Record) -> list[int]:
    return [self.labels.Id(record.fields[-1], record.place)]


class RegressorCodec(_SentenceCodec):
  """Encodes texts with one number each. A batch has [B] floats as `labels`."""

  def ExampleSchema(self) -> schema.Schema:
    return {**super().ExampleSchema(), 'labels': codec.FLOAT}

  def SampleRecords(self) -> list[data.Record]:
    return codec.Samples(
      ('A dull film.', '1'), ('I loved every minute.', '5'), ('No.', '0.5'), ('Such fun!', '4')
    )

  def _Label(self, record: data.Record) -> np.ndarray:
    return Number(record)


def Number(record: data.Record) -> np.ndarray:
  """The record's last field as one float."""
  return np.array([ParseNumber(record.fields[-1], record.place)], np.float32)


def ParseNumber(field: str, place: str) -> float:
  """Reads a number that has a decimal point or, where it can be nothing else, a decimal comma."""
  text = str(field).strip().replace('\N{MINUS SIGN}', '-')
  if _THOUSANDS.fullmatch(text):
    as_decimal, as_whole = text.replace(',', '.'), text.replace(',', '')
    raise errors.BadValueError(
      f'{place}, has {text!r}, whose comma may mark decimals or thousands. Write {as_decimal} or '
      f'{as_whole}.'
    )
  try:
    value = float(text.replace(',', '.') if _DECIMAL_COMMA.fullmatch(text) else text)
  except ValueError:
    value = math.nan
  if not abs(value) <= float(np.finfo(np.float32).max):
    raise errors.BadValueError(
      f'{place}, has {field!r:.60} where a number such as 3.5 is expected.'
    )
  return value


class _SentenceTask(BertTask):
  """A linear head on the pooler."""

  codec: _SentenceCodec

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('head', heads.LinearHead.Params(), 'The template of the output layer.')
    return p

  def _CreateHead(self, outputs: int) -> None:
    head = self.params.head.Copy().Set(input_dim=self.encoder.dim, output_dim=outputs)
    self.CreateChild('head', head)

  @property
  def uses_pooler(self) -> bool:
    return True

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """[B, C] `logits`."""
    return NestedMap(logits=self.head.FProp(theta.head, self.Encode(theta, input_batch).pooled))

  def TextForm(self) -> signatures.TextForm:
    count = self.codec.num_texts or 1
    return serving.OnTexts(self.codec, count, lambda batch: self.Serve(self.theta, batch))

  def _LiteRtForm(self) -> litert_form.LiteRtForm:
    counts = [self.codec.num_texts] if self.codec.num_texts else [1, 2]
    return serving.ForLiteRt(
      self.codec,
      counts,
      lambda batch: self.DecodeWithTheta(self.theta, batch),
      self._AnswerSettings(),
    )

  def _AnswerSettings(self) -> dict[str, Json]:
    """What the example of a LiteRT export needs to turn the outputs into an answer."""
    return {}


class _LabelingTask(_SentenceTask):
  """A head with an output for each of the codec's labels."""

  _AS_IN_WARM_START = {'mean_pooling': False}

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'mean_pooling',
      False,
      "Gives the pooler the mean of a text's tokens, rather than its first token.",
    )
    p.Define(
      'start_at_class_means',
      False,
      "Starts a new pooler and head from the mean vectors of Train's "
      'classes, rather than at random.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._CreateHead(len(self.label_names))

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """[B, C] `logits`."""
    if not self.params.mean_pooling:
      return super().ComputePredictions(theta, input_batch)
    pooled = self.encoder.pooler.FProp(theta.encoder.pooler, self._TextVectors(theta, input_batch))
    return NestedMap(logits=self.head.FProp(theta.head, pooled))

  def _AnswerSettings(self) -> dict[str, Json]:
    return {'labels': self.label_names}

  def _TextVectors(self, theta: NestedMap, input_batch: NestedMap) -> tf.Tensor:
    """The [B, D] inputs of the pooler."""
    p, hidden = self.params, self.Encode(theta, input_batch).hidden
    if not p.mean_pooling:
      return hidden[:, 0]
    return mean_pooling.Pool(hidden, input_batch.paddings, p.encoder.trunk.input_norm_tpl.epsilon)

  def _StartFromData(self, source: base_input_generator.BaseInputGenerator) -> bool:
    p = self.params
    if not (p.start_at_class_means and isinstance(source, data.ExampleInput)):
      return False
    return class_means.Start(self, source, lambda batch: self._TextVectors(self.theta, batch))


class Classifier(_LabelingTask, codec_task.ClassifyingTask):
  """Gives a text, or a pair of texts, one of the labels in `label_names`."""

  codec: ClassifierCodec
  LOSS_IS_MEAN_OVER_ROWS = True
  _MEASURE = 'accuracy'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(codec=ClassifierCodec.Params())

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, tf.Tensor]]:
    reported = heads.ClassMetrics(
      predictions.logits, input_batch.labels, class_weights=self.codec.ClassWeights()
    )
    return reported | {'truncated': heads.Mean(input_batch.truncated)}, {}

  def _CorpusMetrics(self) -> dict[str, metrics.CorpusMetric]:
    size = len(self.label_names)
    return {
      'accuracy': metrics.CorpusMetric(scoring.Accuracy),
      'f1': metrics.CorpusMetric(functools.partial(scoring.F1, num_classes=size)),
      'matthews': metrics.CorpusMetric(functools.partial(scoring.Matthews, num_classes=size)),
    }

  def _Compared(self, reference: str, best: Prediction) -> tuple[int, int]:
    return self.codec.labels.Id(reference, 'A record'), best.value

  def _Judge(self, reference: str, best: Prediction) -> Judgement:
    wanted = self.label_names[self.codec.labels.Id(reference, 'A record')]
    return Judgement(wanted, float(wanted == best.text), classes=[(wanted, best.text)])


class _NumberReadout(codec_task.Readout):
  """Gives one number."""

  def Rows(self, decode_out: dict[str, np.ndarray]) -> list[list[Prediction]]:
    return [[Prediction(f'{value:.4f}', value=value)] for value in decode_out['values'].tolist()]

  def _Numbers(self, predictions: Sequence[Prediction]) -> np.ndarray:
    return np.array(predictions[0].value)

  def _Json(self, best: Prediction) -> Json:
    return float(best.text)


class Regressor(_SentenceTask):
  """Gives a text, or a pair of texts, a number. Its loss is the squared error."""

  LOSS_IS_MEAN_OVER_ROWS = True
  _MEASURE = 'absolute_error'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(codec=RegressorCodec.Params())

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._CreateHead(1)

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, tf.Tensor]]:
    loss = heads.Mean(tf.square(predictions.logits[:, 0] - input_batch.labels))
    return {'loss': loss, 'truncated': heads.Mean(input_batch.truncated)}, {}

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """[B] `values`."""
    return {'values': self.ComputePredictions(theta, input_batch).logits[:, 0]}

  def _CreateReadout(self) -> codec_task.Readout:
    return _NumberReadout()

  def _CorpusMetrics(self) -> dict[str, metrics.CorpusMetric]:
    return Correlations()

  def _Compared(self, reference: str, best: Prediction) -> tuple[float, float]:
    return ParseNumber(reference, 'A record'), best.value

  def _Judge(self, reference: str, best: Prediction) -> Judgement:
    return Judgement(reference, abs(ParseNumber(reference, 'A record') - best.value))


def Correlations() -> dict[str, metrics.CorpusMetric]:
  return {
    'pearson': metrics.CorpusMetric(scoring.Pearson),
    'spearman': metrics.CorpusMetric(scoring.Spearman),
  }
