"""whisper-tiny on faster-whisper in float32, from CTranslate2's converter, with greedy search."""

import functools
import os
from collections.abc import Sequence

import ctranslate2
import faster_whisper
import harness


def Main() -> None:
  converted = harness.Folder() / 'faster_whisper'
  if not converted.exists():
    converter = ctranslate2.converters.TransformersConverter(
      harness.WHISPER, copy_files=['tokenizer.json']
    )
    converter.convert(str(converted))
  model = faster_whisper.WhisperModel(
    str(converted), 'cpu', compute_type='float32', cpu_threads=len(os.sched_getaffinity(0))
  )

  def Transcribe(paths: Sequence[str], is_long: bool) -> list[str]:
    options = {'beam_size': 1, 'temperature': 0, 'condition_on_previous_text': False}
    found = (model.transcribe(x, 'en', without_timestamps=not is_long, **options) for x in paths)
    return [''.join(each.text for each in segments) for segments, _ in found]

  harness.Transcribe(*(functools.partial(Transcribe, is_long=x) for x in (False, True)))


if __name__ == '__main__':
  Main()
