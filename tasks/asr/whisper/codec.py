"""Whisper's codec."""

from collections.abc import Sequence
from typing import Self

from zoo.core import hyperparams
from zoo.core.config import checks
from zoo.tasks.asr.hub.codec import WindowCodec
from zoo.tasks.asr.whisper.tokenizer import WhisperTokenizer

# The start, the language, the task and the token that turns timestamps off.
_LONGEST_PROMPT = 4


class WhisperCodec(WindowCodec):
  """Every window costs the encoder the same, so only the transcripts' lengths decide batching."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(tokenizer=WhisperTokenizer.Params())
    p.Define(
      'max_tokens',
      448,
      "The decoder's positions, which hold the prompt and a transcript.",
      validator=checks.That(lambda n: n > _LONGEST_PROMPT, f'more than {_LONGEST_PROMPT}'),
    )
    return p

  @property
  def length_fields(self) -> tuple[str, ...]:
    return ('labels',)

  def _Fits(self, labels: Sequence[int], num_samples: int) -> bool:
    return _LONGEST_PROMPT + len(labels) <= self.params.max_tokens
