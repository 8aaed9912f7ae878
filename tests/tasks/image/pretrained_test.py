"""Hugging Face's image models give Transformers' numbers, fine-tune, and go back."""

import json
import pathlib

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf
from PIL import Image

import zoo
from benchmarks.reference import image_compare
from tests.tasks.image import sources
from zoo import pretrained
from zoo.core import errors, test_utils
from zoo.tasks.image import linear_probe, recipes, resnet

RECORDED = json.loads(pathlib.Path(__file__).with_name('transformers.json').read_bytes())


@pytest.fixture(scope='module')
def pictures(tmp_path_factory):
  return sources.WritePictures(tmp_path_factory.mktemp('pictures'))


@pytest.fixture
def model(tmp_path):
  def Write(name, config=(), processor=()):
    sources.WriteModel(tmp_path / name, name, RECORDED[name]['shapes'], config, processor)
    return tmp_path / name

  return Write


def AssertAsRecorded(task, name, pictures, atol=1e-4):
  wanted = np.array(RECORDED[name]['outputs'])
  given = image_compare.Outputs(task, pictures)[:, : wanted.shape[1]]
  np.testing.assert_allclose(given.astype(float), wanted, atol=atol)


@pytest.mark.parametrize('name', sources.MODELS)
def test_a_random_model_agrees_with_transformers_from_the_file_on(model, pictures, name):
  task = pretrained.Load(model(name))
  assert not task.import_report.fresh
  AssertAsRecorded(task, name, pictures)


@pytest.mark.slow
@pytest.mark.parametrize('name', [name for name in RECORDED if name not in sources.MODELS])
def test_a_published_model_agrees_with_transformers_from_the_file_on(pictures, name):
  AssertAsRecorded(pretrained.Load(name), name, pictures, atol=1e-3)


@pytest.mark.parametrize('name', ['vit', 'vit_alone', 'dinov2', 'resnet_basic'])
def test_an_export_has_the_same_tensors_and_preprocessing(model, pictures, tmp_path, name):
  task = pretrained.Load(model(name))
  image_compare.Export(task, tmp_path / 'out')
  before, after = (
    safetensors.numpy.load_file(tmp_path / each / 'model.safetensors') for each in (name, 'out')
  )
  used = {key: x for key, x in before.items() if key not in task.import_report.ignored}
  counters = {key: 0 for key in before if key.endswith('num_batches_tracked')}
  np.testing.assert_equal(after, used | counters)
  AssertAsRecorded(pretrained.Load(tmp_path / 'out'), name, pictures)


def test_a_vit_at_another_size_is_exported_with_positions_of_that_size(model, tmp_path):
  task = pretrained.Load(model('vit'), 'task.codec.height:16;task.codec.width:16')
  image_compare.Export(task, tmp_path / 'out')
  assert pretrained.Load(tmp_path / 'out').encoder.vars.positions.shape == [17, 8]


def test_an_export_refuses_what_transformers_would_compute_otherwise(model, tmp_path):
  task = pretrained.Load(model('vit'), 'task.softmax.input_scale:2.0')
  with pytest.raises(errors.NotSupportedError, match=r'task\.softmax\.input_scale'):
    image_compare.Export(task, tmp_path / 'out')


def test_a_classifier_names_labels_or_embeds(model, pictures):
  folder, logits = model('resnet'), np.array(RECORDED['resnet']['outputs'])
  names = ['cat', 'crane (1)', 'crane (2)']
  assert zoo.Predictor(folder)(pictures) == [names[i] for i in logits.argmax(axis=1)]
  vectors = zoo.Predictor(folder, overrides='task.decode.embed:True').Array(pictures)
  head = safetensors.numpy.load_file(folder / 'model.safetensors')
  given = vectors @ head['classifier.1.weight'].T + head['classifier.1.bias']
  np.testing.assert_allclose(given, logits, atol=1e-4)


@pytest.mark.slow
def test_an_encoder_alone_embeds_and_is_served(model, pictures, run_trainer, tmp_path):
  flag, wanted = f'--model={model("dinov2_alone")}', RECORDED['dinov2_alone']['outputs']
  (tmp_path / 'list').write_text(''.join(f'{path}\n' for path in pictures))
  printed = run_trainer(flag, '--mode=predict', f'--input={tmp_path}/list')
  np.testing.assert_allclose(np.loadtxt(printed.out.splitlines()), wanted, atol=1e-4)
  assert 'transparency was dropped' in printed.err
  run_trainer(flag, '--mode=export', f'--output={tmp_path}/out')
  serve = tf.saved_model.load(f'{tmp_path}/out').signatures['serving_default']
  assert serve(images=tf.zeros([2, 12, 16, 3], tf.uint8))['embeddings'].shape == [2, 8]


def test_pixels_of_the_models_size_are_cropped_as_their_file_is(model, tmp_path):
  pixels = np.random.default_rng(0).integers(256, size=(12, 12, 3), dtype=np.uint8)
  Image.fromarray(pixels).save(tmp_path / 'a.png')
  task = pretrained.Load(model('dinov2'))
  np.testing.assert_allclose(*image_compare.Outputs(task, [pixels, tmp_path / 'a.png']), atol=1e-6)
  with pytest.raises(errors.BadValueError, match='400,000 by 1 pixels, which is too narrow'):
    image_compare.Outputs(task, [np.zeros([1, 400_000], np.uint8)])


@pytest.mark.parametrize(
  ('name', 'config', 'processor', 'message'),
  [
    ('vit', {'qkv_bias': False}, {}, 'qkv_bias = False'),
    ('vit', {'num_registers': 4}, {}, 'num_registers = 4'),
    ('vit', {'problem_type': 'regression'}, {}, 'problem_type'),
    ('vit', {'architectures': ['ViTForMaskedImageModeling']}, {}, 'ForMaskedImageModeling'),
    ('dinov2', {'use_swiglu_ffn': True}, {}, 'use_swiglu_ffn'),
    ('resnet', {'depths': [2, 0]}, {}, 'depths must be'),
    ('vit', {}, {'image_processor_type': 'CLIPImageProcessor'}, 'CLIPImageProcessor'),
    ('vit', {}, {'size': {'shortest_edge': 8}}, 'no fixed size'),
    ('vit', {}, {'do_resize': False, 'do_flip': True}, 'do_resize(.|\n)*do_flip'),
    ('vit', {}, {'image_std': [1, 2]}, 'image_std must be'),
    ('vit', {}, {'rescale_factor': 1}, 'rescale_factor'),
    ('dinov2', {}, {'crop_size': 16}, r'a crop of \(16, 16\)'),
    ('dinov2', {}, {'size': {'shortest_edge': 15, 'longest_edge': 20}}, 'longest_edge'),
    ('resnet', {}, {'crop_pct': 0}, 'crop_pct'),
  ],
  ids=range(14),
)
def test_what_is_not_implemented_is_refused_by_name(model, name, config, processor, message):
  with pytest.raises(errors.NotSupportedError, match=message):
    pretrained.TaskParams(model(name, config, processor))


@pytest.mark.parametrize(
  'p',
  [
    recipes.ClassTokenVit(
      patch_size=2,
      position_grid=(2, 3),
      num_layers=1,
      model_dim=4,
      hidden_dim=6,
      num_heads=2,
      layer_scale=True,
    ),
    resnet.ResNet.Params().Set(stem_dim=2, stage_dims=[8], stage_depths=[1]),
  ],
  ids=['dinov2', 'resnet'],
)
def test_the_encoders_are_well_behaved_layers(p):
  images = tf.random.stateless_normal([2, 6, 4, 3], [0, 1])
  test_utils.CheckLayer(p.Copy().Set(input_shape=(6, 4, 3)), images)


def test_the_probe_gives_a_rare_class_its_due():
  # For two Gaussians of variance 1 around 9 and 11, the log-odds at equal priors are 2x - 20.
  rng, labels = np.random.default_rng(0), np.repeat([0, 1], [9000, 1000])
  w, b = linear_probe.LogisticRegression(rng.normal(9 + 2 * labels)[:, None], labels, 2)
  slope = w[0, 1] - w[0, 0]
  assert (slope, (b[0] - b[1]) / slope) == pytest.approx((2, 10), abs=0.15)


@pytest.fixture(scope='module')
def colours(tmp_path_factory):
  folder, rng = tmp_path_factory.mktemp('colours'), np.random.default_rng(0)
  for name, colour in (('blue', [0, 0, 200]), ('red', [200, 0, 0])):
    (folder / name).mkdir()
    for i in range(8):
      pixels = colour + rng.integers(50, size=(20, 20, 3))
      Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f'{i}.png')
  return folder


@pytest.mark.parametrize(
  ('name', 'more'),
  [
    ('resnet', ''),
    pytest.param('dinov2_alone', 'task.lora:Lora', marks=pytest.mark.slow),
    pytest.param('resnet', 'task.lora:Lora;task.fprop_dtype:bfloat16', marks=pytest.mark.slow),
  ],
)
def test_fine_tuning_starts_from_a_probe_and_exports(model, colours, tmp_path, name, more):
  changes = f'task.pretrained.source:{model(name)};train.max_steps:2;{more}'
  run = zoo.Train(
    'image.finetune.Classifier', tmp_path / 'run', overrides=changes, data_dir=colours
  )
  assert run.scores['num_samples'] == 2 and run.scores['loss'] < 0.1
  task = pretrained.Load(run.logdir)
  image_compare.Export(task, tmp_path / 'out')
  assert zoo.Predictor(tmp_path / 'out')([colours / 'red/0.png']) == ['red']
  before, after = (
    safetensors.numpy.load_file(tmp_path / each / 'model.safetensors') for each in (name, 'out')
  )
  before = {key.removeprefix('resnet.'): x for key, x in before.items()}
  after = {key.partition('.')[2]: x for key, x in after.items() if 'classifier' not in key}
  moved = [key for key, x in after.items() if (x != before[key]).any()]
  moved = [key for key in moved if not key.endswith('num_batches_tracked')]
  assert moved and not any('running_' in key for key in moved)
