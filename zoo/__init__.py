"""paramzoo: a TensorFlow 2 model zoo in the style of Lingvo.

`Train` trains a model, `Evaluate` scores it, and `Predictor` answers with it. `pretrained` loads
published weights, and `KerasLayer` puts a layer into a Keras model. The layers are in `zoo.core`.

Importing this package loads nothing else and changes no setting.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
  from zoo import pretrained
  from zoo._api import Evaluate, Train
  from zoo._keras.layer import KerasLayer
  from zoo._multitask import ExtractTask
  from zoo._predictor import Predictor

__version__ = '0.1.0'
__all__ = ['Evaluate', 'ExtractTask', 'KerasLayer', 'Predictor', 'Train', 'pretrained']
_MODULES = {
  'Evaluate': 'zoo._api',
  'ExtractTask': 'zoo._multitask',
  'KerasLayer': 'zoo._keras.layer',
  'Predictor': 'zoo._predictor',
  'Train': 'zoo._api',
}


def __getattr__(name: str) -> Any:
  if name == 'pretrained':
    return importlib.import_module('zoo.pretrained')
  if name not in _MODULES:
    raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
  return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
  return [*__all__, '__doc__', '__name__', '__version__']
