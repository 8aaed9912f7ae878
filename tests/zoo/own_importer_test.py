"""A model type that a user's package adds."""

import importlib
import json
import pathlib
import shutil
import sys

import numpy as np
import pytest
import tensorflow as tf

import zoo
from zoo import pretrained
from zoo.core import errors
from zoo.core.nested_map import NestedMap

PAGE = pathlib.Path(__file__).parents[2] / 'docs/pretrained.md'
EXPORTED = pathlib.Path(__file__).parents[1] / 'released/format_1/exported'


@pytest.fixture
def folder(tmp_path, monkeypatch):
  """A Llama under another name, beside the manual's importer for it."""
  folder = shutil.copytree(EXPORTED, tmp_path / 'model')
  config = json.loads((folder / 'config.json').read_text()) | {'model_type': 'vicuna'}
  (folder / 'config.json').write_text(json.dumps(config))
  if not PAGE.exists():
    pytest.skip('The manual is not beside the tests.')
  (tmp_path / 'vicuna.py').write_text(
    PAGE.read_text().partition('# vicuna.py\n')[2].partition('```')[0]
  )
  monkeypatch.syspath_prepend(tmp_path)
  monkeypatch.setattr(pretrained, '_REGISTERED', [])
  pretrained._Installed.cache_clear()
  yield folder
  pretrained._Installed.cache_clear()
  sys.modules.pop('vicuna', None)


def _Logits(source):
  task = pretrained.Load(source)
  return task.ComputePredictions(task.theta, NestedMap(ids=tf.constant([[5, 6, 7]]))).logits


def test_it_loads_once_it_is_registered(folder):
  with pytest.raises(errors.NotSupportedError, match='is a vicuna model.*llama'):
    pretrained.Load(folder)
  importlib.import_module('vicuna')
  np.testing.assert_array_equal(_Logits(folder), _Logits(EXPORTED))


def test_an_installed_package_adds_it_by_an_entry_point(folder):
  info = folder.parent / 'vicuna-1.dist-info'
  info.mkdir()
  (info / 'METADATA').write_text('Name: vicuna\nVersion: 1\n')
  (info / 'entry_points.txt').write_text('[paramzoo.importers]\nvicuna = vicuna:Importer\n')
  assert isinstance(zoo.Predictor(folder, max_new_tokens=2)('the red'), str)


def test_one_error_lists_all_that_a_config_cannot_have():
  config = pretrained.Config(
    {'layers': 0, 'act': 'odd', 'bias': None, 'x': 1}, 'It', {'bias': True}
  )
  assert (config.Size('layers'), config.Choice('act', {'relu': 'RELU'})) == (1, 'RELU')
  assert config.Flag('bias')
  config.RequireAmong({'x': [0], 'absent': []})
  with pytest.raises(
    errors.NotSupportedError, match=r"It .*\n.*layers.*\n.*act = 'odd'.*\n.*x = 1"
  ):
    config.Check()
