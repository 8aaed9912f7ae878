"""Reading, checking and changing the shapes of tensors."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

TensorLike: TypeAlias = tf.Tensor | np.ndarray | float | Sequence[float]


def GetShape(tensor: TensorLike, ndims: int | None = None) -> Any:
  """Returns the shape of a tensor, as statically as it is known.

  Args:
    tensor: Any tensor or array.
    ndims: How many leading sizes to return; None for all.

  Returns:
    A list with an int for each static size and a scalar tensor for each other. If the rank is
    unknown and `ndims` is None, it is one int32 vector.
  """
  tensor = tf.convert_to_tensor(tensor)
  if tensor.shape.rank is None:
    return tf.shape(tensor) if ndims is None else tf.unstack(tf.shape(tensor)[:ndims], ndims)
  static = tensor.shape.as_list()
  if None not in static[:ndims]:
    return static[:ndims]
  dynamic = tf.unstack(tf.shape(tensor))
  return [d if s is None else s for s, d in zip(static, dynamic, strict=True)][:ndims]


def GetRank(tensor: TensorLike) -> int | tf.Tensor:
  """Returns the rank of a tensor: an int if it is static, or else a scalar tensor."""
  rank = tf.convert_to_tensor(tensor).shape.rank
  return tf.rank(tensor) if rank is None else rank


def HasRank(tensor: TensorLike, expected_rank: int) -> tf.Tensor:
  """Returns `tensor`, or raises AssertionError if it has another rank than the expected one."""
  rank = GetRank(tensor)
  if tf.is_tensor(rank):
    return with_dependencies([assert_equal(rank, expected_rank)], tensor)
  if rank != expected_rank:
    raise AssertionError(f'Ranks did not match: got {rank}, expected {expected_rank}.')
  return tensor


def HasShape(
  tensor: TensorLike, expected_shape: tf.Tensor | Sequence[int], ndims: int | None = None
) -> tf.Tensor:
  """Returns `tensor`, having checked its shape. Dynamic sizes are checked when the graph runs.

  Args:
    tensor: The tensor to check.
    expected_shape: Its sizes, among which -1 matches any.
    ndims: How many leading sizes to check; None for all.

  Raises:
    ValueError: A static size differs.
  """
  actual = GetShape(tensor, ndims)
  if tf.is_tensor(actual) or tf.is_tensor(expected_shape):
    return with_dependencies([assert_shape_match(actual, expected_shape)], tensor)
  expected = list(expected_shape)[:ndims]
  pairs = [(a, e) for a, e in zip(actual, expected, strict=False) if tf.is_tensor(e) or e != -1]
  static = [(a, e) for a, e in pairs if not (tf.is_tensor(a) or tf.is_tensor(e))]
  if len(actual) != len(expected) or any(a != e for a, e in static):
    raise ValueError(f'Tensor does not match expected shape: {actual} against {expected}.')
  if len(static) == len(pairs):
    return tensor
  return with_dependencies([assert_shape_match(actual, expected)], tensor)


def PadOrTrimTo(
  x: TensorLike, shape: TensorLike, pad_val: TensorLike = 0, pad_after_contents: bool = True
) -> tf.Tensor:
  """Pads or cuts every axis of a tensor to a given size.

  Args:
    x: The tensor.
    shape: The shape of the result, of the same rank.
    pad_val: The scalar to pad with.
    pad_after_contents: Whether to pad and cut at the end of each axis, or else at its front.
  """
  x = tf.convert_to_tensor(x)
  sizes = tf.cast(tf.stack(list(shape)) if isinstance(shape, Sequence) else shape, tf.int32)
  missing = tf.maximum(sizes - tf.shape(x), 0)
  none = tf.zeros_like(missing)
  widths = tf.stack([none, missing] if pad_after_contents else [missing, none], axis=1)
  x = tf.pad(x, widths, constant_values=pad_val)
  return tf.reshape(tf.slice(x, none if pad_after_contents else tf.shape(x) - sizes, sizes), shape)


def PadSequenceDimension(
  x: TensorLike,
  length: TensorLike,
  pad_val: TensorLike,
  shape: TensorLike | None = None,
  axis: int = 1,
) -> tf.Tensor:
  """Pads one axis of a tensor at its end.

  Args:
    x: A tensor of known rank.
    length: The size of that axis in the result. It must be at least the present one.
    pad_val: The scalar to pad with.
    shape: The static shape of the result, if more is known of it than can be inferred.
    axis: The axis to pad.
  """
  x = tf.convert_to_tensor(x)
  widths = [[0, 0] for _ in range(x.shape.rank)]
  widths[axis][1] = length - GetShape(x)[axis]
  static = x.shape.as_list()
  static[axis] = tf.get_static_value(length)
  padded = tf.pad(x, widths, constant_values=pad_val)
  return tf.ensure_shape(padded, static if shape is None else shape)


def with_dependencies(
  dependencies: Sequence[tf.Operation | None], output_tensor: tf.Tensor
) -> tf.Tensor:
  """Returns `output_tensor` once the assertions in `dependencies` have passed."""
  with tf.control_dependencies([each for each in dependencies if each is not None]):
    return tf.nest.map_structure(tf.identity, output_tensor)


def assert_shape_match(
  shape: TensorLike, pattern: TensorLike, msg: str = ''
) -> tf.Operation | None:
  """Asserts that two shapes are equal wherever neither is -1."""
  shape, pattern = tf.cast(shape, tf.int32), tf.cast(pattern, tf.int32)
  report = [msg or 'Shapes do not match:', shape, pattern]
  with tf.control_dependencies([Assert(tf.size(shape) == tf.size(pattern), report)]):
    return Assert(tf.reduce_all((shape == pattern) | (pattern == -1) | (shape == -1)), report)


def assert_between(x: TensorLike, lo: TensorLike, hi: TensorLike) -> tf.Operation | None:
  """Asserts that `lo <= x < hi` holds for every element of `x`."""
  x = tf.convert_to_tensor(x)
  return Assert(tf.reduce_all((x >= lo) & (x < hi)), ['Expected values in', lo, hi, 'but got', x])


def CheckNumerics(
  inp: tf.Tensor | list[tf.Tensor], message: str | None = None
) -> tf.Tensor | list[tf.Tensor]:
  """Returns a tensor or a list of them, or raises InvalidArgumentError on NaN or infinity."""
  if isinstance(inp, list | tuple):
    return type(inp)(CheckNumerics(each, message) for each in inp)
  if not tf.convert_to_tensor(inp).dtype.is_floating:
    return inp
  return tf.debugging.check_numerics(inp, message or 'CheckNumerics')


Assert = tf.debugging.Assert
assert_equal = tf.debugging.assert_equal
assert_greater = tf.debugging.assert_greater
assert_greater_equal = tf.debugging.assert_greater_equal
assert_less = tf.debugging.assert_less
assert_less_equal = tf.debugging.assert_less_equal
