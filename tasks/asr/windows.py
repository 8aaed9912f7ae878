"""Cutting a recording of any length, at its pauses, into windows that a model can take."""

import itertools
from typing import NamedTuple

import numpy as np

from zoo.tasks.asr import audio

_FRAMES_A_SECOND = 50  # Roughly, since a frame has a whole number of samples.
_PAUSE_FRAMES = 15  # Longer than the silence within a word.
# As shares of the longest window: the least that a window has, and the least that the last has.
_SHORTEST, _SHORTEST_LAST = 2 / 3, 1 / 6


class Window(NamedTuple):
  """A part of a recording that is not yet read, and its `start` and `end` there in seconds."""

  part: audio.Recording
  place: str
  start: float
  end: float


def Cut(recording: audio.Recording, rate: int, max_seconds: float, place: str) -> list[Window]:
  """Windows that cover the recording. Each but the last ends at the quietest moment near its limit.

  A file is never in memory as a whole. An empty recording has no windows.
  """
  frame_size = rate // _FRAMES_A_SECOND
  energies, seconds = _Energies(recording, rate, frame_size, place)
  if seconds <= max_seconds:
    return [Window(recording, place, 0.0, seconds)] if seconds else []
  if isinstance(recording, bytes):
    recording = audio.Samples(audio.Read(recording, rate, place), rate)
  frame_rate = rate / frame_size
  cuts = [frame / frame_rate for frame in _Pauses(energies, int(max_seconds * frame_rate))]
  return [
    Window(audio.PartOf(recording, start, end), place, start, end)
    for start, end in itertools.pairwise([0.0, *cuts, seconds])
  ]


def _Energies(
  recording: audio.Recording, rate: int, size: int, place: str
) -> tuple[np.ndarray, float]:
  """The variance of each frame of up to `size` samples, and the recording's length in seconds."""
  energies, rest, count = [np.zeros(0)], np.zeros(0, np.int16), 0
  for block in audio.Blocks(recording, rate, place):
    count += len(block)
    joined = np.concatenate([rest, audio.AsInt16(block, place)])
    whole, rest = np.split(joined, [len(joined) // size * size])
    energies.append(whole.reshape(-1, size).var(axis=1))
  if len(rest):
    energies.append(rest.var(keepdims=True))
  return np.concatenate(energies), count / rate


def _Pauses(energies: np.ndarray, most: int) -> list[int]:
  """The frames before which to cut, so that no window has more than `most`."""
  cuts: list[int] = []
  if len(energies) <= most:
    return cuts
  loudness = np.convolve(energies, np.ones(_PAUSE_FRAMES), 'same')
  start = 0
  while len(energies) - start > most:
    first = start + int(most * _SHORTEST)
    last = min(start + most, len(energies) - int(most * _SHORTEST_LAST))
    start = last - int(loudness[first : last + 1][::-1].argmin())  # The latest of equals.
    cuts.append(start)
  return cuts
