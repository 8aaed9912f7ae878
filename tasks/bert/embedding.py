"""Pooled sentence embeddings."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import base_model, codec_task, data, hyperparams, metrics
from zoo.core.codec_task import Prediction, readout
from zoo.core.config import checks
from zoo.core.graph import kernels, schema
from zoo.core.nested_map import NestedMap
from zoo.core.serving import litert_form, signatures
from zoo.tasks.bert import codec, corpora, heads, numeric_labels, pooling, serving
from zoo.tasks.bert.task import BertTask, Judgement

_POOLINGS = (*pooling.MODES, 'pooler')


def _AsList(modes: str | Sequence[str]) -> list[str]:
  return list(modes) if isinstance(modes, list | tuple) else [str(modes)]


class EmbedderCodec(codec.BertCodec):
  """Encodes texts to embed, and scored pairs of texts to learn from.

  A record to predict is one text. One to learn from is two texts and their similarity. The batch
  then also has `other.{ids,paddings}`, and [B] floats as `labels`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'prompt',
      '',
      "A text to put before every input, such as 'query: '. It is ignored with legacy_reading.",
      validator=checks.TEXT,
    )
    return p

  @property
  def prompt(self) -> str:
    return '' if self.params.legacy_reading else self.params.prompt

  def PromptLength(self) -> int:
    """Counts the tokens of the prompt, with the special tokens that come before it."""
    if not self.prompt:
      return 0
    ids = self._Fitted('')['ids']
    return len(ids) - 1 if ids[-1] in self.tokenizer.special else len(ids)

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

  @classmethod
  def _UsualCorpus(cls, is_table: bool) -> hyperparams.Params:
    return corpora.AnyTable.Params().Set(columns=['sentence1', 'sentence2', 'score'])

  def SampleRecords(self) -> list[data.Record]:
    return codec.Samples(
      ('A dog runs.', 'A dog is running.', '1'),
      ('A dog runs.', 'Prices fell.', '0'),
      ('Two birds sit on a wall.', 'Birds sing.', '0.5'),
      ('Hello!', 'Good morning!', '0.7'),
    )

  def SampleInputs(self) -> list[data.Record]:
    return [each._replace(fields=each.fields[:1]) for each in self.SampleRecords()]

  def _Prepared(self, text: str) -> str:
    """Spaces around a text count, as they do in Sentence Transformers."""
    return text.strip() if self.params.legacy_reading else self.prompt + text

  def _Examples(
    self, record: data.Record, purpose: data.Purpose
  ) -> list[data.Example] | data.Dropped:
    if purpose is data.Purpose.PREDICT:
      return [self._Fitted(*codec.Fields(record, ['text']))]
    texts = codec.Fields(record, ['first text', 'second text', 'similarity'])[:2]
    return [self._Pair(*map(self._Fitted, texts)) | {'labels': numeric_labels.Number(record)}]

  def _Pair(self, first: data.Example, second: data.Example) -> data.Example:
    truncated = max(first['truncated'], second['truncated'])
    return first | {'other_ids': second['ids'], 'truncated': truncated}


class _VectorReadout(readout.VectorReadout):
  """Gives a text's vector, or a pair's cosine."""

  def Rows(self, decode_out: dict[str, np.ndarray]) -> list[list[Prediction]]:
    return super().Rows({'embeddings': decode_out.get('cosines', decode_out['embeddings'])})


class Embedder(BertTask):
  """Maps a text to one vector. As in Sentence-BERT, it learns from the cosines of scored pairs."""

  codec: EmbedderCodec
  LOSS_IS_MEAN_OVER_ROWS = True
  _MEASURE = 'absolute_error'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(codec=EmbedderCodec.Params())
    p.Define(
      'pooling',
      'mean',
      "How the tokens' vectors become one: mean, max, first, last, mean_sqrt_len, weighted_mean "
      "(by position), or pooler for the pooler's output. A list of these concatenates their "
      'vectors.',
      validator=checks.That(
        lambda x: x and all(mode in _POOLINGS for mode in _AsList(x)),
        f'one of {", ".join(_POOLINGS)}, or a list of them',
      ),
    )
    p.Define('include_prompt', True, 'Whether the tokens of codec.prompt count in the pooling.')
    p.Define(
      'after_pooling',
      [],
      'The params of layers that the pooled vector goes through, such as Dense.',
    )
    p.Define('normalize', False, 'Scales each embedding to a length of 1.')
    p.Define(
      'truncate_dim',
      None,
      'Keeps only the first so many values of each embedding, after normalizing; None for all.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'max_similarity',
      1.0,
      'The similarity label that stands for a cosine of 1.',
      validator=checks.POSITIVE,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    dim, stages = self.encoder.dim * len(self.pooling_modes), []
    for stage in self.params.after_pooling:
      stages.append(stage.Copy().Set(input_dim=dim) if 'input_dim' in stage else stage)
      dim = getattr(stage, 'output_dim', dim)
    self.CreateChildren('after_pooling', stages)

  @property
  def pooling_modes(self) -> list[str]:
    return _AsList(self.params.pooling)

  @property
  def uses_pooler(self) -> bool:
    return 'pooler' in self.pooling_modes

  def Embed(self, theta: NestedMap, texts: NestedMap) -> tf.Tensor:
    """Maps [B, T] `ids` and `paddings` to float32 [B, D]."""
    p, encoded = self.params, self.Encode(theta, texts)
    hidden = kernels.Widen(encoded.hidden)
    mask = tf.cast(1 - texts.paddings, hidden.dtype)[..., None]
    if not p.include_prompt:
      mask *= tf.cast(tf.cumsum(mask, axis=1) > self.codec.PromptLength(), mask.dtype)
    parts = [
      kernels.Widen(encoded.pooled) if mode == 'pooler' else pooling.MODES[mode](hidden, mask)
      for mode in self.pooling_modes
    ]
    vectors = tf.concat(parts, axis=-1)
    for i, stage in enumerate(self.after_pooling):
      vectors = kernels.Widen(stage.FProp(theta.after_pooling[i], vectors))
    if p.normalize:
      vectors = tf.math.l2_normalize(vectors, axis=-1)
    return vectors[:, : p.truncate_dim]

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
    return serving.OnTexts(
      self.codec, 1, lambda batch: self.Serve(self.theta, batch), self.codec.prompt
    )

  def _LiteRtForm(self) -> litert_form.LiteRtForm:
    codec = self.codec
    settings = {'prompt': codec.prompt, 'strip': codec.params.legacy_reading}
    return serving.ForLiteRt(codec, [1], lambda batch: self.Serve(self.theta, batch), settings)

  def _CreateReadout(self) -> codec_task.Readout:
    return _VectorReadout()

  def _CorpusMetrics(self) -> dict[str, metrics.CorpusMetric]:
    return numeric_labels.Correlations()

  def _Compared(self, reference: str, best: Prediction) -> tuple[float, float]:
    return numeric_labels.ParseNumber(reference, 'A record'), float(best.value)

  def _Judge(self, reference: str, best: Prediction) -> Judgement:
    similarity, cosine = self._Compared(reference, best)
    return Judgement(reference, abs(similarity / self.params.max_similarity - cosine))
