"""Lingvo's `TestCase`, and the other names of its `test_utils`."""

import contextlib
from collections.abc import Callable
from typing import TypeVar
from unittest import mock

import numpy as np
import tensorflow as tf
from absl import flags

from zoo.core.graph import step_context, weights
from zoo.core.porting import cluster_factory, sessions

__all__ = ['DefineAndTrace', 'PickEveryN', 'TapeIfEager', 'TestCase', 'main']
_Result = TypeVar('_Result')

main = tf.test.main
TapeIfEager = tf.GradientTape


class TestCase(tf.test.TestCase):
  """An eager test case, in which a session's `run` and a tensor's `eval` give the values."""

  def setUp(self) -> None:
    """Resets the global step and the seeding of weights, and gives eager tensors an `eval`."""
    super().setUp()
    flags.FLAGS.mark_as_parsed()  # Under pytest nothing else does, and layers may read flags.
    step_context.GetOrCreateGlobalStepVar().assign(0)
    self.addCleanup(weights.default_factory.set, weights.RandomValues())
    weights.default_factory.set(weights.RandomValues())
    self.enter_context(cluster_factory._InUnitTest())
    for example in (tf.zeros([]), step_context.GetOrCreateGlobalStepVar()):
      self.enter_context(mock.patch.object(type(example), 'eval', _Eval))

  def session(
    self, graph: tf.Graph | None = None, *args: object, **kwargs: object
  ) -> contextlib.AbstractContextManager[sessions.Session]:
    """Returns a session whose `run` gives the values of eager tensors.

    It is a real session only for a TF1 graph that is the default one or has ops.
    """
    if not tf.executing_eagerly():
      return super().session(graph, *args, **kwargs)
    if graph is not None and graph.get_operations():
      return tf.compat.v1.Session(graph=graph)
    return sessions.Session()

  cached_session = session

  def evaluate(self, tensors: _Result) -> _Result:
    """Returns a tensor, or a structure of them, as NumPy values."""
    if not tf.executing_eagerly():
      return super().evaluate(tensors)
    read, others = sessions.Session().run, super().evaluate
    is_ours = lambda x: isinstance(x, sessions.Done | sessions.Traced)  # noqa: E731
    return tf.nest.map_structure(lambda x: read(x) if is_ours(x) else others(x), tensors)

  def SetEval(self, mode: bool) -> step_context.Scope:
    """Returns a context manager within which `layer.do_eval` is `mode`."""
    return cluster_factory.SetEval(mode)


def _Eval(tensor: tf.Tensor, feed_dict: sessions.Feeds = None, session: object = None) -> object:
  if not tf.executing_eagerly():
    return tf.compat.v1.get_default_session().run(tensor, feed_dict)
  return sessions.Session().run(tensor, feed_dict)


def DefineAndTrace(
  *tensor_specs_or_placeholders: sessions.Placeholder,
) -> Callable[[Callable[..., _Result]], sessions.Traced[_Result]]:
  """Decorates a function of placeholders, which `session.run` then takes with a `feed_dict`."""
  return lambda fn: sessions.Traced(fn, tensor_specs_or_placeholders)


def PickEveryN(np_arr: np.ndarray, step: int = 1) -> np.ndarray:
  """Returns every `step`-th element of the flattened array."""
  return np_arr.flatten()[::step]
