"""From Whisper's tokens to text, segments and subtitles."""

import itertools
import statistics
from collections.abc import Callable, Iterator, Sequence

import attrs
import numpy as np

from zoo.core import errors
from zoo.core.codec_task import Prediction, Readout
from zoo.core.data.corpus import OneLine
from zoo.tasks.asr.whisper import subtitles
from zoo.tasks.asr.whisper.subtitles import Segment
from zoo.tasks.asr.whisper.tokenizer import WhisperTokenizer


@attrs.frozen
class WhisperReadout(Readout):
  """The `value` of a prediction is a list of `Segment`s: without timestamps, one for each window.

  With timestamps, a line lists the segments.
  """

  tokenizer: WhisperTokenizer
  seconds_per_frame: float
  timestamps: bool

  def Rows(self, decode_out: dict[str, np.ndarray]) -> list[Prediction]:
    """A prediction for each window, whose text starts with any space after the one before."""
    columns = (decode_out[name] for name in ('ids', 'lengths', 'scores', 'languages', 'span'))
    codes = {i: code for code, i in self.tokenizer.languages.items()}
    rows = []
    for padded, length, score, language, span in zip(*columns, strict=True):
      ids = padded[:length].tolist()
      segments = [Segment(*each, codes[language]) for each in self._Timed(ids, *span.tolist())]
      rows.append(Prediction(self.tokenizer.Spell(ids), float(score), segments))
    return rows

  def Combine(self, results: list[Prediction]) -> list[Prediction]:
    text = ''.join(each.text for each in results).strip()
    score = statistics.fmean(each.score or 0.0 for each in results)
    return [Prediction(text, score, [segment for each in results for segment in each.value])]

  def FormatLine(self, predictions: list[Prediction]) -> str:
    if not self.timestamps:
      return predictions[0].text
    segments = predictions[0].value or ()
    return '\t'.join(f'[{x.start:.2f}-{x.end:.2f}] {OneLine(x.text)}' for x in segments)

  def _FileFormat(self, suffix: str) -> Callable[[Prediction], str] | None:
    write = {'.srt': subtitles.Srt, '.vtt': subtitles.Vtt}.get(suffix)
    if write is None:
      return None
    if not self.timestamps:
      raise errors.BadValueError('Subtitles need the times of the segments: add --timestamps.')
    return lambda best: write(best.value or ())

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
