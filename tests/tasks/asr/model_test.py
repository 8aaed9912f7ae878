"""Recognizers that are trained here: what they predict, stream, export and resume."""

import csv
import json
import signal

import numpy as np
import pytest
import soundfile
import tensorflow as tf

import zoo
from tests import toy
from tests.tasks.asr import tones
from zoo.core import cluster_factory, data, errors, test_utils
from zoo.core.nested_map import NestedMap
from zoo.tasks.asr import frontend, recipes, streaming

JOINT, STREAMING = 'asr.manifest.ConformerTiny', 'asr.manifest.StreamingConformerTiny'
TEXTS = ['high low', 'mid', 'low low mid']


@pytest.fixture(scope='module')
def recordings(tmp_path_factory):
  return tones.WriteCorpus(tmp_path_factory.mktemp('tones'))


def _Train(key, folder):
  overrides = f'{tones.SMALL};train.max_steps:200'
  return zoo.Train(
    key, folder.with_name(f'{folder.name}.{key}'), overrides=overrides, data_dir=folder
  )


@pytest.fixture(scope='module')
def causal(recordings):
  return _Train(STREAMING, recordings)


@pytest.fixture(scope='module')
def joint(recordings):
  return _Train(JOINT, recordings)


def _Encoder():
  sizes = {'model_dim': 8, 'hidden_dim': 6, 'num_heads': 2, 'subsampling_channels': 2}
  return recipes.Conformer(num_layers=1, kernel_size=3, dropout=0.1, **sizes).Set(input_dim=6)


def test_the_frontend_is_a_well_behaved_layer():
  paddings = (np.arange(900) >= np.array([[900], [600]])).astype(np.float32)
  batch = NestedMap(
    src_inputs=3e3 * tf.random.stateless_normal([2, 900], [0, 1]), paddings=paddings
  )
  test_utils.CheckLayer(frontend.MelAsrFrontend.Params().Set(num_bins=4, noise_scale=0.0), batch)


@pytest.mark.parametrize('relative', [False, True])
def test_a_stream_gives_the_vectors_of_the_whole_recording(relative):
  p = recipes.WithWindow(_Encoder(), context=3, chunk_size=2).Set(name='encoder')
  if relative:
    p.layer_tpl = p.layer_tpl.cls.CommonParams(
      input_dim=8,
      fflayer_hidden_dim=6,
      atten_num_heads=2,
      kernel_size=3,
      is_causal=True,
      atten_left_context=4,
      atten_right_context=0,
      atten_chunk_size=2,
    )
  encoder, x = p.Instantiate(), tf.random.stateless_normal([2, 40, 6], [0, 1])
  paddings = tf.constant(np.arange(40) >= np.array([[40], [27]]), tf.float32)
  with cluster_factory.SetEval(True):
    whole, state, parts = encoder.Encode(encoder.theta, x, paddings), encoder.zero_state(2), []
    for span in (slice(0, 8), slice(8, 24), slice(24, 32), slice(32, 40)):
      part, state = encoder.StreamStep(encoder.theta, x[:, span], paddings[:, span], state)
      parts.append(part.hidden)
    alone = encoder.Encode(encoder.theta, x[1:, :27], paddings[1:, :27])
  real = whole.paddings == 0
  np.testing.assert_allclose(tf.concat(parts, 1)[real], whole.hidden[real], atol=1e-5)
  count = np.count_nonzero(real[1])
  np.testing.assert_allclose(alone.hidden[0, :count], whole.hidden[1, :count], atol=1e-5)
  assert np.count_nonzero(alone.paddings == 0) == count


def test_ctc_learns_and_predicts_from_files_and_arrays(causal, run_trainer, tmp_path):
  assert (causal.scores['wer'], causal.scores['cer']) == (0, 0)
  soundfile.write(tmp_path / 'a b.flac', np.stack([tones.Say('high low', 44100)] * 2, 1), 44100)
  (tmp_path / 'list').write_text(f'{tmp_path}/a b.flac\n\n')
  printed = run_trainer(f'--logdir={causal.logdir}', '--mode=predict', f'--input={tmp_path}/list')
  assert printed.out == 'high low\n\n'
  predictor = zoo.Predictor(causal.logdir)
  assert predictor([(tones.Say(text, 8000), 8000) for text in TEXTS]) == TEXTS
  with pytest.raises(errors.BadValueError, match='an array and its sample rate'):
    predictor([tones.Say('mid')])


@pytest.mark.parametrize(
  ('content', 'flags', 'expected'),
  [
    ('audio_filepath,text\nclips/a.wav,x\n,y\n', [], ['high low', '']),
    ('file_name\nclips/a.wav\n', [], ['high low']),
    ('path,sentence\na.wav,x\n', [], ['high low']),
    ('id,path\n1,clips/a.wav\n', [], ['high low']),
    ('file_name,path,transcription\nclips/a.wav,b.wav,x\n', [], ['high low']),
    ('id,File\n7,clips/a.wav\n', ['--columns=File'], ['high low']),
  ],
)
def test_a_table_of_recordings_is_labelled(causal, run_trainer, tmp_path, content, flags, expected):
  (tmp_path / 'clips').mkdir()
  soundfile.write(tmp_path / 'clips/a.wav', tones.Say('high low'), tones.RATE)
  (tmp_path / 'new.csv').write_text(content)
  flags = [f'--logdir={causal.logdir}', '--mode=predict', f'--input={tmp_path}/new.csv', *flags]
  rows = list(csv.DictReader(run_trainer(*flags).out.splitlines()))
  assert [row['prediction'] for row in rows] == expected
  given = list(csv.DictReader(content.splitlines()))
  assert [{name: row[name] for name in given[0]} for row in rows] == given


def test_the_table_of_predictions_names_each_recording(causal):
  path = max(causal.logdir.glob('decoder_dev/predictions-*.csv'))
  rows = csv.DictReader(path.read_text('utf-8-sig').splitlines())
  assert [row['input'] for row in rows] == [f'dev{i}.wav' for i in range(6)]


@pytest.mark.parametrize('name', ['clips', 'clips/dev0.wav'])
def test_recordings_in_place_of_their_list_are_refused(causal, recordings, run_trainer, name):
  flags = [f'--logdir={causal.logdir}', '--mode=predict', f'--input={recordings / name}']
  assert 'list their names' in run_trainer(*flags, status=1).err


def test_a_manifest_without_any_recording_names_the_first_path(tmp_path):
  for split in ('train', 'dev'):
    (tmp_path / f'{split}.csv').write_text(f'audio_filepath,text\n{split}.wav,high\n')
  with pytest.raises(errors.BadValueError, match=f'(?s)no usable.*{tmp_path}/train.wav'):
    zoo.Train(STREAMING, tmp_path / 'run', overrides=tones.SMALL, data_dir=tmp_path)


def test_a_long_recording_is_cut_at_its_pauses(causal):
  samples = np.concatenate([tones.Say(text) for text in TEXTS * 2])
  predictor = zoo.Predictor(causal.logdir, overrides='task.codec.max_seconds:1.5')
  [examples] = predictor.task.codec.Encode(
    [data.Record((samples, tones.RATE))], data.Purpose.PREDICT
  )
  pieces = [predictor.task.codec.Collate([each], None).waveforms[0] for each in examples]
  np.testing.assert_allclose(np.concatenate(pieces), samples, atol=1e-4)
  assert len(pieces) > 3 and max(map(len, pieces)) <= 1.5 * tones.RATE
  assert max(np.abs(piece[:800]).max() for piece in pieces) < 0.02
  texts = predictor([(piece, tones.RATE) for piece in pieces])
  assert predictor([(samples, tones.RATE)]) == [' '.join(texts)]


def test_the_transcriber_gives_words_as_they_arrive(causal):
  transcriber = streaming.Transcriber(zoo.Predictor(causal.logdir).task)
  texts = list(transcriber(np.array_split(tones.Say('low high mid'), 7)))
  assert texts[0] == 'low' and texts[-1] == 'low high mid'


@pytest.mark.slow
@pytest.mark.parametrize('model', ['causal', 'joint'])
def test_the_saved_model_takes_waveforms_and_gives_text(model, request, run_trainer, tmp_path):
  logdir = request.getfixturevalue(model).logdir
  run_trainer(f'--logdir={logdir}', '--mode=export', f'--output={tmp_path}/out')
  waveforms = tf.ragged.stack([tones.Say(text) for text in TEXTS])
  served = tf.saved_model.load(f'{tmp_path}/out').signatures['serving_default'](
    waveforms=waveforms.to_tensor(), lengths=tf.cast(waveforms.row_lengths(), tf.int32)
  )
  assert [text.decode() for text in served['text'].numpy()] == TEXTS


@pytest.mark.slow
def test_the_joint_model_learns_and_cannot_stream(joint):
  assert joint.scores['wer'] == 0
  predictor = zoo.Predictor(joint.logdir)
  [[best, second, *_]] = predictor.Predict([(tones.Say('mid high'), tones.RATE)])
  assert best.text == 'mid high' and best.score > second.score
  with pytest.raises(errors.NotSupportedError, match='StreamingConformerTiny'):
    streaming.Transcriber(predictor.task)


@pytest.mark.slow
def test_a_killed_run_ends_on_the_same_bits(recordings, tmp_path):
  overrides = (
    f'{tones.SMALL};train.max_steps:60;train.save_interval_steps:7;train.summary_interval_steps:1'
  )
  flags = f'--model={JOINT}', f'--data_dir={recordings}', f'--model_params_override={overrides}'
  process = toy.Start(*flags, f'--logdir={tmp_path}/killed')
  log = tmp_path / 'killed/train/metrics.jsonl'
  toy.WaitFor(lambda: log.exists() and log.read_text().count('\n') > 17, process)
  process.send_signal(signal.SIGKILL)
  process.communicate()
  assert json.loads(log.read_text().splitlines()[-2])['step'] < 59
  for each in [toy.Start(*flags, f'--logdir={tmp_path}/{name}') for name in ('killed', 'whole')]:
    printed = each.communicate(timeout=600)
    assert each.returncode == 0, printed
  toy.AssertSameBits(toy.Tensors(tmp_path / 'killed'), toy.Tensors(tmp_path / 'whole'))
