"""Layers, functions, schedules and optimizers against values that Lingvo recorded."""

import functools
import importlib
import json
import os
import pathlib

import numpy as np
import pytest
import tensorflow as tf

from zoo.core import cluster_factory, py_utils
from zoo.core.nested_map import NestedMap


def _Cases():
  root = os.environ.get('ZOO_TEST_DATA')
  if not root:
    return [pytest.param(None, id='absent')]
  cases = json.loads(pathlib.Path(root, 'reference/lingvo/cases.json').read_text())
  assert len(cases) == 144
  return [pytest.param(case, id=case['name']) for case in cases]


def _Symbol(spec, field):
  return getattr(importlib.import_module(f'zoo.core.{spec["module"]}'), spec[field])


def _Value(value):
  if isinstance(value, dict) and value.get('__params__'):
    return _Params(value)
  return [_Value(item) for item in value] if isinstance(value, list) else value


def _Params(spec):
  return _Symbol(spec, 'class').Params().Set(**{k: _Value(v) for k, v in spec['params'].items()})


def _Close(got, want, name=''):
  assert np.shape(got) == want.shape, name
  np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5, err_msg=name)


def _CheckCall(fn, case, arrays):
  constants = case.get('constants', {})
  given = {
    name: tf.constant(arrays[f'input/{name}']) for name in case['args'] if f'input/{name}' in arrays
  }
  results = fn(*(constants.get(name, given.get(name)) for name in case['args']))
  results = results if isinstance(results, tuple) else (results,)
  got = NestedMap(zip(case['returns'], results, strict=True)).Filter(lambda x: x is not None)
  assert {f'output/{key}' for key in got.Keys()} == {
    key for key in arrays if key.startswith('output/')
  }
  for key, value in got.FlattenItems():
    _Close(value, arrays[f'output/{key}'], key)


def _CheckLayer(case, arrays):
  layer = _Params(case).Set(name='layer').Instantiate()
  assert layer.vars.Keys() == sorted(case['variables'])
  for path, var in layer.vars.FlattenItems():
    want = case['variables'][path]
    assert (var.name, var.shape, var.trainable) == (
      want['name'] + ':0',
      want['shape'],
      want['trainable'],
    )
    assert np.std(var) > 0 if want['initial'] == 'random' else np.all(var == want['initial'])
    var.assign(arrays[f'theta/{path}'])
  with cluster_factory.SetEval(case['do_eval']):
    _CheckCall(functools.partial(getattr(layer, case['method']), layer.theta), case, arrays)


def _CheckSchedule(case, arrays):
  layer = _Params(case).Instantiate()
  for step, want in zip(arrays['input/step'], arrays['output/value'], strict=True):
    with py_utils.GlobalStepContext(step):
      np.testing.assert_allclose(layer.Value(), want, rtol=1e-4, atol=1e-7)
    np.testing.assert_allclose(layer.Value(step), want, rtol=1e-4, atol=1e-7)


def _CheckUpdates(case, arrays):
  layer = _Params(case).Set(name='loss').Instantiate()
  variables = NestedMap({name: tf.Variable(arrays[f'theta/{name}'], name=name) for name in 'btw'})
  apply = (
    layer.ApplyGradients
    if case['kind'] == 'learner'
    else functools.partial(layer.Apply, case['lr'])
  )
  for step in range(3):
    grads = [tf.constant(arrays[f'input/grad_{name}'][step]) for name in 'btw']
    with py_utils.GlobalStepContext(step):
      apply(variables.Pack(map(py_utils.VarGrad, variables.Flatten(), grads)))
    for name, var in variables.items():
      _Close(var, arrays[f'output/{name}'][step], f'{name} after step {step}')


@pytest.mark.parametrize('case', _Cases())
def test_matches_lingvo(shared, case):
  arrays = dict(np.load(shared / f'reference/lingvo/cases/{case["name"]}.npz'))
  if case['kind'] == 'function':
    _CheckCall(_Symbol(case, 'function'), case, arrays)
  else:
    {'layer': _CheckLayer, 'schedule': _CheckSchedule}.get(case['kind'], _CheckUpdates)(
      case, arrays
    )
