"""`NestedMap`: the dict with attribute access that carries batches, weights and results."""

import dataclasses
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Self

_RESERVED = frozenset(dir(dict))
_STEP = re.compile(r'\[(\d+)\]|([^.\[\]]+)')
_DROPPED = object()


class NestedMap(dict[str, Any]):
  """A tree of dicts (visited by sorted key) and lists. Tuples and None are leaves."""

  def __init__(self, *args: Any, **kwargs: Any) -> None:
    super().__init__(*args, **kwargs)
    for key in self:
      self.CheckKey(key)

  @staticmethod
  def CheckKey(key: Hashable) -> None:
    if not isinstance(key, str) or key in _RESERVED:
      raise AssertionError(f'{key!r} is a reserved key')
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
    return type(self)(self)

  def DeepCopy(self) -> Self:
    """Copies the structure and shares the leaves."""
    return self.Transform(lambda leaf: leaf)

  def FlattenItems(self) -> list[tuple[str, Any]]:
    """(path, leaf) pairs, with paths such as `a.b[0].c`."""
    return list(_Leaves(self, ''))

  def Flatten(self) -> list[Any]:
    return [leaf for _, leaf in _Leaves(self, '')]

  def Keys(self) -> list[str]:
    return [path for path, _ in _Leaves(self, '')]

  def Pack(self, lst: Iterable[Any]) -> Self:
    """This structure with new leaves, given in the order of `Flatten`."""
    leaves, expected = list(lst), len(self.Flatten())
    if len(leaves) != expected:
      raise ValueError(f'Pack needs {expected} values, but got {len(leaves)}.')
    remaining = iter(leaves)
    return self.Transform(lambda _: next(remaining))

  def Transform(self, fn: Callable[[Any], Any]) -> Self:
    return self.TransformWithKey(lambda _, leaf: fn(leaf))

  def TransformWithKey(self, fn: Callable[[str, Any], Any]) -> Self:
    return _Map(self, '', fn)

  def Filter(self, fn: Callable[[Any], Any]) -> Self:
    return self.FilterKeyVal(lambda _, leaf: fn(leaf))

  def FilterKeyVal(self, fn: Callable[[str, Any], Any]) -> Self:
    """Keeps the leaves that `fn` accepts. Containers that this empties vanish."""
    kept = _Map(self, '', lambda path, leaf: leaf if fn(path, leaf) else _DROPPED)
    return type(self)() if kept is _DROPPED else kept

  def GetItem(self, key: str) -> Any:
    node: Any = self
    for step in _Steps(key):
      node = node[step]
    return node

  def Get(self, key: str, default: Any = None) -> Any:
    try:
      return self.GetItem(key)
    except (KeyError, IndexError, TypeError):
      return default

  def Has(self, key: str) -> bool:
    return self.Get(key, _DROPPED) is not _DROPPED

  def GetSlice(self, keys: Iterable[str]) -> Self:
    """A new map with only the given paths."""
    part = type(self)()
    for key in sorted(keys, key=lambda key: [str(step).zfill(9) for step in _Steps(key)]):
      part.Set(key, self.GetItem(key))
    return part

  def Set(self, key: str, value: Any) -> None:
    """Writes at a path, making maps and lists on the way. An index one past the end appends."""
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
    """Writes each leaf of `other` into this map."""
    for path, leaf in other.FlattenItems():
      self.Set(path, leaf)
    return self

  def Union(self, other: 'NestedMap') -> Self:
    return self.DeepCopy().Update(other)

  def IsCompatible(self, other: 'NestedMap') -> bool:
    return self.Keys() == other.Keys()

  @staticmethod
  def FromNestedDict(x: Any) -> Any:
    return _Convert(x, NestedMap)

  @staticmethod
  def FromNestedDataclass(x: Any) -> Any:
    if not dataclasses.is_dataclass(x) or isinstance(x, type):
      raise ValueError(f'Expected a dataclass instance, not {type(x).__name__}.')
    return _Convert(dataclasses.asdict(x), NestedMap)

  def ToNestedDict(self) -> dict[str, Any]:
    return _Convert(self, dict)

  def DebugString(self) -> str:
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
