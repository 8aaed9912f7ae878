"""Further names of Lingvo's `metrics`."""

import math
import statistics

import sacrebleu

from zoo.core import errors, metrics

__all__ = ['CorpusBleuMetric', 'CreateScalarSummary', 'F1Metric']


def CreateScalarSummary(name: str, simple_value: float) -> metrics.Summary:
  """Returns a `Summary` proto that holds one number under the tag `name`."""
  return metrics.Summary(value=[metrics.Summary.Value(tag=name, simple_value=simple_value)])


class CorpusBleuMetric(metrics.CorpusMetric[str, str]):
  """Lingvo's BLEU, from 0 to 1, over words that blanks separate.

  It leaves out an n-gram order that has no match, so it is not comparable with sacreBLEU's.
  """

  def __init__(self, separator_type: str | None = None) -> None:
    """Takes how words were split into subwords: 'wpm', 'bpe', or None for not at all."""
    if separator_type not in (None, 'wpm', 'bpe'):
      raise errors.BadValueError(f"separator_type must be 'wpm' or 'bpe', not {separator_type!r}.")
    super().__init__(_Bleu)
    self._separator_type = separator_type

  def unsegmenter(self, line: str | bytes) -> str:
    """Returns a line with its subwords joined into words."""
    text = line.decode(errors='replace') if isinstance(line, bytes) else line
    if self._separator_type == 'wpm':
      return text.replace(' ', '').replace('▁', ' ').strip()
    return text.replace('@@ ', '').strip() if self._separator_type == 'bpe' else text

  def Update(self, reference: str | bytes, hypothesis: str | bytes) -> None:
    super().Update(self.unsegmenter(reference), self.unsegmenter(hypothesis))


def _Bleu(references: list[str], hypotheses: list[str]) -> float:
  found = sacrebleu.BLEU(tokenize='none', force=True).corpus_score(hypotheses, [references])
  logs = [
    math.log(hits / all) for hits, all in zip(found.counts, found.totals, strict=True) if hits
  ]
  return found.bp * math.exp(statistics.fmean(logs)) if logs else 0.0


class F1Metric(metrics.BaseMetric):
  """F1 from counts."""

  def __init__(self) -> None:
    self._right = self._wrong = 0.0

  def UpdateTruePositive(self, count: float = 1.0) -> None:
    """Counts true positives."""
    self._right += count

  def UpdateFalsePositive(self, count: float = 1.0) -> None:
    """Counts false positives, or false negatives, which F1 weighs alike."""
    self._wrong += count

  UpdateFalseNegative = UpdateFalsePositive

  @property
  def value(self) -> float:
    return 2 * self._right / (2 * self._right + self._wrong) if self._right else 0.0
