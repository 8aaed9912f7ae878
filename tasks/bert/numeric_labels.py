"""Labels that are numbers: reading them from a file, and scoring predictions of them."""

import math
import re

import numpy as np

from zoo.core import data, errors, metrics
from zoo.tasks.bert import scoring

_DECIMAL_COMMA = re.compile(r'[-+]?\d*,\d+([eE][-+]?\d+)?')
_THOUSANDS = re.compile(r'[-+]?[1-9]\d{0,2},\d{3}')


def Number(record: data.Record) -> np.ndarray:
  """The record's last field as one float."""
  return np.array([ParseNumber(record.fields[-1], record.place)], np.float32)


def ParseNumber(field: str, place: str) -> float:
  """Reads a number that has a decimal point or, where it can be nothing else, a decimal comma."""
  text = str(field).strip().replace('\N{MINUS SIGN}', '-')
  if _THOUSANDS.fullmatch(text):
    as_decimal, as_whole = text.replace(',', '.'), text.replace(',', '')
    raise errors.BadValueError(
      f'{place}, has {text!r}, whose comma may mark decimals or thousands. Write {as_decimal} or '
      f'{as_whole}.'
    )
  try:
    value = float(text.replace(',', '.') if _DECIMAL_COMMA.fullmatch(text) else text)
  except ValueError:
    value = math.nan
  if not abs(value) <= float(np.finfo(np.float32).max):
    raise errors.BadValueError(
      f'{place}, has {field!r:.60} where a number such as 3.5 is expected.'
    )
  return value


def Correlations() -> dict[str, metrics.CorpusMetric]:
  """Pearson's and Spearman's correlation between labels and predictions."""
  return {
    'pearson': metrics.CorpusMetric(scoring.Pearson),
    'spearman': metrics.CorpusMetric(scoring.Spearman),
  }
