"""`Params`: the tree of declared values that configures everything else."""

import abc
from collections.abc import Iterable
from typing import Any, Generic, Self, TypeVar

from zoo.core import errors
from zoo.core.config import display, dormant, text, tree
from zoo.core.system import html_tree

_T = TypeVar('_T')
_P = TypeVar('_P', bound='Params')


class Params(tree.Tree):
  """Named values that must be declared with `Define` before they are read or written."""

  def ToText(self, include_types: bool = False, separator: str = ':') -> Any:
    """One sorted `key : value` line a leaf; with `include_types`, also {key: type name}."""
    lines = text.Write(self, separator)
    if include_types:
      return lines, {key: type(value).__name__ for key, value in text.Leaves(self)}
    return lines

  def FromText(self, text: str, type_overrides: dict[str, str] | None = None) -> Self:
    """Applies `key : value` lines. The current value, or `type_overrides`, picks each parser."""
    _Read(self, text, type_overrides)
    return self

  def ToTextWithTypes(self) -> str:
    lines, types = self.ToText(include_types=True)
    return lines + '\n\n' + ''.join(f'{key} : {types[key]}\n' for key in sorted(types))

  def FromTextWithTypes(self, text: str) -> Self:
    values, _, types = text.rpartition('\n\n')
    return self.FromText(values, dict(_Split(types)))

  def FromLingvoText(self, text: str) -> list[str]:
    """Applies what we have of a `params.txt` that Lingvo wrote, and returns the other keys."""
    return _ReadKnown(self, text)

  def TextDiff(self, other: 'Params') -> str:
    """Lines that start with `>` for this side and `<` for the other; empty if they are equal."""
    return display.Diff(self, other)

  def MergeCommonKeysFrom(self, other: 'Params') -> Self:
    return CopyFieldsTo(other, self, ignore_unknown_keys=True)

  def _Entry(self, name: str) -> tree.Entry | None:
    """Lingvo's other params can be read and set too. A container is added when it is read."""
    if name in self._entries or (found := dormant.Find(self, name)) is None:
      return self._entries.get(name)
    if isinstance(found.value, dormant.Group):
      group = Params()
      group._entries.update(found.value.Entries())
      found = found._replace(value=group)
    is_container = isinstance(found.value, Params | list | dict)
    return self._entries.setdefault(name, found) if is_container else found

  def __str__(self) -> str:
    return display.Pretty(self)

  def __repr__(self) -> str:
    return f'<Params of {self.cls.__name__}>' if getattr(self, 'cls', None) else '<Params>'

  def _repr_html_(self) -> str:
    return html_tree.Html(display.AsNode('Params', self))


class InstantiableParams(Params, Generic[_T]):
  """Params that know the class they configure."""

  def __init__(self, cls: type[_T] | None = None) -> None:
    super().__init__()
    self.Define('cls', cls, 'The class that these params configure.')

  def Instantiate(self, **kwargs: Any) -> _T:
    """Returns `cls(self, **kwargs)`."""
    try:
      return self.cls(self, **kwargs)
    except AttributeError as error:
      for origin in _OverriddenWithNone(self) if "'NoneType' object" in str(error) else ():
        raise errors.BadValueError(
          f'{origin.override} (from {origin}) is None, which {self.cls.__name__} cannot use: '
          f'{error}.'
        ) from error
      raise


def _OverriddenWithNone(params: Params) -> list[tree.Origin]:
  entries = [entry for _, node in tree.Subtrees(params) for entry in tree.Entries(node).values()]
  return [each.origin for each in entries if each.value is None and each.origin.override]


# Inside `Configurable`, the name is that of its method.
_Params = Params


class Configurable(abc.ABC):  # noqa: B024
  """Anything that is built from params: it validates them and keeps its own copy."""

  @classmethod
  def Params(cls) -> InstantiableParams[Self]:
    return InstantiableParams(cls)

  def __init__(self, params: _Params) -> None:
    self._params = params.Copy()
    tree.StampPaths(self._params)
    tree.Validate(self._params)

  @property
  def params(self) -> _Params:
    return self._params


def CopyFieldsTo(
  from_p: Params, to_p: _P, skip: Iterable[str] | None = None, ignore_unknown_keys: bool = False
) -> _P:
  """Copies every field but `cls` and those in `skip`, and returns `to_p`."""
  skipped = {'cls', *([skip] if isinstance(skip, str) else skip or ())}
  names = [name for name in from_p.GetKeys() if name not in skipped]
  return CopyFieldsSubsetTo(
    from_p, to_p, [n for n in names if hasattr(to_p, n) or not ignore_unknown_keys]
  )


def CopyFieldsSubsetTo(from_p: Params, to_p: _P, fields_to_set: Iterable[str]) -> _P:
  """Copies the named fields, and returns `to_p`."""
  for name in [fields_to_set] if isinstance(fields_to_set, str) else fields_to_set:
    if name != 'cls':
      value = from_p.Get(name)
      to_p.Set(**{name: value.Copy() if isinstance(value, Params) else value})
  return to_p


# Lingvo names the argument of the methods above `text`, which hides the module inside them.
_Read, _Split = text.Read, text.Split


def _ReadKnown(params: Params, lines: str) -> list[str]:
  left_out = []
  for key, value in text.ClassesFirst(text.Split(lines)):
    try:
      text.SetFromText(params, key, value, tree.Origin("Lingvo's params.txt"))
    except errors.UserError:
      left_out.append(key)
  return sorted(left_out)
