import sys
import types

import pytest

from tests import toy
from zoo import model_registry
from zoo.core import base_model_params


@model_registry.RegisterSingleTaskModel
class Local(toy.Toy):
  def Extra(self):
    return self.Train().Set(split='extra')

  def Test(self):
    raise NotImplementedError

  def Task(self):
    p = super().Task()
    p.Define('hook', lambda: None, 'JSON cannot rebuild this.')
    return p


def test_a_class_without_the_decorator_is_told_so(monkeypatch):
  monkeypatch.setattr(toy, 'Forgotten', type('Forgotten', (toy.Toy,), {}), raising=False)
  with pytest.raises(LookupError, match='Put @model_registry.RegisterSingleTaskModel'):
    model_registry.GetClass('tests.toy.Forgotten')


def test_keys():
  assert model_registry.GetClass('test.Local') is Local
  assert model_registry.Key(type('C', (), {'__module__': 'proj.params.tiny'})) == 'proj.tiny.C'


def test_a_module_whose_name_only_ends_in_test_keeps_its_key(monkeypatch):
  monkeypatch.setitem(sys.modules, 'latest', types.SimpleNamespace(__file__='/proj/latest.py'))
  assert model_registry.Key(type('C', (), {'__module__': 'latest'})) == 'latest.C'


def test_a_data_set_may_be_a_class_method_or_call_its_argument_cls():
  class Older(Local):
    @classmethod
    def Test(cls):
      return 'test'

    def Held(cls):
      return 'held'

  assert [Older().GetDatasetParams(x) for x in ('Test', 'Held')] == ['test', 'held']


def test_lingvos_exception_types():
  with pytest.raises(TypeError):
    model_registry.RegisterSingleTaskModel(dict)
  with pytest.raises(ValueError, match='Duplicate'):
    model_registry.RegisterSingleTaskModel(Local)
  with pytest.raises(LookupError):
    model_registry.GetClass('no.such.Model')
  with pytest.raises(ValueError, match='a module and a class'):
    model_registry.GetClass('Local')
  with pytest.raises(base_model_params.DatasetError):
    Local().GetDatasetParams('Other')


def test_get_params_binds_a_data_set_and_applies_overrides():
  p = model_registry.GetParams('test.Local', 'Extra', 'input.window:5;train.max_steps:3').Copy()
  assert (p.input.split, p.input.window, p.task.train.max_steps) == ('extra', 5, 3)
  assert p.train is p.task.train
  assert p.Instantiate().GetTask().input_generator.params.window == 5


def test_a_config_that_json_cannot_rebuild_resumes_with_its_overrides(corpus, tmp_path):
  import zoo

  zoo.Train('test.Local', tmp_path, overrides='task.dim:4;train.max_steps:1', data_dir=corpus)
  assert zoo.Train(logdir=tmp_path, overrides='train.max_steps:2').step == 2
