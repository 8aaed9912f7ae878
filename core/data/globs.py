"""Choosing among the files that a glob matches, by their names."""

import collections
import fnmatch
import functools
import operator
import os
import pathlib
import re
from collections.abc import Sequence

HELD_OUT_NAMES = ('dev', 'test')
_HELD_OUT_WORD = re.compile(
  r'(?<![a-z])(dev(el(opment)?)?|val(id(ation)?)?|test(ing)?|eval(uation)?|h[eo]ld.?out)(set)?(?![a-z])'
)


def InAnyCase(pattern: str) -> str:
  """The glob with its last part matching letters of either case."""

  def Widen(match: re.Match[str]) -> str:
    if match[0].startswith('['):
      return f'[{match[1]}{match[2].lower()}{match[2].upper()}]'
    return f'[{match[0].lower()}{match[0].upper()}]'

  folder, name = os.path.split(pattern)
  return os.path.join(folder, re.sub(r'\[(!?)([^]]+)\]|[a-zA-Z]', Widen, name))


def IsExcluded(name: str, patterns: Sequence[str]) -> bool:
  names = (name, os.path.basename(name))
  return any(fnmatch.fnmatchcase(each, pattern) for each in names for pattern in patterns)


def OfSplit(names: list[str], split: str) -> list[str]:
  """For Dev or Test, the files of that name if there are any; else all files of other names."""
  stems = {name: os.path.basename(name).partition('.')[0].lower() for name in names}
  if split in HELD_OUT_NAMES and split in stems.values():
    return [name for name in names if stems[name] == split]
  return [name for name in names if stems[name] not in HELD_OUT_NAMES] or names


def LooksHeldOut(name: str) -> bool:
  return bool(_HELD_OUT_WORD.search(name.lower()))


def PairedByName(sides: Sequence[Sequence[pathlib.Path]]) -> list[tuple[pathlib.Path, ...]]:
  """Groups the files of the sides by the part that varies in their names; empty if they differ."""
  keyed = [dict(zip(_VaryingParts(paths), paths, strict=True)) for paths in sides]
  if any(len(each) != len(sides[0]) or each.keys() != keyed[0].keys() for each in keyed):
    return []
  return [tuple(each[key] for each in keyed) for key in keyed[0]]


def _VaryingParts(paths: Sequence[pathlib.Path]) -> list[tuple[str, ...]]:
  """The words of each path, less those that all of the paths hold."""
  words = [re.findall(r'[^\W\d_]+|\d+', str(path).removesuffix('.gz')) for path in paths]
  shared = functools.reduce(operator.and_, map(collections.Counter, words))
  varying = []
  for each in words:
    for word in shared.elements():
      each.remove(word)
    varying.append(tuple(each))
  return varying
