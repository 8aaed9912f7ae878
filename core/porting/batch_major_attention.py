"""Further names of Lingvo's `batch_major_attention`."""

import tensorflow as tf

from zoo.core.transformer import masks

__all__ = ['GetDtypeMin']


def GetDtypeMin(dtype: tf.DType = tf.float32) -> tf.Tensor:
  """What a masked logit becomes."""
  return tf.constant(masks.Excluded(dtype), dtype)
