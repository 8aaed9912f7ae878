"""Classifying, or giving a number to, one text or a pair."""

import functools
from collections.abc import Sequence
from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import (
  base_model,
  codec_task,
  data,
  hyperparams,
  metrics,
)
from zoo.core.codec_task import Prediction
from zoo.core.graph import schema
from zoo.core.nested_map import NestedMap
from zoo.core.system.json_value import Json
from zoo.tasks.bert import (
  codec,
  heads,
  labeled,
  numeric_labels,
  scoring,
  sentences,
)
from zoo.tasks.bert.task import Judgement


class ClassifierCodec(sentences._SentenceCodec, labeled.LabeledCodec):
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


class RegressorCodec(sentences._SentenceCodec):
  """Encodes texts with one number each. A batch has [B] floats as `labels`."""

  def ExampleSchema(self) -> schema.Schema:
    return {**super().ExampleSchema(), 'labels': codec.FLOAT}

  def SampleRecords(self) -> list[data.Record]:
    return codec.Samples(
      ('A dull film.', '1'), ('I loved every minute.', '5'), ('No.', '0.5'), ('Such fun!', '4')
    )

  def _Label(self, record: data.Record) -> np.ndarray:
    return numeric_labels.Number(record)


class Classifier(sentences._LabelingTask, codec_task.ClassifyingTask):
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


class Regressor(sentences._SentenceTask):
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
    return numeric_labels.Correlations()

  def _Compared(self, reference: str, best: Prediction) -> tuple[float, float]:
    return numeric_labels.ParseNumber(reference, 'A record'), best.value

  def _Judge(self, reference: str, best: Prediction) -> Judgement:
    return Judgement(reference, abs(numeric_labels.ParseNumber(reference, 'A record') - best.value))
