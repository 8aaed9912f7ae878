"""Segments as subtitles. Their text stays text: none of it becomes markup or another cue."""

import html
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from zoo.core.data.corpus import OneLine

# SubRip has no escapes. An invisible word joiner breaks up what a player would interpret.
_SUBRIP_MARKUP = re.compile(r'[<{\\]|&(?=[#\w]+;)|--(?=>)')
_WORD_JOINER = '\u2060'


class Segment(NamedTuple):
  """What was said between two times, in seconds, and the code of the language that was spoken."""

  start: float
  end: float
  text: str
  language: str = ''


def Srt(segments: Iterable[Segment]) -> str:
  """Returns the content of a SubRip file, with a cue for each segment that has text."""
  cues = []
  for number, (times, text) in enumerate(_Cues(segments, ','), 1):
    plain = _SUBRIP_MARKUP.sub(rf'\g<0>{_WORD_JOINER}', text)
    cues.append(f'{number}\n{times}\n{plain}\n\n')
  return ''.join(cues)


def Vtt(segments: Iterable[Segment]) -> str:
  """Returns the content of a WebVTT file, with a cue for each segment that has text."""
  cues = (f'{times}\n{html.escape(text, quote=False)}\n\n' for times, text in _Cues(segments, '.'))
  return ''.join(['WEBVTT\n\n', *cues])


def _Cues(segments: Iterable[Segment], point: str) -> Iterator[tuple[str, str]]:
  """The line of times and the line of text of each segment that has any."""
  for segment in segments:
    start = round(segment.start * 1000)
    end = max(round(segment.end * 1000), start + 1)  # A cue must end after it starts.
    if text := OneLine(segment.text.replace('\0', ' ')):
      yield f'{_Clock(start, point)} --> {_Clock(end, point)}', text


def _Clock(milliseconds: int, point: str) -> str:
  minutes, rest = divmod(milliseconds, 60_000)
  return f'{minutes // 60:02}:{minutes % 60:02}:{rest // 1000:02}{point}{rest % 1000:03}'
