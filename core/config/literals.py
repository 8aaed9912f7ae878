"""One param's value as Lingvo's text, and back. Parsing never evaluates code."""

import ast
import enum
import inspect
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo.core import errors
from zoo.core.config import symbols, tree
from zoo.core.system import deferred

if TYPE_CHECKING:
  import tensorflow as tf

QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", re.DOTALL)
NONE = ('NoneType', 'None')
# Such as [a.en, a.de], which is also what a shell leaves of a list whose quotes it has taken.
_BARE_LIST = re.compile(r'\[ *[\w./*{}~-]+ *(, *[\w./*{}~-]+ *)*\]')
_BOOLS = {'true': True, 'yes': True, '1': True, 'false': False, 'no': False, '0': False}
_NAMED = {'inf': float('inf'), 'nan': float('nan')}


def Format(value: Any) -> str:
  if isinstance(value, str) and not isinstance(value, enum.Enum):
    quote = '"' if value.count("'") > value.count('"') else "'"
    return quote + value.replace('\\', '\\\\').replace(quote, '\\' + quote) + quote
  return str(_Plain(value))


def _Plain(value: Any) -> Any:
  """Reduces `value` to numbers, strings and the built-in containers."""
  if isinstance(value, enum.Enum):
    return f'{type(value).__name__}.{value.name}'
  if isinstance(value, int | float | str):
    return value.item() if isinstance(value, np.generic) else value
  fields = dict(value.IterParams()) if isinstance(value, tree.Tree) else tree.Fields(value)
  if fields is not None or isinstance(value, dict):
    items = (value if fields is None else fields).items()
    return {key: _Plain(item) for key, item in sorted(items, key=lambda pair: pair[0])}
  if isinstance(value, list | tuple):
    return (list if isinstance(value, list) else tuple)(map(_Plain, value))
  if isinstance(value, np.ndarray):
    return value.tolist()
  if deferred.IsDType(value):
    return value.name
  if inspect.isclass(value) or inspect.isfunction(value):
    return symbols.Name(value)
  return type(value).__name__


def Parse(text: str, current: Any, *, name: str = '', optional: bool = False) -> Any:
  """Reads `text` as a value to replace `current`, whose type picks the parser.

  Args:
    text: The right-hand side of a line.
    current: The value now.
    name: The param's name, which tells a dtype that is still None.
    optional: Whether the param was declared with None, so that it takes None and any number.
  """
  if text in NONE and (optional or current is None or inspect.isclass(current)):
    return None
  if deferred.IsDType(current) or (current is None and name.endswith('dtype')):
    return _DType(text)
  if isinstance(current, enum.Enum):
    return _Member(text, type(current))
  if isinstance(current, str):
    return _StringOrList(text)
  if isinstance(current, int | float) and text.startswith(('[', '{')):
    return _Literal(text)
  if isinstance(current, bool):
    if text.lower() not in _BOOLS:
      raise errors.BadValueError(f'expected True or False, not {text!r}')
    return _BOOLS[text.lower()]
  if current is None or (optional and isinstance(current, int | float)):
    return _Untyped(text)
  if isinstance(current, int | float):
    return _Number(text, int if isinstance(current, int) else float)
  if isinstance(current, list | tuple | dict) or tree.Fields(current) is not None:
    return _Container(text, current)
  if inspect.isclass(current) or inspect.isfunction(current):
    return symbols.Resolve(text, may_import=False)
  raise errors.BadValueError(f'a value of type {type(current).__name__} cannot be set from text')


def Items(text: str) -> list[str]:
  """The text of each item of `[a, b]`, which may be a bare word. Empty if it is no such list."""
  try:
    body = ast.parse(text, mode='eval').body
  except (ValueError, SyntaxError, MemoryError, RecursionError):
    return []
  items = body.elts if isinstance(body, ast.List) else []
  lines = text.encode().splitlines()
  return [lines[each.lineno - 1][each.col_offset : each.end_col_offset].decode() for each in items]


def _Number(text: str, kind: type) -> float:
  try:
    return kind(text)
  except ValueError:
    expected = 'a whole number' if kind is int else 'a number'
    raise errors.BadValueError(f'expected {expected}, not {text!r}') from None


def _DType(text: str) -> 'tf.DType':
  try:
    return deferred.AsDType(text.strip('\'"').removeprefix('tf.'))
  except TypeError:
    raise errors.BadValueError(f'expected a dtype such as float32, not {text!r}') from None


def _Member(text: str, kind: type[enum.Enum]) -> enum.Enum:
  members = {Format(member): member for member in kind}
  if text not in members:
    raise errors.BadValueError(
      f'{text!r} is not a {kind.__name__}. {errors.Suggest(text, members)}'
    )
  return members[text]


def _Unquote(text: str) -> str:
  if QUOTED.fullmatch(text):
    return re.sub(r"""\\([\\'"])""", r'\1', text[1:-1])
  return text


def _StringOrList(text: str) -> str | list[str]:
  text = _Unquote(text)
  try:
    return _Literal(text) if text.startswith('[') and text.endswith(']') else text
  except errors.BadValueError:
    return text


def _Untyped(text: str) -> Any:
  if text.startswith('type/'):
    return symbols.Resolve(text, may_import=False)
  if text in ('true', 'false'):
    return text == 'true'
  if QUOTED.fullmatch(text):
    return _Unquote(text)
  try:
    return _Literal(text)
  except errors.BadValueError:
    return text


def _Container(text: str, current: Any) -> Any:
  if text == Format(current):
    return current  # Its text may have lost something, such as a dtype inside a list.
  try:
    value = _Literal(text)
  except errors.BadValueError:
    holds_texts = isinstance(current, list) and {type(item) for item in current} == {str}
    if not (holds_texts and _BARE_LIST.fullmatch(text)):
      raise
    return [item.strip() for item in text[1:-1].split(',')]
  fields = tree.Fields(current)
  if fields is None:
    return value
  if not isinstance(value, dict) or value.keys() != fields.keys():
    raise errors.BadValueError(f'expected a dict with the keys {", ".join(fields)}')
  return type(current)(**value)


class _LingvoSpellings(ast.NodeTransformer):
  """Reads `inf`, `nan` and `'NoneType'` as the values that print that way."""

  def visit_Name(self, node: ast.Name) -> ast.AST:
    return ast.Constant(_NAMED[node.id]) if node.id in _NAMED else node

  def visit_Constant(self, node: ast.Constant) -> ast.AST:
    return ast.Constant(None) if node.value == 'NoneType' else node


def _Literal(text: str) -> Any:
  try:
    return ast.literal_eval(_LingvoSpellings().visit(ast.parse(text, mode='eval')))
  except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
    raise errors.BadValueError(
      f"expected a Python literal such as [1, 2] or ['a', 'b'], not {text!r:.200}"
    ) from None
