"""Cutting a recording of any length, at its pauses, into windows that a model can take."""

import itertools
from typing import NamedTuple

import numpy as np

from zoo.tasks.asr import audio

_FRAMES_A_SECOND = 50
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
  energies, seconds = _Energies(recording, rate, place)
  if seconds <= max_seconds:
    return [Window(recording, place, 0.0, seconds)] if seconds else []
  if isinstance(recording, bytes):
    recording = audio.Samples(audio.Read(recording, rate, place), rate)
  cuts = [frame / _FRAMES_A_SECOND for frame in _Pauses(energies, max_seconds)]
  return [
    Window(audio.PartOf(recording, start, end), place, start, end)
    for start, end in itertools.pairwise([0.0, *cuts, seconds])
  ]


def _Energies(recording: audio.Recording, rate: int, place: str) -> tuple[np.ndarray, float]:
  """The variance of each frame, the last of which may be short, and the length in seconds."""
  size, count = rate // _FRAMES_A_SECOND, 0
  energies, rest = [np.zeros(0)], np.zeros(0, np.int16)
  for block in audio.Blocks(recording, rate, place):
    count += len(block)
    joined = np.concatenate([rest, audio.AsInt16(block, place)])
    whole, rest = np.split(joined, [len(joined) // size * size])
    energies.append(whole.reshape(-1, size).var(axis=1))
  if len(rest):
    energies.append(rest.var(keepdims=True))
  return np.concatenate(energies), count / rate


def _Pauses(energies: np.ndarray, max_seconds: float) -> list[int]:
  """The frames before which to cut."""
  most = int(max_seconds * _FRAMES_A_SECOND)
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
