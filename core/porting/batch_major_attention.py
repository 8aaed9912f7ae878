"""Further names of Lingvo's `batch_major_attention`."""

import tensorflow as tf

from zoo.core.transformer import masks

__all__ = ['GetDtypeMin']


def GetDtypeMin(dtype: tf.DType = tf.float32) -> tf.Tensor:
  """Returns the large negative number that a masked logit of this type becomes."""
  return tf.constant(masks.Excluded(dtype), dtype)
