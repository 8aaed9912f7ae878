"""A layer of the project's own."""

import tensorflow as tf

from zoo.core import layers
from zoo.core.nested_map import NestedMap


class BoundedNorm(layers.LayerNorm):
  """Layer norm whose outputs stay between -3 and 3."""

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    return 3 * tf.tanh(super().FProp(theta, inputs) / 3)
