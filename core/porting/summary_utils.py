"""Further names of Lingvo's `summary_utils`. They show the first batch of each evaluation."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from zoo.core import metrics
from zoo.core.graph import paddings
from zoo.core.nested_map import NestedMap
from zoo.core.nn import reports
from zoo.core.porting import figures, plot

if TYPE_CHECKING:
  from matplotlib.axes import Axes
  from matplotlib.figure import Figure

__all__ = [
  'PlotSequenceFeatures',
  'PrepareSequenceForPlot',
  'SequenceLength',
  'histogram',
  'histogram_v2',
  'image',
  'scalar_v2',
]
_BUCKETS = 30


def histogram(name: str, values: tf.Tensor) -> None:
  """Shows the distribution of a tensor's finite values in TensorBoard."""

  def Draw(array: np.ndarray) -> list[metrics.Summary.Value]:
    finite = array.astype(np.float64).ravel()
    finite = finite[np.isfinite(finite)]
    counts, edges = np.histogram(finite, _BUCKETS)
    buckets = tf.compat.v1.HistogramProto(
      min=edges[0],
      max=edges[-1],
      num=finite.size,
      sum=finite.sum(),
      sum_squares=finite @ finite,
      bucket_limit=edges[1:],
      bucket=counts,
    )
    return [metrics.Summary.Value(tag=reports.Key(name), histo=buckets)]

  figures.Add([values], Draw)


def image(name: str, tensor: tf.Tensor, max_outputs: int = 3) -> None:
  """Shows the first `max_outputs` of [B, height, width, channels] pictures in TensorBoard.

  Values that are not uint8 are stretched to the range from 0 to 255.
  """

  def Draw(pictures: np.ndarray) -> list[metrics.Summary.Value]:
    if pictures.dtype != np.uint8:
      pictures = (pictures - pictures.min()) * (255 / (np.ptp(pictures) or 1))
    return [
      figures.Picture(
        f'{reports.Key(name)}/{i}', tf.io.encode_png(x.astype(np.uint8)).numpy(), *x.shape[:2]
      )
      for i, x in enumerate(pictures[:max_outputs])
    ]

  figures.Add([tensor], Draw)


histogram_v2, scalar_v2 = histogram, reports.AddSummary


def SequenceLength(padding: tf.Tensor) -> tf.Tensor:
  """Maps [B, T, ...] paddings to [B] lengths."""
  return paddings.LengthsFromPaddings(tf.reshape(padding, [tf.shape(padding)[0], -1]))


def PrepareSequenceForPlot(tensor: tf.Tensor, padding: tf.Tensor, name: str) -> NestedMap:
  """Maps a [B, T, ...] sequence to what `PlotSequenceFeatures` takes."""
  flat = tf.reshape(tensor, [tf.shape(tensor)[0], tf.shape(tensor)[1], -1])
  return NestedMap(name=name, tensor=tf.transpose(flat, [0, 2, 1]), seq_len=SequenceLength(padding))


def PlotSequenceFeatures(plots: Sequence[NestedMap], name: str, xlabel: str = '') -> None:
  """Draws sequences one above another, each without its padding."""

  def Draw(fig: 'Figure', axes: 'Axes', matrix: np.ndarray, length: int, title: str) -> None:
    plot.AddImage(fig, axes, matrix[:, :length], title=title, xlabel=xlabel)

  with plot.MatplotlibFigureSummary(name, figsize=(8, 3.5 * len(plots))) as figure:
    for each in plots:
      figure.AddSubplot([each.tensor, each.seq_len], Draw, title=each.name)
