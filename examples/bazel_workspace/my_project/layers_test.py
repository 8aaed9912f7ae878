import tensorflow as tf
from my_project import layers

from zoo.core import test_utils


def test_bounded_norm_is_a_well_behaved_layer():
  test_utils.CheckLayer(layers.BoundedNorm.Params().Set(input_dim=8), tf.random.normal([2, 5, 8]))
