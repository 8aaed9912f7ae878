"""When histograms and pictures are made: in one eager pass of an evaluation."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from zoo.core import metrics
from zoo.core.graph import step_context


def Add(tensors: Sequence[tf.Tensor], draw: Callable[..., Sequence[metrics.Summary.Value]]) -> None:
  """Asks for that pass or, within it, keeps what `draw` makes of the tensors' values."""
  figures = step_context.Current().figures
  if figures is None:
    return
  figures.are_asked_for = True
  if tf.executing_eagerly():
    taken = {value.tag for summary in figures.drawn for value in summary.value}
    values = draw(*map(np.asarray, tensors))
    for value in values:
      while value.tag in taken:
        value.tag += '_1'
    figures.drawn.append(metrics.Summary(value=values))


def Picture(tag: str, png: bytes, height: int, width: int) -> metrics.Summary.Value:
  image = metrics.Summary.Image(height=height, width=width, encoded_image_string=png)
  return metrics.Summary.Value(tag=tag, image=image)
