"""The names under which classes and functions appear in text, and the way back."""

import importlib
import sys
import types
from collections.abc import Iterator
from typing import Any

from zoo.core import errors
from zoo.core.system import lingvo_names, moved

# For a package of core, the modules that re-export its classes. A class is stored under those.
_FACES = {
  'nn': ('zoo.core.layers', 'zoo.core.optimizer'),
  'transformer': ('zoo.core.batch_major_attention', 'zoo.core.layers_with_attention'),
  'rnn': ('zoo.core.rnn_cell', 'zoo.core.rnn_layers', 'zoo.core.attention'),
  'speech': (
    'zoo.core.conformer_layer',
    'zoo.core.conv_layers_with_time_padding',
    'zoo.core.bn_layers',
    'zoo.core.spectrum_augmenter',
  ),
  'porting': (
    'zoo.core.layers',
    'zoo.core.layers_with_attention',
    'zoo.core.base_input_generator',
  ),
  'search': ('zoo.core.search',),
  'data': ('zoo.core.data',),
  'config': ('zoo.core.hyperparams',),
  'codec_task': ('zoo.core.codec_task',),
}
# A bare name means a class of these modules, or else the user's own, or else any other of ours.
_FIRST = (
  *(face for package in _FACES if package not in ('rnn', 'porting') for face in _FACES[package]),
  'zoo.core.schedule',
  'zoo.core.learner',
)
_LINGVO_MODULES = {'lingvo.core.bn_layers': 'zoo.core.layers'}


def Name(symbol: Any) -> str:
  """Returns `type/<module>/<name>`."""
  module, name = symbol.__module__, symbol.__qualname__
  if module.startswith('zoo.core.'):
    faces = map(importlib.import_module, _FACES.get(module.split('.')[2], ()))
    has = getattr if module.startswith(lingvo_names.PACKAGE) else _Own
    module = next((face.__name__ for face in faces if has(face, name, None) is symbol), module)
  return f'type/{moved.ReleasedName(module)}/{name}'


def Resolve(text: str, *, may_import: bool) -> Any:
  """The inverse of `Name`. Without `may_import`, no module but our own is newly imported."""
  parts = text.split('/')
  if len(parts) != 3 or parts[0] != 'type' or not all(map(str.isidentifier, parts[1].split('.'))):
    raise errors.BadValueError(f'{text!r} is not of the form type/<module>/<name>.')
  _, module, name = parts
  module = _LINGVO_MODULES.get(module, module)
  if module.startswith('lingvo.'):
    module = 'zoo.' + module.removeprefix('lingvo.')
  if not (may_import or module in sys.modules or module.startswith('zoo.')):
    raise errors.BadValueError(f'Import {module} before reading text that names {name}.')
  try:
    symbol = importlib.import_module(module)
    for attribute in name.split('.'):
      symbol = getattr(symbol, attribute)
  except (ImportError, AttributeError) as error:
    raise errors.BadValueError(
      f'Cannot find {name} in {module} ({error}). Install that module, or run from its folder.'
    ) from None
  return symbol


def FindClass(text: str, base: type) -> type:
  """Finds a subclass of `base` by its bare name, its dotted name or its `Name`."""
  if '.' in text and '/' not in text:
    text = 'type/{}/{}'.format(*text.rsplit('.', 1))
  if '/' in text:
    found = Resolve(text, may_import=True)
    if not (isinstance(found, type) and issubclass(found, base)):
      raise errors.BadValueError(f'{text} is not a class with Params.')
    return found
  for face in _FIRST:
    found = _Own(importlib.import_module(face), text, None)
    if isinstance(found, type) and issubclass(found, base):
      return found
  for face in (*_FACES['rnn'], *_FACES['porting']):
    getattr(importlib.import_module(face), text, None)  # Loads the class, if it is there.
  known = set(_Subclasses(base))
  matches = [cls for cls in known if cls.__name__ == text]
  matches = [cls for cls in matches if not cls.__module__.startswith('zoo.')] or matches
  if len(matches) > 1:
    names = sorted(f'{cls.__module__}.{text}' for cls in matches)
    raise errors.BadValueError(f'Several classes are named {text}. Write {" or ".join(names)}.')
  if not matches:
    names = [cls.__name__ for cls in known if not cls.__name__.startswith('_')]
    raise errors.BadValueError(f'No class is named {text}. {errors.Suggest(text, names)}')
  return matches[0]


def _Own(face: types.ModuleType, name: str, default: None) -> object:
  """What a module exports without the help of `porting/`."""
  return getattr(face, name) if name in getattr(face, '__all__', vars(face)) else default


def _Subclasses(base: Any) -> Iterator[type]:
  for cls in base.__subclasses__():
    yield cls
    yield from _Subclasses(cls)
