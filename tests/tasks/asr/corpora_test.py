"""Each layout of recordings and transcripts, and what becomes of faulty ones."""

import json

import numpy as np
import pytest
import soundfile

from tests.tasks.asr import tones
from zoo.core import data, errors
from zoo.core.data import account
from zoo.tasks.asr import batching, codec, corpora


def _Records(cls, folder, files, split='train', **settings):
  for name, text in files.items():
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)
  records = cls.Params().Set(**settings).Instantiate().Records(data.Location(split, str(folder)))
  return [(each.fields[0].removeprefix(f'{folder}/'), each.fields[1]) for each in records]


@pytest.mark.parametrize(
  ('name', 'text'),
  [
    ('train.jsonl', '{"audio_filepath": "a.wav", "duration": 1.5, "text": "Oh, no"}\n'),
    ('train.json', '\ufeff{"audio_filepath": "a.wav", "text": "Oh, no"}\r\n\r\n'),
    ('train.csv', 'file_name,transcription\na.wav,"Oh, no"\n'),
    ('train.csv', 'Recordings\nWAV_filename;wav_filesize;Transcript\n;;\na.wav;12;Oh, no'),
    ('train.tsv', 'client_id\tpath\tsentence\n7\ta.wav\tOh, no\n'),
  ],
)
def test_manifests(tmp_path, name, text):
  assert _Records(corpora.Manifest, tmp_path, {name: text}) == [('a.wav', 'Oh, no')]


def test_common_voice_keeps_its_recordings_in_clips(tmp_path):
  files = {'train.tsv': 'path\tsentence\na.mp3\t"Yes," she said\n', 'clips/a.mp3': ''}
  assert _Records(corpora.Manifest, tmp_path, files) == [('clips/a.mp3', '"Yes," she said')]


def test_an_offset_selects_a_part(tmp_path):
  row = {'audio_filepath': 'a.wav', 'offset': 2, 'duration': 1.5, 'text': 'no'}
  [(name, _)] = _Records(corpora.Manifest, tmp_path, {'train.jsonl': json.dumps(row)})
  assert name == 'a.wav#t=2.000000,3.500000'
  with pytest.raises(errors.BadValueError, match="line 1, has '0:02' where a time in seconds"):
    _Records(corpora.Manifest, tmp_path, {'train.jsonl': json.dumps(row | {'offset': '0:02'})})


def test_other_columns_must_be_named(tmp_path):
  files = {'train.csv': 'clip,words\na.wav,no\n'}
  with pytest.raises(errors.BadValueError, match='audio_filepath'):
    _Records(corpora.Manifest, tmp_path, files)
  assert _Records(corpora.Manifest, tmp_path, {}, columns=['clip', 'words']) == [('a.wav', 'no')]


def test_librispeech(tmp_path):
  files = {'train/19/198/19-198.trans.txt': '19-198-0 NO MORE\n\n19-198-1 YES\n'}
  assert _Records(corpora.LibriSpeech, tmp_path, files) == [
    ('train/19/198/19-198-0.flac', 'NO MORE'),
    ('train/19/198/19-198-1.flac', 'YES'),
  ]


def test_kaldi_with_and_without_segments(tmp_path):
  files = {'train/wav.scp': 'b b b.wav\na a.wav\nc c.wav\n', 'train/text': 'a no\nb\tyes yes\nd oh'}
  assert _Records(corpora.Kaldi, tmp_path, files) == [('a.wav', 'no'), ('b b.wav', 'yes yes')]
  files = {'train/segments': 'u a 0.5 1.25\n', 'train/text': 'u no\n'}
  assert _Records(corpora.Kaldi, tmp_path, files) == [('a.wav#t=0.500000,1.250000', 'no')]


@pytest.mark.parametrize(
  ('line', 'message'),
  [('a touch ran |', 'is a command'), ('a x.ark:12', 'an audio file'), ('a x\na y', 'repeats')],
)
def test_kaldi_refuses_what_is_not_one_file_for_each_id(tmp_path, monkeypatch, line, message):
  monkeypatch.chdir(tmp_path)
  with pytest.raises(errors.BadValueError, match=f'wav.scp, line .*{message}'):
    _Records(corpora.Kaldi, tmp_path, {'train/wav.scp': line, 'train/text': 'a no'})
  assert not (tmp_path / 'ran').exists()


def test_an4_holds_out_whole_speakers(tmp_path):
  names = ['s/ann/1', 's/bob/2', 's/ann/3', 's/bob/4']
  files = {
    'etc/an4_train.fileids': '\n'.join(names),
    'etc/an4_train.transcription': '\n'.join(f'<s> NO </s> ({i})' for i in range(1, 5)),
    'wav/empty': '',
  }
  for split, expected in (('train', names[::2]), ('dev', names[1::2])):
    records = _Records(corpora.An4, tmp_path, files, split, speakers_per_dev_speaker=2)
    assert records == [(f'wav/{name}.wav', 'NO') for name in expected]


def test_the_held_out_recordings_are_the_same_wherever_the_folder_is(tmp_path):
  held = []
  for folder in (tmp_path / 'here', tmp_path / 'there'):
    rows = ''.join(f'{i}.wav,no\n' for i in range(200))
    _Records(corpora.Manifest, folder, {'train.csv': f'audio_filepath,text\n{rows}'})
    p = data.ExampleInput.Params().Set(name='dev', data_dir=str(folder), holdout='only')
    held.append([x.line for x in p.Set(corpus=corpora.Manifest.Params()).Instantiate().Records()])
  assert held[0] == held[1] and 3 < len(held[0]) < 20


@pytest.mark.parametrize('rate', [8000, 16000])
def test_no_batch_holds_more_seconds_than_it_may(rate):
  p = data.ExampleInput.Params().Set(name='train', corpus=corpora.Manifest.Params())
  source = p.Set(batching=batching.SecondsBuckets.Params().Set(batch_size=20.0)).Instantiate()
  source.UseCodec(codec.SpeechCodec.Params().Set(sample_rate=rate).Instantiate())
  buckets = source.batching.Buckets()
  assert all(15 < samples * rows / rate <= 20 for samples, rows in buckets if rows > 3)
  assert buckets[-1][1] == 1


def test_check_data_names_and_counts_each_faulty_recording(tmp_path, run_trainer):
  tones.WriteCorpus(tmp_path, train=8, dev=2)
  (tmp_path / 'broken.wav').write_text('not audio')
  for name, seconds in (('empty', 0), ('long', 31), ('short', 0.1)):
    soundfile.write(tmp_path / f'{name}.wav', np.zeros(round(seconds * 8000)), 8000)
  with open(tmp_path / 'train.jsonl', 'a') as manifest:
    for name in ('broken', 'empty', 'long', 'short', 'missing'):
      print(json.dumps({'audio_filepath': f'{name}.wav', 'text': 'low mid high'}), file=manifest)
  printed = run_trainer(
    '--model=asr.manifest.ConformerTiny', f'--data_dir={tmp_path}', '--mode=check_data'
  )
  assert 'Not read' not in printed.err
  lines = (printed.out + printed.err).splitlines()
  for fault, count, name in [
    ('unreadable', 2, 'broken'),
    ('empty', 1, 'empty'),
    ('longer than 30 seconds', 1, 'long'),
    ('too short for their transcript', 1, 'short'),
  ]:
    line = next(x for x in lines if f'Recordings that are {fault}' in x)
    assert f': {count}' in line and f'{name}.wav' in line
  assert 'Train: 8 pairs' in printed.out and 'in seconds:\n    up to 1 ' in printed.out


def test_a_manifest_is_parsed_again_only_if_it_may_name_other_recordings(tmp_path, monkeypatch):
  _Records(corpora.Manifest, tmp_path, {'train.tsv': 'path\tsentence\na.mp3\tno\n'})
  parsed, read = [], corpora.Manifest._ReadFile
  monkeypatch.setattr(corpora.Manifest, '_ReadFile', lambda *x: parsed.append(1) or read(*x))

  def Fingerprint():
    return corpora.Manifest.Params().Instantiate().Fingerprint(data.Location('train', tmp_path))

  seen = {Fingerprint(), Fingerprint()}
  assert (len(seen), len(parsed)) == (1, 1)
  (tmp_path / 'a.mp3').write_text('new')
  seen.add(Fingerprint())
  assert (len(seen), len(parsed)) == (2, 1)
  (tmp_path / 'clips').mkdir()
  seen.add(Fingerprint())
  (tmp_path / 'train.tsv').write_text('path\tsentence\na.mp3\toh\n')
  seen.add(Fingerprint())
  assert (len(seen), len(parsed)) == (4, 3)


def test_a_missing_folder_of_recordings_is_not_among_those_present(tmp_path):
  rows = 'audio_filepath,text\nclips/a.wav,no\ngone/b.wav,no\n'
  _Records(corpora.Manifest, tmp_path, {'train.csv': rows, 'clips/a.wav': ''})
  corpus = corpora.Manifest.Params().Instantiate()
  present = account.Present([(corpus, data.Location('train', str(tmp_path)))])
  assert present == [tmp_path / 'train.csv', tmp_path / 'clips']
