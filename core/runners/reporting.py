"""What a trainer shows and logs as it goes."""

import collections
import logging
import math
import time
from typing import NamedTuple

import tqdm

from zoo.core import data, hyperparams
from zoo.core.base_input_generator import BaseInputGenerator
from zoo.core.base_model import BaseTask
from zoo.core.graph import weights
from zoo.core.runners import journal
from zoo.core.runners.logdir import Logdir
from zoo.core.runners.run import Run
from zoo.core.runners.run_state import RunState
from zoo.core.system import progress
from zoo.core.training import sums

_log = logging.getLogger(__name__)
_RECENT_STEPS = 50
_SHOWN_METRICS = ('loss', 'accuracy')
_INPUT_BOUND_SHARE = 0.25


def Opening(run: Run, task: BaseTask, source: BaseInputGenerator) -> str:
  """What a run says before its first step: the model, its rate, its batches and its length."""
  train = run.experiment.task.train
  count = sum(math.prod(var.shape) for var in weights.ByName(task.vars).values())
  rates = ' and '.join(f'{each.params.learning_rate:g}' for each in task.learners)
  parts = [f'Learning rate {rates}']
  if isinstance(source, data.ExampleInput):
    parts += _Sizes(train, source)
  else:
    parts += [f'batch size {size}' for size in [getattr(source.params, 'batch_size', 0)] if size]
    parts += [f'{train.max_steps:,} steps'] if train.max_steps is not None else []
  return (
    f'Training {run.experiment.key} ({count:,} parameters) in {run.logdir.path}.\n'
    f'{", ".join(parts)}.'
  )


def _Sizes(train: hyperparams.Params, source: data.ExampleInput) -> list[str]:
  steps, examples, tokens = source._EpochSize()
  batch = f'batch size {examples / steps:,.0f} examples'
  if source.codec.length_fields:
    batch += f' ({tokens / steps:,.0f} tokens) on average'
  ends = [
    train.max_steps,
    train.max_epochs and max(train.max_epochs * steps, train.min_steps or 0),
    train.max_tokens and train.max_tokens * steps / tokens,
  ]
  total = min((math.ceil(each) for each in ends if each is not None), default=None)
  if total is None:
    return [batch, 'no limit']
  about = '' if total in (train.max_steps, train.min_steps) else 'about '
  return [batch, f'{about}{total:,} steps ({total / steps:.3g} epochs)']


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
    """Writes the means of the metrics since the last call. An idle task's have none."""
    weighted = {name: pair for name, pair in state.unlogged.items() if pair[1]}
    values = sums.Means(weighted) | {'skipped_steps': state.skipped_steps}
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
