"""Recordings in every form give the same samples, or a message that names the fault."""

import tracemalloc

import numpy as np
import pytest
import soundfile

from zoo.tasks.asr import audio


def _Tone(rate, seconds=1):
  return np.sin(2 * np.pi * 440 * np.arange(rate * seconds) / rate) / 2


@pytest.mark.parametrize(
  ('suffix', 'subtype', 'rate', 'tolerance'),
  [
    ('wav', 'PCM_16', 16000, 1e-4),
    ('wav', 'PCM_U8', 8000, 0.02),
    ('wav', 'ULAW', 8000, 0.02),
    ('wav', 'PCM_24', 96000, 1e-4),
    ('wav', 'FLOAT', 22050, 1e-4),
    ('flac', 'PCM_24', 44100, 1e-4),
    ('nist', 'PCM_16', 16000, 1e-4),
    ('mp3', 'MPEG_LAYER_III', 44100, 0.02),
    ('ogg', 'VORBIS', 48000, 0.02),
    ('ogg', 'OPUS', 48000, 0.02),
  ],
)
def test_any_format_gives_the_mean_of_its_channels(tmp_path, suffix, subtype, rate, tolerance):
  path = tmp_path / f'tone.{suffix}'
  soundfile.write(path, _Tone(rate)[:, None] * [1.5, 0.5], rate, subtype)
  for recording in (path, str(path), path.read_bytes()):
    samples = audio.Read(recording, 16000)
    assert (samples.dtype, len(samples), audio.Seconds(recording)) == (np.float32, 16000, 1)
    np.testing.assert_allclose(samples[800:-800], _Tone(16000)[800:-800], atol=tolerance)


def test_arrays_are_floats_or_int16():
  for values in (_Tone(8000), np.rint(_Tone(8000) * 2**15).astype(np.int16)[:, None]):
    samples = audio.Read(audio.Samples(values, 8000), 16000)
    np.testing.assert_allclose(samples[800:-800], _Tone(16000)[800:-800], atol=1e-4)


@pytest.mark.parametrize(
  ('values', 'rate', 'cause'),
  [
    (np.zeros([2, 16000]), 16000, r'its shape is \[2, 16000\]'),
    (np.zeros(99, np.int32), 16000, 'it holds int32'),
    (np.full(99, np.nan), 16000, 'NaN'),
    (np.zeros(99), 16, '16 is not a rate'),
  ],
)
def test_an_ambiguous_array_is_refused(values, rate, cause):
  with pytest.raises(audio.UnreadableError, match=cause):
    audio.Read(audio.Samples(values, rate), 16000)


def test_a_name_may_mean_a_part_of_a_file(tmp_path):
  path = str(tmp_path / 'ramp.wav')
  soundfile.write(path, np.arange(16000) / 16000, 16000, 'FLOAT')
  np.testing.assert_allclose(audio.Read(f'{path}#t=0.25,0.5', 16000), np.arange(4000, 8000) / 16000)
  assert audio.Seconds(audio.Part(path, 0.25, None)) == 0.75
  with pytest.raises(audio.UnreadableError, match='has no such part'):
    audio.Read(f'{path}#t=0.5,2', 16000)


@pytest.mark.parametrize(
  ('content', 'cause'), [(None, 'no such file'), (b'', 'WAV, FLAC'), (b'RIFF text', 'WAV, FLAC')]
)
def test_a_file_that_is_not_audio_is_named(tmp_path, content, cause):
  if content is not None:
    (tmp_path / 'a.wav').write_bytes(content)
  with pytest.raises(audio.UnreadableError, match=rf'line 3: Cannot read .*a\.wav: .*{cause}'):
    audio.Read(tmp_path / 'a.wav', 16000, 'line 3')


def test_blocks_take_less_memory_than_the_recording(tmp_path):
  soundfile.write(tmp_path / 'long.wav', _Tone(48000, 60), 48000)
  tracemalloc.start()
  count = sum(map(len, audio.Blocks(tmp_path / 'long.wav', 16000)))
  peak = tracemalloc.get_traced_memory()[1]
  tracemalloc.stop()
  assert count == 60 * 16000 and peak < count * 4 / 2
