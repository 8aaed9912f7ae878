"""Recordings, as users have them, to mono float32 samples at one rate."""

import contextlib
import io
import math
import numbers
import os
import re
import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from zoo.core import data, errors

if TYPE_CHECKING:
  import soundfile

FULL_SCALE = 2**15
# Lossy formats overshoot a little. Beyond this, the samples are on another scale.
_LOUDEST = 2.0
_BLOCK_FRAMES = 1 << 16
_MOST_CHANNELS = 64
_RATES = range(1_000, 768_001)
_PART = re.compile(r'(.+)#t=(\d+\.?\d*)(?:,(\d+\.?\d*))?', re.DOTALL)
# Manifests round their times, so a part may end this many seconds after its file does.
_SLACK_SECONDS = 0.5


class Samples(NamedTuple):
  """A recording in memory: [T] or [T, channels] floats from -1 to 1, or int16, and their rate."""

  values: np.ndarray
  rate: int


# Samples, the content of a file, or its name. `talk.wav#t=1.5,4` names a part of one, in seconds.
Recording: TypeAlias = Samples | bytes | str | os.PathLike[str]


class UnreadableError(errors.BadValueError):
  """A recording that is missing, damaged or not audio."""


class _Source(NamedTuple):
  """An open recording, whose `blocks` are [T, channels] floats."""

  rate: int
  frames: int
  blocks: Iterator[np.ndarray]


def Part(path: str, start: float, end: float | None) -> str:
  """The name of a part of a file, between two times in seconds."""
  return f'{path}#t={start:.6f}' + ('' if end is None else f',{end:.6f}')


def PartOf(recording: Samples | str | os.PathLike[str], start: float, end: float) -> Recording:
  """What lies between two times of a recording, in seconds. No file is read."""
  if isinstance(recording, Samples):
    values, rate = recording
    return Samples(values[round(start * rate) : round(end * rate)], rate)
  path, offset, _ = _Parsed(os.fspath(recording))
  return Part(path, offset + start, offset + end)


def FileOf(name: str) -> str:
  """The file that a recording's name refers to."""
  return _Parsed(name)[0]


def OfRecord(record: data.Record, has_text: bool) -> Recording:
  """The recording that a record starts with: a name, a file's content, or an array and its rate."""
  match record.fields[:-1] if has_text else record.fields:
    case [str() | bytes() | os.PathLike() as recording] | [Samples() as recording]:
      return recording
    case [np.ndarray() | list() as values, numbers.Real() as rate] if float(rate).is_integer():
      return Samples(np.asarray(values), round(float(rate)))
  more = ', and then its text' if has_text else '. In Python, list them, as in [(samples, 16000)]'
  raise errors.BadValueError(
    f'{record.place}, must give the name of a recording, or an array and its sample rate{more}.'
  )


def Seconds(recording: Recording, place: str = '') -> float:
  """How long a recording is, by its header."""
  with _Opened(recording, place) as source:
    return source.frames / source.rate


def Read(recording: Recording, rate: int, place: str = '') -> np.ndarray:
  """The [T] float32 samples at `rate`, with the channels averaged.

  Args:
    recording: What to read.
    rate: The samples a second that are wanted.
    place: Where the recording was named, for a message.

  Raises:
    UnreadableError: It is missing, damaged or not audio.
  """
  return np.concatenate([np.zeros(0, np.float32), *Blocks(recording, rate, place)])


def Blocks(recording: Recording, rate: int, place: str = '') -> Iterator[np.ndarray]:
  """What `Read` gives, a few seconds at a time, so that memory does not grow with the length."""
  with _Opened(recording, place) as source:
    mono = (_Mono(block, recording, place) for block in source.blocks)
    yield from filter(len, mono if source.rate == rate else _Resampled(mono, source.rate, rate))


def Resample(samples: np.ndarray, rate: float, new_rate: float) -> np.ndarray:
  """Maps [T] float32 samples to those of the same sound at another rate."""
  return samples if rate == new_rate else _Library('soxr').resample(samples, rate, new_rate)


def AsInt16(samples: np.ndarray, place: str) -> np.ndarray:
  """Samples from -1 to 1 as they are stored. `place` is for the warning if they are clipped."""
  if np.abs(samples).max(initial=0) > _LOUDEST:
    data.Note('Recordings whose samples go far beyond -1 to 1, and are clipped', place, warn=True)
  return np.clip(np.rint(samples * FULL_SCALE), -FULL_SCALE, FULL_SCALE - 1).astype(np.int16)


def _Library(name: str) -> types.ModuleType:
  return errors.ImportExtra(name, 'speech')


def _Resampled(blocks: Iterator[np.ndarray], rate: int, new_rate: int) -> Iterator[np.ndarray]:
  stream = _Library('soxr').ResampleStream(rate, new_rate, 1)
  yield from map(stream.resample_chunk, blocks)
  yield stream.resample_chunk(np.zeros(0, np.float32), last=True)


def _Mono(block: np.ndarray, recording: Recording, place: str) -> np.ndarray:
  if not np.isfinite(block).all():
    raise _Unreadable(recording, place, 'it holds samples that are NaN or infinite')
  return block.mean(axis=1, dtype=np.float32)


def _Unreadable(recording: Recording, place: str, cause: str) -> UnreadableError:
  name = 'the recording' if isinstance(recording, Samples | bytes) else os.fspath(recording)
  return UnreadableError(f'{place}{": " if place else ""}Cannot read {name}: {cause}.')


def _Parsed(name: str) -> tuple[str, float, float]:
  """The file, and the start and the end of the part that is meant."""
  match = _PART.fullmatch(name)
  if match is None or os.path.exists(name):
    return os.path.expanduser(name), 0, math.inf
  return os.path.expanduser(match[1]), float(match[2]), float(match[3] or math.inf)


@contextlib.contextmanager
def _Opened(recording: Recording, place: str) -> Iterator[_Source]:
  if isinstance(recording, Samples):
    yield _OfSamples(recording, place)
    return
  library = _Library('soundfile')
  path, start, end = (
    ('', 0, math.inf) if isinstance(recording, bytes) else _Parsed(os.fspath(recording))
  )
  try:
    with (
      io.BytesIO(recording) if isinstance(recording, bytes) else open(path, 'rb') as stream,
      library.SoundFile(stream.fileno() if path else stream, closefd=False) as file,
    ):
      seconds = file.frames / file.samplerate
      if file.samplerate not in _RATES:
        raise _Unreadable(recording, place, f'it claims {file.samplerate} samples a second')
      if start > min(end, seconds) or seconds + _SLACK_SECONDS < end < math.inf:
        raise _Unreadable(recording, place, f'the file, of {seconds:.2f} s, has no such part')
      first, last = (round(min(time, seconds) * file.samplerate) for time in (start, end))
      yield _Source(file.samplerate, last - first, _FileBlocks(file, first, last))
  except OSError as error:
    raise _Unreadable(recording, place, str(error.strerror).lower()) from None
  except library.LibsndfileError as error:
    cause = error.error_string.rstrip('.') or 'it is damaged'
    advice = 'If it is audio of another kind, convert it to WAV, FLAC, MP3 or Ogg'
    raise _Unreadable(recording, place, f'{cause}. {advice}') from None


def _FileBlocks(file: 'soundfile.SoundFile', first: int, last: int) -> Iterator[np.ndarray]:
  if first:
    file.seek(first)
  for start in range(first, last, _BLOCK_FRAMES):
    block = file.read(min(_BLOCK_FRAMES, last - start), 'float32', always_2d=True)
    if not len(block):  # An MP3's header may only estimate the length.
      return
    yield block


def _OfSamples(samples: Samples, place: str) -> _Source:
  values = samples.values[:, None] if samples.values.ndim == 1 else samples.values
  if samples.rate not in _RATES:
    raise _Unreadable(samples, place, f'{samples.rate} is not a rate in samples a second')
  if values.ndim != 2 or not 0 < values.shape[1] <= _MOST_CHANNELS:
    shape = list(samples.values.shape)
    raise _Unreadable(samples, place, f'its shape is {shape}, not [time] or [time, channels]')
  if values.dtype.kind != 'f' and values.dtype != np.int16:
    raise _Unreadable(samples, place, f'it holds {values.dtype}, not floats from -1 to 1 or int16')
  scale = np.float32(1 / FULL_SCALE if values.dtype == np.int16 else 1)
  blocks = (
    values[start : start + _BLOCK_FRAMES].astype(np.float32) * scale
    for start in range(0, len(values), _BLOCK_FRAMES)
  )
  return _Source(samples.rate, len(values), blocks)
