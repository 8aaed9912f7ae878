"""Our layers inside Keras models."""

import json
import pathlib
import shutil
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests.tasks.asr import hub_sources
from tests.tasks.bart import sources as bart_sources
from tests.tasks.bert import sources
from zoo.core import (
  base_layer,
  batch_major_attention,
  errors,
  layers,
  layers_with_attention,
  py_utils,
)
from zoo.core.nn import experts

TEXTS = ['all work and no play', 'jack', 'a dull boy .', 'no work ?']
LABELS = np.array([0, 1, 1, 0])
X = np.random.default_rng(0).normal(3, 2, [4, 5, 8]).astype(np.float32)
MASK = np.arange(5) < np.array([[5], [2], [3], [4]])


class Penalized(base_layer.BaseLayer):
  """Hands on its inputs, with a loss on a weight that nothing else reads."""

  @classmethod
  def Params(cls):
    p = super().Params()
    p.Define('fn', None, 'Unused.')
    return p

  def __init__(self, params):
    super().__init__(params)
    self.CreateVariable('w', py_utils.WeightParams([], py_utils.WeightInit.Constant(3.0)))

  def FProp(self, theta, inputs):
    py_utils.AddAuxLoss(tf.square(theta.w))
    return inputs


class Hooked(Penalized):
  def PostTrainingStepUpdate(self):
    self.vars.w.assign(0.0)


@pytest.fixture
def source(tmp_path):
  sources.WriteHuggingFace(tmp_path / 'source', head='')
  return tmp_path / 'source'


def _Classifier(encoder, **options):
  ids, paddings = keras.Input([None], dtype='int32'), keras.Input([None])
  mean = keras.layers.GlobalAveragePooling1D()(encoder(ids, paddings))
  model = keras.Model([ids, paddings], keras.layers.Dense(2, 'softmax')(mean))
  model.compile(keras.optimizers.SGD(0.1), 'sparse_categorical_crossentropy', **options)
  return model


def _Inputs(encoder):
  batch = encoder.Preprocess(TEXTS)
  return [batch['ids'], batch['paddings']]


def _Values(layer):
  return {path: variable.numpy() for path, variable in layer.vars.FlattenItems()}


def _Moved(layer, before):
  return {path for path, value in _Values(layer).items() if (value != before[path]).any()}


def test_a_padded_batch_gives_the_mean_vectors_that_numpy_gives(tmp_path):
  network = sources.Network('bert', sources.WriteHuggingFace(tmp_path))
  encoder = zoo.KerasLayer(zoo.pretrained.Load(tmp_path).encoder)
  rows = [[2, *map(sources.VOCAB.index, text.split()), 3] for text in TEXTS]
  wanted = [network.Hidden(row, [0] * len(row)).mean(axis=0) for row in rows]
  ids, paddings = _Inputs(encoder)
  for hidden in (encoder(ids, paddings), encoder(ids, mask=(ids > 0).astype(np.int64))):
    np.testing.assert_allclose(keras.layers.GlobalAveragePooling1D()(hidden), wanted, atol=1e-4)


@pytest.mark.parametrize('jit_compile', ['auto', pytest.param(True, marks=pytest.mark.slow)])
def test_fit_trains_the_task_itself_and_a_file_needs_no_source(source, tmp_path, jit_compile):
  task = zoo.pretrained.Load(source)
  before, encoder = _Values(task), zoo.KerasLayer(task.encoder, name='encoder')
  model, inputs = _Classifier(encoder, jit_compile=jit_compile), _Inputs(encoder)
  model.fit(inputs, LABELS, verbose=0)
  assert _Moved(task, before) >= {path for path in before if not path.endswith('key.b')}
  model.save(tmp_path / 'model.keras')
  shutil.rmtree(source)
  loaded = keras.saving.load_model(tmp_path / 'model.keras')
  np.testing.assert_array_equal(loaded(_Inputs(loaded.get_layer('encoder'))), model(inputs))
  np.testing.assert_array_equal(loaded(inputs, training=True), model(inputs, training=True))
  loaded.save(tmp_path / 'again.keras')


def test_only_adapters_train_and_they_are_saved(source, tmp_path):
  task = zoo.pretrained.Load(source, 'task.lora:Lora;task.lora.rank:2')
  before, encoder = _Values(task), zoo.KerasLayer(task.encoder, trainable=False)
  encoder.trainable = True
  model, inputs = _Classifier(encoder, run_eagerly=True), _Inputs(encoder)
  model.fit(inputs, LABELS, verbose=0)
  assert _Moved(task, before) == {x for x in before if x.startswith('lora.') and x.endswith('_b')}
  model.save(tmp_path / 'model.keras')
  loaded = keras.saving.load_model(tmp_path / 'model.keras')
  np.testing.assert_array_equal(loaded(inputs), model(inputs))
  assert len(loaded.trainable_weights) == len(task.lora.vars) + 2


def test_a_method_of_a_task_takes_a_dict(source):
  embedder = zoo.KerasLayer(zoo.pretrained.Load(source), 'Embed')
  wanted = zoo.Predictor(source).Array(TEXTS)
  np.testing.assert_allclose(embedder(embedder.Preprocess(TEXTS)), wanted, atol=1e-5)


def test_dropout_follows_training_and_differs_between_steps():
  dropout = zoo.KerasLayer(layers.DropoutLayer.Params().Set(keep_prob=0.5))
  step = tf.function(lambda: dropout(X, training=True))
  first, second = step().numpy(), step().numpy()
  assert 0.3 < (first == 0).mean() < 0.7 and 0.3 < ((first == 0) == (second == 0)).mean() < 0.7
  np.testing.assert_array_equal(dropout(X), X)
  dropout.trainable = False
  np.testing.assert_array_equal(dropout(X, training=True), X)


def test_batch_norm_learns_from_the_positions_that_a_mask_leaves():
  norm = layers.BatchNormLayer.Params().Set(name='norm', dim=8, decay=0.75).Instantiate()
  model = keras.Sequential([keras.Input([None, 8]), keras.layers.Masking(), zoo.KerasLayer(norm)])
  model.compile('sgd', 'mse')
  model.fit(X * MASK[..., None], X, verbose=0)
  model.evaluate(X, X, verbose=0)
  np.testing.assert_allclose(norm.vars.moving_mean, 0.25 * X[MASK].mean(axis=0), rtol=1e-5)


def test_an_auxiliary_loss_is_learned_from():
  layer = Penalized.Params().Set(name='penalized').Instantiate()
  model = keras.Sequential([keras.Input([5, 8]), zoo.KerasLayer(layer)])
  model.compile(keras.optimizers.SGD(0.1), 'mse')
  assert model.fit(X, X, verbose=0).history['loss'] == [9]
  assert layer.vars.w.numpy() == pytest.approx(3 - 0.1 * 6)


def test_a_stateless_call_reads_the_values_that_it_is_given_and_changes_none():
  norm = zoo.KerasLayer(layers.BatchNormLayer.Params().Set(dim=8, decay=0.0))
  fixed = [each.numpy() for each in norm.non_trainable_variables]
  y, (mean, _, step) = norm.stateless_call([np.full(8, 7.0), np.zeros(8)], fixed, X, training=True)
  np.testing.assert_allclose(np.mean(y, axis=(0, 1)), 7, rtol=1e-5)
  np.testing.assert_allclose(mean, X.mean(axis=(0, 1)), rtol=1e-5)
  assert step == 1 and not norm.non_trainable_variables[0].numpy().any()


def test_the_mask_of_an_embedding_hides_padding_from_a_stack():
  p = batch_major_attention.StackedTransformerLayers.Params()
  stack = zoo.KerasLayer(p.Set(num_layers=1, mdl_dim=8, hidden_dim=8, num_atten_heads=2))
  ids = keras.Input([None], dtype='int32')
  hidden, _ = stack(keras.layers.Embedding(5, 8, mask_zero=True)(ids))
  model = keras.Model(ids, keras.layers.GlobalAveragePooling1D()(hidden))
  np.testing.assert_allclose(model(np.array([[3, 1, 0, 0]])), model(np.array([[3, 1]])), atol=1e-5)


def test_the_mask_follows_an_encoder_that_shortens(tmp_path):
  hub_sources.Write('wav2vec2', tmp_path)
  encoder = zoo.KerasLayer(zoo.pretrained.Load(tmp_path).encoder)
  sound, pool = hub_sources.Sounds()[0][None, :, None], keras.layers.GlobalAveragePooling1D()
  length = sound.shape[1] // 2
  padded = encoder(sound, mask=np.arange(sound.shape[1])[None] < length)
  np.testing.assert_allclose(pool(padded), pool(encoder(sound[:, :length])), atol=1e-4)


def test_a_layer_keeps_its_own_precision_under_a_mixed_policy():
  keras.config.set_dtype_policy('mixed_float16')
  try:
    p = layers.FCLayer.Params().Set(input_dim=8, output_dim=2)
    own, halved = zoo.KerasLayer(p), zoo.KerasLayer(p.Set(fprop_dtype=tf.bfloat16))
    assert (own(X.astype(np.float16)).dtype, halved(X).dtype) == (tf.float32, tf.bfloat16)
  finally:
    keras.config.set_dtype_policy('float32')


def test_weights_alone_are_saved_for_params_that_hold_a_function(tmp_path):
  p = Penalized.Params().Set(fn=lambda: 0)
  first, second = (keras.Sequential([keras.Input([8]), zoo.KerasLayer(p)]) for _ in range(2))
  first.trainable_weights[0].assign(5)
  with pytest.raises(errors.NotSupportedError, match='save_weights still works'):
    first.save(tmp_path / 'model.keras')
  first.save_weights(tmp_path / 'model.weights.h5')
  second.load_weights(tmp_path / 'model.weights.h5')
  assert second.trainable_weights[0].numpy() == 5


def test_experts_turn_xla_off():
  p = layers_with_attention.TransformerFeedForwardLayer.Params().Set(input_dim=8, hidden_dim=8)
  assert zoo.KerasLayer(p).supports_jit
  assert not zoo.KerasLayer(p.Set(experts_tpl=experts.MixtureOfExperts.Params())).supports_jit


def test_mistakes_are_refused_by_name(source, monkeypatch):
  task = zoo.pretrained.Load(source)
  encoder, ids = zoo.KerasLayer(task.encoder), np.array([[2, 3, 0]])
  attention = batch_major_attention.MultiHeadedAttention.Params()
  attention = zoo.KerasLayer(attention.Set(input_dim=8, hidden_dim=8, num_heads=2))
  for mistake, message in [
    (lambda: encoder(ids), 'which ids are padding'),
    (lambda: encoder(ids, ids > 0), 'Give an attention mask'),
    (lambda: attention(X, X, X, mask=MASK), 'cannot take its paddings from a Keras mask'),
    (lambda: encoder.Preprocess(['jack', ' ']), 'line 2, is blank'),
    (lambda: attention.Preprocess(['jack']), 'has no tokenizer'),
    (lambda: zoo.KerasLayer(task), 'is a whole task'),
    (lambda: zoo.KerasLayer(task.params, 'Embed'), 'would give random weights'),
    (lambda: zoo.KerasLayer(task, 'Embd'), 'Did you mean Embed'),
    (lambda: zoo.KerasLayer(Hooked.Params()), 'PostTrainingStepUpdate'),
    (lambda: zoo.KerasLayer(Penalized.Params().Set(fn=json.loads)).get_config(), 'json/loads'),
  ]:
    with pytest.raises(errors.UserError, match=message):
      mistake()
  monkeypatch.setattr(keras.backend, 'backend', lambda: 'jax')
  with pytest.raises(errors.NotSupportedError, match='backend is jax'):
    zoo.KerasLayer(task.encoder)


def test_a_config_imports_no_module_and_touches_no_other_file(source, tmp_path, monkeypatch):
  config = zoo.KerasLayer(zoo.pretrained.Load(source).encoder).get_config()
  assert 'tokenizer.txt' in config['layer']['assets']
  config['layer']['assets'] = {str(tmp_path / 'written'): ''}
  tokenizer = config['layer']['params']['params']['codec']['params']['tokenizer']['params']
  tokenizer.update(path=str(source / 'vocab.txt'))
  with pytest.raises(errors.NotFoundError):
    zoo.KerasLayer.from_config(config).Preprocess(TEXTS)
  assert not (tmp_path / 'written').exists()
  (tmp_path / 'not_imported.py').write_text('')
  monkeypatch.syspath_prepend(tmp_path)
  tokenizer.update(cls={'symbol': 'type/not_imported/Tokenizer'})
  with pytest.raises(errors.BadValueError, match='Import not_imported before'):
    zoo.KerasLayer.from_config(config)


@pytest.mark.slow
@pytest.mark.parametrize('family', ['image', 'wav2vec2', 'whisper', 'marian'])
def test_the_encoders_of_other_families_train_and_load_again(family, tmp_path):
  folder, sounds = tmp_path / family, [(x, hub_sources.RATE) for x in hub_sources.Sounds()[:2]]
  if family == 'image':
    shutil.copytree(pathlib.Path(__file__).parents[1] / 'released/format_1/image', folder)
  else:
    folder.mkdir()
    (bart_sources if family == 'marian' else hub_sources).Write(family, folder)
  task = zoo.pretrained.Load(folder)
  if family == 'marian':
    table = zoo.KerasLayer(task.model.softmax, 'EmbLookup')
    layer, batch = zoo.KerasLayer(task.model.encoder), table.Preprocess(['a dog', 'a'])['src']
    run = lambda x: layer(table(x['ids']), x['paddings'])  # noqa: E731
  elif family == 'wav2vec2':
    run = layer = zoo.KerasLayer(task, 'Encode')
    batch = layer.Preprocess(sounds)
  elif family == 'whisper':
    run = layer = zoo.KerasLayer(task.encoder)
    batch = layer.Preprocess(sounds)['waveforms']
  else:
    run = layer = zoo.KerasLayer(task, 'Embed')
    batch = layer.Preprocess([np.full([9, 9], x, np.uint8) for x in (0, 200)])['images']
  inputs = keras.tree.map_structure(lambda x: keras.Input(x.shape[1:], dtype=x.dtype.name), batch)
  model, before = keras.Model(inputs, run(inputs)), _Values(task)
  model.compile('sgd', 'mse')
  model.fit(batch, np.ones(model(batch).shape), verbose=0)
  assert any('encoder' in path for path in _Moved(task, before))
  model.save(tmp_path / 'model.keras')
  shutil.rmtree(folder)
  np.testing.assert_allclose(keras.saving.load_model(tmp_path / 'model.keras')(batch), model(batch))


@pytest.mark.slow
def test_replicas_keep_the_same_moving_averages():
  with tf.distribute.MirroredStrategy(['CPU:0', 'CPU:1']).scope():
    norm = layers.BatchNormLayer.Params().Set(name='norm', dim=8, decay=0.0).Instantiate()
    model = keras.Sequential([keras.Input([5, 8]), zoo.KerasLayer(norm)])
    model.compile('sgd', 'mse')
  model.fit(X, X, verbose=0)
  assert norm.vars.beta.numpy().all()
  for each in norm.vars.moving_mean.values:
    np.testing.assert_allclose(each, X.mean(axis=(0, 1)), rtol=1e-5)


@pytest.mark.slow
def test_a_new_process_loads_the_file_and_tensorflow_the_export(source, tmp_path):
  encoder = zoo.KerasLayer(zoo.pretrained.Load(source).encoder, name='encoder')
  model, inputs = _Classifier(encoder), _Inputs(encoder)
  model.save(tmp_path / 'model.keras')
  shutil.rmtree(source)
  program = f"""
import keras
from zoo import KerasLayer
model = keras.saving.load_model({str(tmp_path / 'model.keras')!r})
batch = model.get_layer('encoder').Preprocess({TEXTS!r})
print(model([batch['ids'], batch['paddings']]).numpy().tolist())
"""
  printed = subprocess.check_output([sys.executable, '-c', program])
  np.testing.assert_allclose(json.loads(printed), model(inputs), atol=1e-5)
  model.export(tmp_path / 'export', verbose=False)
  served = tf.saved_model.load(tmp_path / 'export')
  np.testing.assert_allclose(served.serve(inputs), model(inputs), atol=1e-5)
