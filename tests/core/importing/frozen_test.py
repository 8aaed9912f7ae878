"""Frozen weights: LoRA's base and a teacher, each from a source that may change afterwards."""

import pathlib
import shutil

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests import toy
from zoo import model_registry, pretrained
from zoo.core import cluster_factory, errors, lora
from zoo.core.py_utils import NestedMap

EXPORTED = pathlib.Path(__file__).parents[2] / 'released/format_1/exported'


class Student(toy.ToyTask):
  """Learns its teacher's logits."""

  @classmethod
  def Params(cls):
    p = super().Params()
    p.Define('teacher', pretrained.Frozen.Params().Set(model=toy.ToyTask.Params()), 'The teacher.')
    return p

  def __init__(self, params):
    super().__init__(params)
    self.CreateChild('teacher', self.params.teacher)

  def ComputeLoss(self, theta, logits, batch):
    wanted = self.teacher.model.ComputePredictions(theta.teacher.model, batch)
    return {'loss': (tf.reduce_mean((logits - wanted) ** 2), 1.0)}, {}


@model_registry.RegisterSingleTaskModel
class Distilled(toy.Toy):
  def Task(self):
    return Student.Params().Set(train=super().Task().train)


@pytest.fixture
def base(corpus, tmp_path, monkeypatch):
  monkeypatch.setattr('zoo.core.config.json_form.Survives', lambda params: False)
  return zoo.Train(toy.Toy, tmp_path / 'base', data_dir=corpus).logdir


@pytest.mark.parametrize(
  'model, overrides',
  [(toy.Toy, 'task.lora:Lora;train.init_from:{}'), (Distilled, 'task.teacher.source:{}')],
)
@pytest.mark.slow
def test_a_run_resumes_exactly_after_its_source_has_moved_on(
  model, overrides, base, corpus, tmp_path
):
  overrides = overrides.format(base)
  whole = zoo.Train(model, tmp_path / 'whole', data_dir=corpus, overrides=overrides)
  zoo.Train(model, tmp_path / 'run', data_dir=corpus, overrides=f'{overrides};train.max_steps:4')
  zoo.Train(logdir=base, overrides='train.max_steps:30;train.save_max_to_keep:1')
  zoo.Train(logdir=tmp_path / 'run', overrides='train.max_steps:8')
  shutil.rmtree(base)
  assert zoo.Train(logdir=tmp_path / 'run', overrides='train.max_steps:12').scores == whole.scores
  saved = {name for name in toy.Tensors(whole.logdir) if name.endswith('/var')}
  frozen = {name for name in toy.Tensors(whole.logdir, folder='frozen') if name.endswith('/var')}
  assert saved and len(frozen) == 6 and saved.isdisjoint(frozen)
  assert len(zoo.Predictor(tmp_path / 'run')('abc')) > 0


def test_a_frozen_model_computes_as_its_source_does_even_in_training_mode(base):
  source = zoo.Predictor(base).task
  teacher = pretrained.Frozen.Params().Set(name='t', model=toy.ToyTask.Params(), source=str(base))
  model = teacher.Instantiate().model
  batch = NestedMap(src=NestedMap(ids=tf.constant([[4, 5, 6]]), paddings=tf.zeros([1, 3])))
  with cluster_factory.SetEval(True):
    wanted = source.ComputePredictions(source.theta, batch)
  np.testing.assert_array_equal(model.ComputePredictions(model.theta, batch), wanted)
  assert model.codec.source_tokenizer.pieces == source.codec.source_tokenizer.pieces


def test_a_frozen_model_may_be_a_pretrained_one():
  frozen = pretrained.Frozen.Params().Set(name='t', model=pretrained.TaskParams(EXPORTED))
  model, loaded = frozen.Instantiate().model, pretrained.Load(EXPORTED)
  for ours, theirs in zip(model.vars.Flatten(), loaded.vars.Flatten(), strict=True):
    assert not ours.trainable and (ours == theirs).numpy().all()


def test_a_source_of_another_shape_is_refused(base):
  teacher = pretrained.Frozen.Params().Set(name='t', model=toy.ToyTask.Params().Set(dim=4))
  with pytest.raises(errors.BadValueError, match='needs a `model`, and a `source`'):
    teacher.Instantiate()
  with pytest.raises(errors.BadValueError, match='Of another shape'):
    teacher.Set(source=str(base)).Instantiate()


def test_a_part_of_a_model_uses_its_adapters():
  task = lora.Apply(toy.ToyTask.Params(), rank=2).Instantiate()
  for var in task.lora.vars.Flatten():
    var.assign(tf.ones_like(var))
  own, x = task.vars.hidden.fc[0], np.ones([1, 8], np.float32)
  np.testing.assert_allclose(task.hidden(x), x @ (own.w + 16 / 2 * 2), rtol=1e-6)


@pytest.mark.parametrize(
  'change',
  [
    'task.lora.alpha:4',
    'task.*.max_timescale:500.0',
    'task.decoder.stack.layernorm_tpl.epsilon:0.1',
  ],
)
def test_a_resume_refuses_a_float_that_changes_the_function(change, tmp_path, monkeypatch):
  monkeypatch.chdir(shutil.copytree(EXPORTED.parent, tmp_path / 'stored'))
  with pytest.raises(errors.BadValueError, match=f'another model:\n.*{change.split(":")[0][-6:]}'):
    zoo.Train(logdir='lm_lora', overrides=f'{change};train.max_steps:40', data_dir='data')


def test_an_override_is_a_class_only_where_a_class_can_go():
  overrides = {'task.lora': 'Lora', 'task.lora.rank': 2}
  assert model_registry.GetParams('lm.text.CharSmall', 'Train', overrides).task.lora.rank == 2
  text = 'train.bprop_variable_exclusion:LayerNorm;task.lora:Lora;task.lora.also_train:LayerNorm'
  task = model_registry.GetParams('lm.text.CharSmall', 'Train', text).task
  assert task.train.bprop_variable_exclusion == task.lora.also_train == 'LayerNorm'


def test_test_may_not_read_the_files_of_a_packed_train(tmp_path, run_trainer, monkeypatch):
  monkeypatch.chdir(shutil.copytree(EXPORTED.parent, tmp_path / 'stored'))
  flags = '--job=evaler_once_Test', '--model_params_override=input.corpus.files:train.txt'
  said = run_trainer('--logdir=lm', '--data_dir=data', *flags, status=1).err
  assert 'Test would read the files of Train' in said
