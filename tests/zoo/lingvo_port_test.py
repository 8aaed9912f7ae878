"""A model that was written for Lingvo, with only its imports changed, and Lingvo's checkpoint."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

from tests import toy
from zoo import model_registry
from zoo.core import cluster_factory, test_utils
from zoo.core.graph import weights
from zoo.core.nested_map import NestedMap

KEY = 'myproj.tiny.TinyLm'


@pytest.fixture(scope='module')
def recorded(shared, tmp_path_factory):
  folder, project = shared / 'reference/lingvo/checkpoint', tmp_path_factory.mktemp('project')
  (project / 'myproj/params').mkdir(parents=True)
  (project / 'myproj/params/tiny.py').write_text(
    (folder / 'tiny.py').read_text().replace('from lingvo', 'from zoo')
  )
  with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(project)
    yield folder


def test_lingvos_checkpoint_gives_lingvos_outputs(recorded):
  from zoo.core.checkpoints import restore

  task = model_registry.GetParams(KEY, 'Test').Instantiate().GetTask()
  restore.ApplyRules(
    {str(recorded / 'ckpt-00000050'): ([('(.*)', '%s')], [])}, weights.ByName(task.vars)
  )
  arrays = np.load(recorded / 'io.npz')
  batch = NestedMap(
    {name: tf.constant(arrays[f'input/{name}']) for name in ('ids', 'labels', 'paddings')}
  )
  with cluster_factory.SetEval(True):
    out = task.ComputePredictions(task.theta, batch)
  for name in ('logits', 'per_example_xent', 'avg_xent', 'total_weight'):
    np.testing.assert_allclose(out[name], arrays[f'output/{name}'], rtol=1e-5, atol=1e-5)


@pytest.mark.slow
def test_lingvos_logdir_trains_on_under_lingvos_command_line(recorded, run_trainer, tmp_path):
  for folder, pattern in (('train', 'c[hk]*'), ('control', 'params.txt')):
    (tmp_path / folder).mkdir()
    for path in recorded.glob(pattern):
      shutil.copyfile(path, tmp_path / folder / path.name)
  flags = f'--model={KEY}', f'--logdir={tmp_path}', '--run_locally=cpu', '--mode=sync'
  assert 'accuracy: ' in run_trainer(*flags, '--job=decoder_once_Test@50').out
  overrides = (
    '--model_params_override=task.train.max_steps:55;train.max_steps:55;'
    'task.train.learning_rate:0.02'
  )
  assert 'Resuming from step 50' in run_trainer(*flags, overrides, '--saver_max_to_keep=5').err
  tensors = toy.Tensors(tmp_path)
  assert (tensors['global_step'], tensors['beta1_power']) == (55, pytest.approx(0.9**56, rel=1e-4))
  assert toy.Rows(tmp_path)[0]['loss'] < 0.5
  ours, lingvos = (
    (folder / 'model_analysis.txt').read_text().split()
    for folder in (tmp_path / 'control', recorded)
  )
  assert ours == lingvos
  run_trainer(*flags, overrides, '--job=evaler_test,decoder_test')
  assert 'num_samples: 64' in (tmp_path / 'eval_test/score-00000055.txt').read_text()
  assert (tmp_path / 'decoder_test/decoder_out_000000055').read_text().count('\n') == 64


def test_lingvos_params_text_reads_onto_the_model(recorded):
  p = model_registry.GetParams(KEY, 'Train')
  left_out = p.FromLingvoText((recorded / 'params.txt').read_text())
  assert (p.task.train.learning_rate, p.train.max_steps, p.task.stack.mdl_dim) == (0.02, 50, 16)
  assert 'cluster.cls' in left_out
  assert {'task.stack.num_layers', 'task.emb.apply_pruning'}.isdisjoint(left_out)
  assert len(p.Instantiate().GetTask().vars.Flatten()) == len(
    json.loads((recorded / 'variables.json').read_text())['theta_to_checkpoint_name']
  )


def test_check_model(recorded):
  assert test_utils.CheckModel(model_registry.GetClass(KEY))['loss'] > 0
