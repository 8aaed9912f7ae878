"""Further members of Lingvo's `BaseLayer`. A layer's own attribute or child comes first."""

import types
from collections.abc import Callable

import tensorflow as tf

from zoo.core import base_layer
from zoo.core.graph import accumulators as accumulators_lib
from zoo.core.nested_map import NestedMap
from zoo.core.porting import cluster_factory

__all__ = [
  'GetAccumulatorValues',
  'GetVariablesDict',
  'IdsToStrings',
  'SetAccumulatorValues',
  'accumulators',
  'cluster',
  'fns',
  'layer_type',
  'tokenizer_dict',
]

accumulators = property(base_layer.Accumulators)
cluster = property(lambda layer: cluster_factory.Current())
layer_type = property(lambda layer: type(layer).__name__)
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


def GetVariablesDict(layer: base_layer.BaseLayer) -> dict[str, tf.Variable]:
  return {variable.name: variable for variable in layer.vars.Flatten()}


def SetAccumulatorValues(layer: base_layer.BaseLayer, new_values_nmap: NestedMap) -> None:
  accumulators_lib.SetValues(base_layer.Accumulators(layer).Flatten(), new_values_nmap.Flatten())


# Lingvo's translation tasks ask their input for these two. The input of its punctuator has neither,
# but it has a child `tokenizer`.
tokenizer_dict = property(lambda layer: {'default': layer.tokenizer})


@property  # type: ignore[misc]
def IdsToStrings(layer: base_layer.BaseLayer) -> Callable[..., tf.Tensor]:
  tokenizer = layer.tokenizer
  return lambda ids, lens, key=None: tokenizer.IdsToStrings(ids, lens)
