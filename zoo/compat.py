"""Lingvo's `compat`: TensorFlow 2, with the few TF1 names that model code uses."""

from typing import Any

import tensorflow
from absl import app, flags, logging

from zoo.core import errors as _errors

_V1_ALIASES = frozenset(
  [
    'Dimension',
    'Event',
    'HistogramProto',
    'Summary',
    'SummaryMetadata',
    'assign',
    'assign_add',
    'assign_sub',
    'ceil',
    'check_numerics',
    'div',
    'floordiv',
    'gfile',
    'is_finite',
    'is_inf',
    'is_nan',
    'log',
    'log1p',
    'mod',
    'py_func',
    'random_normal',
    'random_uniform',
    'reciprocal',
    'rsqrt',
    'set_random_seed',
    'squared_difference',
    'to_float',
    'to_int32',
    'to_int64',
    'truncated_normal',
  ]
)
_LEFT_OUT = frozenset(
  [
    'Session',
    'InteractiveSession',
    'GraphKeys',
    'add_to_collection',
    'get_collection',
    'get_variable',
    'global_variables_initializer',
    'placeholder',
    'tpu',
    'variable_scope',
  ]
)

__all__ = ['app', 'flags', 'logging']


def __getattr__(name: str) -> Any:
  if name in _LEFT_OUT:
    raise AttributeError(
      f'tf.{name} belongs to TF1 graphs, which are left out. See {_errors.PORTING_PAGE}.'
    )
  return getattr(tensorflow.compat.v1 if name in _V1_ALIASES else tensorflow, name)
