"""What a recognizer answers: a text, and its segments with their times."""

import statistics
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from zoo.core import metrics
from zoo.core.codec_task import Prediction, Readout
from zoo.tasks.asr import scoring


class Segment(NamedTuple):
  """What was said between two times, in seconds. `language` is empty if the model names none."""

  start: float
  end: float
  text: str
  language: str = ''


class WindowReadout(Readout):
  """Joins the windows of a recording. The `value` of its prediction is a list of `Segment`s.

  `Rows` gives a prediction for each window, whose text starts with any space that parts it from
  the one before.
  """

  def Combine(self, results: list[Prediction]) -> list[Prediction]:
    text = ''.join(each.text for each in results).strip()
    score = statistics.fmean(each.score or 0.0 for each in results)
    return [Prediction(text, score, [segment for each in results for segment in each.value])]

  def FormatLine(self, predictions: list[Prediction]) -> str:
    return predictions[0].text


def UpdateMetrics(
  measured: Mapping[str, metrics.BaseMetric], out: Mapping[str, np.ndarray], rows: list[Prediction]
) -> list[tuple[int, str]]:
  """Scores the rows of a decoded batch, and returns what `PostProcessDecodeOut` does."""
  measured['num_samples_in_batch'].Update(len(rows))
  numbered = []
  for number, reference, row in zip(out['example_id'], out['reference'], rows, strict=True):
    scoring.Update(measured, number, reference.decode(), row.text.strip(), row.score)
    numbered.append((int(number) + 1, row.text.strip()))
  return numbered
