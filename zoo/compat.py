"""Lingvo's `compat`: TensorFlow 2, with the TF1 names and meanings that model code uses."""

from collections.abc import Callable

import tensorflow
from absl import app, flags, logging

from zoo.core import errors as _errors
from zoo.core.porting import tf1 as _tf1

__all__ = ['app', 'flags', 'logging']


def __getattr__(name: str) -> Callable[..., tensorflow.Tensor]:
  if name in _tf1.LEFT_OUT:
    raise AttributeError(
      f'tf.{name} belongs to TF1 graphs, which are left out. See {_errors.PORTING_PAGE}.'
    )
  return _tf1.NAMES[name] if name in _tf1.NAMES else getattr(tensorflow, name)
