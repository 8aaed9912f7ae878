"""Gin config files, read as text. Nothing that they name is imported or called."""

import ast
import pathlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from zoo.core import errors
from zoo.core.data import lines

Literal = bool | int | float | str | Sequence['Literal'] | Mapping[str, 'Literal'] | None

_STRING = r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*\""""
_TOKEN = re.compile(rf'{_STRING}|#.*|\\\n|[^\'"#\\\n()\[\]{{}}]+|.|\n')
_NAME = re.compile(rf'{_STRING}|([%@])([\w./]+)(?:\(\))?')
_BINDING = re.compile(r'([\w./]+)\s*=(.+)')
_MAX_VALUE_LENGTH = 100_000


class Binding(NamedTuple):
  """`scope/module.owner.param = text`, without the module."""

  scope: str
  owner: str
  param: str
  text: str

  def __str__(self) -> str:
    return f'{self.scope}/{self.owner}.{self.param} = {self.text}'.removeprefix('/')


class Config:
  """The bindings of one file that includes no others, as an operative config is."""

  def __init__(self, path: pathlib.Path) -> None:
    self.path = path
    self.bindings: list[Binding] = []
    self._macros: dict[str, str] = {}
    for number, statement in _Statements('\n'.join(lines.Read(path))):
      if statement.startswith(('import ', 'from ')):
        continue
      match = _BINDING.fullmatch(statement)
      if not match:
        raise errors.BadValueError(
          f'{path}, line {number}, is not of the form "name = value": {statement!r:.60}'
        )
      scope, _, name = match[1].rpartition('/')
      if '.' not in name:
        self._macros[match[1]] = match[2].strip()
      elif name == 'macro.value':
        self._macros[scope] = match[2].strip()
      else:
        *_, owner, param = name.split('.')
        self.bindings.append(Binding(scope, owner, param, match[2].strip()))

  def Value(self, binding: Binding) -> Literal:
    """The value with its macros filled in. A reference is a string: `@a.b.c()` gives '@c'."""
    try:
      return ast.literal_eval(self._Expanded(binding.text))
    except KeyError as error:
      problem = f'the macro %{error.args[0]} is not defined'
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
      problem = 'that is not a plain value'
    raise errors.BadValueError(f'{self.path} has {binding!s:.120}, but {problem}.')

  def Get(self, owner: str, param: str, scope: str = '', default: Literal = None) -> Literal:
    """The value within a scope, whose own binding wins over one without a scope."""
    for wanted in (scope, ''):
      for binding in reversed(self.bindings):
        if binding[:3] == (wanted, owner, param):
          return self.Value(binding)
    return default

  def _Expanded(self, text: str) -> str:
    def Replacement(match: re.Match[str]) -> str:
      if match[1] == '%':
        return self._Expanded(self._macros[match[2]])
      return repr('@' + re.split('[./]', match[2])[-1]) if match[1] else match[0]

    expanded = _NAME.sub(Replacement, text)
    if len(expanded) > _MAX_VALUE_LENGTH:
      raise ValueError(text)
    return expanded


def _Statements(text: str) -> Iterator[tuple[int, str]]:
  """Each statement on one line, without comments, and the number of the line where it ends."""
  parts: list[str] = []
  depth = number = 0
  for token in _TOKEN.findall(text + '\n'):
    if token.endswith('\n'):
      number += 1
    if token in '([{':
      depth += 1
    if token in ')]}':
      depth -= 1
    if token == '\n' and depth <= 0:
      if statement := ''.join(parts).strip():
        yield number, statement
      parts, depth = [], 0
    elif not token.startswith('#'):
      parts.append(' ' if token.endswith('\n') else token)
  if parts:
    yield number, ' '.join(''.join(parts).split())
