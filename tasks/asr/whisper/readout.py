"""From Whisper's tokens to text and segments."""

import itertools
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from zoo.core.codec_task import Prediction
from zoo.core.data.corpus import OneLine
from zoo.tasks.asr.hub.transcripts import Segment, WindowReadout
from zoo.tasks.asr.whisper.tokenizer import WhisperTokenizer


@attrs.frozen
class WhisperReadout(WindowReadout):
  """Without timestamps, each window is one segment. With them, a line lists the segments."""

  tokenizer: WhisperTokenizer
  seconds_per_frame: float
  timestamps: bool

  def Rows(self, decode_out: dict[str, np.ndarray]) -> list[Prediction]:
    columns = (decode_out[name] for name in ('ids', 'lengths', 'scores', 'languages', 'span'))
    codes = {i: code for code, i in self.tokenizer.languages.items()}
    rows = []
    for padded, length, score, language, span in zip(*columns, strict=True):
      ids = padded[:length].tolist()
      segments = [
        Segment(start, end, text, codes[language])
        for start, end, text in self._Timed(ids, *span.tolist())
      ]
      rows.append(Prediction(self.tokenizer.Spell(ids), float(score), segments))
    return rows

  def FormatLine(self, predictions: list[Prediction]) -> str:
    if not self.timestamps:
      return super().FormatLine(predictions)
    segments = predictions[0].value or ()
    return '\t'.join(f'[{x.start:.2f}-{x.end:.2f}] {OneLine(x.text)}' for x in segments)

  def _Timed(
    self, ids: Sequence[int], start: float, end: float
  ) -> Iterator[tuple[float, float, str]]:
    """Each text with the times around it. One that has no time there reaches the window's edge."""
    zero = self.tokenizer.first_timestamp if self.timestamps else np.inf

    def Time(i: int) -> float:
      return round(min(start + (i - zero) * self.seconds_per_frame, end), 3)

    runs = [list(run) for _, run in itertools.groupby(ids, lambda i: i >= zero)]
    for before, run, after in zip([[], *runs], runs, [*runs[1:], []], strict=False):
      if text := self.tokenizer.Decode(run):
        yield Time(before[-1]) if before else start, Time(after[0]) if after else end, text
