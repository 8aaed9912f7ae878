"""How a layer reports a summary or an auxiliary loss, and how a caller reads them."""

import contextlib
import sys
import types
from collections.abc import Iterator

import tensorflow as tf

from zoo.core import base_layer
from zoo.core.graph import step_context
from zoo.core.graph.outputs import Outputs, Report


def AddSummary(name: str, value: tf.Tensor) -> None:
  """Logs a scalar to `metrics.jsonl` and TensorBoard, as `<the calling layer's path>/<name>`."""
  _Report(name, value, is_loss=False)


def AddAuxLoss(value: tf.Tensor, name: str = 'aux_loss') -> None:
  """Adds a scalar to the loss of every learner, and logs it under `name` as `AddSummary` does."""
  _Report(name, value, is_loss=True)


@contextlib.contextmanager
def CollectOutputs() -> Iterator[Outputs]:
  """Collects what layers report within this context manager.

  Yields:
    An object whose `summaries` and `aux_losses` hold the reports of the layers that have run.
  """
  outer, outputs = step_context.Current().outputs, Outputs()
  with step_context.Open(outputs=outputs):
    yield outputs
  if outer is not None:
    outer.Absorb(outputs)


def Key(name: str) -> str:
  """What a report of that name from the calling layer is logged as."""
  layer = _CallingLayer()
  return Report('' if layer is None else base_layer.ThetaPath(layer), name, 0.0).key


def _Report(name: str, value: tf.Tensor, is_loss: bool) -> None:
  outputs = step_context.Current().outputs
  if outputs is None:
    return
  layer = _CallingLayer()
  if is_loss and layer is not None and base_layer.IsInEvalModeForGood(layer):
    return
  path = '' if layer is None else base_layer.ThetaPath(layer)
  if not tf.executing_eagerly():
    value = tf.identity(value)  # It now belongs to the branch or the loop that reports it.
  outputs.reports.append(Report(path, name, value, is_loss=is_loss))


def _CallingLayer() -> base_layer.BaseLayer | None:
  """The innermost layer whose method is running. Lingvo's calls have no argument for it."""
  frame: types.FrameType | None = sys._getframe()
  while frame is not None:
    if isinstance(caller := frame.f_locals.get('self'), base_layer.BaseLayer):
      return caller
    frame = frame.f_back
  return None
