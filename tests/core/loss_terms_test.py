"""R-Drop and distillation by logits, against their formulas in NumPy."""

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests import toy
from zoo import pretrained
from zoo.core import data, errors
from zoo.core.graph import step_context
from zoo.core.nested_map import NestedMap


class LogitsTask(toy.ToyTask):
  def ComputePredictions(self, theta, batch):
    return NestedMap(logits=super().ComputePredictions(theta, batch))

  def ComputeLoss(self, theta, predictions, batch):
    return super().ComputeLoss(theta, predictions.logits, batch)

  def LogitWeights(self, batch):
    return batch.tgt.weights

  def DecodeWithTheta(self, theta, batch):
    return {'ids': tf.argmax(self.ComputePredictions(theta, batch).logits, axis=-1)}


class Teacher(toy.Toy):
  def Task(self):
    p = LogitsTask.Params().Set(train=super().Task().train)
    p.train.Set(max_steps=40, ema_decay=0.5, eval_interval_steps=0)
    return p


@pytest.fixture(scope='module')
def teacher(corpus, tmp_path_factory):
  return zoo.Train(Teacher, tmp_path_factory.mktemp('teacher'), data_dir=corpus).logdir


def _Batch(task):
  records = [data.Record((word, word.upper())) for word in ('fade', 'be')]
  examples = [each for [each] in task.codec.Encode(records, data.Purpose.TRAIN)]
  return task.codec.Collate(examples, None).Transform(tf.constant)


def _Training():
  return step_context.Pass(step_context.Clock(), tf.constant([1, 2], tf.int64), do_eval=False)


def _LogSoftmax(logits):
  return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


def _Divergence(a, b, batch):
  each = (np.exp(_LogSoftmax(a)) * (_LogSoftmax(a) - _LogSoftmax(b))).sum(-1)
  return np.average(each, weights=batch.tgt.weights)


def _CrossEntropy(logits, batch):
  log_probs = _LogSoftmax(logits)
  picked = np.take_along_axis(log_probs, batch.tgt.labels.numpy()[..., None], -1)[..., 0]
  return -np.average(picked, weights=batch.tgt.weights)


def test_r_drop_is_the_papers_loss_and_leaves_evaluation_alone(teacher):
  task = pretrained.Load(teacher, 'task.r_drop:RDrop;task.r_drop.weight:3.0')
  batch = _Batch(task)
  with _Training():
    a, b = (task.ComputePredictions(task.theta, batch).logits.numpy() for _ in range(2))
  with _Training():
    loss, _ = task.FProp(task.theta, batch)[0]['loss']
  both_ways = _Divergence(a, b, batch) + _Divergence(b, a, batch)
  of_both_passes = _CrossEntropy(a, batch) + _CrossEntropy(b, batch) + 3 / 2 * both_ways
  assert both_ways > 0.01 and float(loss) == pytest.approx(of_both_passes / 2, rel=1e-4)
  with step_context.Open(do_eval=True):
    assert 'r_drop_kl' not in task.FProp(task.theta, batch)[0]


def test_a_student_learns_the_logits_with_which_its_teacher_predicts(teacher, corpus, tmp_path):
  class Student(Teacher):
    def Task(self):
      p = pretrained.WithTeacher(super().Task().Set(dim=6), teacher)
      p.distillation.Set(weight=0.75, temperature=3.0)
      return p

  # Its own data has fewer letters, so the vocabulary can only be the teacher's.
  for name in ('train', 'dev'):
    (tmp_path / f'{name}.src').write_text('ab\nba\n' * len(name))
    (tmp_path / f'{name}.tgt').write_text('AB\nBA\n' * len(name))
  logdir = zoo.Train(Student, tmp_path / 'run', data_dir=tmp_path).logdir
  first, *_, last = (row['distillation_kl'] for row in toy.Rows(logdir))
  assert last < first / 2

  task, master = pretrained.Load(logdir), pretrained.Load(teacher, eval_mode=True)
  batch = _Batch(task)
  wanted = master.ComputePredictions(master.theta, batch).logits.numpy()
  with _Training():
    given = task.ComputePredictions(task.theta, batch).logits.numpy()
  with _Training():
    loss, _ = task.FProp(task.theta, batch)[0]['loss']
  taught = 9 * _Divergence(wanted / 3, given / 3, batch)
  assert float(loss) == pytest.approx(0.25 * _CrossEntropy(given, batch) + 0.75 * taught, rel=1e-4)

  with pytest.raises(errors.UserError, match="student's tokenizer and the teacher's differ"):
    zoo.Train(
      Student, tmp_path / 'own', data_dir=tmp_path, overrides="task.codec.tokenizer.path:''"
    )


def test_a_task_that_declares_no_logits_is_refused(corpus, tmp_path):
  with pytest.raises(errors.UserError, match='need LogitWeights, which ToyTask lacks'):
    zoo.Train(toy.Toy, tmp_path, data_dir=corpus, overrides='task.r_drop:RDrop')
