"""Recordings of any length: their windows, their segments and their subtitles."""

import tracemalloc

import numpy as np
import pytest
import soundfile
import tensorflow as tf

import zoo
from tests.tasks.asr import hub_sources as sources
from zoo import pretrained
from zoo.core import data
from zoo.core.nested_map import NestedMap
from zoo.tasks.asr import audio, windows
from zoo.tasks.asr.whisper import passes, subtitles
from zoo.tasks.asr.whisper.readout import WhisperReadout
from zoo.tasks.asr.whisper.subtitles import Segment

RATE = sources.RATE


@pytest.fixture(scope='module')
def source(tmp_path_factory):
  return sources.Write('whisper', tmp_path_factory.mktemp('whisper'))


def _Talk(seconds, pauses=(), rate=RATE):
  """Noise, with 0.4 s of silence around each of those times."""
  sound = np.random.default_rng(0).integers(-3000, 3000, round(seconds * rate), np.int16)
  for middle in pauses:
    sound[round((middle - 0.2) * rate) : round((middle + 0.2) * rate)] = 0
  return sound


@pytest.mark.parametrize('kind', ['array', 'bytes', 'file', 'part', 'resampled'])
def test_windows_end_at_pauses_and_cover_the_recording(tmp_path, kind):
  rate, path = 44100 if kind == 'resampled' else RATE, tmp_path / 'talk.flac'
  sound = _Talk(25, pauses=[3, 8, 17], rate=rate)
  soundfile.write(path, np.pad(sound, [rate if kind == 'part' else 0, 0]), rate)
  given = {'array': audio.Samples(sound, rate), 'bytes': path.read_bytes(), 'part': f'{path}#t=1'}
  recording = given.get(kind, path)
  cut = windows.Cut(recording, RATE, 10, '')
  assert [each.end for each in cut] == pytest.approx([8, 17, 25], abs=0.1)
  joined = np.concatenate([audio.Read(each.part, RATE) for each in cut])
  np.testing.assert_allclose(joined, audio.Read(recording, RATE), atol=1e-4)


def test_cuts_do_not_drift_at_a_rate_that_frames_do_not_divide():
  rate, pauses = 1025, list(range(8, 80, 8))
  cut = windows.Cut(audio.Samples(_Talk(80, pauses, rate), rate), rate, 10, '')
  assert [each.end for each in cut] == pytest.approx([*pauses, 80], abs=0.1)


def test_without_a_pause_no_window_is_too_long_or_a_scrap():
  cut = windows.Cut(audio.Samples(np.zeros(round(20.01 * RATE), np.int16), RATE), RATE, 10, '')
  assert all(1.5 < each.end - each.start <= 10 for each in cut)


def test_a_long_file_is_not_held_in_memory(tmp_path, source):
  codec, path = pretrained.TaskParams(source).codec.Instantiate(), tmp_path / 'talk.wav'
  soundfile.write(path, _Talk(600), RATE)
  tracemalloc.start()
  [examples] = codec.Encode([data.Record((str(path),))], data.Purpose.PREDICT)
  last = codec.Collate(examples[-1:], None)
  _, peak = tracemalloc.get_traced_memory()
  tracemalloc.stop()
  assert last.span[0, 1] == 600
  assert peak < path.stat().st_size / 4


def test_a_window_is_decoded_again_from_the_end_of_its_last_whole_segment():
  end, zero = 9, 100
  script = {
    (0, 0): [100, 1, 110, 110, 2, end],  # The second segment is not closed.
    (0, 10): [100, 3, 105, 107, end],  # It stops at the start of a third.
    (0, 15): [102, 4, 120, end],
    (1, 0): [100, 5, 130, 130, 6, 140, end],
    (2, 0): [100, 7, 120, 120, end],  # No sound follows.
  }

  def Decode(rows, skipped, languages):
    found = [script[key] for key in zip(rows.numpy(), skipped.numpy(), strict=True)]
    return NestedMap(
      ids=tf.ragged.constant(found).to_tensor(),
      lengths=tf.constant(list(map(len, found))),
      scores=-1 - tf.cast(skipped, tf.float32),
      languages=tf.where(languages < 0, 50 + skipped, languages),
    )

  out = passes.Run(Decode, tf.constant([50, 50, 20]), zero, end)
  assert tf.RaggedTensor.from_tensor(out.ids, out.lengths).to_list() == [
    [100, 1, 110, 110, 3, 115, 117, 4, 135],
    [100, 5, 130, 130, 6, 140],
    [100, 7, 120],
  ]
  assert out.scores.numpy().tolist() == [-1] * 3
  assert out.languages.numpy().tolist() == [50] * 3


def test_segments_are_timed_within_the_whole_recording(source):
  tokenizer = pretrained.TaskParams(source).codec.tokenizer.Instantiate()
  zero, (one, two, three) = tokenizer.first_timestamp, tokenizer.Encode(['a', 'b', 'c'])
  rows = data.Pad([[zero + 5, *one, zero + 50, zero + 60, *two], [zero, *three, zero + 99]])
  readout = WhisperReadout(tokenizer, 0.02, timestamps=True)
  decoded = {
    'ids': rows.ids,
    'lengths': (rows.paddings == 0).sum(axis=1),
    'scores': [-1, -2],
    'languages': [tokenizer.languages['de'], tokenizer.languages['fr']],
    'span': np.array([[0, 1.8], [1.8, 2.5]]),
  }
  [best] = readout.Combine(readout.Rows(decoded))
  assert (best.text, best.score) == ('a b c', -1.5)
  assert best.value == [(0.1, 1, 'a', 'de'), (1.2, 1.8, 'b', 'de'), (1.8, 2.5, 'c', 'fr')]
  assert readout.FormatLine([best]) == '[0.10-1.00] a\t[1.20-1.80] b\t[1.80-2.50] c'


def test_subtitles_keep_text_from_becoming_markup_or_another_cue():
  segments = [Segment(0, 0, 'a\n\n2'), Segment(1, 2, ' '), Segment(3599.9996, 3661.5, '<b> --> &')]
  assert subtitles.Srt(segments) == (
    '1\n00:00:00,000 --> 00:00:00,001\na 2\n\n'
    '2\n01:00:00,000 --> 01:01:01,500\n<\u2060b> --\u2060> &\n\n'
  )
  assert subtitles.Vtt(segments) == (
    'WEBVTT\n\n00:00:00.000 --> 00:00:00.001\na 2\n\n'
    '01:00:00.000 --> 01:01:01.500\n&lt;b&gt; --&gt; &amp;\n\n'
  )


@pytest.mark.slow
def test_the_command_writes_the_subtitles_of_one_recording(tmp_path, source, run_trainer):
  path, listed, out = tmp_path / 'talk.wav', tmp_path / 'names.txt', tmp_path / 'talk.SRT'
  soundfile.write(path, _Talk(5, pauses=[1.7, 3.4]), RATE)
  command = f'--model={source}', '--mode=predict', f'--input={listed}', f'--output={out}'
  listed.write_text(f'{path}\n{path}\n')
  assert 'add --timestamps' in run_trainer(*command, status=1).err
  assert 'exactly one line' in run_trainer(*command, '--timestamps', status=1).err
  listed.write_text(f'{path}\n\n')
  run_trainer(*command, '--timestamps', '--language=de')
  predictor = zoo.Predictor(source, timestamps=True, language='de')
  [[best]] = predictor.Predict([(soundfile.read(path)[0], RATE)])
  assert out.read_text() == subtitles.Srt(best.value)
  times = [time for each in best.value for time in each[:2]]
  assert times == sorted(times)
  assert times[0] < 1.7 < 3.4 < times[-1] <= 5
  assert {each.language for each in best.value} == {'de'}
