"""What holds for every model in the zoo."""

import math
import pathlib

import pytest

from zoo import model_registry
from zoo.core import base_layer, hyperparams, test_utils
from zoo.core.config import literals, tree
from zoo.core.testing import models

MODELS = {
  key: cls
  for key, cls in model_registry.GetAllRegisteredClasses().items()
  if cls.__module__.startswith('zoo.')
}
CONFIGS = pathlib.Path(__file__).with_name('configs')


def _Differences(key, value, default):
  """A line for each param that is not as its class, or its parent's, defines it."""
  if isinstance(value, hyperparams.InstantiableParams) and value.cls is not getattr(
    default, 'cls', None
  ):
    yield f'{key}: {value.cls.__name__}\n'
    default = value.cls.Params()
  if isinstance(value, tree.Tree) and isinstance(default, tree.Tree):
    for name, child in sorted(value.IterParams()):
      yield from _Differences(
        f'{key}.{name}', child, default.Get(name) if name in default else None
      )
  elif not tree.Equal(value, default):
    yield f'{key}: {literals.Format(value)}\n'


@pytest.mark.parametrize('key', MODELS)
def test_the_config_is_the_recorded_one(key):
  model = MODELS[key]()
  parts = {'task': model.Task(), **model.GetAllDatasetParams()}
  size = sum(math.prod(var.shape) for var in base_layer.Outline(parts['task']).vars.Flatten())
  lines = [line for name, p in parts.items() for line in _Differences(name, p, None)]
  test_utils.CompareToGoldenText(
    CONFIGS / f'{key}.txt', ''.join([f'{size:,} parameters\n', *lines])
  )


def test_no_recorded_model_is_gone():
  assert {path.stem for path in CONFIGS.iterdir()} == MODELS.keys()


@pytest.mark.slow
@pytest.mark.parametrize('key', MODELS)
def test_it_trains_decodes_and_reloads_at_a_small_size(key):
  assert 0 < test_utils.CheckModel(models.Shrunk(MODELS[key]))['loss'] < 100
