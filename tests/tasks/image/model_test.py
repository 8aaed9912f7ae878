import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import zoo
from zoo.core import errors, metrics, test_utils
from zoo.tasks.image import encoders, recipes

SMALL = 'task.codec.height:8;task.codec.width:8;input.batching.batch_size:16;train.max_steps:40'
VIT = recipes.Vit(patch_size=2, num_layers=1, model_dim=4, hidden_dim=6, num_heads=2)


def _Stripes(kind, rng):
  rows = np.repeat(np.arange(16) // 4 % 2 * 200, 16).reshape(16, 16)
  noise = rng.integers(50, size=(16, 16, 3))
  return ((rows if kind == 'across' else rows.T)[..., None] + noise).astype(np.uint8)


@pytest.fixture(scope='module')
def trained(tmp_path_factory):
  folder, rng = tmp_path_factory.mktemp('pictures'), np.random.default_rng(0)
  for split, count in (('train', 24), ('dev', 5)):
    for kind in ('across', 'down'):
      (folder / split / kind).mkdir(parents=True)
      for i in range(count):
        Image.fromarray(_Stripes(kind, rng)).save(folder / split / kind / f'{i}.jpg')
  return zoo.Train('image.folders.LeNet5', folder / 'run', overrides=SMALL, data_dir=folder)


@pytest.mark.parametrize(
  'p',
  [encoders.ConvNet.Params().Set(filters=[2, 3], filter_size=3, hidden_dim=5), VIT],
  ids=range(2),
)
def test_the_encoders_are_well_behaved_layers(p):
  images = tf.random.stateless_normal([2, 6, 4, 3], [0, 1])
  test_utils.CheckLayer(p.Copy().Set(input_shape=(6, 4, 3)), images)


def test_patches_are_squares():
  p = VIT.Copy().Set(name='vit', input_shape=(4, 4, 1))
  p.trunk.position_tpl = None
  vit, images = p.Instantiate(), np.random.default_rng(0).random((1, 4, 4, 1), np.float32)
  # With no positions, moving whole patches changes nothing, and moving pixels does.
  np.testing.assert_allclose(vit(np.roll(images, 2, (1, 2))), vit(images), atol=1e-5)
  assert np.abs(vit(np.roll(images, 1, 2)) - vit(images)).max() > 1e-3
  with pytest.raises(errors.BadValueError, match='must divide'):
    p.Set(input_shape=(5, 4, 1)).Instantiate()


def test_it_learns_from_folders_and_predicts_on_files_and_arrays(trained, run_trainer, tmp_path):
  assert trained.scores['accuracy'] == 1
  dev = trained.logdir.parent / 'dev'
  (tmp_path / 'list').write_text(f'{dev}/down/0.jpg\n\n{dev}/across/1.jpg\n')
  out = run_trainer(f'--logdir={trained.logdir}', '--mode=predict', f'--input={tmp_path}/list').out
  assert [line.split('\t')[0] for line in out.splitlines()] == ['down', '', 'across']
  pictures = [_Stripes('down', np.random.default_rng(1)), dev / 'across/0.jpg']
  assert zoo.Predictor(trained.logdir)(pictures) == ['down', 'across']
  report = run_trainer(f'--logdir={trained.logdir}', '--mode=check_data').out
  assert 'Train: 48 examples' in report and 'also in Train: 0' in report


def test_the_saved_model_takes_pixels(trained, run_trainer, tmp_path):
  printed = run_trainer(f'--logdir={trained.logdir}', '--mode=export', f'--output={tmp_path}/out')
  assert 'of the live model' in printed.out
  images = tf.constant(_Stripes('down', np.random.default_rng(1))[None, ::2, ::2])
  served = tf.saved_model.load(f'{tmp_path}/out').signatures['serving_default'](images=images)
  assert served['label'].numpy().tolist() == [b'down']


def test_tensorboard_gets_the_confusion_matrix(trained):
  (path,) = (trained.logdir / 'decoder_dev').glob('events.*')
  *_, event = tf.compat.v1.train.summary_iterator(str(path))
  values = {each.tag: each for each in event.summary.value}
  assert values['confusion'].image.height == 24
  assert values['confusion_counts'].tensor.string_val == [b'    5 0 across\n    0 5 down']


def test_a_row_of_the_confusion_matrix_is_a_true_class():
  confusion = metrics.Confusion('ab')
  confusion.Update([0, 0, 0, 1], [1, 1, 0, 1])
  assert confusion.counts.tolist() == [[1, 2], [0, 1]]
