"""A tree of declared values, each of which remembers who set it."""

import contextlib
import contextvars
import copy
import dataclasses
import difflib
import re
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import attrs

from zoo.core import errors
from zoo.core.system import deferred


class Named(Protocol):
  """What a validator is told of its param, as attrs' validators are."""

  name: str


Validator = Callable[[Any, Any, Any], Any]
Visitor = Callable[[str, Any], Any]

_Tree = TypeVar('_Tree', bound='Tree')
_NAME = re.compile(r'[a-z_][a-z0-9_]*')
_PATH_STEP = re.compile(r"""\.?([^.\[\]]+)|\[(-?\d+)\]|\['([^']*)'\]|\["([^"]*)"\]|\[([^\]]+)\]""")
_IMMUTABLE = (str, int, float, type, type(None))


@attrs.frozen
class Origin:
  """Who set a value. It serves messages only.

  Attributes:
    place: A file or a flag.
    line: The line in that file, or 0.
    override: The key that the user typed, if the value is an override.
    derived: Whether a layer set the value while building its children.
  """

  place: str
  line: int = 0
  override: str = ''
  derived: bool = False

  def __str__(self) -> str:
    return f'{self.place}:{self.line}' if self.line else self.place


class Entry(NamedTuple):
  """One param. `optional` says that its declared default is None."""

  value: Any
  description: str
  validator: Validator | None
  optional: bool
  origin: Origin
  fixed: bool


_builders: contextvars.ContextVar[tuple['Tree', ...]] = contextvars.ContextVar(
  'builders', default=()
)


@contextlib.contextmanager
def Building(params: 'Tree') -> Iterator[None]:
  """Marks the time during which the owner of `params` configures its children."""
  token = _builders.set((*_builders.get(), params))
  try:
    yield
  finally:
    _builders.reset(token)


def _Caller() -> Origin:
  frame = sys._getframe(2)
  return Origin(frame.f_code.co_filename, frame.f_lineno, derived=bool(_builders.get()))


def Join(path: str, name: str) -> str:
  return f'{path}.{name}' if path else name


def SplitPath(path: str) -> list[str | int]:
  """Splits `a[0].b['k']` into `['a', 0, 'b', 'k']`."""
  steps: list[str | int] = []
  position = 0
  while position < len(path) or not steps:
    match = _PATH_STEP.match(path, position)
    if not match:
      raise errors.BadValueError(f'{path!r} is not a path such as a.b[0].c.')
    steps.append(int(match[2]) if match[2] else match[match.lastindex or 0])
    position = match.end()
  return steps


def IsNamedList(value: Any) -> bool:
  """Whether `value` is a non-empty sequence of (name, Params) pairs."""
  return (
    isinstance(value, list | tuple)
    and bool(value)
    and all(
      isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str) for item in value
    )
    and all(isinstance(item[1], Tree) for item in value)
  )


def Fields(value: Any) -> dict[str, Any] | None:
  """The fields of a namedtuple or a dataclass; None for anything else."""
  if isinstance(value, tuple) and hasattr(value, '_asdict'):
    return dict(value._asdict())
  if dataclasses.is_dataclass(value) and not isinstance(value, type):
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
  return None


def Children(key: str, value: Any) -> list[tuple[str, Any]] | None:
  """The (key, value) pairs inside a container; None for a leaf."""
  if isinstance(value, Tree):
    return [(Join(key, name), item) for name, item in value.IterParams()]
  if isinstance(value, dict):
    return [(f'{key}[{name!r}]', item) for name, item in value.items()]
  if (fields := Fields(value)) is not None:
    return [(f'{key}[{name}]', item) for name, item in fields.items()]
  if IsNamedList(value):
    return [(f'{key}[{name}]', item) for name, item in value]
  if isinstance(value, list | tuple):
    return [(f'{key}[{i}]', item) for i, item in enumerate(value)]
  return None


def Subtrees(value: Any, key: str = '') -> Iterator[tuple[str, 'Tree']]:
  """Every Params in `value`, parents first, with its path."""
  if isinstance(value, Tree):
    yield key, value
    for name, item in value.IterParams():
      if isinstance(item, _CONTAINERS):
        yield from Subtrees(item, Join(key, name))
    return
  for child_key, child in Children(key, value) or ():
    if isinstance(child, _CONTAINERS):
      yield from Subtrees(child, child_key)


def SetEverywhere(params: _Tree, name: str, value: Any) -> _Tree:
  """Sets the param `name` in every node of `params` that has one."""
  for _, node in list(Subtrees(params)):
    if name in node:
      node.Set(**{name: value})
  return params


def CopyValue(value: Any) -> Any:
  """A deep copy that shares tensors and variables."""
  if isinstance(value, Tree):
    return value.Copy()
  if isinstance(value, _IMMUTABLE) or deferred.IsDType(value) or deferred.IsTensor(value):
    return value
  if type(value) in (list, tuple):
    return type(value)(CopyValue(item) for item in value)
  if type(value) is dict:
    return {key: CopyValue(item) for key, item in value.items()}
  return copy.deepcopy(value)


def Equal(a: Any, b: Any) -> bool:
  """`a == b` as one bool, for arrays too."""
  if a is b:
    return True
  if any(not isinstance(x, Tree) and hasattr(x, 'shape') for x in (a, b)):
    return repr(a) == repr(b)
  return bool(a == b)


class Tree:
  """The storage half of `hyperparams.Params`."""

  _entries: dict[str, Entry]
  _frozen: bool
  _path: str

  def __init__(self) -> None:
    """Starts with no params."""
    self.__dict__.update(_entries={}, _frozen=False, _path='')

  def Define(
    self,
    name: str,
    default_value: Any,
    description: str,
    *,
    validator: Validator | None = None,
    fixed: bool = False,
  ) -> None:
    """Declares a param.

    Args:
      name: Its name, in lower case with underscores. It must be new.
      default_value: Its value until it is set.
      description: Its help text.
      validator: An attrs validator, which runs at `Instantiate`.
      fixed: Whether a resumed run refuses another value. Set it for a float that is part of the
        function that the weights compute, as opposed to a rate. Other types are always fixed.
    """
    self._RequireMutable()
    if not isinstance(name, str) or not _NAME.fullmatch(name):
      raise ValueError(f'{name!r} is not a param name: it must match {_NAME.pattern}.')
    if name in self._entries:
      raise AttributeError(f'Parameter {name} is already defined.')
    optional = default_value is None
    self._entries[name] = Entry(default_value, description, validator, optional, _Caller(), fixed)

  def __getattr__(self, name: str) -> Any:
    if name.startswith('__') or '_entries' not in self.__dict__:
      raise AttributeError(name)
    entry = self._Entry(name)
    if entry is None:
      raise AttributeError(_Unknown(self, name, Join(self._path, name)))
    return entry.value

  def __setattr__(self, name: str, value: Any) -> None:
    self._RequireMutable()
    Assign(self, name, value, _Caller())

  def Set(self, **values: Any) -> Self:
    """Sets params, without copying the values, and returns `self`. Keys may be paths.

    Raises:
      errors.UnknownParamError: A key was never defined.
      TypeError: The params are frozen.
    """
    origin = _Caller()
    self._RequireMutable()
    for path, value in values.items():
      owner, name = self._Locate(path)
      owner._RequireMutable()
      Assign(owner, name, value, origin)
    return self

  def Get(self, path: str) -> Any:
    """Returns the value at a path such as `a.b[0].c`, or raises AttributeError."""
    owner, name = self._Locate(path)
    return owner.__getattr__(name)

  def ParamIsSet(self, path: str) -> bool:
    """Returns whether the value at a path is not None."""
    return self.Get(path) is not None

  def Delete(self, *paths: str) -> Self:
    """Removes the params at the given paths, which must exist, and returns `self`."""
    self._RequireMutable()
    for path in paths:
      self.Get(path)
      owner, name = self._Locate(path)
      owner._entries.pop(name, None)
    return self

  def Copy(self) -> Self:
    """Returns a deep copy. Tensors are shared, and frozen params stay frozen."""
    entries = self._entries.copy()
    for name, entry in self._entries.items():
      if not isinstance(entry.value, _IMMUTABLE):
        value = CopyValue(entry.value)
        entries[name] = entry if value is entry.value else entry._replace(value=value)
    twin = object.__new__(type(self))
    twin.__dict__.update(self.__dict__, _entries=entries)
    return twin

  def Freeze(self) -> None:
    """Forbids changes to this node, but not to its children."""
    self.__dict__['_frozen'] = True

  def IsImmutable(self) -> bool:
    """Returns whether `Freeze` was called."""
    return self._frozen

  def IterParams(self) -> Iterator[tuple[str, Any]]:
    """Yields the name and the value of each param of this node, in the order of definition."""
    return ((name, entry.value) for name, entry in list(self._entries.items()))

  def GetKeys(self) -> list[str]:
    """Returns the names of this node's params, in the order of definition."""
    return list(self._entries)

  def Visit(
    self, visit_fn: Visitor, enter_fn: Visitor | None = None, exit_fn: Visitor | None = None
  ) -> None:
    """Walks through the params and their lists and dicts, depth first.

    Args:
      visit_fn: Called with the path and value of each leaf, and of each container not entered.
      enter_fn: Called likewise before each container. It returns whether to enter it.
      exit_fn: Called likewise after each container that was entered.
    """

    def Descend(key: str, value: Any) -> None:
      children = Children(key, value)
      if children is None or (enter_fn and not enter_fn(key, value)):
        visit_fn(key, value)
        return
      for child in children:
        Descend(*child)
      if exit_fn:
        exit_fn(key, value)

    Descend('', self)

  def __contains__(self, name: str) -> bool:
    return name in self._entries

  def __len__(self) -> int:
    return len(self._entries)

  def __dir__(self) -> list[str]:
    return sorted(self._entries)

  def __deepcopy__(self, memo: Mapping[int, Self]) -> Self:
    return self.Copy()

  def __eq__(self, other: object) -> bool:
    return (
      isinstance(other, Tree)
      and self._entries.keys() == other._entries.keys()
      and all(Equal(value, other._entries[name].value) for name, value in self.IterParams())
    )

  def _Entry(self, name: str) -> Entry | None:
    return self._entries.get(name)

  def _RequireMutable(self) -> None:
    if self._frozen:
      raise TypeError('This Params instance is immutable.')

  def _Locate(self, path: str) -> tuple['Tree', str]:
    *steps, name = SplitPath(path)
    node: Any = self
    for step in steps:
      if isinstance(node, Tree):
        node = node.__getattr__(str(step))
      elif isinstance(node, list | tuple | dict):
        node = dict(node)[step] if IsNamedList(node) and isinstance(step, str) else node[step]  # type: ignore[index]
      else:
        break
    if not isinstance(node, Tree):
      raise AssertionError(f'Cannot introspect {type(node).__name__} for {path}.')
    return node, str(name)


_CONTAINERS = (Tree, list, tuple, dict)


def Entries(params: Tree) -> types.MappingProxyType[str, Entry]:
  return types.MappingProxyType(params._entries)


def RequireEntry(params: Tree, name: str, origin: Origin) -> Entry:
  """The entry that `origin` wants to write to."""
  entry = params._Entry(name)
  if entry is None:
    subject = f'{origin.override or Join(params._path, name)} (from {origin})'
    raise errors.UnknownParamError(_Unknown(params, name, subject))
  return entry


def Assign(params: Tree, name: str, value: Any, origin: Origin) -> None:
  """Writes one value, frozen or not, and refuses to let a layer overwrite a user's override."""
  entry = RequireEntry(params, name, origin)
  if name not in params._entries:  # It is dormant, and stays so at its default.
    if Equal(entry.value, value):
      return
    _Check(params, name, entry._replace(value=value, origin=origin))
  if origin.derived:
    if entry.origin.override and Equal(entry.value, value):
      return
    if lost := _Overrides(entry.value, entry.origin) - _Overrides(value, origin):
      raise errors.BadValueError(_LostOverride(min(lost, key=str), name, value, origin))
  params._entries[name] = Entry(
    value, entry.description, entry.validator, entry.optional, origin, entry.fixed
  )


def StampPaths(params: Tree, path: str = '') -> None:
  """Tells each node that lacks one its path from the root, for use in messages."""
  for key, node in Subtrees(params, params._path or path):
    node.__dict__['_path'] = node._path or key


def PathOf(params: Tree) -> str:
  return params._path


def Validate(params: Tree) -> None:
  """Runs the validators of `params` and of its plain groups. Templates wait for their turn."""
  for name, entry in params._entries.items():
    if isinstance(entry.value, Tree) and 'cls' not in entry.value:
      Validate(entry.value)
    _Check(params, name, entry)


def _Check(params: Tree, name: str, entry: Entry) -> None:
  if entry.validator is None or (entry.optional and entry.value is None):
    return
  path = Join(params._path, name)
  try:
    entry.validator(None, types.SimpleNamespace(name=path), entry.value)
  except (TypeError, ValueError) as error:
    cause = str(error.args[0]) if path in str(error.args[0]) else f'{path}: {error.args[0]}'
    raise errors.BadValueError(f'{cause} (set by {entry.origin})') from None


def _Unknown(params: Tree, name: str, subject: str) -> str:
  return f'{subject} is not a param. {errors.Suggest(name, params._entries)}'


def _Overrides(value: Any, origin: Origin) -> set[Origin]:
  origins = [entry.origin for _, node in Subtrees(value) for entry in node._entries.values()]
  return {each for each in (origin, *origins) if each.override}


def _LostOverride(lost: Origin, name: str, value: Any, writer: Origin) -> str:
  """Guesses which param of the layers being built supplied `value`."""
  sources = [
    (difflib.SequenceMatcher(None, name, key).ratio(), Join(owner._path, key))
    for owner in _builders.get()
    for key, entry in owner._entries.items()
    if not entry.origin.derived
    and (key == name or (type(entry.value) is type(value) and Equal(entry.value, value)))
  ]
  mend = f'Set {max(sources)[1]} instead.' if sources else 'It is derived from other params.'
  return (
    f'{lost.override} (from {lost}) would have no effect: a parent layer overwrites it at '
    f'{writer}. {mend}'
  )
