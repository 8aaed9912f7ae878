"""Masks that say which keys a query may see."""

import functools
from typing import TypeAlias

import tensorflow as tf

from zoo.core.graph import shapes

# The vectors or the paddings of one source, or a list of those for several.
Sources: TypeAlias = tf.Tensor | list[tf.Tensor]


def Excluded(dtype: tf.DType) -> float:
  """What a masked logit becomes. It is finite, so a row with nothing to see is uniform."""
  return -0.7 * float(dtype.max)


def FuturePadding(query_positions: tf.Tensor, key_positions: tf.Tensor) -> tf.Tensor:
  """[T, S] paddings that hide later keys."""
  return tf.cast(key_positions[None, :] > query_positions[:, None], tf.float32)


def CausalPadding(slen: tf.Tensor | int, dtype: tf.DType = tf.float32) -> tf.Tensor:
  """[T, T] paddings that hide later positions."""
  return tf.cast(FuturePadding(tf.range(slen), tf.range(slen)), dtype)


def SegmentMask(
  segment_id: tf.Tensor, source_segment_id: tf.Tensor, dtype: tf.DType = tf.float32
) -> tf.Tensor:
  """An additive [B, 1, T, S] mask that keeps each query to the keys of its own segment."""
  differs = tf.not_equal(segment_id[:, None, :, None], source_segment_id[:, None, None, :])
  return tf.cast(differs, dtype) * Excluded(dtype)


def CausalSegmentMask(segment_ids: tf.Tensor, dtype: tf.DType = tf.float32) -> tf.Tensor:
  """Like `SegmentMask` for self-attention, and also hides later positions."""
  future = CausalPadding(shapes.GetShape(segment_ids)[1], dtype) * Excluded(dtype)
  return tf.minimum(SegmentMask(segment_ids, segment_ids, dtype), future)


def FromPaddings(
  paddings: tf.Tensor | None, per_step_padding: tf.Tensor | None
) -> tf.Tensor | None:
  """An additive mask from [B, S] and [B, T, S] paddings, either of which may be None."""
  hidden = []
  if paddings is not None:
    hidden.append(tf.cast(paddings, tf.float32)[:, None, None, :])
  if per_step_padding is not None:
    hidden.append(tf.cast(per_step_padding, tf.float32)[:, None])
  return functools.reduce(tf.maximum, hidden) * Excluded(tf.float32) if hidden else None


def Apply(logits: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
  """Adds a mask of any float type to logits, without overflowing theirs."""
  if mask is None:
    return logits
  if mask.dtype != logits.dtype:
    mask = tf.maximum(tf.cast(mask, logits.dtype), Excluded(logits.dtype))
  return logits + mask
