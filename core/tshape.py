"""Static shapes, for `FPropMeta`."""

import math
from collections.abc import Iterable
from typing import Any

import tensorflow as tf


class Shape(tuple[int, ...]):
  """A tuple of sizes whose slices and sums are shapes too."""

  def __getitem__(self, key: Any) -> Any:
    item = super().__getitem__(key)
    return Shape(item) if isinstance(key, slice) else item

  def __add__(self, other: Iterable[Any]) -> 'Shape':
    return Shape([*self, *other])

  def __radd__(self, other: Iterable[int]) -> 'Shape':
    return Shape([*other, *self])

  @property
  def rank(self) -> int:
    """The number of axes."""
    return len(self)

  @property
  def size(self) -> int:
    """The number of elements."""
    return math.prod(self)

  def num_elements(self) -> int:
    """Returns `size`."""
    return self.size

  def ToTensorShape(self) -> tf.TensorShape:
    """Returns the same sizes as a `tf.TensorShape`."""
    return tf.TensorShape(tuple(self))
