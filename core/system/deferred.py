"""What lets params and codecs do without TensorFlow, whose import takes seconds."""

import importlib
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
  import tensorflow as tf


def IsTensor(value: Any) -> bool:
  """No value can be one before TensorFlow is imported."""
  return 'tensorflow' in sys.modules and sys.modules['tensorflow'].is_tensor(value)


def IsDType(value: Any) -> bool:
  return 'tensorflow' in sys.modules and isinstance(value, sys.modules['tensorflow'].DType)


def AsDType(name: str) -> 'tf.DType':
  return importlib.import_module('tensorflow').as_dtype(name)


def Exports(package: str, modules: Mapping[str, str]) -> Callable[[str], type]:
  """A package's `__getattr__`, which imports each name's module when it is first asked for."""

  def Get(name: str) -> type:
    if name not in modules:
      raise AttributeError(f'module {package!r} has no attribute {name!r}')
    return getattr(importlib.import_module(f'{package}.{modules[name]}'), name)

  return Get
