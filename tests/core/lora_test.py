"""LoRA, on a task of a user's own."""

import numpy as np
import pytest
import tensorflow as tf

from zoo.core import base_model, batch_major_attention, errors, layers, optimizer
from zoo.core.graph import weights
from zoo.core.nested_map import NestedMap
from zoo.core.nn import freezing, lora

RNG = np.random.default_rng(0)
BATCH = NestedMap(x=RNG.normal(size=[4, 5, 6]), y=RNG.normal(size=[4, 5, 2])).Transform(np.float32)


class Regression(base_model.BaseTask):
  """Attention, a convolution of its own, and a projection."""

  def __init__(self, params):
    super().__init__(params)
    atten = batch_major_attention.MultiHeadedAttention.Params()
    self.CreateChild('atten', atten.Set(input_dim=6, hidden_dim=8, num_heads=2))
    self.CreateVariable('w', weights.WeightParams([1, 3, 6, 4]))
    head = layers.FCLayer.Params().Set(name='my-head', input_dim=4, output_dim=2, activation='NONE')
    self.CreateChild('head', head)

  def ComputePredictions(self, theta, input_batch):
    x = input_batch.x
    x += self.atten.FProp(theta.atten, x, x, x, None)[0]
    return self.head.FProp(theta.head, tf.nn.conv2d(x[:, None], theta.w, 1, 'SAME')[:, 0])

  def ComputeLoss(self, theta, predictions, input_batch):
    return {'loss': (tf.reduce_mean((predictions - input_batch.y) ** 2), 1.0)}, {}


def Params():
  p = Regression.Params().Set(name='task', random_seed=1)
  p.train.Set(learning_rate=0.02, optimizer=optimizer.Adam.ParamsB())
  return p


def Predictions(task):
  return task.ComputePredictions(task.theta, BATCH.Transform(tf.constant)).numpy()


def Values(task):
  return {weights.Name(var): var.numpy() for var in task.vars.Flatten()}


def test_new_adapters_change_nothing():
  adapted = lora.Apply(Params(), rank=2).Instantiate()
  np.testing.assert_array_equal(Predictions(adapted), Predictions(Params().Instantiate()))


def test_each_weight_gets_a_scaled_change_of_low_rank():
  task = lora.Apply(Params(), rank=2, alpha=3.0).Instantiate()
  for var in task.lora.vars.Flatten():
    var.assign(RNG.normal(size=var.shape))
  for path, key, matrix in (
    ('head.w', 'my_head__w', (4, 2)),
    ('atten.query.w', 'atten__query__w', (6, 8)),
    ('w', 'w', (18, 4)),
  ):
    change = task.theta.GetItem(path) - task.vars.GetItem(path)
    expected = 1.5 * task.lora.vars[f'{key}_a'].numpy() @ task.lora.vars[f'{key}_b'].numpy()
    np.testing.assert_allclose(np.reshape(change, matrix), expected, atol=1e-5)


def test_only_adapters_and_chosen_weights_train_have_slots_and_are_saved():
  task = lora.Apply(Params(), rank=2, also_train='my-head').Instantiate()
  before = Values(task)
  losses = [task.TrainStep(BATCH)['loss'] for _ in range(20)]
  assert losses[-1] < losses[0] / 2
  moved = {name for name, value in Values(task).items() if (value != before[name]).any()}
  assert moved == {name for name in before if name.startswith(('task/lora/', 'task/my-head/'))}
  assert not any('my_head' in name for name in moved)
  slots = task.learners[0].optimizer.State()
  assert {name.rpartition('/')[0] for name in slots if '/var/' in name} == moved
  assert freezing.Unfrozen(task).keys() == moved


def test_merging_keeps_the_function_in_the_plain_weights():
  task, plain = lora.Apply(Params(), rank=2).Instantiate(), Params().Instantiate()
  for _ in range(3):
    task.TrainStep(BATCH)
  trained = Predictions(task)
  assert np.abs(trained - Predictions(plain)).max() > 0.1
  for _ in range(2):
    task.MergeLora()
    np.testing.assert_allclose(Predictions(task), trained, atol=1e-5)
  for path, var in plain.vars.FlattenItems():
    var.assign(task.vars.GetItem(path))
  np.testing.assert_allclose(Predictions(plain), trained, atol=1e-5)


def test_a_filter_chooses_the_weights():
  task = lora.Apply(Params(), variable_filter='/(query|value)/w/').Instantiate()
  assert sorted(task.lora.vars) == [f'atten__{x}__w_{y}' for x in ('query', 'value') for y in 'ab']


@pytest.mark.parametrize(
  'options, message',
  [
    ({'variable_filter': 'qeury'}, r'variable_filter \(qeury\) finds no matrix'),
    ({'variable_filter': '('}, 'must be a regular expression'),
    ({'rank': 0}, 'rank'),
  ],
)
def test_bad_options(options, message):
  with pytest.raises(errors.BadValueError, match=message):
    lora.Apply(Params(), **options).Instantiate()
