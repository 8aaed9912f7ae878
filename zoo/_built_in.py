"""The built-in models as their source declares them, which needs no import of TensorFlow."""

import ast
import functools
import importlib.util
import os
import pathlib
import sys
from collections.abc import Iterable, Mapping

from zoo.core import errors

_ROOT = pathlib.Path(__file__).parent
_NOT_FAMILIES = ('core', 'tasks')
_DECORATOR = 'model_registry.RegisterSingleTaskModel'


def Families() -> list[str]:
  names = (path.parent.name for path in _ROOT.glob('[!_]*/__init__.py'))
  return sorted(name for name in names if name not in _NOT_FAMILIES)


@functools.cache
def Docstrings() -> dict[str, str]:
  """That of each model, by its key."""
  found = {}
  for path in (path for family in Families() for path in (_ROOT / family).glob('*.py')):
    for node in ast.parse(path.read_bytes()).body:
      if isinstance(node, ast.ClassDef) and _DECORATOR in map(ast.unparse, node.decorator_list):
        found[f'{path.parent.name}.{path.stem}.{node.name}'] = ast.get_docstring(node) or ''
  return dict(sorted(found.items()))


def Print(docstrings: Mapping[str, str]) -> None:
  """Lists each key with the first line of its docstring."""
  width = max(map(len, docstrings))
  for key, text in docstrings.items():
    summary = text.strip().partition('\n')[0]
    print(f'{key:{width}}  {summary}'.rstrip())


def AreAllThereIs() -> bool:
  """Whether no module can have registered a model yet."""
  return 'zoo.model_registry' not in sys.modules


def IsUsersKey(key: str) -> bool:
  """Whether a module of the user's has registered the key."""
  if AreAllThereIs() or key in Docstrings():
    return False
  return key in sys.modules['zoo.model_registry'].GetAllRegisteredClasses()


def IsPretrainedName(name: str) -> bool:
  """Whether `--model` is a folder or a hub name, such as `gpt2`, rather than a registry key."""
  if name in Docstrings() or IsUsersKey(name):
    return False
  folder = os.path.expanduser(name)
  configs = (os.path.join(folder, each) for each in ('config.json', 'adapter_config.json'))
  if '/' in name or any(map(os.path.isfile, configs)):
    return True
  return '.' not in name and (name == name.lower() or os.path.isdir(folder))


def DefaultLogdir(name: str) -> pathlib.Path:
  """Where a model's run is, or where a pretrained model's scores go."""
  if not IsPretrainedName(name):
    return pathlib.Path('runs', name)
  path = pathlib.Path(name).expanduser()
  if (path / 'control').is_dir():
    return path
  return pathlib.Path('runs', path.resolve().name if path.exists() else name.replace('/', '--'))


def RefuseIfMistyped(key: str) -> None:
  """Raises for a key that is not built in, and that no module of the user's could register."""
  if key in Docstrings() or not AreAllThereIs() or IsPretrainedName(key):
    return
  package, dot, _ = key.partition('.')
  if not (dot and package.isidentifier() and any(map(_Exists, (package, 'params')))):
    raise Unknown(key, Docstrings())


def Unknown(key: str, known: Iterable[str]) -> errors.UserError:
  """The error for a key that names no model."""
  same_name = [each for each in known if each.lower().endswith('.' + key.lower())]
  hint = f'Did you mean {" or ".join(same_name)}?' if same_name else errors.Suggest(key, known)
  if '.' not in key:
    return errors.BadValueError(f'A model key is a module and a class, not {key!r}. {hint}')
  return errors.NotFoundError(f'Model {key} is not registered. {hint}')


def _Exists(package: str) -> bool:
  return package in sys.modules or importlib.util.find_spec(package) is not None
