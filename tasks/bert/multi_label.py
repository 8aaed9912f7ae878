"""Giving a text, or a pair of texts, any number of labels."""

import contextlib
import json
import re
from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np
import tensorflow as tf

from zoo.core import base_model, codec_task, data, errors, hyperparams, metrics
from zoo.core.codec_task import Prediction
from zoo.core.config import checks, literals
from zoo.core.graph import schema
from zoo.core.nested_map import NestedMap
from zoo.core.system.json_value import Json
from zoo.tasks.bert import codec, corpora, heads, labeled, scoring, sentences
from zoo.tasks.bert.task import Judgement, JudgeSets


class MultiLabelCodec(sentences._SentenceCodec, labeled.LabeledCodec):
  """Encodes texts that have any number of labels.

  A record's last field lists its labels. A batch has [B, C] zeros and ones as `labels`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'separators',
      ',;|',
      "The characters that separate labels, except in a list such as ['a', 'b'].",
      validator=checks.That(lambda x: isinstance(x, str) and x, 'one or more characters'),
    )
    return p

  def ExampleSchema(self) -> schema.Schema:
    return {**super().ExampleSchema(), 'labels': data.Field(np.int32, [None])}

  def BatchSchema(self) -> schema.Schema:
    return {**super().BatchSchema(), 'labels': data.Field(np.float32, [len(self.labels.names)])}

  def Collate(self, examples: Sequence[data.Example], rng: np.random.Generator | None) -> NestedMap:
    batch = super().Collate(examples, rng)
    if 'labels' in batch:
      batch.labels = np.zeros([len(examples), len(self.labels.names)], np.float32)
      for row, example in zip(batch.labels, examples, strict=True):
        row[np.asarray(example['labels'], int)] = 1
    return batch

  @classmethod
  def _UsualCorpus(cls, is_table: bool) -> hyperparams.Params:
    return corpora.AnyTable.Params().Set(columns=['sentence', 'labels'], allow_lists=True)

  def SampleRecords(self) -> list[data.Record]:
    first, last = self.labels.names[0], self.labels.names[-1]
    answers = map(json.dumps, ([first], [first, last], [], [last]))
    texts = 'A dull film.', 'I loved every minute.', 'No.', 'Such fun!'
    return codec.Samples(*zip(texts, answers, strict=True))

  def _Classes(self, record: data.Record) -> Sequence[str]:
    field = record.fields[-1].strip()
    if field.startswith('[') and field.endswith(']'):
      names = _Listed(field, record.place)
    else:
      names = re.split(f'[{re.escape(self.params.separators)}]', field)
    return list(dict.fromkeys(filter(None, map(data.OneLine, names))))

  def _Label(self, record: data.Record) -> list[int]:
    return sorted({self.labels.Id(name, record.place) for name in self._Classes(record)})


def _Listed(field: str, place: str) -> list[str]:
  """Reads a list as JSON or pandas writes it."""
  with contextlib.suppress(errors.BadValueError):
    items = literals.Parse(field, [''])
    # NumPy prints no commas, and Python would join its strings into one.
    is_numpy = ',' not in field and len(literals.QUOTED.findall(field)) > 1
    if not is_numpy and all(isinstance(each, str | int) for each in items):
      return list(map(str, items))
  raise errors.BadValueError(f"{place}, has {field!r:.60} where a list such as ['a', 'b'] is due.")


@attrs.frozen
class _SetReadout(codec_task.Readout):
  """Gives the labels whose probability reaches a threshold."""

  names: Sequence[str]
  threshold: float

  def Rows(self, decode_out: dict[str, np.ndarray]) -> list[list[Prediction]]:
    """The score is that of the whole set. The value has each label with its probability."""
    rows = []
    for row in decode_out['probabilities']:
      value = dict(zip(self.names, row.tolist(), strict=True))
      joint = float(np.where(row >= self.threshold, row, 1 - row).prod())
      rows.append([Prediction(', '.join(self.Chosen(value)), joint, value)])
    return rows

  def Chosen(self, probabilities: dict[str, float]) -> list[str]:
    return [name for name, each in probabilities.items() if each >= self.threshold]

  def _ClassNames(self) -> Sequence[str]:
    return self.names

  def _Numbers(self, predictions: Sequence[Prediction]) -> np.ndarray:
    return np.array(list(predictions[0].value.values()))

  def _Json(self, best: Prediction) -> Json:
    return self.Chosen(best.value)


class MultiLabelClassifier(sentences._LabelingTask):
  """Gives a text, or a pair of texts, any number of the labels in `label_names`."""

  codec: MultiLabelCodec
  LOSS_IS_MEAN_OVER_ROWS = True
  _MEASURE = 'f1'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(codec=MultiLabelCodec.Params())
    p.decode.Define(
      'threshold',
      0.5,
      'The probability from which a label is predicted.',
      validator=checks.FRACTION,
    )
    return p

  @property
  def label_names(self) -> list[str]:
    """The name of each column of `Decode`'s `probabilities`."""
    return self.codec.labels.names

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, tf.Tensor]]:
    """The sum over the labels. A class's weight counts where a text has it."""
    logits = predictions.logits
    weights = tf.cast(self.codec.ClassWeights(), logits.dtype)
    labels = tf.cast(input_batch.labels, logits.dtype)
    losses = tf.nn.weighted_cross_entropy_with_logits(labels, logits, weights)
    loss = heads.Mean(tf.reduce_sum(losses, axis=1))
    return {'loss': loss, 'truncated': heads.Mean(input_batch.truncated)}, {}

  def Score(self, theta: NestedMap, input_batch: NestedMap) -> tf.Tensor:
    logits = self.ComputePredictions(theta, input_batch).logits
    labels = tf.cast(input_batch.labels, logits.dtype)
    return -tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(labels, logits), axis=1)

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """[B, C] `probabilities`."""
    return {'probabilities': tf.sigmoid(self.ComputePredictions(theta, input_batch).logits)}

  def Serve(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """Also the [B, C] `labels` of the probabilities."""
    out = self.DecodeWithTheta(theta, input_batch)
    return out | {'labels': tf.broadcast_to(self.label_names, tf.shape(out['probabilities']))}

  def _AnswerSettings(self) -> dict[str, Json]:
    return super()._AnswerSettings() | {'threshold': self.params.decode.threshold}

  def _CreateReadout(self) -> _SetReadout:
    return _SetReadout(self.label_names, self.params.decode.threshold)

  def _CorpusMetrics(self) -> dict[str, metrics.CorpusMetric]:
    return {
      'f1': metrics.CorpusMetric(scoring.MicroF1),
      'precision': metrics.CorpusMetric(scoring.MicroPrecision),
      'recall': metrics.CorpusMetric(scoring.MicroRecall),
      'exact_match': metrics.CorpusMetric(scoring.Accuracy),
    }

  def _Compared(self, reference: str, best: Prediction) -> tuple[list[str], list[str]]:
    wanted = [self.label_names[i] for i in self.codec._Label(data.Record((reference,)))]
    return wanted, self._CreateReadout().Chosen(best.value)

  def _Judge(self, reference: str, best: Prediction) -> Judgement:
    wanted, given = self._Compared(reference, best)
    pairs = [(name, name if name in given else None) for name in wanted]
    return JudgeSets(', '.join(wanted), pairs + [(None, x) for x in given if x not in wanted])
