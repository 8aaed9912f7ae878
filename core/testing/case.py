"""Lingvo's `TestCase`."""

import tensorflow as tf

from zoo.core import cluster_factory
from zoo.core.graph import step_context


class TestCase(tf.test.TestCase):
  """An eager test case. `session()` and `evaluate()` work, but run nothing lazily."""

  def setUp(self) -> None:
    super().setUp()
    step_context.GetOrCreateGlobalStepVar().assign(0)

  def SetEval(self, mode: bool) -> step_context.Scope:
    return cluster_factory.SetEval(mode)


main = tf.test.main
