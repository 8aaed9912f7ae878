"""Masks that say which keys a query may see."""

import functools
from collections.abc import Callable
from typing import TypeAlias

import tensorflow as tf

from zoo.core.graph import forms, shapes

# The vectors or the paddings of one source, or a list of those for several.
Sources: TypeAlias = tf.Tensor | list[tf.Tensor]
_ALL = slice(None)


def Excluded(dtype: tf.DType) -> float:
  """What a masked logit becomes. It is finite, so a row with nothing to see is uniform."""
  return -0.7 * float(dtype.max)


def FuturePadding(query_positions: tf.Tensor, key_positions: tf.Tensor) -> tf.Tensor:
  """[T, S] paddings that hide later keys."""
  return tf.cast(key_positions[None, :] > query_positions[:, None], tf.float32)


def CausalPadding(slen: tf.Tensor | int, dtype: tf.DType = tf.float32) -> tf.Tensor:
  """Returns [T, T] paddings, where T is `slen`, with 1 wherever a key comes after its query."""
  return tf.cast(FuturePadding(tf.range(slen), tf.range(slen)), dtype)


def CausalRows(slen: tf.Tensor | int) -> tf.Tensor:
  """`CausalPadding` as [1, T, T]."""
  positions = tf.range(slen)
  return _ByRows(lambda part: FuturePadding(positions[part], positions)[None])


def SegmentMask(
  segment_id: tf.Tensor, source_segment_id: tf.Tensor, dtype: tf.DType = tf.float32
) -> tf.Tensor:
  """Returns an additive mask that lets each query see only the keys of its own segment.

  Args:
    segment_id: The [B, T] segment of each query.
    source_segment_id: The [B, S] segment of each key.
    dtype: The type of the mask.

  Returns:
    A [B, 1, T, S] mask: 0 where the segments are equal, and a large negative number elsewhere.
  """

  def Rows(part: slice) -> tf.Tensor:
    differs = tf.not_equal(segment_id[:, None, part, None], source_segment_id[:, None, None, :])
    return tf.cast(differs, dtype) * Excluded(dtype)

  return _ByRows(Rows)


def CausalSegmentMask(segment_ids: tf.Tensor, dtype: tf.DType = tf.float32) -> tf.Tensor:
  """Maps [B, T] segment ids to a [B, 1, T, T] `SegmentMask` that also hides later positions."""
  positions = tf.range(shapes.GetShape(segment_ids)[1])

  def Rows(part: slice) -> tf.Tensor:
    differs = tf.not_equal(segment_ids[:, None, part, None], segment_ids[:, None, None, :])
    return tf.cast(differs | (positions > positions[part, None]), dtype) * Excluded(dtype)

  return _ByRows(Rows)


def FromPaddings(
  paddings: tf.Tensor | None, per_step_padding: tf.Tensor | None
) -> tf.Tensor | None:
  """An additive mask from [B, S] and [B, T, S] paddings, either of which may be None."""

  def Rows(part: slice) -> tf.Tensor:
    hidden = []
    if paddings is not None:
      hidden.append(tf.cast(paddings, tf.float32)[:, None, None, :])
    if per_step_padding is not None:
      hidden.append(tf.cast(RowsOf(per_step_padding, part), tf.float32)[:, None])
    return functools.reduce(tf.maximum, hidden) * Excluded(tf.float32)

  return None if paddings is None and per_step_padding is None else _ByRows(Rows)


def RowsOf(mask: tf.Tensor, part: slice) -> tf.Tensor:
  """The part of a [..., T or 1, S] mask for some queries, made without the rest if it can be."""
  if part is _ALL:
    return mask
  if form := forms.Of(mask, forms.ByRows):
    return form.rows(part)
  return mask if mask.shape[-2] == 1 else mask[..., part, :]


def _ByRows(rows: Callable[[slice], tf.Tensor]) -> tf.Tensor:
  return forms.Remember(rows(_ALL), forms.ByRows(rows))


def Apply(logits: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
  """Adds a mask of any float type to logits, without overflowing theirs."""
  if mask is None:
    return logits
  if mask.dtype != logits.dtype:
    mask = tf.maximum(tf.cast(mask, logits.dtype), Excluded(logits.dtype))
  return logits + mask
