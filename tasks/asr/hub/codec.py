"""A speech codec that predicts recordings of any length in constant memory."""

from collections.abc import Sequence

import numpy as np

from zoo.core import data
from zoo.core.graph import schema
from zoo.core.nested_map import NestedMap
from zoo.tasks.asr import audio, codec
from zoo.tasks.asr.hub import windows


class WindowCodec(codec.SpeechCodec):
  """A recording to predict gives an example for each window, which is read when its batch is made.

  A batch also has the [B, 2] `span` of each row within its recording, in seconds.
  """

  def BatchSchema(self) -> schema.Schema:
    return {**super().BatchSchema(), 'span': data.Field(np.float64, [2])}

  def Encode(
    self, records: Sequence[data.Record], purpose: data.Purpose
  ) -> list[list[data.Example] | data.Dropped]:
    if purpose is data.Purpose.PREDICT:
      return [self._Windows(record) for record in records]
    return super().Encode(records, purpose)

  def Collate(self, examples: Sequence[data.Example], rng: np.random.Generator | None) -> NestedMap:
    if 'window' in examples[0]:
      spans = [(each['window'].start, each['window'].end) for each in examples]
      examples = [{'samples': self._Read(each['window'])} for each in examples]
    else:
      spans = [(0, len(each['samples']) / self.params.sample_rate) for each in examples]
    return NestedMap(super().Collate(examples, rng), span=np.array(spans, np.float64))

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

  def _Read(self, window: windows.Window) -> np.ndarray:
    p = self.params
    samples = codec.AsInt16(audio.Read(window.part, p.sample_rate, window.place), window.place)
    return samples[: round(p.max_seconds * p.sample_rate)]  # Resampling may round the length up.
