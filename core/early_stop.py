"""Ranking checkpoints by a Dev metric, and stopping when it no longer improves."""

import math
import re
from collections.abc import Collection, Mapping
from typing import Self

import attrs

from zoo.core import errors, hyperparams
from zoo.core.config import checks

_HIGHER_IS_BETTER = re.compile(
  r'acc|bleu|chrf|f1|match|matthews|spearman|pearson|correct|recall|precision|auc|rouge'
)


@attrs.define
class Standing:
  """What a checkpoint remembers of the Dev scores so far.

  Attributes:
    metric: What the scores measure.
    best: [score, step] for the best checkpoints, best first.
    mark: [score, step] of the last improvement beyond the tolerance.
  """

  metric: str = ''
  best: list[list[float]] = attrs.Factory(list)
  mark: list[float] | None = None

  @property
  def best_steps(self) -> list[int]:
    return [int(step) for _, step in self.best]


class EarlyStop(hyperparams.Configurable):
  """Names the Dev metric that decides which checkpoint is best, and when to give up."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    history = hyperparams.Params()
    history.Define(
      'metric', 'log_pplx', 'Any Dev metric. A task without log_pplx is ranked by loss.'
    )
    history.Define(
      'jobname',
      'eval_dev',
      'Decides, if evaluation and decoding both report it.',
      validator=checks.OneOf(('eval_dev', 'decoder_dev')),
    )
    history.Define('minimize', None, 'Whether lower is better; None to tell by the name.')
    p.Define('metric_history', history, 'The metric.')
    p.Define(
      'window',
      0,
      'Stops after this many steps without improvement; 0 for never.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define('tolerance', 0.0, 'A smaller gain is no improvement.', validator=checks.NON_NEGATIVE)
    p.Define('min_steps', 0, 'Never stops before this step.', validator=checks.NON_NEGATIVE_INT)
    return p

  def Choose(self, reported: Mapping[str, Collection[str]]) -> tuple[str, str]:
    """The job and the name of the metric, given the names that each job reports."""
    wanted = self.params.metric_history
    for name in (wanted.metric, 'loss') if wanted.metric == 'log_pplx' else (wanted.metric,):
      for job in sorted(reported, key=lambda job: job != wanted.jobname):
        if name in reported[job]:
          return job, name
    names = {name for each in reported.values() for name in each}
    raise errors.BadValueError(
      f'train.early_stop.metric_history.metric: Dev has no metric {wanted.metric}. '
      f'{errors.Suggest(wanted.metric, names)}'
    )

  def Record(self, standing: Standing, metric: str, score: float, step: int, keep: int) -> Standing:
    """The standing after one more score."""
    p = self.params
    if standing.metric != metric:
      standing = Standing(metric)
    if not math.isfinite(score):
      return standing
    minimize = p.metric_history.minimize
    sign = 1 if (not _HIGHER_IS_BETTER.search(metric) if minimize is None else minimize) else -1
    best = sorted([*standing.best, [score, step]], key=lambda pair: (sign * pair[0], pair[1]))
    improved = standing.mark is None or sign * (standing.mark[0] - score) > p.tolerance
    return Standing(metric, best[:keep], [score, step] if improved else standing.mark)

  def ShouldStop(self, standing: Standing, evaluated_step: int) -> bool:
    p = self.params
    if not p.window or standing.mark is None or evaluated_step < p.min_steps:
      return False
    return evaluated_step - standing.mark[1] >= p.window
