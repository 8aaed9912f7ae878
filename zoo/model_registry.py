"""The registry, which finds a model's params class by its key."""

import importlib
import pkgutil
import sys
import traceback
from typing import TypeVar

import zoo
from zoo import _built_in
from zoo.core import base_model_params, errors, hyperparams
from zoo.core.config import overrides as overrides_lib
from zoo.core.runners.experiment import Experiment

_ModelClass = TypeVar('_ModelClass', bound=type[base_model_params.SingleTaskModelParams])
_CLASSES: dict[str, type[base_model_params.SingleTaskModelParams]] = {}


def RegisterSingleTaskModel(cls: _ModelClass) -> _ModelClass:
  """Registers a model under `Key(cls)`. Use it as a class decorator.

  Raises:
    TypeError: The class is not a subclass of `SingleTaskModelParams`.
    ValueError: Another class has that key.
  """
  if not (isinstance(cls, type) and issubclass(cls, base_model_params.SingleTaskModelParams)):
    raise TypeError(f'{cls!r} is not a subclass of SingleTaskModelParams.')
  key = Key(cls)
  if key in _CLASSES:
    raise ValueError(f'Duplicate model registered for key {key}: {cls.__module__}.{cls.__name__}.')
  _CLASSES[key] = cls
  return cls


def RegisterMultiTaskModel(cls: _ModelClass) -> _ModelClass:
  """Registers a subclass of `MultiTaskModelParams` under `Key(cls)`, as a class decorator."""
  if not (isinstance(cls, type) and issubclass(cls, base_model_params.MultiTaskModelParams)):
    raise TypeError(f'{cls!r} is not a subclass of MultiTaskModelParams.')
  return RegisterSingleTaskModel(cls)


def Key(cls: type) -> str:
  """Returns the registry key of a class, such as `mt.demo.Dates`.

  The key is the class's module, without `zoo.` and without any package named `params`, then the
  class's name. A class in a test file has the key `test.<name>`.
  """
  file = getattr(sys.modules.get(cls.__module__), '__file__', None) or ''
  if file.endswith(('_test.py', '/test.py')):
    return f'test.{cls.__name__}'
  *packages, module = cls.__module__.removeprefix('zoo.').split('.')
  return '.'.join([*(name for name in packages if name != 'params'), module, cls.__name__])


def GetClass(class_key: str) -> type[base_model_params.SingleTaskModelParams]:
  """Returns the class that is registered under a key, importing its module if necessary.

  Raises:
    errors.NotFoundError: No model has that key.
    errors.BadValueError: Importing the module failed.
  """
  for module in _PossibleModules(class_key):
    if class_key not in _CLASSES:
      _Import(module)
  if class_key not in _CLASSES:
    _RefuseIfUndecorated(class_key)
    raise _built_in.Unknown(class_key, GetAllRegisteredClasses())
  return _CLASSES[class_key]


def GetParams(
  class_key: str, dataset_name: str, overrides: overrides_lib.Overrides = None
) -> hyperparams.Params:
  """Returns the params of a registered model, bound to one of its data sets.

  Args:
    class_key: The registry key.
    dataset_name: A data set of the model, such as `Train`, in any letter case.
    overrides: Changes to the params: a text such as `a.b:1;c:2`, or a dict of keys and values.

  Returns:
    The params of a `SingleTaskModel`. `params.Instantiate().GetTask()` builds the task.

  Raises:
    errors.NotFoundError: There is no such model or data set.
  """
  experiment = Experiment.FromModel(
    class_key, GetClass(class_key)(), overrides_lib.Parse(overrides)
  )
  return experiment.ModelParams(dataset_name)


def GetAllRegisteredClasses() -> dict[str, type[base_model_params.SingleTaskModelParams]]:
  """Returns the built-in models, and those of any other imported module, by their keys."""
  for family in _built_in.Families():
    for module in pkgutil.iter_modules(importlib.import_module(f'zoo.{family}').__path__):
      importlib.import_module(f'zoo.{family}.{module.name}')
  return dict(sorted(_CLASSES.items()))


def _PossibleModules(class_key: str) -> list[str]:
  parts = class_key.split('.')[:-1]
  if not (parts and all(map(str.isidentifier, parts))):
    return []
  built_in = [['zoo', *parts]] if parts[0] in _built_in.Families() else []
  in_params = [[*parts[:i], 'params', *parts[i:]] for i in range(len(parts))]
  return ['.'.join(each) for each in (*built_in, parts, *in_params)]


def _RefuseIfUndecorated(class_key: str) -> None:
  for module in _PossibleModules(class_key):
    cls = getattr(sys.modules.get(module), class_key.rpartition('.')[2], None)
    is_model = isinstance(cls, type) and issubclass(cls, base_model_params.SingleTaskModelParams)
    if is_model and cls not in _CLASSES.values():
      raise errors.NotFoundError(
        f'Model {class_key} is not registered. Put @model_registry.RegisterSingleTaskModel above '
        'its class.'
      )


def _Import(module: str) -> None:
  """Imports a module if it exists, and explains a failure inside it."""
  try:
    importlib.import_module(module)
  except Exception as error:
    if isinstance(error, ModuleNotFoundError) and f'{module}.'.startswith(f'{error.name}.'):
      return
    frames = [
      frame
      for frame in traceback.extract_tb(error.__traceback__)
      if '<frozen' not in frame.filename
    ]
    own = [frame for frame in frames if not frame.filename.startswith(zoo.__path__[0])][1:]
    place = f' at {own[-1].filename}:{own[-1].lineno}' if own else ''
    is_porting = isinstance(error, ImportError) and (error.name or '').startswith(('lingvo', 'zoo'))
    hint = (
      f' Lingvo code imports zoo in place of lingvo; see {errors.PORTING_PAGE}.'
      if is_porting
      else ''
    )
    raise errors.BadValueError(
      f'Importing {module} failed{place}.\n{type(error).__name__}: {error}\nMend that module or '
      f'install what it needs.{hint}'
    ) from error
