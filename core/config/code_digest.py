"""A digest of the code that some params would run, so that a cached result notices an edit.

It follows a user's classes to their methods, and those to the functions, classes and constants
that they name, as they are loaded. An edit elsewhere in the same file changes nothing. It stops at
paramzoo, which counts by its source, and at other libraries, which count by their versions.
"""

import dis
import enum
import functools
import importlib.util
import itertools
import pathlib
import re
import sys
import sysconfig
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from zoo.core.config import tree
from zoo.core.system import files

_PLAIN = (str, bytes, int, float, complex, range, slice, enum.Enum, np.generic, pathlib.PurePath)
_LIBRARY_FOLDERS = {'site-packages', 'dist-packages'}
# Names by which code reads files, the environment, the time, or code that it does not name.
_READS_OUTSIDE = re.compile(
  r'argv|environ|fromfile|genfromtxt|getenv|GFile|load(txt)?|now|open|read_\w+|time|today'
  r'|__import__|eval|exec|import_module|modules'
)
# What Python itself keeps in a class or a module.
_BOOKKEEPING = re.compile(
  r'_abc_\w+|__(doc|dict|weakref|module|firstlineno|annotat\w+|slotnames)__'
  r'|__(dataclass_\w+|builtins|cached|file|loader|path|spec)__'
)


def Of(params: tree.Tree) -> str:
  """Changes whenever the code of a class or a function in `params` does."""
  nodes = [node for _, node in tree.Subtrees(params)]
  values = [value for node in nodes for _, value in node.IterParams() if callable(value)]
  return _Digest(_Walk(values).Describe(values))


def OfModel(roots: list[Any], outside: Callable[[Any], Any]) -> tuple[str | None, bool]:
  """A digest of values, of the user's code that they lead to, and of any patches to paramzoo.

  Args:
    roots: Such as params, classes and the attributes of layers.
    outside: Maps an object of paramzoo or of a library to what identifies it; None if unknown.

  Returns:
    The digest, or None if something might change unnoticed; and whether any code is the user's.
  """
  classes = [each for each in roots if isinstance(each, type)]
  walk = _Walk(classes, outside)
  digest = _Digest(walk.Describe([roots, list(walk.Patches())]))
  return None if walk.is_blind else digest, walk.met_users_code


def _Digest(parts: Iterator[str]) -> str:
  return files.Digest(OfParamzoo(), '\0'.join(parts).encode(errors='backslashreplace'))


@functools.cache
def OfParamzoo() -> str:
  root = pathlib.Path(__file__).parents[2]
  folders = [each for each in root.iterdir() if each.is_dir()]  # Two are links, which rglob skips.
  paths = [*root.glob('*.py'), *(path for folder in folders for path in folder.rglob('*.py'))]
  return files.Digest(*(path.read_bytes() for path in sorted(paths)))


class _Walk:
  """Describes values as text, each object once.

  Attributes:
    is_blind: Whether it met an object that it cannot describe, or code that reads the outside.
    met_users_code: Whether it met a function that it follows.
  """

  def __init__(self, roots: list[Any], outside: Callable[[Any], Any] = lambda _: None) -> None:
    self._outside, self.is_blind, self.met_users_code = outside, False, False
    classes = [base for root in roots for base in getattr(root, '__mro__', [root])]
    # A package that supplies one of the classes is followed even if it is installed.
    self._packages = {_Package(getattr(each, '__module__', '')) for each in classes}
    self._seen: dict[int, Any] = {}

  def Describe(self, value: Any) -> Iterator[str]:
    if value is None or value is ... or isinstance(value, _PLAIN):
      yield repr(value)
    elif id(value) in self._seen:
      yield 'again'
    else:
      if not isinstance(value, tuple | frozenset):  # Whether equal ones are shared is by chance.
        self._seen[id(value)] = value
      yield type(value).__qualname__
      for part in self._Parts(value):
        yield from self.Describe(part)

  def _Parts(self, value: Any) -> list[Any]:
    match value:
      case dict() | types.MappingProxyType():
        return list(value.items())
      case list() | tuple():
        return [len(value), *value]
      case set() | frozenset():
        return sorted(value, key=repr)
      case np.ndarray():
        return [
          value.shape,
          value.tolist() if value.dtype.hasobject else files.Digest(value.tobytes()),
        ]
      case re.Pattern():
        return [value.pattern, value.flags]
      case tree.Tree():
        return list(value.IterParams())
      case types.CodeType():
        return [value.co_code, value.co_names, value.co_consts, value.co_exceptiontable]
      case types.ModuleType() if self._Follows(value.__name__):
        return _Members(vars(value))
      case types.ModuleType():
        return [value.__name__, _Version(value.__name__)]
      case types.MethodType():
        return [value.__func__, value.__self__]
      case property():
        return [value.fget]
      case functools.cached_property():
        return [value.func]
      case functools.partial():
        return [value.func, value.args, value.keywords]
      case types.FunctionType() if self._Follows(value.__globals__.get('__name__', '')):
        return self._OfFunction(value)
      case type() if self._Follows(value.__module__):
        return [value.__qualname__, value.__bases__, *_Members(vars(value))]
      case type() | types.BuiltinFunctionType():
        return [value.__qualname__, _Version(value.__module__ or '')]
    if callable(value) or isinstance(value, classmethod):
      if wrapped := getattr(value, '__wrapped__', None):
        return [wrapped]
      if isinstance(value, types.FunctionType):
        return [value.__qualname__, _Version(value.__module__ or '')]
    is_followed = self._Follows(type(value).__module__) or type(value) is types.SimpleNamespace
    state = _State(value) if is_followed else self._outside(value)
    self.is_blind |= state is None
    return [type(value), state]

  def Patches(self) -> Iterator[tuple[str, Any]]:
    """What a user has put into paramzoo's modules, classes and tables."""
    modules = [x for name, x in sorted(sys.modules.items()) if x and _Package(name) == 'zoo']
    for module in modules:
      for name, value in list(vars(module).items()):
        is_class = isinstance(value, type) and value.__module__ == module.__name__
        is_table = type(value) is dict and name.isupper()
        members = vars(value) if is_class else value if is_table else {'': value}
        for key, member in list(members.items()):
          if self._IsUsersFunction(member):
            yield f'{module.__name__}.{name}.{key}', member

  def _IsUsersFunction(self, value: Any) -> bool:
    if isinstance(value, classmethod | staticmethod | property | functools.partial):
      return any(map(self._IsUsersFunction, self._Parts(value)))
    if isinstance(value, types.FunctionType):
      module = value.__globals__.get('__name__')
      return module in sys.modules and self._Follows(module)
    return type(value).__module__ == 'unittest.mock'

  def _OfFunction(self, function: types.FunctionType) -> list[Any]:
    codes = list(_Codes(function.__code__))
    names = sorted({name for code in codes for name in code.co_names})
    self.met_users_code = True
    self.is_blind |= any(map(_READS_OUTSIDE.fullmatch, names))
    cells = [cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()]
    passed_on = {name for code in codes for name in _PassedOn(code)}
    used, spaces = cells, [function.__globals__]
    if 'globals' in names:
      used += _Members(function.__globals__)
    for space in spaces:  # It grows, as `helpers.text.Clean` names a member of a member.
      for name, value in ((name, space[name]) for name in names if name in space):
        is_own_module = isinstance(value, types.ModuleType) and self._Follows(value.__name__)
        if not is_own_module or name in passed_on:
          used.append(value)
        elif not any(vars(value) is each for each in spaces):
          spaces.append(vars(value))
    imported = [self._Source(name) for code in codes for name in _Imports(code, function)]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, *used, *imported]

  def _Source(self, package: str) -> list[bytes]:
    """The files of a package that a function imports when it runs, and so may not be loaded."""
    spec = importlib.util.find_spec(package) if package not in ('', '__main__') else None
    if spec is None or not self._FollowsFile(package, spec.origin):
      return []
    folders = map(pathlib.Path, spec.submodule_search_locations or ())
    paths = sorted(path for folder in folders for path in folder.rglob('*.py'))
    return [path.read_bytes() for path in paths or map(pathlib.Path, filter(None, [spec.origin]))]

  def _Follows(self, module: str) -> bool:
    return self._FollowsFile(_Package(module), getattr(sys.modules.get(module), '__file__', None))

  def _FollowsFile(self, package: str, file: str | None) -> bool:
    if package == 'zoo' or (package in sys.stdlib_module_names and not _IsUsers(file)):
      return False
    return package in self._packages or file is None or _IsUsers(file)


def _IsUsers(file: str | None) -> bool:
  if file is None or file in ('built-in', 'frozen'):
    return False
  path = pathlib.Path(file)
  is_standard = path.is_relative_to(sysconfig.get_path('stdlib'))
  return not is_standard and _LIBRARY_FOLDERS.isdisjoint(path.parts)


def _Package(module: str | None) -> str:
  return (module or '').partition('.')[0]


def _Version(module: str) -> str:
  package = sys.modules.get(_Package(module))
  return str(vars(package).get('__version__', '')) if package else ''


def _State(instance: Any) -> Any:
  slots = [name for cls in type(instance).__mro__ for name in vars(cls).get('__slots__', ())]
  named = {name: getattr(instance, name, None) for name in slots if not name.startswith('__')}
  return named | getattr(instance, '__dict__', {})


def _Codes(code: types.CodeType) -> Iterator[types.CodeType]:
  """A function's code, and that of the functions and comprehensions inside it."""
  yield code
  for constant in code.co_consts:
    if isinstance(constant, types.CodeType):
      yield from _Codes(constant)


def _Members(space: Mapping[str, Any]) -> list[tuple[str, Any]]:
  return [item for item in space.items() if not _BOOKKEEPING.fullmatch(item[0])]


def _PassedOn(code: types.CodeType) -> Iterator[str]:
  """The names whose values the code uses whole, as in `getattr(helpers, name)`."""
  instructions = (x for x in dis.get_instructions(code) if x.opname != 'EXTENDED_ARG')
  for first, second in itertools.pairwise(instructions):
    takes_member = second.opname in ('LOAD_ATTR', 'LOAD_METHOD') and second.argval != '__dict__'
    if first.opname.startswith('LOAD_') and isinstance(first.argval, str) and not takes_member:
      yield first.argval


def _Imports(code: types.CodeType, function: types.FunctionType) -> Iterator[str]:
  """The top-level packages that the code imports."""
  level = 0
  for instruction in dis.get_instructions(code):
    if instruction.opname in ('LOAD_CONST', 'LOAD_SMALL_INT') and type(instruction.argval) is int:
      level = instruction.argval
    elif instruction.opname == 'IMPORT_NAME':
      yield _Package(function.__module__ if level else instruction.argval)
