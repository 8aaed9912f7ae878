"""Ranking checkpoints by a Dev metric, and stopping when it no longer improves."""

import logging
import math
import re
from collections.abc import Collection, Mapping
from typing import Self

import attrs

from zoo.core import errors, hyperparams
from zoo.core.config import checks

_log = logging.getLogger(__name__)
# The usual names of metrics, as whole words or as parts of one.
_LOWER_IS_BETTER = re.compile(
  r'loss|error|pplx|perplexity|xent|entropy|mismatch|incorrect|inaccura|distance|divergence|cost|'
  r'^(err|[wcpt]er|eer|der|r?mse|mae|mape|nll|ppl|kl|bp[bc]|bits|fid|ece|l[12]|truncated)$'
)
_HIGHER_IS_BETTER = re.compile(
  r'acc|bleu|chrf|f1|match|matthews|spearman|pearson|correct|recall|precision|auc|rouge|ndcg|'
  r'meteor|similarity|correlation|reward|^(mrr|m?iou|dice|m?ap|mcc|r2|hits?|kappa|psnr|ssim|em)\d*$'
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
      'metric',
      'log_pplx',
      'The name of the Dev metric that ranks checkpoints. A task without log_pplx is ranked by '
      'loss.',
    )
    history.Define(
      'jobname',
      'eval_dev',
      'The job whose score counts, if evaluation and decoding both report the metric.',
      validator=checks.OneOf(('eval_dev', 'decoder_dev')),
    )
    history.Define(
      'minimize',
      None,
      "Whether a lower score is better; None to tell from the metric's name, if it is a usual one.",
    )
    p.Define('metric_history', history, 'Which metric ranks checkpoints, and in which direction.')
    p.Define(
      'window',
      0,
      'The patience: training stops after this many steps without improvement; 0 for never.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define(
      'tolerance',
      0.0,
      'The gain in the metric that counts as an improvement must exceed this.',
      validator=checks.NON_NEGATIVE,
    )
    p.Define(
      'min_steps',
      0,
      'Training never stops early before this step.',
      validator=checks.NON_NEGATIVE_INT,
    )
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

  def Minimizes(self, metric: str, losses: Collection[str] = (), has_ranked: bool = False) -> bool:
    """Whether lower is better. It refuses to guess for a name that it does not know.

    Args:
      metric: Its name. The last word that is a usual name decides.
      losses: The metrics that learners minimize.
      has_ranked: Whether a stored run already ranks by it, and so must go on.
    """
    if self.params.metric_history.minimize is not None:
      return self.params.metric_history.minimize
    if metric in losses:
      return True
    for word in reversed(re.findall('[a-z0-9]+', metric.rpartition('/')[2].lower())):
      if _LOWER_IS_BETTER.search(word) or _HIGHER_IS_BETTER.search(word):
        return bool(_LOWER_IS_BETTER.search(word))
    mend = 'set train.early_stop.metric_history.minimize to True or False'
    if not has_ranked:
      raise errors.BadValueError(f'Is a lower or a higher {metric} better? To say which, {mend}.')
    _log.warning('This run counts a lower %s as better. To choose, %s.', metric, mend)
    return True

  def Record(
    self,
    standing: Standing,
    metric: str,
    score: float,
    step: int,
    keep: int,
    minimize: bool | None = None,
  ) -> Standing:
    """The standing after one more score."""
    p = self.params
    if standing.metric != metric:
      standing = Standing(metric)
    if not math.isfinite(score):
      return standing
    sign = 1 if (self.Minimizes(metric) if minimize is None else minimize) else -1
    best = sorted([*standing.best, [score, step]], key=lambda pair: (sign * pair[0], pair[1]))
    improved = standing.mark is None or sign * (standing.mark[0] - score) > p.tolerance
    return Standing(metric, best[:keep], [score, step] if improved else standing.mark)

  def ShouldStop(self, standing: Standing, evaluated_step: int) -> bool:
    p = self.params
    if not p.window or standing.mark is None or evaluated_step < p.min_steps:
      return False
    return evaluated_step - standing.mark[1] >= p.window
