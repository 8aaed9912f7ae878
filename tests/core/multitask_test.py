"""Multi-task models, on two toy tasks: words to upper case, and back."""

import collections

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests import toy
from zoo import model_registry
from zoo.core import (
  base_input_generator,
  base_layer,
  base_model,
  base_model_params,
  errors,
  hyperparams,
  multitask_model,
  optimizer,
  py_utils,
)
from zoo.core import task_scheduler as schedulers
from zoo.core.config import overrides as overrides_lib
from zoo.core.nested_map import NestedMap
from zoo.core.nn import reports
from zoo.core.runners import config_changes, diagnosis, inspection
from zoo.core.runners.experiment import Experiment


def _Named(**values):
  p = hyperparams.Params()
  for name, value in values.items():
    p.Define(name, value, '')
  return p


@model_registry.RegisterMultiTaskModel
class TwoWays(base_model_params.MultiTaskModelParams):
  def Train(self):
    down = toy.Toy().Train()
    down.corpus.files = ['{split}.tgt', '{split}.src']
    down.batching.batch_size = 4
    return _Named(up=toy.Toy().Train(), down=down)

  def Dev(self):
    return _Named(**{name: p.Set(split='dev') for name, p in self.Train().IterParams()})

  def Model(self):
    p = base_model.MultiTaskModel.Params()
    p.task_params = _Named(up=toy.Toy().Task(), down=toy.Toy().Task())
    p.variable_renaming_rules = [(r'\w+/emb/(.*)', 'emb/%s')]
    p.train.Set(max_steps=80, summary_interval_steps=10, save_interval_steps=4)
    return p


@pytest.fixture(scope='module')
def trained(corpus, tmp_path_factory):
  return zoo.Train(TwoWays, tmp_path_factory.mktemp('run'), data_dir=corpus)


def test_each_task_is_scored_as_it_is_alone(trained, run_trainer):
  for name in ('up', 'down'):
    flags = f'--logdir={trained.logdir}', f'--model_task_name={name}'
    printed = run_trainer(*flags, '--job=evaler_once_Dev').out
    alone = dict(line.split(': ') for line in printed.splitlines())
    assert trained.scores[f'{name}/loss'] == pytest.approx(float(alone['loss']), rel=1e-4)
    assert trained.scores[f'{name}/accuracy'] > 0.9
  assert trained.scores['loss'] == pytest.approx(
    (trained.scores['up/loss'] + trained.scores['down/loss']) / 2
  )
  assert zoo.Predictor(zoo.ExtractTask(trained.logdir, 'down'))('FADE') == 'fade'
  with pytest.raises(errors.UserError, match='one task at a time'):
    zoo.Predictor(trained.logdir)('fade')


@pytest.mark.slow
def test_a_resumed_run_has_the_same_bits(trained, corpus, tmp_path):
  zoo.Train(TwoWays, tmp_path, data_dir=corpus, overrides='train.max_steps:23')
  zoo.Train(TwoWays, tmp_path, data_dir=corpus)
  # The state differs only in that Dev was also scored at the first limit.
  got, wanted = (toy.Tensors(each) | {'paramzoo/state': 0} for each in (tmp_path, trained.logdir))
  toy.AssertSameBits(got, wanted)


@pytest.mark.slow
def test_an_idle_task_keeps_all_but_its_shared_weights(corpus, tmp_path):
  in_turn = (
    "task.task_schedule:SequentialScheduler;task.task_schedule.task_steps:[('down',4),('up',4)]"
  )
  more = 'task.task_params.down.hidden.batch_norm:True;train.max_steps:8'
  more += ';train.summary_interval_steps:4'
  zoo.Train(TwoWays, tmp_path, data_dir=corpus, overrides=f'{in_turn};{more}')
  before, after = toy.Tensors(tmp_path, 4), toy.Tensors(tmp_path, 8)
  moved = {name for name in before if not np.array_equal(before[name], after[name])}
  assert {'multitask/emb/wm/var', 'multitask/up/softmax/weight_0/var'} <= moved
  assert not any('multitask/down/' in name for name in moved)
  assert 'multitask/emb/wm/var/Adam' in before.keys() - moved
  idle, active = (row.keys() for row in toy.Rows(tmp_path))
  assert {'up/loss', 'grad_norm/up_loss_1'} <= active - idle
  [mean] = (value for name, value in before.items() if name.endswith('moving_mean/var'))
  assert mean.any()


class _Dot(base_model.BaseTask):
  """Its loss is w times the mean of x, so that is the gradient."""

  def _CreateLayerVariables(self):
    self.CreateVariable('w', py_utils.WeightParams([], py_utils.WeightInit.Constant(1.0)))

  def FPropTower(self, theta, batch):
    return {'loss': (theta.w * tf.reduce_mean(batch.x), tf.size(batch.x))}, {}


def _Dots(second=_Dot, **settings):
  tasks = {'a': _Dot.Params(), 'b': second.Params()}
  for each in tasks.values():
    each.train.Set(optimizer=optimizer.SGD.Params(), learning_rate=1.0, l2_regularizer_weight=0.25)
  return base_model.MultiTaskModel.Params().Set(task_params=_Named(**tasks), **settings)


def _ForB(*x):
  features = NestedMap(x=np.float32(x))
  flags = NestedMap(a=np.full(len(x), False), b=np.full(len(x), True))
  return NestedMap(features=NestedMap(a=features, b=features), is_for=flags)


def test_a_task_whose_gradient_is_zero_is_not_idle():
  model = _Dots().Instantiate()
  means = model.TrainStep(_ForB(0, 0))
  assert [float(task.vars.w) for task in model.tasks] == [1, 0.75]
  assert means['grad_norm/b_loss_1'] == 0.25


def test_a_step_that_is_not_finite_is_explained_for_any_task():
  class Root(_Dot):
    def FPropTower(self, theta, batch):
      return {'loss': (tf.sqrt(theta.w - 1), 1.0)}, {}

  model = _Dots(Root).Instantiate()
  told = diagnosis.Explain(model, base_input_generator.Batch(_ForB(1)), model.clock)
  assert 'gradient is not finite' in told and 'multitask/b/w/var' in told


def test_a_batch_is_not_split_across_cores_if_a_task_has_an_auxiliary_loss():
  class Spread(_Dot):
    def FPropTower(self, theta, batch):
      reports.AddAuxLoss(tf.math.reduce_variance(batch.x))
      return super().FPropTower(theta, batch)

  p = _Dots(Spread)
  p.train.Set(split_across_cores=True, num_lanes=2)
  assert p.Instantiate().TrainStep(_ForB(0, 0, 2, 2))['b/aux_loss'] == 1


def test_an_update_that_would_also_follow_other_tasks_steps_is_refused():
  class Halving(_Dot):
    def PostTrainingStepUpdate(self):
      self.vars.w.assign(self.vars.w / 2)

  with pytest.raises(errors.NotSupportedError, match='Halving in the task b defines PostTraining'):
    _Dots(Halving).Instantiate()


def test_a_shared_variable_is_counted_once():
  model = base_layer.Outline(_Dots(variable_renaming_rules=[(r'\w+/(.*)', '%s')]))
  assert inspection.ListVariables(model).endswith('total #params: 1\n')
  assert inspection.CostsByLayer(model).splitlines()[1].split()[:2] == ['multitask', '1']


def test_a_tasks_options_of_training_and_decoding_may_change_on_a_resume():
  def Refused(override):
    before = Experiment.FromModel('two', TwoWays())
    after = before.With(overrides_lib.Parse(f'task.task_params.up.{override}'))
    return [each.key for each in config_changes.Refused(before.ToJson(), after)]

  assert Refused('train.lr_schedule:WarmupHoldDecay') == []
  assert Refused('decode.batching.batch_size:9') == []
  assert Refused('dim:4') == ['task.task_params.up.dim']


@pytest.mark.slow
def test_sharded_state_gives_the_same_weights(corpus, tmp_path):
  both = "cluster.devices:['CPU:0', 'CPU:1'];train.max_steps:4"
  for name, more in (('plain', ''), ('sharded', 'train.shard_weights:True')):
    zoo.Train(TwoWays, tmp_path / name, data_dir=corpus, overrides=f'{both};{more}')
  plain, sharded = toy.Tensors(tmp_path / 'plain'), toy.Tensors(tmp_path / 'sharded')
  assert sharded.keys() == plain.keys()
  for name in plain.keys() - {'paramzoo/state'}:
    np.testing.assert_allclose(sharded[name], plain[name], atol=1e-5, rtol=1e-4, err_msg=name)


def test_translation_models_share_an_encoder():
  from zoo.mt import demo

  p = multitask_model.SharedEncoderModel.Params().Set(encoder_to_share='b')
  p.task_params = _Named(a=demo.Dates().Task().Set(encoder=None), b=demo.Dates().Task())
  a, b = (task.model.vars for task in base_layer.Outline(p).tasks)
  assert all(x is y for x, y in zip(a.encoder.Flatten(), b.encoder.Flatten(), strict=True))
  assert not {x.name for x in a.decoder.Flatten()} & {x.name for x in b.decoder.Flatten()}


@pytest.mark.parametrize(
  ('overrides', 'message'),
  [
    ('train.learning_rate:0.1', r'Set task.task_params.<task>.train.learning_rate'),
    ('task.task_params.up.dim:4', 'cannot share emb/wm/var'),
    ("task.variable_renaming_rules:[('up/none/(.*)','%s')]", 'No variable is renamed'),
    ("task.task_schedule:RoundRobinScheduler;task.task_schedule.tasks:['top']", 'task top'),
    ('task.task_params.up.codec.tokenizer.unk_token:?', 'different vocabularies'),
  ],
)
def test_mistakes_are_named(corpus, tmp_path, overrides, message):
  with pytest.raises(errors.UserError, match=message):
    zoo.Train(TwoWays, tmp_path, data_dir=corpus, overrides=overrides)


def _Constant(a, b):
  return schedulers.ConstantScheduler.Params().Set(task_probs=[('a', a), ('b', b)])


def test_schedulers_give_the_values_that_lingvo_gave():
  def Chance(kind, a, b, step):
    scheduler = kind.Params().Set(alpha=1e-3, task_probs=[('a', a), ('b', b)]).Instantiate()
    scheduler.Sample(step)
    return scheduler.cur_probs[0]

  def Order(p):
    return ''.join(map(p.Instantiate().Sample, range(8)))

  assert Chance(schedulers.ExponentialScheduler, (0, 1), (1, 0.5), 1000) == pytest.approx(0.4803128)
  assert Chance(schedulers.SigmoidScheduler, (0.5, 1), (2, 1.5), 1000) == pytest.approx(0.2924234)
  assert Order(schedulers.RoundRobinScheduler.Params().Set(tasks=['b', 'c', 'a'])) == 'bcabcabc'
  steps = [('b', 2), ('a', 3), ('c', 1)]
  assert Order(schedulers.SequentialScheduler.Params().Set(task_steps=steps)) == 'bbaaaccc'
  rising = schedulers.ExponentialScheduler.Params()
  rising.Set(alpha=0.1, task_probs=[('a', (0, 1)), ('b', (1, 0.5))])
  pieces = schedulers.PieceWiseScheduler.Params()
  pieces = pieces.Set(schedule_steps=[(_Constant(1, 0), 2), (rising, 3)]).Instantiate()
  assert list(map(pieces.Sample, range(3))) == ['a', 'a', 'b']
  pieces.Sample(4)
  assert pieces.schedules[1].cur_probs[0] == pytest.approx(0.1662053)


def test_tasks_are_drawn_by_their_weights():
  counts = collections.Counter(map(_Constant(4, 1).Instantiate().Sample, range(1000)))
  assert counts['a'] == pytest.approx(800, abs=40)
