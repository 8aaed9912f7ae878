"""Overrides: the `key:value` changes that a user makes to a registered model."""

import fnmatch
import os
import pathlib
import re
import types
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from zoo.core import errors
from zoo.core.config import checks, literals, symbols, text, tree
from zoo.core.config.params import Configurable, InstantiableParams

# A quote opens a string only where a value or an item starts, and a value may start with #.
_COMMENT = re.compile(
  rf'(?P<quoted>[:,\[({{][ \t]*(?:{literals.QUOTED.pattern}))|(?:^[ \t]*|(?<=[^:\s])[ \t]+)#.*',
  re.MULTILINE,
)


@attrs.frozen
class Override:
  """One change. `source` is the flag or file that it came from."""

  key: str
  value: str
  source: str

  def __str__(self) -> str:
    return f'{self.key}:{self.value}'


Overrides = str | Mapping[str, Any] | list[Override] | None


def Parse(overrides: Overrides, source: str = 'overrides') -> list[Override]:
  """Reads `a.b:1;c:2`, the same on several lines, or a dict of keys and values."""
  if isinstance(overrides, Mapping):
    return [Override(key, _AsText(value), source) for key, value in overrides.items()]
  if not isinstance(overrides, str):
    return list(overrides or ())
  try:
    return [Override(key, value, source) for key, value in text.Split(overrides, ';\n')]
  except errors.BadValueError as error:
    raise errors.BadValueError(f'{source}: {error}') from None


def _AsText(value: Any) -> str:
  if isinstance(value, os.PathLike):
    return literals.Format(os.fspath(value))
  return literals.Format(value.item() if isinstance(value, np.generic) else value)


def ParseFile(path: str) -> list[Override]:
  try:
    content = pathlib.Path(path).expanduser().read_text(encoding='utf-8-sig')
  except (OSError, UnicodeDecodeError) as error:
    raise errors.BadValueError(f'Cannot read the override file {path}: {error}') from None
  return Parse(_COMMENT.sub(lambda match: match['quoted'] or '', content), path)


def Apply(params: tree.Tree, key: str, override: Override) -> None:
  """Applies `override` to the param at `key`, or to every param that a `*` in `key` matches."""
  keys = [key]
  if '*' in key:
    pattern = key.replace('[', '[[]')
    keys = [
      tree.Join(path, name)
      for path, node in tree.Subtrees(params)
      for name in node.GetKeys()
      if fnmatch.fnmatchcase(tree.Join(path, name), pattern)
    ]
    if not keys:
      raise errors.UnknownParamError(f'{override.key} (from {override.source}) matches no param.')
  for each in keys:
    _ApplyOne(params, each, override)


def _ApplyOne(params: tree.Tree, key: str, override: Override) -> None:
  origin = tree.Origin(override.source, override=override.key)
  value = override.value
  try:
    slot = text.Find(params, tree.SplitPath(key.removesuffix('.cls')), origin)
    if _TakesTemplate(slot, value):
      slot.SetTemplate(symbols.FindClass(value.strip('\'"'), Configurable))
      return
  except errors.BadValueError as error:
    raise errors.BadValueError(f'{override.key} (from {origin}): {error}') from None
  text.SetFromText(params, key, value, origin)


def _TakesTemplate(slot: text.Slot, value: str) -> bool:
  """Whether `value` should be read as a class whose params go in `slot`."""
  if value in literals.NONE:
    return False
  if slot.value is not None:
    return isinstance(slot.value, InstantiableParams)
  holder = slot.parent.value if slot.parent else None
  if isinstance(holder, tree.Tree) and isinstance(slot.step, str):
    validator = tree.Entries(holder)[slot.step].validator
    if validator is checks.TEMPLATE or slot.step.endswith('_tpl'):
      return True
    if validator is not None and _Accepts(validator, value):
      return False
  elif any(isinstance(node, InstantiableParams) for _, node in tree.Subtrees(holder)):
    value = value.strip('\'"')  # A further item for a list of templates.
  # The param does not say what it takes, so a bare word that names a class counts as that.
  try:
    return value[:1].isidentifier() and bool(symbols.FindClass(value, Configurable))
  except errors.BadValueError:
    return False


def _Accepts(validator: tree.Validator, value: str) -> bool:
  try:
    validator(None, types.SimpleNamespace(name=''), value)
  except (TypeError, ValueError):
    return False
  return True
