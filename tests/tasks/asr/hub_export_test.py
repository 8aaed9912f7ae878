"""Fine-tuning Whisper and wav2vec 2.0, and exporting them."""

import functools
import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf

import zoo
from tests.tasks.asr import hub_sources as sources
from zoo import pretrained
from zoo.core import errors
from zoo.core.exporting import export, hugging_face, saved_model

HUGGING_FACE = functools.partial(
  hugging_face.Export, describe=pretrained.Describe, load=pretrained.Load
)
INPUTS = [(sound, sources.RATE) for sound in sources.Sounds()]


def _Tensors(folder):
  return safetensors.numpy.load_file(folder / 'model.safetensors')


def _FineTune(key, source, folder):
  """Returns Dev's loss after a short run, as a share of the loss at the first step."""
  sources.WriteCorpus(folder)
  overrides = {
    'task.pretrained.source': source,
    'train.max_steps': 40,
    'train.max_epochs': None,
    'train.learning_rate': 0.02,
    'train.summary_interval_steps': 1,
  }
  result = zoo.Train(f'asr.finetune.{key}', folder / 'run', data_dir=folder, overrides=overrides)
  first = (folder / 'run/train/metrics.jsonl').read_text().splitlines()[0]
  return result.scores['loss'] / json.loads(first)['loss']


@pytest.mark.parametrize(
  'design', ['whisper', pytest.param('whisper_english', marks=pytest.mark.slow)]
)
def test_hugging_face_gets_its_whisper_back(tmp_path, design):
  source, out = sources.Write(design, tmp_path / 'source'), tmp_path / 'out'
  task = pretrained.Load(
    source, 'task.language:de;task.translate:True' if design == 'whisper' else ''
  )
  export.Export(task, HUGGING_FACE, out)
  np.testing.assert_equal(_Tensors(out), _Tensors(source))
  again = pretrained.TaskParams(out)
  for name in ('decode', 'language', 'translate', 'multilingual'):
    assert again.Get(name) == task.params.Get(name)


@pytest.mark.parametrize(
  'design', ['wav2vec2', pytest.param('wav2vec2_large', marks=pytest.mark.slow)]
)
def test_hugging_face_gets_its_wav2vec2_back_with_the_blank_last(tmp_path, design):
  source, out = sources.Write(design, tmp_path / 'source'), tmp_path / 'out'
  export.Export(pretrained.Load(source), HUGGING_FACE, out)
  given, written = _Tensors(source), _Tensors(out)
  old, new = (pretrained.TaskParams(x).codec.tokenizer.Instantiate() for x in (source, out))
  assert new.classes[-1] == old.params.blank_token
  for name in ('lm_head.weight', 'lm_head.bias'):
    given[name] = given[name][[old.classes.index(token) for token in new.classes]]
  del given['wav2vec2.masked_spec_embed']
  np.testing.assert_equal(written, given)


@pytest.mark.parametrize(
  'design, trunk', [('whisper', 'decoder'), ('wav2vec2_large', 'encoder.trunk')]
)
def test_a_design_that_transformers_lacks_is_refused(tmp_path, design, trunk):
  key = f'task.{trunk}.stack.transformer_layer_params_tpl.tr_fflayer_tpl.pre_layer_norm'
  task = pretrained.Load(sources.Write(design, tmp_path), {key: False})
  with pytest.raises(errors.NotSupportedError, match=f'{key} is False, but must be True'):
    pretrained.Describe(task)


@pytest.mark.slow
@pytest.mark.parametrize(
  'design, options', [('whisper', {}), ('whisper', {'timestamps': True}), ('wav2vec2', {})]
)
def test_a_saved_model_maps_waveforms_to_the_predicted_text(tmp_path, design, options):
  predictor = zoo.Predictor(sources.Write(design, tmp_path / 'source'), **options)
  export.Export(predictor.task, saved_model.Export, tmp_path / 'out')
  loaded = tf.saved_model.load(str(tmp_path / 'out'))
  waveforms = tf.ragged.stack(sources.Sounds())
  served = loaded.signatures['serving_default'](
    waveforms=waveforms.to_tensor(0.5), lengths=tf.cast(waveforms.row_lengths(), tf.int32)
  )
  assert [text.decode() for text in served['text'].numpy()] == predictor(INPUTS)
  if design == 'whisper':
    assert served['language'].numpy().tolist() == [b'fr'] * 3
    with pytest.raises(tf.errors.InvalidArgumentError, match='at most 32,000 samples'):
      loaded.signatures['serving_default'](
        waveforms=tf.zeros([1, 32001]), lengths=tf.constant([32001])
      )


@pytest.mark.slow
@pytest.mark.parametrize(
  'key, fixed, trained',
  [
    ('WhisperTiny', 'model.encoder.embed_positions.weight', 'model.encoder.conv1.weight'),
    ('WhisperTinyLora', 'model.encoder.conv1.weight', 'model.encoder.layers.0.fc1.weight'),
    ('Wav2Vec2BaseLora', 'wav2vec2.encoder.layer_norm.bias', 'lm_head.bias'),
  ],
)
def test_fine_tuning_learns_and_exports(tmp_path, key, fixed, trained):
  design = 'whisper' if 'Whisper' in key else 'wav2vec2_large'
  source = sources.Write(design, tmp_path / 'source')
  given = _Tensors(source)
  assert _FineTune(key, source, tmp_path) < 0.5
  if 'Lora' not in key:
    shutil.rmtree(source)
  tuned = zoo.Predictor(tmp_path / 'run')
  export.Export(tuned.task, HUGGING_FACE, tmp_path / 'out')
  assert zoo.Predictor(tmp_path / 'out')(INPUTS) == tuned(INPUTS)
  written = _Tensors(tmp_path / 'out')
  assert np.array_equal(written[fixed], given[fixed])
  assert not np.array_equal(np.sort(written[trained]), np.sort(given[trained]))


@pytest.mark.slow
def test_a_wav2vec2_that_was_only_pretrained_gets_the_letters_of_the_data(tmp_path):
  source = sources.Write('wav2vec2', tmp_path / 'source')
  given = {name: x for name, x in _Tensors(source).items() if not name.startswith('lm_head')}
  given['project_q.bias'] = np.zeros(4, np.float32)
  safetensors.numpy.save_file(given, source / 'model.safetensors')
  sources.Change(source, 'config.json', architectures=['Wav2Vec2ForPreTraining'])
  (source / 'vocab.json').unlink()
  with pytest.raises(errors.UserError, match='ctc_proj'):
    zoo.Predictor(source)
  assert _FineTune('Wav2Vec2Base', source, tmp_path) < 0.5
  export.Export(pretrained.Load(tmp_path / 'run'), HUGGING_FACE, tmp_path / 'out')
  assert 'é' in pretrained.TaskParams(tmp_path / 'out').codec.tokenizer.Instantiate().pieces
  fixed = 'wav2vec2.feature_extractor.conv_layers.1.conv.weight'
  assert np.array_equal(_Tensors(tmp_path / 'out')[fixed], given[fixed])
