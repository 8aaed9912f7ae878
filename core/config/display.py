"""A params tree, and the difference between two, for people to read."""

import itertools
from typing import Any

from zoo.core.config import literals, tree
from zoo.core.system.html_tree import Node

_ABSENT = object()


def Pretty(value: Any, indent: str = '') -> str:
  if isinstance(value, tree.Tree):
    inner = indent + '  '
    lines = [f'{inner}{name}: {Pretty(value.Get(name), inner)}' for name in sorted(value.GetKeys())]
    return '\n'.join(['{', *lines, indent + '}'])
  if isinstance(value, list) and any(isinstance(item, tree.Tree) for item in value):
    return f'[{", ".join(Pretty(item, indent) for item in value)}]'
  return f'"{value}"' if isinstance(value, str) else str(value)


def AsNode(name: str, value: object, description: str = '') -> Node:
  """For a notebook. Params are in the order of their `Define`s, with values as overrides."""
  if isinstance(value, tree.Tree):
    entries = dict(tree.Entries(value))
    cls = entries.pop('cls').value if 'cls' in entries else None
    below = [AsNode(key, each.value, each.description) for key, each in entries.items()]
    return Node(name, getattr(cls, '__name__', ''), description, below)
  if any(tree.Subtrees(value)):
    return Node(name, '', description, [AsNode(*each) for each in tree.Children('', value) or ()])
  return Node(name, 'None' if value is None else literals.Format(value), description)


def Diff(mine: tree.Tree, theirs: tree.Tree, indent: str = '') -> str:
  a, b = dict(mine.IterParams()), dict(theirs.IterParams())
  return ''.join(
    _DiffValues(name, a.get(name, _ABSENT), b.get(name, _ABSENT), indent)
    for name in sorted(a.keys() | b.keys())
  )


def _DiffValues(key: str, mine: Any, theirs: Any, indent: str) -> str:
  if tree.Equal(mine, theirs):
    return ''
  if isinstance(mine, tree.Tree) and isinstance(theirs, tree.Tree):
    return f'?{indent} {key}:\n' + Diff(mine, theirs, indent + '  ')
  if isinstance(mine, list | tuple) and isinstance(theirs, list | tuple):
    pairs = itertools.zip_longest(mine, theirs, fillvalue=_ABSENT)
    return ''.join(_DiffValues(f'{key}[{i}]', a, b, indent) for i, (a, b) in enumerate(pairs))
  sides = (('>', mine), ('<', theirs))
  return ''.join(
    f'{mark}{indent} {key}: {value}\n' for mark, value in sides if value is not _ABSENT
  )
