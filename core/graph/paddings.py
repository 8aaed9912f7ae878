"""Paddings: float tensors that hold 1 at the positions that are not part of a sequence."""

import tensorflow as tf

from zoo.core.graph.shapes import TensorLike, with_dependencies


def ApplyPadding(
  padding: TensorLike, x: TensorLike, padded: TensorLike | None = None, use_select: bool = True
) -> tf.Tensor:
  """Replaces the padded positions of a tensor.

  Args:
    padding: 1 or True at padded positions. It must broadcast against `x`, so [B, T, D] values need
      [B, T, 1] paddings.
    x: The values.
    padded: What to put at padded positions, by default 0.
    use_select: Uses `tf.where`, which also removes NaN. False multiplies by `1 - padding`.

  Returns:
    `padded` where `padding` is set, and `x` elsewhere.
  """
  x, padding = tf.convert_to_tensor(x), tf.convert_to_tensor(padding)
  if use_select:
    mask = padding if padding.dtype == tf.bool else padding > 0
    return tf.where(mask, tf.zeros([], x.dtype) if padded is None else tf.cast(padded, x.dtype), x)
  padding = tf.cast(padding, x.dtype)
  kept = x * (1 - padding)
  return kept if padded is None else kept + tf.cast(padded, x.dtype) * padding


def PaddingsFromLengths(lengths: TensorLike, maxlen: tf.Tensor | int | None = None) -> tf.Tensor:
  """Maps [B] lengths to float32 [B, T] paddings, which are 1 after the end of each sequence.

  T is `maxlen`, which no length may exceed, or by default the greatest length.
  """
  if maxlen is not None:
    lengths, message = tf.convert_to_tensor(lengths), 'A length exceeds maxlen.'
    fits = tf.debugging.assert_less_equal(lengths, tf.cast(maxlen, lengths.dtype), message)
    lengths = with_dependencies([fits], lengths)
  return 1.0 - tf.sequence_mask(lengths, maxlen, tf.float32)


def LengthsFromPaddings(paddings: TensorLike, dtype: tf.DType | None = None) -> tf.Tensor:
  """Maps [B, T] paddings to [B] lengths, by default int32: the last unpadded index plus 1."""
  real = 1 - tf.cast(paddings, tf.int32)
  any_real_from_here = tf.cumsum(real, axis=1, reverse=True) > 0
  return tf.reduce_sum(tf.cast(any_real_from_here, dtype or tf.int32), axis=1)


def KeptInRows(values: tf.Tensor, keep: tf.Tensor, fill: int = 0) -> tuple[tf.Tensor, tf.Tensor]:
  """The [B, T] values that `keep` marks, moved to the start of their rows, and their [B] counts.

  A ragged tensor would do the same, with ops that only a CPU has.
  """
  lengths = tf.reduce_sum(tf.cast(keep, tf.int32), axis=1)
  places = tf.sequence_mask(lengths)
  filled = tf.fill(tf.shape(places), tf.cast(fill, values.dtype))
  kept = tf.boolean_mask(values, keep)
  return tf.tensor_scatter_nd_update(filled, tf.where(places), kept), lengths


SequencePaddings = PaddingsFromLengths
