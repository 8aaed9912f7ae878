"""Whisper's codec."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from zoo.core import data, hyperparams
from zoo.core.config import checks
from zoo.core.graph import schema
from zoo.core.nested_map import NestedMap
from zoo.tasks.asr.codec import SpeechCodec
from zoo.tasks.asr.whisper.tokenizer import WhisperTokenizer

# The start, the language, the task and the token that turns timestamps off.
_LONGEST_PROMPT = 4


class WhisperCodec(SpeechCodec):
  """Encodes recordings and transcripts for Whisper.

  Every window costs the encoder the same, so only the transcripts' lengths decide batching. A batch
  also has the [B, 2] `span` of each row within its recording, in seconds.
  """

  _EVAL_ALLOWANCE = 1

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(tokenizer=WhisperTokenizer.Params(), normalization='none')
    p.Delete('frame_ms')
    p.Define(
      'max_tokens',
      448,
      "The number of the decoder's positions, which hold the prompt and a transcript.",
      validator=checks.That(lambda n: n > _LONGEST_PROMPT, f'more than {_LONGEST_PROMPT}'),
    )
    return p

  @property
  def length_fields(self) -> tuple[str, ...]:
    return ('labels',)

  @property
  def _most_labels(self) -> int:
    return self.params.max_tokens - _LONGEST_PROMPT

  def BatchSchema(self) -> schema.Schema:
    return {**super().BatchSchema(), 'span': data.Field(np.float64, [2])}

  def Collate(self, examples: Sequence[data.Example], rng: np.random.Generator | None) -> NestedMap:
    """Also cuts what does not fit the model.

    A recording may outgrow the window when it is slowed down, and evaluation keeps transcripts that
    are longer than the decoder.
    """
    p, batch = self.params, super().Collate(examples, rng)
    batch.span = np.array([self._Span(each) for each in examples], np.float64)
    most = round(p.max_seconds * p.sample_rate)
    batch.waveforms, batch.lengths = batch.waveforms[:, :most], np.minimum(batch.lengths, most)
    if 'tgt' in batch:
      batch.tgt = batch.tgt.Transform(lambda x: x[:, : self._most_labels + 1])
    return batch

  def _Span(self, example: data.Example) -> tuple[float, float]:
    if 'window' in example:
      return example['window'].start, example['window'].end
    return 0, len(example['samples']) / self.params.sample_rate

  def _Fault(self, samples: np.ndarray, labels: list[int], is_training: bool) -> str:
    if is_training and len(labels) > self._most_labels:
      return f'transcribed in more than {self._most_labels} tokens'
    return '' if len(samples) else 'empty'
