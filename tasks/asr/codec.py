"""Recordings and their transcripts as batches."""

import itertools
import os
from collections.abc import Sequence
from typing import Self

import numpy as np

from zoo.core import data, errors, hyperparams
from zoo.core.config import checks
from zoo.core.data import tokenizer as tokenizer_lib
from zoo.core.graph import schema
from zoo.core.nested_map import NestedMap
from zoo.tasks.asr import audio, corpora, scoring, windows

_NO_SAMPLES = np.zeros(0, np.int16)


class SpeechCodec(data.Codec):
  """Encodes recordings and their transcripts.

  A record is a recording, then its transcript. A batch has float32 [B, samples] `waveforms` from -1
  to 1 and their [B] `lengths`, and where there are transcripts `tgt.{ids,labels,paddings}`, the
  `reference` texts, and each recording's `file_name` without its folder.

  A recording to predict gives an example for each window of up to `max_seconds`. That is read only
  when its batch is made, so memory does not grow with the length.
  """

  TARGET_FIELDS = ('labels',)
  # Evaluation cannot drop a recording, so it reads one of up to this many times `max_seconds`.
  _EVAL_ALLOWANCE = 4

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('tokenizer', data.SentencePiece.Params(), 'The tokenizer of the transcripts.')
    p.Define(
      'normalization',
      'basic',
      'How the training transcripts are normalized: basic drops case and punctuation, and none '
      'keeps them.',
      validator=checks.OneOf(tuple(scoring.NORMALIZATIONS)),
    )
    p.Define(
      'sample_rate',
      16000,
      'The sample rate to which all audio is resampled, in hertz.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'max_seconds',
      30.0,
      'The longest recording, in seconds. Training drops longer ones, and predict cuts them at '
      'pauses.',
      validator=checks.That(lambda x: x >= 1, 'at least 1'),
    )
    p.Define(
      'frame_ms',
      40.0,
      "The milliseconds from one of the encoder's outputs to the next. A transcript needs an "
      'output for each token.',
      validator=checks.POSITIVE,
    )
    p.Define(
      'speeds',
      [1.0],
      'Speed perturbation: training plays each batch at one of these speeds.',
      validator=checks.That(
        lambda x: x and all(0.5 <= each <= 2 for each in x), 'a list of numbers from 0.5 to 2'
      ),
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.tokenizer = self._CreateAsset('tokenizer', self.params.tokenizer)

  def ExampleSchema(self) -> schema.Schema:
    # The first field's length counts as an example's tokens, and the longest one picks its bucket.
    return {
      'labels': data.Field(np.int32, [None]),
      'samples': data.Field(np.int16, [None], sample_rate=self.params.sample_rate),
      'reference': data.Field(str),
      'file_name': data.Field(str),
    }

  def BatchSchema(self) -> schema.Schema:
    tokens = data.Field(np.int32, [None], time_axis=None)
    return {
      'waveforms': data.Field(np.float32, [None]),
      'lengths': data.Field(np.int32),
      'tgt.ids': tokens,
      'tgt.labels': tokens,
      'tgt.paddings': data.Field(np.float32, [None], time_axis=None, padding=1),
      'reference': data.Field(str),
      'file_name': data.Field(str),
    }

  def TokenFields(self) -> dict[str, tokenizer_lib.Tokenizer]:
    return {'labels': self.tokenizer}

  def Prepare(self, training: data.TrainingData) -> None:
    self.tokenizer.Prepare(training, lambda record: [self._Transcript(record)])

  def Encode(
    self, records: Sequence[data.Record], purpose: data.Purpose
  ) -> list[list[data.Example] | data.Dropped]:
    if purpose is data.Purpose.PREDICT:
      return [self._Windows(record) for record in records]
    recordings = [audio.OfRecord(record, has_text=True) for record in records]
    transcripts = self.tokenizer.Encode([self._Transcript(record) for record in records])
    rows = zip(records, recordings, transcripts, strict=True)
    return [self._Example(*row, purpose) for row in rows]

  def Collate(self, examples: Sequence[data.Example], rng: np.random.Generator | None) -> NestedMap:
    p = self.params
    # One speed for the whole batch keeps its rows about equally long.
    speed = 1.0 if rng is None else float(rng.choice(p.speeds))
    floats = (self._Samples(each) / np.float32(audio.FULL_SCALE) for each in examples)
    waveforms = [audio.Resample(each, p.sample_rate * speed, p.sample_rate) for each in floats]
    batch = NestedMap(
      waveforms=schema.Stack(waveforms, self.BatchSchema()['waveforms']),
      lengths=np.array([len(each) for each in waveforms], np.int32),
    )
    if 'labels' in examples[0]:
      special = self.tokenizer.special
      batch.tgt = data.Pad([[special.bos, *each['labels']] for each in examples])
      batch.tgt.labels = data.Pad([[*each['labels'], special.eos] for each in examples]).ids
      for key in ('reference', 'file_name'):
        batch[key] = np.array([each[key] for each in examples], object)
    return batch

  def SampleRecords(self) -> list[data.Record]:
    rate = self.params.sample_rate
    seconds = np.arange(rate) / rate
    tones = [np.sin(2 * np.pi * hertz * seconds**2) / 4 for hertz in (300, 500, 700, 900)]
    return [
      data.Record((tone[: rate - i * rate // 10], rate, text), 'sample', i + 1)
      for i, (tone, text) in enumerate(zip(tones, ('yes', 'no', 'go on', 'stop'), strict=True))
    ]

  @property
  def _num_input_columns(self) -> int:
    return 1

  @classmethod
  def _UsualCorpus(cls, is_table: bool) -> hyperparams.Params:
    return corpora.Manifest.Params()

  def _Transcript(self, record: data.Record) -> str:
    return scoring.Normalize(str(record.fields[-1]), self.params.normalization)

  def _Example(
    self, record: data.Record, recording: audio.Recording, labels: list[int], purpose: data.Purpose
  ) -> list[data.Example] | data.Dropped:
    is_training = purpose is data.Purpose.TRAIN
    most = self.params.max_seconds * (1 if is_training else self._EVAL_ALLOWANCE)
    place = f'{record.place}: {recording}' if isinstance(recording, str) else record.place
    samples = _NO_SAMPLES
    try:
      if audio.Seconds(recording, record.place) > most:
        fault = f'longer than {most:g} seconds'
      else:
        samples = audio.AsInt16(audio.Read(recording, self.params.sample_rate, record.place), place)
        fault = self._Fault(samples, labels, is_training)
    except audio.UnreadableError as error:
      fault, place = 'unreadable', str(error)
    if fault:
      fate = 'dropped' if is_training else 'scored as if nothing was heard'
      data.Note(f'Recordings that are {fault}, and are {fate}', place, warn=True)
      if is_training:
        return data.Dropped(fault)
    name = os.path.basename(recording) if isinstance(recording, str) else ''
    reference = str(record.fields[-1])
    return [{'samples': samples, 'labels': labels, 'reference': reference, 'file_name': name}]

  def _Fault(self, samples: np.ndarray, labels: list[int], is_training: bool) -> str:
    """Why a recording cannot be used, or an empty string if it can."""
    p = self.params
    if not len(samples):
      return 'empty'
    if not is_training:
      return ''
    if not labels:
      return 'without a transcript'
    # The last frame may be cut short, and CTC needs a blank between two equal tokens.
    frames = len(samples) / max(p.speeds) / (p.sample_rate * p.frame_ms / 1000) - 1
    repeats = sum(a == b for a, b in itertools.pairwise(labels))
    return 'too short for their transcript' if len(labels) + repeats > frames else ''

  def _Windows(self, record: data.Record) -> list[data.Example]:
    p, recording = self.params, audio.OfRecord(record, has_text=False)
    examples: list[data.Example] = []
    for window in windows.Cut(recording, p.sample_rate, p.max_seconds, record.place):
      # Batching needs only the length of the samples, and this array takes no memory.
      blank = np.broadcast_to(np.int16(0), round((window.end - window.start) * p.sample_rate))
      examples.append({'window': window, 'samples': blank})
    if not examples:
      data.Note('Recordings that are empty', record.place, warn=True)
    return examples

  def _Samples(self, example: data.Example) -> np.ndarray:
    if 'window' not in example:
      return example['samples']
    p, window = self.params, example['window']
    samples = audio.AsInt16(audio.Read(window.part, p.sample_rate, window.place), window.place)
    return samples[: round(p.max_seconds * p.sample_rate)]  # Resampling may round the length up.

  def ParseLine(self, line: str, purpose: data.Purpose) -> tuple[str, ...]:
    """A line is the name of a recording."""
    if purpose is not data.Purpose.PREDICT:
      raise errors.NotSupportedError('A recognizer cannot score given transcripts.')
    return (line.strip(),)
