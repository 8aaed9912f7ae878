"""Whether a difference between runs is more than the luck of the examples: a paired bootstrap."""

import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import sacrebleu

from zoo.core.runners import config_changes
from zoo.core.runners.logdir import Logdir
from zoo.core.runners.studies import comparison, predictions
from zoo.core.seq2seq import scoring

_RESAMPLES = 1000


class Scored(NamedTuple):
  """A run's metric, as a function of the sums of some counts over its examples.

  Attributes:
    metric: Its name.
    examples: The input and the reference of each.
    counts: [examples, K].
    of_sums: Maps [K] sums to the metric.
  """

  metric: str
  examples: Sequence[Sequence[str]]
  counts: np.ndarray
  of_sums: Callable[[np.ndarray], float]


class Difference(NamedTuple):
  """With its 95% interval, and the chance of one as large between models that are equally good."""

  value: float
  low: float
  high: float
  p: float


def Test(baseline: Sequence[Scored], other: Sequence[Scored]) -> Difference:
  """Each side is the mean over its runs. All are scored on the same resamples."""
  size, rng = len(baseline[0].counts), np.random.default_rng(0)

  def On(times: np.ndarray) -> float:
    a, b = (np.mean([x.of_sums(times @ x.counts) for x in runs]) for runs in (baseline, other))
    return float(b - a)

  value = On(np.ones(size))
  draws = (np.bincount(rng.integers(size, size=size), minlength=size) for _ in range(_RESAMPLES))
  resampled = np.array(list(map(On, draws)))
  as_large = np.count_nonzero(np.abs(resampled - value) >= abs(value) - 1e-12)
  low, high = np.percentile(resampled, [2.5, 97.5])
  return Difference(value, low, high, (as_large + 1) / (_RESAMPLES + 1))


def Describe(compared: comparison.Comparison, width: int) -> str:
  """Tests each group against the first. It is empty if that has no table of predictions."""
  if len(compared.groups) < 2:
    return ''
  first, *others = (
    [_Read(x, *compared.Scored(x)) for x in group.logdirs] for group in compared.groups
  )
  baseline = list(filter(None, first))
  if len(baseline) < len(first):
    return ''
  metric, examples = baseline[0][:2]
  lines = [f'Paired bootstrap of {metric} against 1, over {len(examples):,} examples:']
  for number, group in enumerate(others, 2):
    runs = list(filter(None, group))
    if len(runs) < len(group):
      lines.append(f'{number}. Not tested: it has no table of predictions.')
    elif any(each[:2] != (metric, examples) for each in (*baseline, *runs)):
      lines.append(f'{number}. Not tested: it was scored on other examples.')
    else:
      value, low, high, p = Test(baseline, runs)
      lines.append(f'{number}. {value:+.4g}, 95% interval {low:+.4g} to {high:+.4g}, p = {p:.3f}')
  return ''.join(f'\n{textwrap.fill(line, width)}' for line in lines) + '\n'


def _Read(logdir: Logdir, dataset: str, step: int) -> Scored | None:
  table = predictions.Read(logdir, dataset, step)
  rows = [row for row in table[1:] if row.measure]
  if not rows:
    return None
  examples = [(row.text, row.reference) for row in rows]
  if 'bleu' in logdir.ReadScores(dataset, step):
    name = config_changes.Leaves(logdir.Config()).get('task.decode.bleu_tokenizer', '13a')
    return Scored('bleu', examples, _BleuCounts(rows, str(name)), _Bleu)
  values, weights = np.array([(row.measure, row.weight) for row in rows], float).T
  counts = np.stack([values * weights, weights], axis=1)
  return Scored(
    table[0].measure, examples, counts, lambda sums: sums[0] / sums[1] if sums[1] else 0.0
  )


def _BleuCounts(rows: Sequence[predictions.Row], tokenizer: str) -> np.ndarray:
  if tokenizer == 'auto':
    tokenizer = scoring.BleuTokenizer([row.reference for row in rows])
  scorer = sacrebleu.BLEU(tokenize=tokenizer, force=True, effective_order=True)
  scores = (scorer.sentence_score(row.prediction, [row.reference]) for row in rows)
  return np.array([[x.sys_len, x.ref_len, *x.counts, *x.totals] for x in scores])


def _Bleu(sums: np.ndarray) -> float:
  length, reference_length, *ngrams = sums.astype(int).tolist()
  return sacrebleu.BLEU.compute_bleu(ngrams[:4], ngrams[4:], length, reference_length, 'exp').score
