"""Giving each word of a sentence a tag."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Self

import attrs
import numpy as np
import tensorflow as tf

from zoo.core import base_model, codec_task, data, errors, hyperparams, metrics
from zoo.core.codec_task import Prediction
from zoo.core.graph import schema
from zoo.core.nested_map import NestedMap
from zoo.core.nn import token_metrics
from zoo.tasks.bert import codec, corpora, heads, labeled, scoring
from zoo.tasks.bert.task import BertTask, Judgement, JudgeSets

# A no-break space does not end a word.
_WORD = re.compile(r'[^ \t\r\n]+')


class TaggerCodec(labeled.LabeledCodec):
  """Encodes sentences whose words each have a tag.

  A record is words, then their tags, each with spaces between them. A word's first token bears its
  tag: a batch has [B, T] `word_starts`, 1 there, and `labels`. A long sentence is split between
  words, so every word is tagged.
  """

  def ExampleSchema(self) -> schema.Schema:
    return {**super().ExampleSchema(), 'word_starts': codec.PER_TOKEN, 'labels': codec.PER_TOKEN}

  def _Classes(self, record: data.Record) -> Sequence[str]:
    return _WORD.findall(record.fields[-1])

  @classmethod
  def _UsualCorpus(cls, is_table: bool) -> hyperparams.Params:
    return corpora.Conll.Params()

  def SampleRecords(self) -> list[data.Record]:
    first, last = self.labels.names[0], self.labels.names[-1]
    texts = ['Anna sings', 'We met Omar in Lisbon', 'Hello', 'It rains in Oslo']
    return codec.Samples(
      *((x, ' '.join(last if word.istitle() else first for word in x.split())) for x in texts)
    )

  def TagIds(self, record: data.Record) -> list[int]:
    tags = _WORD.findall(record.fields[-1])
    lines = record.word_lines if isinstance(record, corpora.VerticalRecord) else ()
    return [
      self.labels.Id(tag, record._replace(line=line or record.line).place)
      for tag, line in itertools.zip_longest(tags, lines[: len(tags)])
    ]

  def _Examples(self, record: data.Record, purpose: data.Purpose) -> list[data.Example]:
    has_tags = purpose is not data.Purpose.PREDICT
    words = _WORD.findall(codec.Fields(record, ['words', 'tags'] if has_tags else ['words'])[0])
    tags = self.TagIds(record) if has_tags else [0] * len(words)
    if len(tags) != len(words):
      raise errors.BadValueError(f'{record.place}, has {len(words)} words but {len(tags)} tags.')
    room = self._Room(1)
    # With the space, a byte-level tokenizer spells each word as it would within a sentence.
    spelled = self.tokenizer.Encode([f' {word}' for word in words])
    what = 'Words that were longer than an example, and were cut (see task.codec.max_length)'
    data.Note(what, record.place, sum(len(ids) > room for ids in spelled), warn=True)
    pieces = [ids[:room] or [max(self.tokenizer.special.unk, 0)] for ids in spelled]
    return [self._Window(pieces[span], tags[span]) for span in _Runs(pieces, room)]

  def _Window(self, words: list[list[int]], tags: list[int]) -> data.Example:
    framed = self.tokenizer.Frame(list(itertools.chain.from_iterable(words)))
    places = np.cumsum([framed.starts[0], *map(len, words)])[:-1]
    starts, ids = np.zeros([2, len(framed.ids)], np.int32)
    starts[places], ids[places] = 1, tags
    return {
      'ids': framed.ids,
      'segment_ids': framed.segment_ids,
      'word_starts': starts,
      'labels': ids,
    }


def _Runs(words: list[list[int]], room: int) -> Iterator[slice]:
  """Divides the words into runs that each have at most `room` tokens."""
  start = used = 0
  for i, word in enumerate(words):
    if used + len(word) > room:
      yield slice(start, i)
      start, used = i, 0
    used += len(word)
  yield slice(start, len(words))


@attrs.frozen
class _TagReadout(codec_task.Readout):
  """Gives a tag for each word."""

  label_names: Sequence[str]

  def Rows(self, decode_out: dict[str, np.ndarray]) -> list[list[Prediction]]:
    """For each window, a prediction for each word."""
    return [
      [Prediction(self.label_names[word.argmax()], float(word.max())) for word in row[starts > 0]]
      for row, starts in zip(decode_out['probabilities'], decode_out['word_starts'], strict=True)
    ]

  def Combine(self, results: list[list[Prediction]]) -> list[Prediction]:
    """All the tags and their joint probability. The value has the prediction for each word."""
    words = list(itertools.chain.from_iterable(results))
    joint = math.prod(word.score or 0.0 for word in words)
    return [Prediction(' '.join(word.text for word in words), joint, words)]


class Tagger(BertTask):
  """Gives each word one of the tags in `label_names`, and is scored on whole entities."""

  codec: TaggerCodec
  LOSS_IS_MEAN_OVER_ROWS = True
  _MEASURE = 'f1'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(codec=TaggerCodec.Params())
    p.Define('head', heads.LinearHead.Params(), 'The template of the output layer.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    head = self.params.head.Copy().Set(input_dim=self.encoder.dim, output_dim=len(self.label_names))
    self.CreateChild('head', head)

  @property
  def label_names(self) -> list[str]:
    """The name of each class of `Decode`'s `probabilities`."""
    return self.codec.labels.names

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """[B, T, C] `logits`."""
    return NestedMap(logits=self.head.FProp(theta.head, self.Encode(theta, input_batch).hidden))

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, tf.Tensor]]:
    weight = tf.cast(input_batch.word_starts, tf.float32)
    by_class = self.codec.ClassWeights()
    return heads.ClassMetrics(predictions.logits, input_batch.labels, weight, by_class), {}

  def LogitWeights(self, input_batch: NestedMap) -> tf.Tensor:
    return input_batch.word_starts

  def Score(self, theta: NestedMap, input_batch: NestedMap) -> tf.Tensor:
    logits = self.ComputePredictions(theta, input_batch).logits
    each = token_metrics.LabelLogProbs(logits, input_batch.labels)
    return tf.reduce_sum(each * tf.cast(input_batch.word_starts, each.dtype), axis=1)

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """[B, T, C] `probabilities`, which count at the [B, T] `word_starts`."""
    logits = self.ComputePredictions(theta, input_batch).logits
    return {'probabilities': tf.nn.softmax(logits), 'word_starts': input_batch.word_starts}

  def _CreateReadout(self) -> codec_task.Readout:
    return _TagReadout(self.label_names)

  def _CorpusMetrics(self) -> dict[str, metrics.CorpusMetric]:
    return {
      'f1': metrics.CorpusMetric(scoring.EntityF1),
      'precision': metrics.CorpusMetric(scoring.EntityPrecision),
      'recall': metrics.CorpusMetric(scoring.EntityRecall),
    }

  def _Compared(self, reference: str, best: Prediction) -> tuple[list[str], list[str]]:
    wanted = [self.label_names[i] for i in self.codec.TagIds(data.Record((reference,)))]
    return wanted, [word.text for word in best.value]

  def _Judge(self, reference: str, best: Prediction) -> Judgement:
    sides = self._Compared(reference, best)
    wanted, given = (
      {
        (start, stop): kind
        for kind, start, stop in scoring.Entities(scoring.Typed(tags, self.label_names))
      }
      for tags in sides
    )
    pairs = [(wanted.get(span), given.get(span)) for span in sorted(wanted.keys() | given.keys())]
    return JudgeSets(' '.join(sides[0]), pairs)
