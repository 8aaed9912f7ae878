"""Lingvo's own task packages, with only their imports changed, against what Lingvo made of them."""

import ast
import collections
import importlib
import json
import pathlib
import shutil

import numpy as np
import pytest

from tests import toy
from tests.lingvo import projects
from zoo.core.porting import left_out

pytestmark = pytest.mark.slow
_HERE = pathlib.Path(__file__).parent


@pytest.fixture(scope='module')
def project(tmp_path_factory):
  folder = tmp_path_factory.mktemp('project')
  projects.Port(projects.Wheel(tmp_path_factory.mktemp('wheel')), folder)
  source = (_HERE / 'user_params.py').read_text(encoding='utf-8')
  (folder / 'ported/tiny.py').write_text(projects.WithOurImports(source), encoding='utf-8')
  with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(folder)
    patch.setenv('USER_DATA', str(folder))
    importlib.import_module('ported.tiny').WriteData()
    yield folder


def _Score(logdir, job, name):
  lines = max((logdir / job).glob('score-*.txt')).read_text().splitlines()
  return float(dict(line.split(': ', 1) for line in lines)[name])


@pytest.mark.parametrize('model', ['Classifier', 'Punctuator', 'Transformer'])
def test_lingvos_checkpoint_gives_its_loss_and_outputs_and_trains_on(
  project, model, run_trainer, tmp_path
):
  shutil.copytree(_HERE / 'runs' / model / 'train', tmp_path / 'train')
  expected = json.loads((_HERE / 'runs' / model / 'results.json').read_text())
  flags = f'--model=ported.tiny.{model}', f'--logdir={tmp_path}'
  run_trainer(*flags, '--job=evaler_once_Test@150')
  assert _Score(tmp_path, 'eval_test', 'loss') == pytest.approx(expected['loss'], abs=1e-4)
  kinds = {
    x.WhichOneof('value') for e in toy.Events(tmp_path / 'eval_test') for x in e.summary.value
  }
  assert kinds == {'simple_value', 'image'} | (set() if model == 'Classifier' else {'histo'})
  if expected['best']:
    run_trainer(*flags, '--job=decoder_once_Test@150')
    lines = (tmp_path / 'decoder_test/decoder_out_000000150').read_text().splitlines()
    found = [line.split(' hyp0: ')[1].split(' hyp1: ')[0].split(' score0: ') for line in lines]
    best = [x.replace(' ', '').replace('▁', ' ').strip() for x in expected['best']]
    # Lingvo read the examples in an order of its own.
    texts, scores = zip(*sorted(zip(best, expected['scores'], strict=True)), strict=True)
    found = sorted((text, float(score)) for text, score in found)
    assert tuple(text for text, _ in found) == texts
    np.testing.assert_allclose([score for _, score in found], scores, atol=1e-4)
  printed = run_trainer(*flags, '--model_params_override=train.max_steps:152')
  assert 'Resuming from step 150' in printed.err
  assert toy.Tensors(tmp_path)['global_step'] == 152


def test_a_resumed_punctuator_ends_on_the_same_bits(project, run_trainer, tmp_path):
  for logdir, limits in (('whole', [7]), ('resumed', [3, 7])):
    for limit in limits:
      overrides = f'--model_params_override=train.max_steps:{limit}'
      run_trainer('--model=ported.tiny.Punctuator', f'--logdir={tmp_path / logdir}', overrides)
  toy.AssertSameBits(toy.Tensors(tmp_path / 'resumed'), toy.Tensors(tmp_path / 'whole'))


def _Uses(path):
  """Each `module.Name` of `core` in a file."""
  nodes = list(ast.walk(ast.parse(path.read_text(encoding='utf-8'))))
  modules = {
    each.asname or each.name: f'{node.module}.{each.name}'
    for node in nodes
    if isinstance(node, ast.ImportFrom) and (node.module or '').startswith('zoo.core')
    for each in node.names
  }
  for node in nodes:
    if isinstance(node, ast.Attribute) and getattr(node.value, 'id', None) in modules:
      yield modules[node.value.id], node.attr


def _Resolves(module, name):
  try:
    return not isinstance(getattr(importlib.import_module(module), name), left_out._Refusing)
  except (ImportError, AttributeError):
    return False


def test_nine_tenths_of_the_uses_of_core_resolve(project):
  files = [x for each in projects.PACKAGES for x in (project / 'ported' / each).rglob('*.py')]
  uses = collections.Counter(x for path in files if '_test' not in path.name for x in _Uses(path))
  resolved = sum(count for use, count in uses.items() if _Resolves(*use))
  print(f'{resolved} of {uses.total()} uses resolve.')
  assert resolved >= 0.9 * uses.total() > 600
