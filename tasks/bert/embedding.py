"""Pooled sentence embeddings."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import base_model, codec_task, data, hyperparams, metrics
from zoo.core.codec_task import Prediction
from zoo.core.config import checks
from zoo.core.graph import kernels, schema
from zoo.core.nested_map import NestedMap
from zoo.core.serving import signatures
from zoo.tasks.bert import classification, codec, heads, serving
from zoo.tasks.bert.task import BertTask


class EmbedderCodec(codec.BertCodec):
  """A record to predict is one text. One to learn from is two texts and their similarity.

  The batch then also has `other.{ids,paddings}`, and [B] floats as `labels`.
  """

  def ExampleSchema(self) -> schema.Schema:
    return {**super().ExampleSchema(), 'other_ids': codec.PER_TOKEN, 'labels': codec.FLOAT}

  def BatchSchema(self) -> schema.Schema:
    return {
      **super().BatchSchema(),
      'other.ids': codec.PER_TOKEN,
      'other.paddings': schema.PADDINGS,
    }

  @property
  def length_fields(self) -> tuple[str, ...]:
    return ('ids', 'other_ids')

  def Collate(self, examples: Sequence[data.Example], rng: np.random.Generator | None) -> NestedMap:
    batch = super().Collate(examples, rng)
    if 'other_ids' in examples[0]:
      batch.other = data.Pad([each['other_ids'] for each in examples], self.tokenizer.special.pad)
    return batch

  def SampleRecords(self) -> list[data.Record]:
    return codec.Samples(
      ('A dog runs.', 'A dog is running.', '1'),
      ('A dog runs.', 'Prices fell.', '0'),
      ('Two birds sit on a wall.', 'Birds sing.', '0.5'),
      ('Hello!', 'Good morning!', '0.7'),
    )

  def SampleInputs(self) -> list[data.Record]:
    return [each._replace(fields=each.fields[:1]) for each in self.SampleRecords()]

  def _Examples(self, record: data.Record, purpose: data.Purpose) -> list[data.Example]:
    if purpose is data.Purpose.PREDICT:
      return [self._Fitted(*codec.Fields(record, ['text']))]
    texts = codec.Fields(record, ['first text', 'second text', 'similarity'])[:2]
    first, second = map(self._Fitted, texts)
    first['truncated'] = max(first['truncated'], second['truncated'])
    return [first | {'other_ids': second['ids'], 'labels': classification.Number(record)}]


class _VectorReadout(codec_task.Readout):
  """Gives numbers with spaces between them."""

  def Rows(self, decode_out: dict[str, np.ndarray]) -> list[list[Prediction]]:
    """The value is a text's vector, or a pair's cosine."""
    return [
      [Prediction(' '.join(f'{x:.6g}' for x in np.atleast_1d(value)), value=value)]
      for value in decode_out.get('cosines', decode_out['embeddings'])
    ]


class Embedder(BertTask):
  """Maps a text to one vector. As in Sentence-BERT, it learns from the cosines of scored pairs."""

  LOSS_IS_MEAN_OVER_ROWS = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(codec=EmbedderCodec.Params())
    p.Define(
      'pooling',
      'mean',
      "The mean or max over the tokens, the first token's vector, or the pooler's output.",
      validator=checks.OneOf(('mean', 'max', 'first', 'pooler')),
    )
    p.Define('normalize', False, 'Scales each vector to length 1.')
    p.Define(
      'max_similarity', 1.0, 'The label that stands for a cosine of 1.', validator=checks.POSITIVE
    )
    return p

  @property
  def uses_pooler(self) -> bool:
    return self.params.pooling == 'pooler'

  def Embed(self, theta: NestedMap, texts: NestedMap) -> tf.Tensor:
    """Maps [B, T] `ids` and `paddings` to float32 [B, D]."""
    p, encoded = self.params, self.Encode(theta, texts)
    hidden = kernels.Widen(encoded.hidden)
    real = tf.cast(1 - texts.paddings, hidden.dtype)[..., None]
    if p.pooling == 'mean':
      vectors = tf.reduce_sum(hidden * real, axis=1) / tf.reduce_sum(real, axis=1)
    elif p.pooling == 'max':
      vectors = tf.reduce_max(tf.where(real > 0, hidden, hidden.dtype.min), axis=1)
    else:
      vectors = kernels.Widen(encoded.pooled) if self.uses_pooler else hidden[:, 0]
    return tf.math.l2_normalize(vectors, axis=-1) if p.normalize else vectors

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """[B, D] `embeddings` and, for pairs, [B] `cosines`."""
    predictions = NestedMap(embeddings=self.Embed(theta, input_batch))
    if 'other' in input_batch:
      both = tf.stack([predictions.embeddings, self.Embed(theta, input_batch.other)])
      first, second = tf.unstack(tf.math.l2_normalize(both, axis=-1))
      predictions.cosines = tf.reduce_sum(first * second, axis=-1)
    return predictions

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, tf.Tensor]]:
    error = predictions.cosines - input_batch.labels / self.params.max_similarity
    loss = heads.Mean(tf.square(error))
    return {'loss': loss, 'truncated': heads.Mean(input_batch.truncated)}, {}

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    return dict(self.ComputePredictions(theta, input_batch))

  def TextForm(self) -> signatures.TextForm:
    return serving.OnTexts(self.codec, 1, lambda batch: self.Serve(self.theta, batch))

  def _CreateReadout(self) -> codec_task.Readout:
    return _VectorReadout()

  def _CorpusMetrics(self) -> dict[str, metrics.CorpusMetric]:
    return classification.Correlations()

  def _Compared(self, reference: str, best: Prediction) -> tuple[float, float]:
    return float(reference), float(best.value)
