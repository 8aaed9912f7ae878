"""Embeddings that learn from (query, passage) pairs, with in-batch negatives."""

import functools
from collections.abc import Iterable
from typing import Self, cast

import numpy as np
import tensorflow as tf

from zoo.core import base_model, data, errors, hyperparams, metrics
from zoo.core.config import checks
from zoo.core.nested_map import NestedMap
from zoo.tasks.bert import codec, corpora, heads, ranking
from zoo.tasks.bert.embedding import Embedder, EmbedderCodec

_RECALL_AT = (1, 10)
_HIDDEN = -1e9


class RetrieverCodec(EmbedderCodec):
  """Encodes texts to embed, and pairs of a query and a passage to learn from.

  A record to predict is one text. One to learn from is a query and a passage that answers it. The
  batch then has the passages as `other.{ids,paddings}`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'passage_prompt',
      None,
      "A text to put before the passage of a pair, such as 'passage: '; None to use prompt.",
      validator=checks.TEXT,
    )
    return p

  @classmethod
  def _UsualCorpus(cls, is_table: bool) -> hyperparams.Params:
    return corpora.AnyTable.Params().Set(columns=['query', 'passage'])

  def SampleRecords(self) -> list[data.Record]:
    return codec.Samples(
      ('Who runs?', 'A dog is running.'),
      ('What fell?', 'Prices fell.'),
      ('Where do the birds sit?', 'Two birds sit on a wall.'),
      ('Hello!', 'Good morning!'),
    )

  def _Texts(self, record: data.Record) -> Iterable[str]:
    return record.fields

  def _Examples(
    self, record: data.Record, purpose: data.Purpose
  ) -> list[data.Example] | data.Dropped:
    if purpose is data.Purpose.PREDICT:
      return super()._Examples(record, purpose)
    query, passage = codec.Fields(record, ['query', 'passage'])
    if not (query.strip() and passage.strip()):
      if purpose is data.Purpose.TRAIN:
        return data.Dropped('with an empty query or passage')
      raise errors.BadValueError(f'{record.place}, has an empty query or passage. Remove it.')
    prompt = self.prompt if self.params.passage_prompt is None else self.params.passage_prompt
    return [self._Pair(self._Fitted(query), self._FittedAsGiven(prompt + passage))]


class Retriever(Embedder):
  """An embedder that learns to pick each query's passage from those of its batch.

  The loss is that of Henderson et al. (2017): a softmax over scaled cosines.
  """

  codec: RetrieverCodec
  LOSS_IS_MEAN_OVER_ROWS = False

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(codec=RetrieverCodec.Params())
    p.Delete('max_similarity')
    p.Define(
      'scale',
      20.0,
      'The factor on the cosines in the softmax: the inverse of a temperature.',
      validator=checks.POSITIVE,
    )
    p.train.early_stop.metric_history.metric = 'mrr'
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if not self.params.include_prompt and self.params.codec.passage_prompt is not None:
      raise errors.NotSupportedError('task.codec.passage_prompt needs task.include_prompt:True.')

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """[B, D] `embeddings` and, for pairs, `queries` and `passages` as [B, D] of length 1."""
    predictions = NestedMap(embeddings=self.Embed(theta, input_batch))
    if 'other' in input_batch:
      predictions.queries = tf.math.l2_normalize(predictions.embeddings, axis=-1)
      predictions.passages = tf.math.l2_normalize(self.Embed(theta, input_batch.other), axis=-1)
    return predictions

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, tf.Tensor]]:
    """A passage is no negative for a query that the batch pairs it with in any row."""
    cosines = tf.matmul(predictions.queries, predictions.passages, transpose_b=True)  # [B, B]
    rows = tf.range(tf.shape(cosines)[0])
    is_paired = _SameRows(input_batch.ids) @ _SameRows(input_batch.other.ids) > 0
    logits = tf.where(is_paired & (rows[:, None] != rows), _HIDDEN, self.params.scale * cosines)
    return {
      'loss': heads.Mean(-tf.linalg.diag_part(tf.nn.log_softmax(logits))),
      'in_batch_accuracy': heads.Mean(tf.argmax(logits, -1, tf.int32) == rows),
      'truncated': heads.Mean(input_batch.truncated),
    }, {}

  def CreateDecoderMetrics(self) -> dict[str, metrics.BaseMetric]:
    rankings = ranking.Rankings()
    measures = {f'recall_at_{k}': functools.partial(ranking.Ranked.Recall, k=k) for k in _RECALL_AT}
    return {
      'num_samples_in_batch': metrics.AverageMetric(),
      'predictions': rankings,
      'mrr': ranking.MeanOverQueries(rankings, lambda query: query.reciprocal_rank),
      **{name: ranking.MeanOverQueries(rankings, each) for name, each in measures.items()},
    }

  def PostProcessDecodeOut(
    self, decode_out_dict: dict[str, np.ndarray], decode_metrics_dict: dict[str, metrics.BaseMetric]
  ) -> list[tuple[int, str]]:
    out, rankings = decode_out_dict, cast(ranking.Rankings, decode_metrics_dict['predictions'])
    decode_metrics_dict['num_samples_in_batch'].Update(len(out['queries']))
    columns = (out[name] for name in ('example_id', 'text', 'reference', 'queries', 'passages'))
    for number, query, passage, *vectors in zip(*columns, strict=True):
      rankings.Add(int(number), query.decode(), passage.decode(), *vectors)
    return []


def _SameRows(ids: tf.Tensor) -> tf.Tensor:
  """Maps [B, T] ids to [B, B], which is 1 where two rows are equal and 0 elsewhere."""
  return tf.cast(tf.reduce_all(ids[:, None] == ids[None], axis=-1), tf.float32)
