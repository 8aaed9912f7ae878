"""Tensors that remember how they were made, so that a consumer can do without making them.

Any code may use such a tensor as it is. Code that knows its form uses the parts instead, and
TensorFlow then leaves the whole tensor out of the graph.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import tensorflow as tf


class LowRank(NamedTuple):
  """`base + a @ b`, where the first axis of `base` is that of `a` and the rest are flattened."""

  base: tf.Tensor
  a: tf.Tensor
  b: tf.Tensor


class Scaled(NamedTuple):
  """`base * factor`, for a scalar factor."""

  base: tf.Tensor
  factor: tf.Tensor


class ScaledRows(NamedTuple):
  """A [V, D] table as `base * levels`, for int32 [V, 1] levels."""

  base: tf.Tensor
  levels: tf.Tensor


class ByRows(NamedTuple):
  """A [..., T, S] mask. `rows` maps a slice of T to that part of it."""

  rows: Callable[[slice], tf.Tensor]


_Form = TypeVar('_Form', LowRank, Scaled, ScaledRows, ByRows)


def Remember(tensor: tf.Tensor, form: LowRank | Scaled | ScaledRows | ByRows) -> tf.Tensor:
  tensor.zoo_form = form
  return tensor


def Of(tensor: tf.Tensor | None, kind: type[_Form]) -> _Form | None:
  form = getattr(tensor, 'zoo_form', None)
  return form if isinstance(form, kind) else None
