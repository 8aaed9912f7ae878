"""Recordings and their transcripts as batches, for a model that hears one window at a time."""

import abc
from collections.abc import Sequence
from typing import Self

import numpy as np

from zoo.core import data, hyperparams
from zoo.core.config import checks
from zoo.core.data.corpus import OneLine
from zoo.core.graph import schema
from zoo.core.nested_map import NestedMap
from zoo.tasks.asr import audio, corpora
from zoo.tasks.asr.hub import windows

_SAMPLES = data.Field(np.float32, [None])
_LABELS = data.Field(np.int32, [None])
_MADE_UP_TEXTS = ('ONE', 'ONE TWO', 'TWO TEN', 'NOT ONE')


class WindowCodec(data.Codec):
  """A record is a recording and then, unless it is to be predicted, its transcript.

  A batch has [B, T] `samples` and `samples_paddings`, and the [B, 2] `span` of each row within its
  recording, in seconds. With transcripts it also has `labels`, `labels_paddings` and `reference`.

  A recording to predict gives one example for each of its windows, which is read only when its
  batch is made. One with a transcript must fit in a single window.
  """

  TARGET_FIELDS = ('labels',)

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('tokenizer', None, 'Of the transcripts.', validator=checks.TEMPLATE)
    p.Define('sample_rate', 16000, 'Recordings are resampled to it.', validator=checks.POSITIVE_INT)
    p.Define(
      'max_seconds',
      30.0,
      'The longest window. Longer recordings are cut to predict, and left out of data sets.',
      validator=checks.That(lambda seconds: seconds >= 1, 'at least 1'),
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.tokenizer = self._CreateAsset('tokenizer', self.params.tokenizer)
    self.max_samples = round(self.params.max_seconds * self.params.sample_rate)

  def ExampleSchema(self) -> schema.Schema:
    return {'samples': _SAMPLES, 'labels': _LABELS, 'reference': data.Field(str)}

  def BatchSchema(self) -> schema.Schema:
    return {**super().BatchSchema(), 'span': data.Field(np.float64, [2])}

  def Prepare(self, training: data.TrainingData) -> None:
    self.tokenizer.Prepare(training, lambda record: record.fields[-1:])

  def TokenFields(self) -> dict[str, data.Tokenizer]:
    return {'labels': self.tokenizer}

  def Encode(
    self, records: Sequence[data.Record], purpose: data.Purpose
  ) -> list[list[data.Example] | data.Dropped]:
    if purpose is data.Purpose.PREDICT:
      return [self._Windows(record) for record in records]
    return [self._Transcribed(record, purpose) for record in records]

  def Collate(self, examples: Sequence[data.Example], rng: np.random.Generator | None) -> NestedMap:
    if 'window' in examples[0]:
      spans = [(each['window'].start, each['window'].end) for each in examples]
      examples = [{'samples': self._Read(each['window'])} for each in examples]
    else:
      spans = [(0, len(each['samples']) / self.params.sample_rate) for each in examples]
    return NestedMap(super().Collate(examples, rng), span=np.array(spans, np.float64))

  def SampleRecords(self) -> list[data.Record]:
    rate, rng = self.params.sample_rate, np.random.default_rng(0)
    return [
      data.Record((rng.normal(0, 0.1, rate - 800 * i).astype(np.float32), rate, text), 'sample', i)
      for i, text in enumerate(_MADE_UP_TEXTS, 1)
    ]

  @classmethod
  def _UsualCorpus(cls, is_table: bool) -> hyperparams.Params:
    return corpora.Manifest.Params()

  @abc.abstractmethod
  def _Fits(self, labels: Sequence[int], num_samples: int) -> bool:
    """Whether the model can write these labels for a recording of that length."""

  def _Windows(self, record: data.Record) -> list[data.Example]:
    p, recording = self.params, audio.OfRecord(record, has_text=False)
    cut = windows.Cut(recording, p.sample_rate, p.max_seconds, record.place)
    if not cut:
      data.Note('Recordings that are empty', record.place, warn=True)
    return [{'window': window} for window in cut]

  def _Read(self, window: windows.Window) -> np.ndarray:
    samples = audio.Read(window.part, self.params.sample_rate, window.place)
    return samples[: self.max_samples]  # Resampling may round the length up.

  def _Transcribed(
    self, record: data.Record, purpose: data.Purpose
  ) -> list[data.Example] | data.Dropped:
    p, recording = self.params, audio.OfRecord(record, has_text=True)
    try:
      if audio.Seconds(recording) > p.max_seconds:
        return _LeftOut(f'longer than {p.max_seconds:g} s', record.place, purpose)
      samples = audio.Read(recording, p.sample_rate)[: self.max_samples]
    except audio.UnreadableError as error:
      return _LeftOut('unreadable', f'{record.place}: {error}', purpose)
    if not len(samples):
      return _LeftOut('empty', record.place, purpose)
    text = OneLine(record.fields[-1])
    (labels,) = self.tokenizer.Encode([text])
    if not self._Fits(labels, len(samples)):
      return _LeftOut('paired with too long a transcript', record.place, purpose)
    return [{'samples': samples, 'labels': labels, 'reference': text}]


def _LeftOut(reason: str, place: str, purpose: data.Purpose) -> list[data.Example] | data.Dropped:
  data.Note(f'Recordings that are {reason}, and are left out', place, warn=True)
  return data.Dropped(reason) if purpose is data.Purpose.TRAIN else []
