"""Lingvo's switch between training and eval mode."""

import contextlib

from zoo.core.graph import step_context


def SetEval(mode: bool) -> contextlib.AbstractContextManager[step_context.StepContext]:
  """Within this context, `layer.do_eval` is `mode`."""
  return step_context.Open(do_eval=mode)


def Current() -> step_context.StepContext:
  """The step context. It stands in for Lingvo's cluster as far as `do_eval` goes."""
  return step_context.Current()
