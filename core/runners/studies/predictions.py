"""Reading back the table that `metrics.Predictions` writes."""

from typing import NamedTuple

from zoo.core.runners.logdir import Logdir
from zoo.core.system import spreadsheet


class Row(NamedTuple):
  """One example's cells, or the header's.

  Attributes:
    score: The model's own score of its answer, if it has one.
    measure: The per-example metric, which the header names. It is empty without a reference.
    weight: The example's weight in the mean of that metric.
    place: The example's file and line.
  """

  text: str
  reference: str
  prediction: str
  score: str
  measure: str
  weight: str
  place: str


def Read(logdir: Logdir, dataset: str, step: int) -> list[Row]:
  """The header and then the examples; nothing if that decoding wrote no table."""
  table = spreadsheet.Read(logdir.TablePath(dataset, 'predictions', step))
  return [Row(*row[: len(Row._fields)]) for row in table]
