"""Stand-ins for TF1's sessions, placeholders and initializers, when all has run eagerly."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Generic, NoReturn, Self, TypeVar

import numpy as np
import tensorflow as tf

from zoo.core import errors

_Result = TypeVar('_Result')
Feeds = Mapping['Placeholder', np.ndarray | float] | None


class Done:
  """An op that has already run, or has nothing to do."""

  def run(self, feed_dict: Feeds = None, session: object = None) -> None:
    """There is nothing left to do."""


def Nothing(*args: object, **kwargs: object) -> Done | tf.Operation:
  """An initializer: variables and tables have their values from the start."""
  return Done() if tf.executing_eagerly() else tf.no_op()


def Group(*inputs: object, **kwargs: str) -> Done | tf.Operation:
  """`tf.group`, which also takes what `Nothing` returns, and whose result can be run."""
  ops = [each for each in tf.nest.flatten(inputs) if not isinstance(each, Done | None)]
  return tf.group(ops, **kwargs) or Done()


class Placeholder:
  """An argument of a function that `DefineAndTrace` decorates, and its key in a `feed_dict`."""

  def __init__(
    self, dtype: tf.DType, shape: Sequence[int | None] | None = None, name: str | None = None
  ) -> None:
    self.dtype, self.shape, self.name = tf.as_dtype(dtype), tf.TensorShape(shape), name

  def __tf_tensor__(self, dtype: tf.DType | None = None, name: str | None = None) -> NoReturn:
    raise errors.NotSupportedError(
      'A placeholder has no value here. In a test, pass it to test_utils.DefineAndTrace. In '
      f'Inference(), return a tf.function with an input signature. See {errors.PORTING_PAGE}.'
    )

  def __getitem__(self, index: object) -> NoReturn:
    self.__tf_tensor__()


class Traced(Generic[_Result]):
  """A function that runs again each time that a session fetches it."""

  def __init__(self, fn: Callable[..., _Result], placeholders: Sequence[Placeholder]) -> None:
    self._placeholders = placeholders
    specs = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), placeholders)
    self._fn = tf.function(fn, autograph=False).get_concrete_function(*specs)

  def Run(self, feed_dict: Feeds) -> _Result:
    def Fed(placeholder: Placeholder) -> tf.Tensor:
      if placeholder not in (feed_dict or {}):
        raise errors.BadValueError(f'feed_dict lacks a placeholder of shape {placeholder.shape}.')
      return tf.cast(feed_dict[placeholder], placeholder.dtype)  # type: ignore[index]

    return self._fn(*tf.nest.map_structure(Fed, self._placeholders))

  def eval(self, feed_dict: Feeds = None, session: object = None) -> _Result:
    return Session().run(self, feed_dict)  # type: ignore[return-value]


class Session(contextlib.AbstractContextManager['Session']):
  """Reads the values of tensors that have been computed already."""

  def __exit__(self, *error: object) -> None:
    """It holds nothing."""

  def as_default(self) -> Self:
    return self

  def run(self, fetches: _Result, feed_dict: Feeds = None) -> _Result:
    """The fetches as NumPy values. Only a function of `DefineAndTrace` can be fed."""
    if feed_dict and not any(isinstance(each, Traced) for each in tf.nest.flatten(fetches)):
      raise errors.NotSupportedError(
        'These tensors have their values already, so feed_dict would have no effect. Compute '
        'them in a function that test_utils.DefineAndTrace decorates.'
      )

    def Value(x: object) -> object:
      if isinstance(x, Traced):
        return self.run(x.Run(feed_dict))
      if isinstance(x, tf.SparseTensor):
        return tf.compat.v1.SparseTensorValue(*self.run([x.indices, x.values, x.dense_shape]))
      if isinstance(x, Placeholder):
        x.__tf_tensor__()
      if isinstance(x, tf.Tensor | tf.Variable | tf.IndexedSlices):
        return tf.convert_to_tensor(x).numpy()
      return None if isinstance(x, Done) else x

    return tf.nest.map_structure(Value, fetches)
