"""Further members of Lingvo's `BaseLayer`. A layer's own attribute or child comes first."""

import types

import tensorflow as tf

from zoo.core import base_layer
from zoo.core.graph import accumulators as accumulators_lib
from zoo.core.nested_map import NestedMap
from zoo.core.porting import cluster_factory

__all__ = ['GetAccumulatorValues', 'SetAccumulatorValues', 'accumulators', 'cluster', 'fns']

accumulators = property(base_layer.Accumulators)
cluster = property(lambda layer: cluster_factory.Current())
# What a quantizable layer calls, with quantization off.
fns = property(
  lambda layer: types.SimpleNamespace(
    qadd=tf.add,
    qlog=tf.math.log,
    qlogsigmoid=tf.math.log_sigmoid,
    qlogsoftmax=tf.nn.log_softmax,
    qmatmul=tf.matmul,
    qmultiply=tf.multiply,
    qrelu=tf.nn.relu,
    qsigmoid=tf.sigmoid,
    qsoftmax=tf.nn.softmax,
    qtanh=tf.tanh,
  )
)


def GetAccumulatorValues(layer: base_layer.BaseLayer) -> NestedMap:
  return base_layer.Accumulators(layer).Transform(lambda each: each.GetValue())


def SetAccumulatorValues(layer: base_layer.BaseLayer, new_values_nmap: NestedMap) -> None:
  accumulators_lib.SetValues(base_layer.Accumulators(layer).Flatten(), new_values_nmap.Flatten())
