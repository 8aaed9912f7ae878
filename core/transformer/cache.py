"""The decoding state that has an entry for each position: it grows, or it is allocated once."""

from typing import NamedTuple, TypeAlias

import tensorflow as tf

from zoo.core.graph import shapes


class Preallocated(NamedTuple):
  """A tensor whose time axis already has a place for every position to come."""

  values: tf.Tensor


Cache: TypeAlias = tf.Tensor | Preallocated


def Values(cache: Cache) -> tf.Tensor:
  return cache.values if isinstance(cache, Preallocated) else cache


def Preallocate(
  values: tf.Tensor, axis: int, seen: tf.Tensor | int, steps: tf.Tensor | int, fill: float = 0
) -> Preallocated:
  """Makes room for more positions.

  Args:
    values: The entries of the last positions that were seen. A sliding window keeps only some.
    axis: Its time axis.
    seen: How many positions were seen.
    steps: How many are to come.
    fill: What the places without an entry hold.
  """
  margins = [[0, 0]] * values.shape.rank
  margins[axis] = [seen - shapes.GetShape(values)[axis], steps]
  return Preallocated(tf.pad(values, margins, constant_values=fill))


def Extend(cache: Cache, new: tf.Tensor, axis: int, time_step: tf.Tensor | int) -> Cache:
  """Adds the entries that start at `time_step`. A preallocated cache takes one at a time."""
  if not isinstance(cache, Preallocated):
    return tf.concat([cache, new], axis)
  is_new = tf.range(shapes.GetShape(cache.values)[axis]) == time_step
  is_new = tf.reshape(is_new, [-1] + [1] * (new.shape.rank - axis - 1))
  return Preallocated(tf.where(is_new, new, cache.values))
