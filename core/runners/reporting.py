"""What a trainer shows and logs as it goes."""

import collections
import logging
import time
from typing import NamedTuple

import tqdm

from zoo.core.runners import journal
from zoo.core.runners.logdir import Logdir
from zoo.core.runners.run_state import RunState
from zoo.core.system import progress
from zoo.core.training import sums

_log = logging.getLogger(__name__)
_RECENT_STEPS = 50
_SHOWN_METRICS = ('loss', 'accuracy')
_INPUT_BOUND_SHARE = 0.25


class _Sample(NamedTuple):
  time: float
  tokens: int
  share: float
  waited: float
  shown: sums.MetricSums


class Reporter:
  """The progress line, `metrics.jsonl` and the events in `train/`."""

  def __init__(self, logdir: Logdir, state: RunState) -> None:
    self.rows = journal.MetricsFile(logdir.metrics)
    self._events = journal.Events(logdir.train, 'trainer')
    self._events.Rewind(state.step)
    self._origin = time.monotonic() - self.rows.Rewind(state.step).get('seconds', 0)
    self._recent: collections.deque[_Sample] = collections.deque(maxlen=_RECENT_STEPS)
    self._status = progress.Status()
    self._has_warned = False

  def Show(self, state: RunState, share: float, last: sums.MetricSums, waited: float) -> None:
    """Updates the progress line after a step for whose batch the trainer `waited` seconds.

    Its figures are means over the recent steps.
    """
    shown = {name: last[name] for name in _SHOWN_METRICS if name in last}
    self._recent.append(_Sample(time.monotonic(), state.tokens, share, waited, shown))
    first, now = self._recent[0], self._recent[-1]
    parts = [f'step {state.step:,}', *([f'epoch {state.epoch:.2f}'] if state.epoch else [])]
    for name in _SHOWN_METRICS:
      if pairs := [each.shown[name] for each in self._recent if name in each.shown]:
        total, weight = map(sum, zip(*pairs, strict=True))
        parts.append(f'{name} {total / weight if weight else 0.0:.3f}')
    if (elapsed := now.time - first.time) > 0:
      parts.append(
        f'{(now.tokens - first.tokens) / elapsed:,.0f} tokens/s'
        if state.tokens
        else f'{(len(self._recent) - 1) / elapsed:.1f} steps/s'
      )
      if now.share > first.share:
        left = max(0, 1 - share) * elapsed / (now.share - first.share)
        parts.append(f'{tqdm.tqdm.format_interval(left)} left')
      self._WarnIfInputBound(elapsed)
    self._status.Show('  '.join(parts), share, always=first is now or share >= 1)

  def Log(self, state: RunState) -> None:
    """Writes the means of the metrics since the last call."""
    values = sums.Means(state.unlogged) | {'skipped_steps': state.skipped_steps}
    seconds = round(time.monotonic() - self._origin, 3)
    self.rows.Write(
      {'step': state.step, 'seconds': seconds, 'tokens': state.tokens, 'epoch': state.epoch}
      | values
    )
    self._events.Write(state.step, [journal.Scalars(values)])

  def close(self) -> None:
    self._events.close()
    self._status.__exit__()

  def _WarnIfInputBound(self, elapsed: float) -> None:
    share = sum(each.waited for each in list(self._recent)[1:]) / elapsed
    if len(self._recent) == _RECENT_STEPS and share > _INPUT_BOUND_SHARE and not self._has_warned:
      self._has_warned = True
      _log.warning(
        'Input is the bottleneck: %.0f%% of the time goes to waiting for batches.', 100 * share
      )
