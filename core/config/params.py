"""`Params`: the tree of declared values that configures everything else."""

import abc
from collections.abc import Iterable
from typing import Any, Generic, Self, TypeVar

from zoo.core import errors
from zoo.core.config import display, dormant, tree
from zoo.core.config import text as text_form  # Lingvo's methods have an argument named text.
from zoo.core.system import html_tree

_T = TypeVar('_T')
_P = TypeVar('_P', bound='Params')


class Params(tree.Tree):
  """Named values that must be declared with `Define` before they are read or written."""

  def ToText(self, include_types: bool = False, separator: str = ':') -> Any:
    """Writes the params as text, with one sorted `key : value` line for each leaf.

    Args:
      include_types: Whether to return the types of the values too.
      separator: What stands between a key and its value.

    Returns:
      The text or, with `include_types`, a pair of the text and a dict from keys to type names.
    """
    lines = text_form.Write(self, separator)
    if include_types:
      return lines, {key: type(value).__name__ for key, value in text_form.Leaves(self)}
    return lines

  def FromText(self, text: str, type_overrides: dict[str, str] | None = None) -> Self:
    """Sets params from `key : value` lines, such as `ToText` writes, and returns `self`.

    Args:
      text: The lines. Each value is parsed as the type that its param has now.
      type_overrides: By key, the name of a type to parse in place of that one.

    Raises:
      errors.UserError: A key is not a param, or a value cannot be parsed.
    """
    text_form.Read(self, text, type_overrides)
    return self

  def ToTextWithTypes(self) -> str:
    """Returns the lines of `ToText`, then blank lines, then a `key : type` line for each leaf."""
    lines, types = self.ToText(include_types=True)
    return lines + '\n\n' + ''.join(f'{key} : {types[key]}\n' for key in sorted(types))

  def FromTextWithTypes(self, text: str) -> Self:
    """Sets params from a text that `ToTextWithTypes` wrote, and returns `self`."""
    values, _, types = text.rpartition('\n\n')
    return self.FromText(values, dict(text_form.Split(types)))

  def FromLingvoText(self, text: str) -> list[str]:
    """Sets what it can from a `params.txt` that Lingvo wrote, and returns the other keys."""
    left_out = []
    for key, value in text_form.ClassesFirst(text_form.Split(text)):
      try:
        text_form.SetFromText(self, key, value, tree.Origin("Lingvo's params.txt"))
      except errors.UserError:
        left_out.append(key)
    return sorted(left_out)

  def TextDiff(self, other: 'Params') -> str:
    """Returns the differences, marking this side `>` and the other `<`; empty if there are none."""
    return display.Diff(self, other)

  def MergeCommonKeysFrom(self, other: 'Params') -> Self:
    """Copies from `other` the params that both have, except `cls`, and returns `self`."""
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
    """Starts with the one param `cls`, the class that `Instantiate` builds."""
    super().__init__()
    self.Define('cls', cls, 'The class that these params configure.')

  def Instantiate(self, **kwargs: Any) -> _T:
    """Builds the object that these params configure, as `cls(self, **kwargs)`.

    Raises:
      errors.BadValueError: A param fails its validator.
    """
    try:
      return self.cls(self, **kwargs)
    except AttributeError as error:
      if "'NoneType' object" in str(error) and (origins := _OverriddenWithNone(self)):
        origin = origins[0]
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
    """Returns new params for this class, with their defaults.

    A subclass overrides this to call `Define` on `super().Params()` for each param that it adds.
    """
    return InstantiableParams(cls)

  def __init__(self, params: _Params) -> None:
    self._params = params.Copy()
    tree.StampPaths(self._params)
    tree.Validate(self._params)

  @property
  def params(self) -> _Params:
    """The object's own copy of the params that it was built from."""
    return self._params


def CopyFieldsTo(
  from_p: Params, to_p: _P, skip: Iterable[str] | None = None, ignore_unknown_keys: bool = False
) -> _P:
  """Copies every param but `cls` from one `Params` to another.

  Args:
    from_p: The source. Nested `Params` are copied, and other values are shared.
    to_p: The destination, which is changed and returned.
    skip: The names of params to leave out.
    ignore_unknown_keys: Leaves out the params that `to_p` lacks, rather than raising.

  Raises:
    errors.UnknownParamError: `to_p` lacks a param.
  """
  skipped = {'cls', *([skip] if isinstance(skip, str) else skip or ())}
  names = [name for name in from_p.GetKeys() if name not in skipped]
  return CopyFieldsSubsetTo(
    from_p, to_p, [n for n in names if hasattr(to_p, n) or not ignore_unknown_keys]
  )


def CopyFieldsSubsetTo(from_p: Params, to_p: _P, fields_to_set: Iterable[str]) -> _P:
  """Copies the params named in `fields_to_set` from `from_p` to `to_p`, and returns `to_p`."""
  for name in [fields_to_set] if isinstance(fields_to_set, str) else fields_to_set:
    if name != 'cls':
      value = from_p.Get(name)
      to_p.Set(**{name: value.Copy() if isinstance(value, Params) else value})
  return to_p
