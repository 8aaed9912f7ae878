"""Sharded training state gives the plain run, on two virtual devices."""

import functools

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests import toy
from zoo.core import base_layer, base_model, errors, learner, optimizer, py_utils
from zoo.core.checkpoints import bundle, directory
from zoo.core.graph import step_context, weights
from zoo.core.nested_map import NestedMap
from zoo.core.training import cluster, loss_scale, placement, sharded_state, step
from zoo.tasks.mt import recipes

TWO = "cluster.devices:['CPU:0', 'CPU:1']"
SETTINGS = ['train.shard_optimizer:True', 'train.shard_weights:True']
RICH = (
  'train.max_steps:8;train.eval_interval_steps:4;train.ema_decay:0.5;train.micro_batches:2;'
  'train.clip_gradient_norm_to_value:0.1;train.l2_regularizer_weight:0.01;'
  'task.hidden.batch_norm:True;task.poison.steps:(2, 3);task.poison.gradient_only:True'
)


class Lamb(optimizer.Adam):
  """Scales Adam's rate by the norm of the weight, as a user's optimizer may."""

  def _Update(self, lr, var, grad, slots):
    super()._Update(lr * (tf.norm(var) + 1), var, grad, slots)


@pytest.fixture(scope='module')
def train(corpus, tmp_path_factory):
  return functools.cache(
    lambda overrides: zoo.Train(
      toy.Toy, tmp_path_factory.mktemp('run'), overrides=f'{TWO};{overrides}', data_dir=corpus
    )
  )


def _AssertClose(got, want):
  got, want = toy.Tensors(got), toy.Tensors(want)
  assert got.keys() == want.keys()
  for name in want.keys() - {'paramzoo/state'}:
    np.testing.assert_allclose(got[name], want[name], atol=1e-5, rtol=1e-4, err_msg=name)


@pytest.mark.parametrize('setting', SETTINGS)
def test_a_sharded_run_writes_the_plain_checkpoint_and_scores(train, setting):
  rule = 'train.optimizer:Muon;train.optimizer.epsilon:1e-3;train.optimizer.weight_decay:0.1'
  plain, sharded = train(f'{RICH};{rule}'), train(f'{RICH};{rule};{setting}')
  _AssertClose(sharded.logdir, plain.logdir)
  assert toy.Rows(sharded.logdir) == [pytest.approx(x, abs=1e-5) for x in toy.Rows(plain.logdir)]
  assert toy.Rows(sharded.logdir)[-1]['skipped_steps'] == 1
  assert sharded.scores == pytest.approx(plain.scores, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize('setting', SETTINGS)
@pytest.mark.parametrize(
  'rule',
  [
    'train.optimizer:Adafactor;train.optimizer.min_dim_size_to_factor:4;train.optimizer.beta1:0.5',
    'train.optimizer:Lamb',
    'train.clip_gradient_single_norm_to_value:0.01',
    'task.lora:Lora;task.lora.rank:1',
  ],
)
def test_updates_that_are_not_elementwise_are_right(train, rule, setting):
  _AssertClose(train(f'{rule};{setting}').logdir, train(rule).logdir)


@pytest.mark.slow
@pytest.mark.parametrize('setting', SETTINGS)
def test_a_run_resumes_exactly_or_on_one_replica(train, corpus, tmp_path, monkeypatch, setting):
  monkeypatch.setattr(bundle, '_COLLECTED_BYTES', 1000)
  overrides = f'task.dropout_prob:0.0;train.ema_decay:0.5;{setting}'
  for name, devices in (('two', TWO), ('one', 'cluster.devices:[]')):
    first = f'{TWO};{overrides};train.max_steps:6'
    zoo.Train(toy.Toy, tmp_path / name, overrides=first, data_dir=corpus)
    zoo.Train(logdir=tmp_path / name, overrides=f'{devices};train.max_steps:12')
  assert len(list(tmp_path.glob('two/train/ckpt-00000012.data-*'))) > 2
  got, want = toy.Tensors(tmp_path / 'two'), toy.Tensors(train(overrides).logdir)
  toy.AssertSameBits(got | {'paramzoo/state': 0}, want | {'paramzoo/state': 0})
  _AssertClose(tmp_path / 'one', train(overrides).logdir)


def _Translator(**train):
  p = recipes.Transformer(vocab_size=9, num_layers=1, model_dim=8, hidden_dim=16, num_heads=2)
  p.train.Set(optimizer=optimizer.Adam.Params(), learning_rate=0.1, **train)
  return p


def _Started(p):
  two = cluster.Connect(['CPU:0', 'CPU:1'])
  kind = sharded_state.Kind(p.train, 2)
  with kind.Building(two):
    task = p.Instantiate(variable_factory=weights.RandomValues(0))
  state = kind(task, two)
  state.Start()
  return task, two, state


def _Step(task, two, state, batch):
  layout = step.BatchLayout(batch.Transform(tf.TensorSpec.from_tensor), {})
  take = step.TrainStep(task, two, layout, state)
  return take, take(batch, step_context.Clock(), loss_scale.LossScale())


def _Pairs():
  side = NestedMap(ids=tf.reshape(tf.range(6), [2, 3]), paddings=tf.zeros([2, 3]))
  return NestedMap(src=side, tgt=NestedMap(side, labels=side.ids, weights=tf.ones([2, 3])))


@pytest.mark.slow
@pytest.mark.parametrize('dtype, recompute', [(tf.float32, False), (tf.bfloat16, True)])
def test_a_transformer_gathers_each_weight_in_turn_and_keeps_only_pieces(dtype, recompute):
  outcomes = []
  for shard_weights in (False, True):
    p = _Translator(shard_weights=shard_weights).Set(fprop_dtype=dtype)
    p.encoder.stack.recompute = p.decoder.stack.recompute = recompute
    task, two, state = _Started(p)
    take, outcome = _Step(task, two, state, _Pairs())
    outcomes.append({name: total for name, (total, _) in outcome.sums.items()})
  assert outcomes[1] == pytest.approx(outcomes[0], rel=1e-2 if recompute else 1e-5)
  assert {var.numpy().size for var in task.vars.Flatten() if var.shape.rank > 1} == {0}

  # A weight is gathered as a padded piece. Count the products that must come before each.
  before, pads = {}, []
  for op in take._sums._traced.graph.get_operations():
    inputs = [*(x.op for x in op.inputs), *op.control_inputs]
    before[op] = max((before.get(x, 0) for x in inputs), default=0) + ('MatMul' in op.type)
    if op.type == 'Pad' and op.inputs[0].op.type == 'ReadVariableOp' and 'CPU:0' in op.device:
      pads.append(before[op])
  matrices = len(placement.Plan(task, 2))
  assert 1.5 * matrices < len(pads) < 3 * matrices
  assert max(map(pads.count, pads)) <= 8 < len(set(pads))


def test_rows_are_cut_evenly_and_what_muon_needs_whole_is_balanced():
  p = _Translator()
  p.train.optimizer = optimizer.Muon.Params()
  outline = base_layer.Outline(p)
  variables, loads = weights.ByName(outline.vars), np.zeros(4)
  for name, place in placement.Plan(outline, 4).items():
    shape = variables[name].shape
    fractions = np.array([placement.Fraction(place, replica, shape) for replica in range(4)])
    assert fractions.sum() == pytest.approx(1)
    assert fractions.max() == (1 if name.endswith('/w/var') else -(-shape[0] // 4) / shape[0])
    loads += fractions * np.prod(shape)
  assert loads.max() < 1.15 * loads.mean()


class _Looking(learner.Learner):
  def ApplyGradients(self, var_grads):
    return super().ApplyGradients(var_grads)


class _Coupled(optimizer.Adam):
  def _UpdateAll(self, lr, pairs):
    super()._UpdateAll(lr / len(pairs), pairs)


def _With(**methods):
  p = _Translator(shard_weights=True)
  p.cls = type('Mine', (p.cls,), methods)
  return p


@pytest.mark.parametrize(
  'make, named',
  [
    (lambda: _Translator(shard_weights=True, xla=True), 'train.xla'),
    (lambda: _With(AdjustGradients=lambda self, x: x), 'Mine.AdjustGradients'),
    (lambda: _With(PostTrainingStepUpdate=lambda self: None), 'Mine.PostTrainingStepUpdate'),
    (lambda: _Translator(shard_optimizer=True, learner=_Looking.Params()), 'ApplyGradients'),
    (
      lambda: _Translator(
        shard_optimizer=True, learner=learner.Learner.Params().Set(optimizer=_Coupled.Params())
      ),
      '_Coupled._UpdateAll',
    ),
  ],
)
def test_code_that_needs_the_whole_model_is_refused_by_name(make, named):
  with pytest.raises(errors.NotSupportedError, match=f'train.shard_.*{named}'):
    _Started(make())


class _Direct(base_model.BaseTask):
  """Applies one weight in a loop, and reads another past `theta`. It has two learners."""

  def _CreateLayerVariables(self):
    for name in 'ab':
      self.CreateVariable(name, py_utils.WeightParams([3, 3]))

  def FPropTower(self, theta, batch):
    _, x = tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, x @ theta.a), (0, batch.x))
    loss = tf.reduce_mean(x @ self._Other() @ theta.b)
    return {'loss': (loss, 1.0), 'other': (loss**2, 1.0)}, {}

  def _Other(self):
    return tf.stop_gradient(self.vars.b)


def test_loops_direct_reads_and_several_learners_get_the_gathered_weights(monkeypatch):
  def Trained(shard_weights):
    p = _Direct.Params().Set(name='direct')
    each = learner.Learner.Params().Set(learning_rate=1.0, optimizer=optimizer.SGD.Params())
    p.train.Set(shard_weights=shard_weights, learner=[each, each.Copy().Set(name='other')])
    task, two, state = _Started(p)
    _Step(task, two, state, NestedMap(x=tf.reshape(tf.range(6.0), [2, 3])))
    return np.stack([x.numpy() for x in state.Weights().values()])

  np.testing.assert_allclose(Trained(True), Trained(False), atol=1e-5)
  monkeypatch.setattr(_Direct, '_Other', lambda self: tf.gather(self.vars.b, [0, 1, 2]))
  with pytest.raises(errors.NotSupportedError, match='direct/b/var.*ResourceGather'):
    Trained(True)


def test_a_crash_among_the_moves_of_several_data_files_is_mended(tmp_path, monkeypatch):
  monkeypatch.setattr(bundle, '_COLLECTED_BYTES', 0)
  folder, staged = directory.Directory(tmp_path), tmp_path / '.saving'
  staged.mkdir()
  bundle.Write(staged / 'ckpt-00000003', 3, {'x': np.ones(2)}, {})
  first = min(staged.iterdir())
  first.rename(tmp_path / first.name)
  assert folder.Repair().Get('x').tolist() == [1, 1]
