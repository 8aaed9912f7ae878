"""A stored graph gives the bits of a traced one, and is never used after its code has changed."""

import importlib
import sys

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests import toy
from tests.core.exporting import tiny
from zoo.core import activations, layers
from zoo.core.codec_task.engine import Engine
from zoo.core.graph import step_context, stored
from zoo.core.nested_map import NestedMap
from zoo.core.nn import lora
from zoo.core.training import graph_owner, inference

BUILT_IN = dict(activations._REGISTRY)
HELPERS = """
import dataclasses
@dataclasses.dataclass
class Config:
  gain: float = 1.0
CONFIG = Config()
UNNAMED = 0.0
FACTOR = 2.0
def Scale(x):
  return x * FACTOR * CONFIG.gain
"""
LAYER = """
import os, pathlib
import numpy as np
import own_helpers
from zoo.core import base_layer

class Own(base_layer.BaseLayer):
  @classmethod
  def Params(cls):
    p = super().Params()
    p.Define('shift', 0.0, '')
    return p.Set(name='own')

  def __init__(self, params):
    super().__init__(params)
    self.table = np.array(TABLE[0], np.float32)

  def FProp(self, theta, x):
    return own_helpers.Scale(x) + self.params.shift + self.table + 0

TABLE = [0.0]
"""


@pytest.fixture(autouse=True)
def traces(tmp_path, monkeypatch):
  """The functions that were traced, with an empty cache."""
  monkeypatch.setenv('ZOO_CACHE_DIR', str(tmp_path / 'cache'))
  traced = []
  monkeypatch.setattr(stored.Function, '_Trace', _Noting(traced.append, stored.Function._Trace))
  return traced


class _Noting:
  """A patch that is no function, and so leaves the digests alone."""

  def __init__(self, note, method):
    self._note, self._method = note, method

  def __get__(self, instance, owner):
    return lambda fn: (self._note(fn), self._method(instance, fn))


@pytest.fixture
def run_own(tmp_path, monkeypatch):
  """Writes a user's two files with an edit, loads them anew, and runs their layer on 1."""
  monkeypatch.syspath_prepend(tmp_path)
  monkeypatch.setattr(sys, 'dont_write_bytecode', True)

  def Run(old='', new='', change=lambda layer: None, term='0', **params):
    layer_text = LAYER.replace('table + 0', f'table + {term}')
    for name, text in (('own_helpers', HELPERS), ('own_layer', layer_text)):
      (tmp_path / f'{name}.py').write_text(text.replace(old, new) if old else text)
      sys.modules.pop(name, None)
    importlib.invalidate_caches()
    layer = importlib.import_module('own_layer').Own.Params().Set(**params).Instantiate()
    change(layer)
    signature = NestedMap(x=tf.TensorSpec([]))
    function = inference.EvalFunction(lambda batch: layer(batch.x), signature, (layer, 'FProp'))
    return function(NestedMap(x=np.float32(1)), step_context.Clock())

  yield Run
  for name in ('own_helpers', 'own_layer'):
    sys.modules.pop(name, None)


def test_the_same_code_is_not_traced_again(run_own, traces):
  assert [run_own(), run_own('class Own', '# A comment.\nclass Own')] == [2, 2]
  assert len(traces) == 1


@pytest.mark.parametrize(
  ('edit', 'wanted'),
  [
    ({'old': 'table + 0', 'new': 'table + 5'}, 7),
    ({'old': 'x * FACTOR', 'new': 'x - FACTOR'}, -1),
    ({'old': 'FACTOR = 2.0', 'new': 'FACTOR = 3.0'}, 3),
    ({'old': 'TABLE = [0.0]', 'new': 'TABLE = [4.0]'}, 6),
    ({'old': 'gain: float = 1.0', 'new': 'gain: float = 4.0'}, 8),
    ({'shift': 1.0}, 3),
    ({'change': lambda layer: setattr(layer, 'table', tf.constant(8.0))}, 10),
    ({'change': lambda layer: setattr(layer, 'FProp', lambda theta, x: -x)}, -1),
  ],
)
def test_a_change_is_noticed(run_own, edit, wanted):
  assert [run_own(), run_own(**edit), run_own()] == [2, wanted, 2]


@pytest.mark.parametrize(
  'read', ["float(os.environ['OWN'])", "float(pathlib.Path('own.txt').read_text())"]
)
def test_code_that_reads_the_outside_is_always_traced(run_own, read, tmp_path, monkeypatch):
  monkeypatch.chdir(tmp_path)
  for value in (1, 5):
    monkeypatch.setenv('OWN', str(value))
    (tmp_path / 'own.txt').write_text(str(value))
    assert run_own('table + 0', f'table + {read}') == 2 + value


@pytest.mark.parametrize(
  'term',
  [
    "getattr(own_helpers, 'unnamed'.upper())",
    "own_helpers.__dict__['UNNAMED']",
    "globals()['own_helpers'].UNNAMED",
    "__import__('own_helpers').UNNAMED",
  ],
)
def test_a_change_to_what_is_found_by_its_name_is_noticed(run_own, term):
  assert [run_own(term=term), run_own('UNNAMED = 0.0', 'UNNAMED = 3.0', term=term)] == [2, 5]


def test_an_activation_that_is_registered_anew_is_noticed(run_own, monkeypatch):
  for fn, wanted in ((tf.abs, 3), (tf.negative, 1), (lambda x: 5 * x, 7)):
    monkeypatch.setattr(activations, '_REGISTRY', dict(BUILT_IN))
    activations.Register('OWN', fn, flops=1)
    assert (
      run_own(
        'import os,',
        'from zoo.core import activations\nimport os,',
        term="activations.GetFn('OWN')(x)",
      )
      == wanted
    )


def test_a_variable_that_no_layer_owns_is_read_as_it_is_now(run_own):
  for value in (1.0, 5.0):
    own = tf.Variable(value)
    assert run_own(change=lambda layer, own=own: setattr(layer, 'table', own)) == 2 + value


@pytest.mark.parametrize('patched', ['module', 'class'])
def test_a_patch_to_paramzoo_is_noticed(tmp_path, monkeypatch, patched):
  def Score():
    return Engine(tiny.Build(tiny.Gpt2(), tmp_path)).Score(tiny.Records(['A dog']))

  before = Score()
  if patched == 'module':
    monkeypatch.setattr(activations, 'Apply', lambda name, x, low_precision: x)
  else:
    monkeypatch.setattr(layers.LayerNorm, 'FProp', lambda self, theta, x: x)
  assert Score() != before


@pytest.mark.slow
def test_a_run_has_the_same_bits_with_and_without_stored_graphs(
  corpus, tmp_path, traces, monkeypatch
):
  zoo.Train(toy.Toy, tmp_path / 'traced', data_dir=corpus)
  count = len(traces)
  zoo.Train(toy.Toy, tmp_path / 'stored', data_dir=corpus)
  assert len(traces) == count > 0
  monkeypatch.setenv('ZOO_STORE_GRAPHS', '0')
  zoo.Train(toy.Toy, tmp_path / 'resumed', data_dir=corpus, overrides='train.max_steps:5')
  monkeypatch.delenv('ZOO_STORE_GRAPHS')
  zoo.Train(logdir=tmp_path / 'resumed', overrides='train.max_steps:12')
  for name in ('stored', 'resumed'):
    toy.AssertSameBits(*(_Weights(tmp_path / each) for each in (name, 'traced')))


def _Weights(logdir):
  return {name: x for name, x in toy.Tensors(logdir).items() if name.startswith('toy/')}


def test_each_task_calls_its_own_python_from_one_stored_graph(tmp_path, traces):
  engines = [Engine(tiny.Build(tiny.Gpt2(), tmp_path)) for _ in range(2)]
  answers = [each.Predict(tiny.Records(['A']))[0][0].text for each in engines]
  heard = [], []
  with engines[0].Streaming(heard[0].append), engines[1].Streaming(heard[1].append):
    engines[1].Predict(tiny.Records(['A']))
    assert (heard[0], heard[1][-1]) == ([], answers[0])
    engines[0].Predict(tiny.Records(['A']))
  assert heard[0] == heard[1]
  assert len(traces) == 2  # The tasks share one graph that streams, and one that does not.


def test_a_damaged_graph_is_traced_again(run_own, tmp_path):
  run_own()
  [path] = (tmp_path / 'cache/graphs').iterdir()
  path.write_bytes(path.read_bytes()[:-9])
  assert run_own() == 2


@pytest.mark.parametrize('make', [tiny.Gpt2, tiny.Llama, tiny.T5, lambda: lora.Apply(tiny.T5())])
def test_the_built_in_models_can_be_stored(tmp_path, make, monkeypatch):
  monkeypatch.setattr(activations, '_REGISTRY', BUILT_IN)
  assert graph_owner.Of(tiny.Build(make(), tmp_path)).digest
