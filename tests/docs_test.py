"""The examples in the manual's pages on layers and models run."""

import importlib
import pathlib
import re

import pytest

from zoo import model_registry
from zoo.core import base_model_params, test_utils

DOCS = pathlib.Path(__file__).parents[1] / 'docs'


@pytest.mark.parametrize('page', ['layers', 'models', 'testing'])
def test_the_examples_run(page, tmp_path, monkeypatch):
  if not DOCS.exists():
    pytest.skip('The manual is not beside the tests.')
  blocks = re.findall(r'```python\n(.*?)```', (DOCS / f'{page}.md').read_text(), re.DOTALL)
  assert blocks
  monkeypatch.syspath_prepend(tmp_path)
  monkeypatch.setattr(model_registry, '_CLASSES', dict(model_registry._CLASSES))
  for i, block in enumerate(blocks):
    name = f'example_{page}_{i}'
    (tmp_path / f'{name}.py').write_text(block)
    importlib.invalidate_caches()
    for cls in vars(importlib.import_module(name)).values():
      if isinstance(cls, type) and issubclass(cls, base_model_params.SingleTaskModelParams):
        assert test_utils.CheckModel(cls)['loss'] > 0
