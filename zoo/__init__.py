"""paramzoo: a TensorFlow 2 model zoo in the style of Lingvo.

Importing this package loads nothing else and changes no setting.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
  from zoo import pretrained
  from zoo._api import Evaluate, Train
  from zoo._predictor import Predictor

__version__ = '0.1.0'
__all__ = ['Evaluate', 'Predictor', 'Train', 'pretrained']


def __getattr__(name: str) -> Any:
  if name not in __all__:
    raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
  if name == 'pretrained':
    return importlib.import_module('zoo.pretrained')
  return getattr(
    importlib.import_module('zoo._predictor' if name == 'Predictor' else 'zoo._api'), name
  )
