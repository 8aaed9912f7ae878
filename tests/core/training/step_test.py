"""The same model in any precision, on any number of replicas and micro-batches."""

import collections
import functools
import json
import shutil
import time

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests import toy
from zoo.core import base_model, errors, layers, optimizer, py_utils
from zoo.core.config import tree
from zoo.core.graph import products, step_context
from zoo.core.nested_map import NestedMap
from zoo.core.training import cluster, loss_scale, optimizer_state, shards, step
from zoo.tasks.mt import recipes

# 60 examples in batches of 59 leave a last batch of one row, so some shards are empty.
PLAIN = (
  'task.dropout_prob:0.0;train.max_steps:20;train.split_across_cores:False;'
  'input.batching.batch_size:59;Dev.batching.batch_size:5'
)
SPLITS = [
  "cluster.devices:['CPU:0', 'CPU:1']",
  'train.micro_batches:2',
  "train.micro_batches:3;cluster.devices:['CPU:0', 'CPU:1']",
  'train.split_across_cores:True',
  'train.xla:True',
]


@pytest.fixture(scope='module')
def train(corpus, tmp_path_factory):
  return functools.cache(
    lambda overrides: zoo.Train(
      toy.Toy, tmp_path_factory.mktemp('run'), overrides=f'{PLAIN};{overrides}', data_dir=corpus
    )
  )


@pytest.mark.parametrize('split', SPLITS)
def test_sgd_gives_the_same_weights_however_the_batch_is_split(train, split):
  sgd = 'train.optimizer:SGD;train.learning_rate:0.5'
  whole, parts = train(sgd), train(f'{sgd};{split}')
  for name, want in toy.Tensors(whole.logdir).items():
    if name.endswith('/var'):
      np.testing.assert_allclose(toy.Tensors(parts.logdir)[name], want, atol=1e-5, rtol=0)
  assert parts.scores == pytest.approx(whole.scores, abs=1e-5)
  assert parts.scores['num_samples'] == 11


@pytest.mark.parametrize('split', SPLITS[:2])
def test_adam_gives_the_same_losses(train, split):
  whole, parts = ([row['loss'] for row in toy.Rows(train(each).logdir)] for each in ('', split))
  assert parts == pytest.approx(whole, abs=1e-3)


def test_a_run_resumes_on_more_replicas_at_the_same_place(train, corpus, tmp_path):
  zoo.Train(toy.Toy, tmp_path, overrides=f'{PLAIN};train.max_steps:9', data_dir=corpus)
  zoo.Train(logdir=tmp_path, overrides=f'train.max_steps:20;{SPLITS[0]}')
  assert toy.Rows(tmp_path) == [pytest.approx(row, abs=1e-3) for row in toy.Rows(train('').logdir)]


def test_batch_norm_and_moving_averages_work_on_replicas(train):
  tensors = toy.Tensors(
    train(f'task.hidden.batch_norm:True;train.ema_decay:0.5;{SPLITS[0]}').logdir
  )
  assert tensors['toy/hidden/hidden_0/moving_mean/var'].any()


def test_replicas_draw_different_masks():
  class Masks(base_model.BaseTask):
    def _CreateLayerVariables(self):
      self.CreateChild('dropout', layers.DropoutLayer.Params().Set(keep_prob=0.5))
      self.CreateVariable('w', py_utils.WeightParams([64], py_utils.WeightInit.Constant(0.0)))

    def FPropTower(self, theta, batch):
      return {
        'loss': (-tf.reduce_sum(self.dropout.FProp(theta.dropout, batch.x * theta.w)), 1.0)
      }, {}

  two = cluster.Connect(['CPU:0', 'CPU:1'])
  p = Masks.Params().Set(name='m')
  p.train.Set(optimizer=optimizer.SGD.Params(), learning_rate=1.0)
  with two.strategy.scope():
    task = p.Instantiate()
  layout = step.BatchLayout(NestedMap(x=tf.TensorSpec([2, 64])), {})
  take = step.TrainStep(task, two, layout, optimizer_state.OptimizerState(task, two))
  take(NestedMap(x=np.ones([2, 64], np.float32)), step_context.Clock(), loss_scale.LossScale())
  assert set(task.vars.w.numpy()) == {0, 1, 2}  # A weight of 1 was kept by one replica alone.


def test_a_device_that_is_not_there_is_an_error():
  with pytest.raises(errors.UserError, match='no device GPU:7.*CPU:0'):
    cluster.Connect(['GPU:7'])


def test_slurm_gives_each_process_the_gpu_of_its_local_rank():
  assert cluster.SlurmGpu({'SLURM_STEP_TASKS_PER_NODE': '4(x2)', 'SLURM_LOCALID': '3'}, 4) == 3
  assert cluster.SlurmGpu({'SLURM_STEP_TASKS_PER_NODE': '1(x2)', 'SLURM_LOCALID': '0'}, 4) is None


def test_lanes_keep_the_order():
  assert list(shards.MapInLanes(lambda x: time.sleep(0.01 * (x % 2)) or x, range(7), 3)) == list(
    range(7)
  )


def _Translator(dtype):
  p = recipes.Transformer(
    vocab_size=9, num_layers=1, model_dim=8, hidden_dim=8, num_heads=2, activation='GELU'
  )
  return p.Set(fprop_dtype=dtype)


def _TypesByOp(p):
  task, side = (
    p.Instantiate(),
    NestedMap(ids=tf.ones([2, 3], tf.int32), paddings=tf.constant([[0.0, 0, 1], [1, 1, 1]])),
  )
  batch = NestedMap(src=side, tgt=NestedMap(side, labels=side.ids, weights=1 - side.paddings))

  @tf.function(autograph=False)
  def Step():
    with tf.GradientTape() as tape:
      loss = task.FProp(task.theta, batch)[0]['loss'][0]
    return loss, tape.gradient(loss, task.vars.Flatten())

  types = collections.defaultdict(set)
  for op in Step.get_concrete_function().graph.get_operations():
    types[op.type] |= {x.dtype for x in op.outputs}
  assert all(x.dtype == tf.float32 and np.isfinite(x).all() for x in tf.nest.flatten(Step()))
  return types


@pytest.mark.parametrize(
  'dtype, is_emulated', [(tf.bfloat16, False), (tf.float16, False), (tf.bfloat16, True)]
)
def test_native_products_are_low_and_weights_statistics_and_loss_are_float32(
  dtype, is_emulated, monkeypatch
):
  monkeypatch.setattr(products, 'IsEmulated', lambda _: is_emulated)
  types = _TypesByOp(_Translator(dtype))
  assert types['MatMul'] == types['BatchMatMulV2'] == {tf.float32 if is_emulated else dtype}
  for op in ('ReadVariableOp', 'Mean', 'Rsqrt', 'Softmax', 'Erf', 'Log'):
    assert types[op] == {tf.float32}, op


def test_a_subtree_may_differ_and_softmax_may_be_low(monkeypatch):
  monkeypatch.setattr(products, 'IsEmulated', lambda _: False)
  p = _Translator(tf.float16)
  p.encoder.stack.transformer_layer_params_tpl.tr_fflayer_tpl.fprop_dtype = (
    p.softmax.fprop_dtype
  ) = tf.float32
  for name in ('low_precision_softmax', 'low_precision_activation'):
    tree.SetEverywhere(p.decoder, name, True)
  types = _TypesByOp(p)
  assert types['MatMul'] == types['Softmax'] == types['Erf'] == {tf.float16, tf.float32}


def test_float16_scales_its_loss_and_its_checkpoint_serves_float32(train, tmp_path):
  result = train('task.fprop_dtype:float16;task.poison.steps:(0, 2)')
  state = json.loads(toy.Tensors(result.logdir)['paramzoo/state'].tobytes())
  assert state['loss_scale'] == {'value': loss_scale.LossScale().value / 4, 'good_steps': 18}
  moved = shutil.copytree(result.logdir, tmp_path / 'run')
  assert (
    zoo.Train(logdir=moved, overrides='task.fprop_dtype:float32;train.max_steps:22').scores['loss']
    < result.scores['loss']
    < 2
  )


def test_the_loss_scale_doubles_after_a_thousand_finite_steps():
  scale = loss_scale.LossScale(value=4.0, good_steps=998)
  assert [(scale.Update(True), scale.value) for _ in range(3)] == [(0, 4), (0, 8), (0, 8)]
