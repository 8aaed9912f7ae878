"""A layer's children and weights, for a notebook."""

import math
from typing import Protocol

from zoo.core.graph import weights
from zoo.core.nested_map import NestedMap
from zoo.core.system.html_tree import Node


class _Layer(Protocol):
  @property
  def children(self) -> NestedMap: ...

  @property
  def vars(self) -> NestedMap: ...


def Of(layer: _Layer, name: str) -> Node:
  """Each name below `name` is a key in `theta`. A weight that is shared counts once."""
  variables, children = layer.vars, layer.children
  own = [
    Node(key, f'{each.dtype.name} {list(each.shape)}', '' if each.trainable else 'not trained')
    for key, each in variables.items()
    if key not in children
  ]
  count = sum(math.prod(each.shape) for each in weights.ByName(variables).values())
  below = [Of(child, key) for key, child in children.FlattenItems()]
  return Node(name, type(layer).__name__, f'{count:,} parameters' if count else '', own + below)
