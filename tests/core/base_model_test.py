"""Tasks and inputs in Lingvo's style."""

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests import toy
from zoo.core import (
  base_input_generator,
  base_model,
  base_model_params,
  data,
  errors,
  layers,
  learner,
  optimizer,
  py_utils,
  summary_utils,
)
from zoo.core.nested_map import NestedMap


class RandomPoints(base_input_generator.BaseInputGenerator):
  def _InputBatch(self):
    return NestedMap(x=tf.random.normal([self.params.batch_size, 2]))


class TenPoints(base_input_generator.BaseInputGenerator):
  def _InputBatch(self):
    return (
      tf.data.Dataset.range(10).map(lambda i: NestedMap(x=tf.cast([i, 1], tf.float32) / 9)).batch(4)
    )


class RestartingPoints(TenPoints):
  def _InputBatch(self):
    return next(iter(super()._InputBatch()))


class Regression(base_model.BaseTask):
  def __init__(self, params):
    super().__init__(params)
    self.CreateChild(
      'fc', layers.FCLayer.Params().Set(input_dim=2, output_dim=1, activation='NONE')
    )

  def ComputePredictions(self, theta, batch):
    summary_utils.scalar('bias', theta.fc.b[0])
    return self.fc.FProp(theta.fc, batch.x)[:, 0]

  def ComputeLoss(self, theta, predictions, batch):
    error = tf.reduce_mean(tf.square(predictions - 3 * batch.x[:, 0]))
    return {'loss': (error, tf.size(predictions)), 'shift': (tf.square(theta.fc.b[0] - 5), 1)}, {}


def _Model(input_class):
  class Model(base_model_params.SingleTaskModelParams):
    def Train(self):
      return input_class.Params().Set(batch_size=8)

    def Dev(self):
      return self.Train()

    def Task(self):
      p = Regression.Params().Set(name='r')
      p.train.Set(learning_rate=0.2, optimizer=optimizer.SGD.Params(), max_steps=8)
      return p

  return Model


def test_one_call_takes_a_step_and_bprop_says_so():
  task = (
    _Model(RandomPoints)()
    .Model()
    .Set(input=RandomPoints.Params().Set(batch_size=32))
    .Instantiate()
    .GetTask()
  )
  assert task.FPropDefaultTheta()[0]['num_samples_in_batch'] == (32, 1)
  losses = [task.TrainStep()['loss'] for _ in range(30)]
  assert losses[-1] < 1e-3 < losses[0] and task.global_step == 30
  with pytest.raises(NotImplementedError, match='TrainStep'):
    task.BProp()


def test_each_learner_has_its_own_loss_and_variables():
  p = _Model(RandomPoints)().Task()
  sgd = learner.Learner.Params().Set(learning_rate=0.5, optimizer=optimizer.SGD.Params())
  p.train.learner = [
    sgd.Copy().Set(name='loss', bprop_variable_filter='/w/'),
    sgd.Copy().Set(name='shift', bprop_variable_filter='/b/'),
  ]
  task = p.Instantiate()
  task.TrainStep(NestedMap(x=tf.zeros([1, 2])))
  assert float(task.vars.fc.b[0]) == 5


def test_a_data_set_has_epochs_and_resumes_exactly(tmp_path):
  model = _Model(TenPoints)
  assert zoo.Train(model, tmp_path / 'a', overrides='train.max_epochs:3').step == 9
  zoo.Train(model, tmp_path / 'b', overrides='train.max_steps:4')
  assert (
    zoo.Train(model, tmp_path / 'b', overrides='train.max_epochs:3').scores['num_samples'] == 10
  )
  np.testing.assert_array_equal(*(toy.Tensors(tmp_path / name)['r/fc/w/var'] for name in 'ab'))
  assert 'bias' in toy.Rows(tmp_path / 'a')[0]


def test_two_runs_on_random_input_are_identical(tmp_path):
  toy.AssertSameBits(
    *(toy.Tensors(zoo.Train(_Model(RandomPoints), tmp_path / name).logdir) for name in 'ab')
  )


def test_what_an_input_cannot_do_is_refused(tmp_path):
  with pytest.raises(errors.UserError, match='Return the tf.data.Dataset itself'):
    zoo.Train(_Model(RestartingPoints), tmp_path)
  with pytest.raises(errors.UserError, match='does not count tokens'):
    zoo.Train(_Model(RandomPoints), tmp_path, overrides='train.max_tokens:5')


def test_a_sequence_input_buckets_the_records_of_files(tmp_path):
  class Words(base_input_generator.BaseSequenceInputGenerator):
    def _ProcessRecord(self, record):
      _, labels, paddings = self.StringsToIds(record[None])
      length = py_utils.LengthsFromPaddings(paddings)[0]
      return NestedMap(labels=labels[0, :length], paddings=paddings[0, :length])

  (tmp_path / 'vocab').write_text('a\nb\n')
  (tmp_path / 'text').write_text('a\nb a b\nb\na b\n' + 'a ' * 9)
  tokenizer = data.VocabularyFile.Params().Set(path=str(tmp_path / 'vocab'))
  source = (
    Words.Params()
    .Set(
      file_pattern=f'text:{tmp_path}/text',
      bucket_upper_bound=[2, 5],
      bucket_batch_limit=[2, 2],
      tokenizer=tokenizer,
    )
    .Instantiate()
  )
  batches = [each.features for each in source.EvalBatches()]
  texts = [
    source.IdsToStrings(each.labels, py_utils.LengthsFromPaddings(each.paddings)).numpy()
    for each in batches
  ]
  assert sorted(map(sorted, texts)) == [[b'a', b'b'], [b'a b', b'b a b']]


def test_a_data_set_is_read_by_hand_until_it_ends_and_is_reset():
  source = TenPoints.Params().Instantiate()
  assert [len(source.GetPreprocessedInputBatch().x) for _ in range(3)] == [4, 4, 2]
  with pytest.raises(tf.errors.OutOfRangeError):
    source.GetPreprocessedInputBatch()
  source.Reset()
  assert len(source.GetPreprocessedInputBatch().x) == 4


def test_an_endless_input_needs_a_limit_to_be_evaluated():
  with pytest.raises(errors.UserError, match='never ends'):
    next(RandomPoints.Params().Set(batch_size=2).Instantiate().EvalBatches())


@pytest.mark.parametrize(
  ('pattern', 'message'), [('*.txt', 'must start with tfrecord:'), ('text:absent*', 'No file')]
)
def test_a_bad_file_pattern_is_refused(pattern, message):
  p = base_input_generator.BaseInputGeneratorFromFiles.Params().Set(file_pattern=pattern)
  with pytest.raises(errors.UserError, match=message):
    p.Instantiate().GetPreprocessedInputBatch()


def test_an_auxiliary_loss_is_reported_and_learned_from():
  class Pulled(Regression):
    def ComputePredictions(self, theta, batch):
      py_utils.AddAuxLoss(tf.square(theta.fc.b[0] - 2))
      return super().ComputePredictions(theta, batch)

  p = Pulled.Params().Set(name='r')
  p.train.Set(learning_rate=0.25, optimizer=optimizer.SGD.Params())
  task = p.Instantiate()
  reported = task.TrainStep(NestedMap(x=tf.zeros([1, 2])))
  assert (reported['loss'], reported['aux_loss'], float(task.vars.fc.b[0])) == (4, 4, 1)


def test_a_metric_without_a_weight_is_refused_by_name():
  class Bare(base_model.BaseTask):
    def FPropTower(self, theta, batch):
      return {'loss': tf.reduce_mean(batch.x)}, {}

  with pytest.raises(errors.BadValueError, match='Bare reports loss without a weight'):
    Bare.Params().Set(name='bare').Instantiate().FPropDefaultTheta(NestedMap(x=tf.ones([2])))
