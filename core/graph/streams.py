"""Lets code that builds one batch read from data sets, which go on from batch to batch."""

import contextlib
import contextvars
import weakref
from collections.abc import Callable, Iterator

import tensorflow as tf

_current = contextvars.ContextVar['Streams | None']('streams', default=None)
# The Python functions that a data set calls live as long as its trace, and an iterator's threads
# call them until it is destroyed. So the trace of a dropped iterator waits here for the next one.
_retired_traces: list[Callable[[], tf.data.Dataset]] = []


class Streams:
  """The iterators of one pass over an input, in the order in which a batch reads them."""

  def __init__(self, seed: int | None = None) -> None:
    """`seed` decides every shuffle, also those that have no seed of their own."""
    self._seed, self._reads = seed, 0
    self._opened: list[tf.data.Iterator] = []

  @property
  def is_used(self) -> bool:
    return bool(self._opened)

  @contextlib.contextmanager
  def ForOneBatch(self) -> Iterator[None]:
    self._reads, token = 0, _current.set(self)
    try:
      yield
    finally:
      _current.reset(token)

  def Read(self, make: Callable[[], tf.data.Dataset]) -> tf.types.experimental.TensorLike:
    """The next element of the data set, which is made when the first batch reads it."""
    if self._reads == len(self._opened):
      self._Open(make)
    self._reads += 1
    return self._opened[self._reads - 1].get_next()

  def _Open(self, make: Callable[[], tf.data.Dataset]) -> None:
    def Seeded() -> tf.data.Dataset:
      if self._seed is not None:
        tf.compat.v1.get_default_graph().seed = self._seed
      return make()

    _retired_traces.clear()
    with tf.init_scope():
      traced = tf.function(Seeded, autograph=False).get_concrete_function()
      iterator = iter(traced())
    weakref.finalize(iterator, _retired_traces.append, traced)
    self._opened.append(iterator)


def Current() -> Streams | None:
  return _current.get()
