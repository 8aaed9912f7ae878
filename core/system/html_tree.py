"""Trees that a notebook shows, with branches that fold. All text is escaped."""

import html
from collections.abc import Sequence
from typing import NamedTuple

from zoo.core import errors

_LONGEST_VALUE = 200


class Node(NamedTuple):
  """A `name` with its `value`, a fainter `note`, and what lies below it."""

  name: str
  value: str
  note: str = ''
  children: Sequence['Node'] = ()


def Escaped(text: str) -> str:
  return html.escape(errors.Printable(text))


def Html(root: Node) -> str:
  """Only the first level is unfolded. There is no script, and the colours are the page's."""
  return Verbatim(_Branch(root, ' open=""'))


def Verbatim(markup: str) -> str:
  """Keeps Jupyter from typesetting what lies between two dollar signs."""
  return f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'


def _Branch(node: Node, state: str = '') -> str:
  value = node.value if len(node.value) <= _LONGEST_VALUE else f'{node.value[:_LONGEST_VALUE]}…'
  line = (
    f'<b>{Escaped(node.name)}</b> <code>{Escaped(value)}</code> '
    f'<span style="opacity:0.65">{Escaped(node.note)}</span>'
  )
  if not node.children:
    return f'<div style="margin-left:1.1em">{line}</div>'
  return (
    f'<details{state}><summary style="display:list-item;cursor:pointer">{line}</summary>'
    f'<div style="margin-left:1.1em">{"".join(map(_Branch, node.children))}</div></details>'
  )
