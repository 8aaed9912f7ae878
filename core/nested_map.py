"""`NestedMap`: the dict with attribute access that carries batches, weights and results."""

import dataclasses
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Self

_RESERVED = frozenset(dir(dict))
_STEP = re.compile(r'\[(\d+)\]|([^.\[\]]+)')
_DROPPED = object()


class NestedMap(dict[str, Any]):
  """A dict whose keys are also attributes. It carries batches, weights and results.

  Its methods treat it as a tree of dicts and lists, and visit each dict in the order of its sorted
  keys. Tuples and None are leaves. A path, such as `a.b[0].c`, names a place in that tree.
  """

  def __init__(self, *args: Any, **kwargs: Any) -> None:
    """Takes what `dict` takes. Every key must pass `CheckKey`."""
    super().__init__(*args, **kwargs)
    for key in self:
      self.CheckKey(key)

  @staticmethod
  def CheckKey(key: Hashable) -> None:
    """Refuses a key that cannot serve as an attribute.

    Raises:
      AssertionError: It is not a string, or it is an attribute of `dict`, such as `items`.
      ValueError: It starts with neither a letter nor an underscore.
    """
    if not isinstance(key, str) or key in _RESERVED:
      raise AssertionError(f'{key!r} is a reserved key: use a string that no method of dict has.')
    if not (key[:1].isalpha() or key[:1] == '_'):
      raise ValueError(f'Invalid NestedMap key {key!r}: it must start with a letter or _.')

  def __setitem__(self, key: str, value: Any) -> None:
    self.CheckKey(key)
    super().__setitem__(key, value)

  def __missing__(self, key: str) -> Any:
    raise KeyError(self._Absent(key))

  def __setattr__(self, name: str, value: Any) -> None:
    self[name] = value

  def __getattr__(self, name: str) -> Any:
    if name not in self:
      raise AttributeError(self._Absent(name))
    return self[name]

  def __delattr__(self, name: str) -> None:
    if self.pop(name, _DROPPED) is _DROPPED:
      raise AttributeError(self._Absent(name))

  def _Absent(self, key: str) -> str:
    return f'{key!r}; available attributes: {sorted(self)}'

  def copy(self) -> Self:
    """Returns a shallow copy, as a `NestedMap`."""
    return type(self)(self)

  def DeepCopy(self) -> Self:
    """Returns a copy of the dicts and lists that shares the leaves."""
    return self.Transform(lambda leaf: leaf)

  def FlattenItems(self) -> list[tuple[str, Any]]:
    """Returns a (path, leaf) pair for each leaf, with paths such as `a.b[0].c`."""
    return list(_Leaves(self, ''))

  def Flatten(self) -> list[Any]:
    """Returns the leaves as a list, in the order of the sorted keys."""
    return [leaf for _, leaf in _Leaves(self, '')]

  def Keys(self) -> list[str]:
    """Returns the path of each leaf, in the order of `Flatten`."""
    return [path for path, _ in _Leaves(self, '')]

  def Pack(self, lst: Iterable[Any]) -> Self:
    """Returns a map of this structure with the leaves `lst`, given in the order of `Flatten`.

    Raises:
      ValueError: The number of leaves differs.
    """
    leaves, expected = list(lst), len(self.Flatten())
    if len(leaves) != expected:
      raise ValueError(f'Pack needs {expected} values, but got {len(leaves)}.')
    remaining = iter(leaves)
    return self.Transform(lambda _: next(remaining))

  def Transform(self, fn: Callable[[Any], Any]) -> Self:
    """Returns a map of this structure with `fn(leaf)` in place of each leaf."""
    return self.TransformWithKey(lambda _, leaf: fn(leaf))

  def TransformWithKey(self, fn: Callable[[str, Any], Any]) -> Self:
    """Returns a map of this structure with `fn(path, leaf)` in place of each leaf."""
    return _Map(self, '', fn)

  def Filter(self, fn: Callable[[Any], Any]) -> Self:
    """Returns a map of the leaves for which `fn(leaf)` is true, as `FilterKeyVal` does."""
    return self.FilterKeyVal(lambda _, leaf: fn(leaf))

  def FilterKeyVal(self, fn: Callable[[str, Any], Any]) -> Self:
    """Returns a map of the leaves for which `fn(path, leaf)` is true.

    A list closes its gaps, and a dict or a list that loses all its leaves is left out.
    """
    kept = _Map(self, '', lambda path, leaf: leaf if fn(path, leaf) else _DROPPED)
    return type(self)() if kept is _DROPPED else kept

  def GetItem(self, key: str) -> Any:
    """Returns the value at a path, or raises KeyError or IndexError."""
    node: Any = self
    for step in _Steps(key):
      node = node[step]
    return node

  def Get(self, key: str, default: Any = None) -> Any:
    """Returns the value at a path, or `default` if there is none."""
    try:
      return self.GetItem(key)
    except (KeyError, IndexError, TypeError):
      return default

  def Has(self, key: str) -> bool:
    """Returns whether there is a value at a path."""
    return self.Get(key, _DROPPED) is not _DROPPED

  def GetSlice(self, keys: Iterable[str]) -> Self:
    """Returns a new map with only the values at the paths in `keys`."""
    part = type(self)()
    for key in sorted(keys, key=lambda key: [str(step).zfill(9) for step in _Steps(key)]):
      part.Set(key, self.GetItem(key))
    return part

  def Set(self, key: str, value: Any) -> None:
    """Writes a value at a path, making maps and lists on the way.

    An index that equals the length of its list appends to it.

    Raises:
      ValueError: An index is further out than that, or the path leads through a leaf.
    """
    steps = _Steps(key)
    node: Any = self
    for step, following in zip(steps, [*steps[1:], None], strict=True):
      if not isinstance(node, list if isinstance(step, int) else dict):
        raise ValueError(f'Cannot set {key}: {step!r} would index a {type(node).__name__}.')
      if isinstance(step, int) and step > len(node):
        raise ValueError(f'Cannot set {key}: index {step} is beyond a list of {len(node)}.')
      fresh = value if following is None else [] if isinstance(following, int) else NestedMap()
      if isinstance(node, list) and step == len(node):
        node.append(fresh)
      elif following is None or (isinstance(node, dict) and step not in node):
        node[step] = fresh  # type: ignore[index]
      node = node[step]

  def Update(self, other: 'NestedMap') -> Self:
    """Writes each leaf of `other` into this map, and returns this map."""
    for path, leaf in other.FlattenItems():
      self.Set(path, leaf)
    return self

  def Union(self, other: 'NestedMap') -> Self:
    """Returns a new map with the leaves of both. Where both have one, that of `other` wins."""
    return self.DeepCopy().Update(other)

  def IsCompatible(self, other: 'NestedMap') -> bool:
    """Returns whether both maps have leaves at the same paths."""
    return self.Keys() == other.Keys()

  @staticmethod
  def FromNestedDict(x: Any) -> Any:
    """Returns `x` with each dict, also within lists and plain tuples, made a `NestedMap`."""
    return _Convert(x, NestedMap)

  @staticmethod
  def FromNestedDataclass(x: Any) -> Any:
    """Returns a dataclass instance, and the dataclasses and dicts in it, as `NestedMap`s."""
    if not dataclasses.is_dataclass(x) or isinstance(x, type):
      raise ValueError(f'Expected a dataclass instance, not {type(x).__name__}.')
    return _Convert(dataclasses.asdict(x), NestedMap)

  def ToNestedDict(self) -> dict[str, Any]:
    """Returns the same tree made of plain dicts."""
    return _Convert(self, dict)

  def DebugString(self) -> str:
    """Returns a line for each leaf, with its path and its value."""
    items = self.FlattenItems()
    width = max((len(path) for path, _ in items), default=0) + 4
    return '\n'.join(f'{path:{width}}{leaf}' for path, leaf in items)


def _Steps(path: str) -> list[str | int]:
  return [int(index) if index else name for index, name in _STEP.findall(path)]


def _Children(node: Any, path: str) -> list[tuple[str | int, str, Any]]:
  if isinstance(node, dict):
    return [(key, f'{path}.{key}' if path else key, node[key]) for key in sorted(node)]
  return [(i, f'{path}[{i}]', item) for i, item in enumerate(node)]


def _Leaves(node: Any, path: str) -> Iterator[tuple[str, Any]]:
  if not isinstance(node, dict | list):
    yield path, node
    return
  for _, child_path, child in _Children(node, path):
    yield from _Leaves(child, child_path)


def _Map(node: Any, path: str, fn: Callable[[str, Any], Any]) -> Any:
  if not isinstance(node, dict | list):
    return fn(path, node)
  mapped = [(key, _Map(child, child_path, fn)) for key, child_path, child in _Children(node, path)]
  kept = {key: child for key, child in mapped if child is not _DROPPED}
  if node and not kept:
    return _DROPPED
  return type(node)(kept) if isinstance(node, dict) else list(kept.values())


def _Convert(node: Any, kind: type) -> Any:
  if isinstance(node, dict):
    return kind({key: _Convert(child, kind) for key, child in node.items()})
  if type(node) in (list, tuple):
    return type(node)(_Convert(child, kind) for child in node)
  return node
