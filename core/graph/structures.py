"""Lingvo's helpers for nested structures, dtypes in params, and the execution mode."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

import tensorflow as tf

from zoo.core import hyperparams
from zoo.core.config import tree

_P = ParamSpec('_P')
_Result = TypeVar('_Result')
_Nest = TypeVar('_Nest')
_Params = TypeVar('_Params', bound=tree.Tree)


class VarGrad(NamedTuple):
  """A variable with its gradient."""

  var: tf.Variable
  grad: tf.Tensor | None


def Transform(fn: Callable[..., Any], *v: Any) -> Any:
  """Applies `fn` to the corresponding leaves of structures, as `tf.nest.map_structure` does."""
  return tf.nest.map_structure(fn, *v)


def Flatten(x: Any) -> list[Any]:
  """Returns the leaves of a nested structure, as `tf.nest.flatten` does."""
  return tf.nest.flatten(x)


def Pack(tmpl: _Nest, values: list[Any]) -> _Nest:
  """Returns the structure of `tmpl` with the leaves `values`, given in the order of `Flatten`."""
  return tf.nest.pack_sequence_as(tmpl, values)


def IsCompatible(lhs: Any, rhs: Any) -> bool:
  """Returns whether two nested structures differ only in their leaves."""
  try:
    tf.nest.assert_same_structure(lhs, rhs)
  except (ValueError, TypeError):
    return False
  return True


def FPropDtype(params: hyperparams.Params) -> tf.DType:
  """Returns the type in which a layer with these params computes."""
  return params.dtype if params.fprop_dtype is None else params.fprop_dtype


def UpdateFpropDtype(params: _Params, fprop_dtype: tf.DType) -> _Params:
  """Sets `fprop_dtype` in `params` and in all the params inside them, and returns `params`."""
  return tree.SetEverywhere(params, 'fprop_dtype', fprop_dtype)


def UpdateDtype(params: _Params, dtype: tf.DType) -> _Params:
  """Sets `dtype` in `params` and in all the params inside them, and returns `params`."""
  return tree.SetEverywhere(params, 'dtype', dtype)


def NameScopeDecorator(name: str) -> Callable[[Callable[_P, _Result]], Callable[_P, _Result]]:
  """Returns a decorator that runs a function within `tf.name_scope(name)`."""

  def Decorate(fn: Callable[_P, _Result]) -> Callable[_P, _Result]:
    @functools.wraps(fn)
    def Scoped(*args: _P.args, **kwargs: _P.kwargs) -> _Result:
      with tf.name_scope(name):
        return fn(*args, **kwargs)

    return Scoped

  return Decorate


def IsEagerMode() -> bool:
  """Returns True, since there are no TF1 sessions here."""
  return True


def use_tpu() -> bool:
  """Returns False, since TPUs are not supported."""
  return False
