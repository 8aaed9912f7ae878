"""A params tree as Lingvo's `key : value` lines, and back."""

import functools
import re
from collections.abc import Iterator
from typing import Any

import attrs

from zoo.core import errors
from zoo.core.config import literals, symbols, tree

_TYPE_EXAMPLES = {'bool': False, 'int': 0, 'float': 0.0, 'str': '', 'list': [], 'dict': {}}


def Leaves(value: Any, key: str = '') -> Iterator[tuple[str, Any]]:
  """The (key, value) pairs that get a line each."""
  if not _Expands(value):
    yield key, value
    return
  for child_key, child in tree.Children(key, value) or ():
    yield from Leaves(child, child_key)


def _Expands(value: Any) -> bool:
  if isinstance(value, dict):
    return all(isinstance(key, str) for key in value) and _Expands(list(value.values()))
  if isinstance(value, list | tuple) and value:
    return tree.IsNamedList(value) or all(isinstance(item, tree.Tree) for item in value)
  return isinstance(value, tree.Tree)


def Write(params: tree.Tree, separator: str = ':') -> str:
  lines = sorted((key, literals.Format(value)) for key, value in Leaves(params))
  return ''.join(f'{key} {separator} {value}\n' for key, value in lines)


def Split(text: str, separators: str = '\n') -> list[tuple[str, str]]:
  """Cuts `text` into (key, value) pairs. A separator inside quotes is part of the value."""
  stop, quoted = re.escape(separators), literals.QUOTED.pattern
  skipped = re.compile(rf'(?:[\s{stop}]|#[^\n]*)*+')
  line = re.compile(
    rf'([^:{stop}]+):[ \t]*+'
    rf'(?:({quoted})[ \t\r]*|([\[({{](?:{quoted}|[^{stop}])*+)|([^\'"{stop}][^{stop}]*)|)'
    rf'(?=[{stop}]|\Z)',
    re.DOTALL,
  )
  pairs, position = [], 0
  while (position := skipped.match(text, position).end()) < len(text):  # type: ignore[union-attr]
    match = line.match(text, position)
    if not match:
      rest = text[position:].partition('\n')[0]
      cause = 'has an unbalanced quote' if ':' in rest else 'is not of the form key:value'
      raise errors.BadValueError(f'{rest!r:.200} {cause}.')
    pairs.append((match[1].strip(), (match[2] or match[3] or match[4] or '').strip()))
    position = match.end()
  return pairs


def Read(params: tree.Tree, text: str, type_overrides: dict[str, str] | None = None) -> None:
  for key, value in ClassesFirst(Split(text)):
    SetFromText(params, key, value, tree.Origin('params text'), (type_overrides or {}).get(key))


def ClassesFirst(pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
  """Moves `cls` lines, which decide what other keys exist, to the front, outermost first."""

  def Order(pair: tuple[str, str]) -> tuple[int, int]:
    key = pair[0]
    return (key.count('.'), len(key)) if key.rpartition('.')[2] == 'cls' else (1 << 30, 0)

  return sorted(pairs, key=Order)


def SetFromText(
  params: tree.Tree, key: str, text: str, origin: tree.Origin, type_name: str | None = None
) -> None:
  """Sets one value. A new `cls` for a template replaces the template by that class's defaults."""
  steps = tree.SplitPath(key)
  try:
    if steps[-1] == 'cls' and len(steps) > 1:
      cls = symbols.Resolve(text, may_import=False)
      if hasattr(cls, 'Params'):
        Find(params, steps[:-1], origin).SetTemplate(cls)
        return
    slot = Find(params, steps, origin)
    current = _TYPE_EXAMPLES.get(type_name or '', slot.value)
    if type_name == 'NoneType' or (_Expands(current) and text in (*literals.NONE, '[]')):
      current = None
    slot.Set(literals.Parse(text, current, name=str(steps[-1]), optional=slot.optional))
  except errors.BadValueError as error:
    raise errors.BadValueError(f'{origin.override or key} (from {origin}): {error}') from None


@attrs.frozen
class Slot:
  """A place in a tree that can be written: a param, or an item of a list or dict in one."""

  parent: 'Slot | None'
  step: str | int
  value: Any
  optional: bool
  origin: tree.Origin

  def Set(self, value: Any) -> None:
    assert self.parent is not None
    container = self.parent.value
    if isinstance(container, tree.Tree) and isinstance(self.step, str):
      tree.Assign(container, self.step, value, self.origin)
    elif isinstance(container, dict) or (container is None and isinstance(self.step, str)):
      self.parent.Set({**(container or {}), self.step: value})
    elif isinstance(self.step, str):
      self.parent.Set([(name, value if name == self.step else old) for name, old in container])
    else:
      items = _Items(container)
      items[self.step : self.step + 1 or None] = [value]
      self.parent.Set(tuple(items) if isinstance(container, tuple) else items)

  def SetTemplate(self, cls: Any) -> None:
    """Puts the default params of `cls` here, unless this already is a template for it."""
    if getattr(self.value, 'cls', None) is not cls:
      self.Set(cls.Params())

  def Child(self, step: str | int) -> 'Slot':
    value, optional = None, True
    if isinstance(self.value, tree.Tree) and isinstance(step, str):
      entry = tree.RequireEntry(self.value, step, self.origin)
      value, optional = entry.value, entry.optional
    elif isinstance(self.value, dict):
      value = self.value.get(step)
    elif isinstance(step, int) and -len(_Items(self.value)) <= step <= len(_Items(self.value)):
      items = _Items(self.value)
      value = items[step] if step < len(items) else None
    elif tree.IsNamedList(self.value) and step in dict(self.value):
      value = dict(self.value)[step]
    else:
      raise errors.BadValueError(
        f'{self.step} is {literals.Format(self.value):.80}: it has no {step}'
      )
    return Slot(self, step, value, optional, self.origin)


def _Items(value: Any) -> list[Any]:
  """A single template counts as a list of one, so that text can add a second."""
  if isinstance(value, list | tuple):
    return list(value)
  return [value] if isinstance(value, tree.Tree) else []


def Find(params: tree.Tree, steps: list[str | int], origin: tree.Origin) -> Slot:
  return functools.reduce(Slot.Child, steps, Slot(None, '', params, False, origin))
