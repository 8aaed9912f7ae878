"""Recordings and their transcripts as batches."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from zoo.core import data, errors, hyperparams
from zoo.core.config import checks
from zoo.core.data import tokenizer as tokenizer_lib
from zoo.core.graph import schema
from zoo.core.nested_map import NestedMap
from zoo.tasks.asr import audio, corpora, scoring

FULL_SCALE = 2**15
# Lossy formats overshoot a little. Beyond this, the samples are on another scale.
_LOUDEST = 2.0
_PAUSE_SECONDS = 0.2
_NO_SAMPLES = np.zeros(0, np.int16)


class SpeechCodec(data.Codec):
  """A record is a recording, then its transcript.

  A batch has float32 [B, samples] `waveforms` from -1 to 1 and their [B] `lengths`, and where there
  are transcripts `tgt.{ids,labels,paddings}` and the `reference` texts.
  """

  TARGET_FIELDS = ('labels',)
  # Evaluation cannot drop a recording, so it reads one of up to this many times `max_seconds`.
  _EVAL_ALLOWANCE = 4

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('tokenizer', data.SentencePiece.Params(), 'Of the transcripts.')
    p.Define(
      'normalization',
      'basic',
      'Of the transcripts that are learned: basic drops case and punctuation, and none keeps them.',
      validator=checks.OneOf(tuple(scoring.NORMALIZATIONS)),
    )
    p.Define('sample_rate', 16000, 'What audio is resampled to.', validator=checks.POSITIVE_INT)
    p.Define(
      'max_seconds',
      30.0,
      'Training drops longer recordings, and predict cuts them at pauses.',
      validator=checks.That(lambda x: x >= 1, 'at least 1'),
    )
    p.Define(
      'frame_ms',
      40.0,
      "From one of the encoder's outputs to the next. A transcript needs one for each token.",
      validator=checks.POSITIVE,
    )
    p.Define(
      'speeds',
      [1.0],
      'Training plays each batch at one of these speeds.',
      validator=checks.That(
        lambda x: x and all(0.5 <= each <= 2 for each in x), 'a list of numbers from 0.5 to 2'
      ),
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.tokenizer = self._CreateAsset('tokenizer', self.params.tokenizer)

  def ExampleSchema(self) -> schema.Schema:
    # The labels come first to count as the tokens. The samples, being longer, choose the bucket.
    return {
      'labels': data.Field(np.int32, [None]),
      'samples': data.Field(np.int16, [None], sample_rate=self.params.sample_rate),
      'reference': data.Field(str),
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
    }

  def TokenFields(self) -> dict[str, tokenizer_lib.Tokenizer]:
    return {'labels': self.tokenizer}

  def Prepare(self, training: data.TrainingData) -> None:
    self.tokenizer.Prepare(training, lambda record: [self._Transcript(record)])

  def Encode(
    self, records: Sequence[data.Record], purpose: data.Purpose
  ) -> list[list[data.Example] | data.Dropped]:
    if purpose is data.Purpose.PREDICT:
      return [[{'samples': piece} for piece in self._Pieces(record)] for record in records]
    recordings = [audio.OfRecord(record, has_text=True) for record in records]
    transcripts = self.tokenizer.Encode([self._Transcript(record) for record in records])
    rows = zip(records, recordings, transcripts, strict=True)
    return [self._Example(*row, purpose) for row in rows]

  def Collate(self, examples: Sequence[data.Example], rng: np.random.Generator | None) -> NestedMap:
    p = self.params
    # One speed for the whole batch keeps its rows about equally long.
    speed = 1.0 if rng is None else float(rng.choice(p.speeds))
    waveforms = [
      audio.Resample(each['samples'] / np.float32(FULL_SCALE), p.sample_rate * speed, p.sample_rate)
      for each in examples
    ]
    batch = NestedMap(
      waveforms=schema.Stack(waveforms, self.BatchSchema()['waveforms']),
      lengths=np.array([len(each) for each in waveforms], np.int32),
    )
    if 'labels' in examples[0]:
      special = self.tokenizer.special
      batch.tgt = data.Pad([[special.bos, *each['labels']] for each in examples])
      batch.tgt.labels = data.Pad([[*each['labels'], special.eos] for each in examples]).ids
      batch.reference = np.array([each['reference'] for each in examples], object)
    return batch

  def SampleRecords(self) -> list[data.Record]:
    rate = self.params.sample_rate
    seconds = np.arange(rate) / rate
    tones = [np.sin(2 * np.pi * hertz * seconds**2) / 4 for hertz in (300, 500, 700, 900)]
    return [
      data.Record((tone[: rate - i * rate // 10], rate, text), 'sample', i + 1)
      for i, (tone, text) in enumerate(zip(tones, ('yes', 'no', 'go on', 'stop'), strict=True))
    ]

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
        samples = AsInt16(audio.Read(recording, self.params.sample_rate, record.place), place)
        fault = self._Fault(samples, labels, is_training)
    except audio.UnreadableError as error:
      fault, place = 'unreadable', str(error)
    if fault:
      fate = 'dropped' if is_training else 'scored as if nothing was heard'
      data.Note(f'Recordings that are {fault}, and are {fate}', place, warn=True)
      if is_training:
        return data.Dropped(fault)
    return [{'samples': samples, 'labels': labels, 'reference': str(record.fields[-1])}]

  def _Fault(self, samples: np.ndarray, labels: list[int], is_training: bool) -> str:
    """Why a recording is of no use; empty if it is."""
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

  def _Pieces(self, record: data.Record) -> Iterator[np.ndarray]:
    """A recording to predict, cut at its quietest moments into pieces of `max_seconds` at most."""
    p, rest = self.params, _NO_SAMPLES
    most, pause = round(p.max_seconds * p.sample_rate), round(_PAUSE_SECONDS * p.sample_rate)
    for block in audio.Blocks(audio.OfRecord(record, has_text=False), p.sample_rate, record.place):
      rest = np.concatenate([rest, AsInt16(block, record.place)])
      while len(rest) > most:
        sums = np.cumsum(np.square(rest[most // 2 : most], dtype=np.float64))
        cut = most // 2 + pause // 2 + int(np.argmin(sums[pause:] - sums[:-pause]))
        yield rest[:cut]
        rest = rest[cut:]
    if not len(rest):
      data.Note('Recordings that are empty', record.place, warn=True)
    yield rest

  def ParseLine(self, line: str, purpose: data.Purpose) -> tuple[str, ...]:
    """A line is the name of a recording."""
    if purpose is not data.Purpose.PREDICT:
      raise errors.NotSupportedError('A recognizer cannot score given transcripts.')
    return (line.strip(),)


def AsInt16(samples: np.ndarray, place: str) -> np.ndarray:
  """Samples from -1 to 1 as they are stored. `place` is for the warning if they are clipped."""
  if np.abs(samples).max(initial=0) > _LOUDEST:
    data.Note('Recordings whose samples go far beyond -1 to 1, and are clipped', place, warn=True)
  return np.clip(np.rint(samples * FULL_SCALE), -FULL_SCALE, FULL_SCALE - 1).astype(np.int16)
