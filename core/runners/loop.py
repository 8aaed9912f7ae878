"""The training loop.

After each step, in this order: log, score Dev, save. What happens at a step depends only on the
state, so a run that is killed and resumed repeats exactly what it would have done.
"""

import contextlib
import itertools
import logging
import math
import pathlib
import time
from collections.abc import Generator, Iterator, Sequence
from concurrent import futures

import attrs
import numpy as np
import tensorflow as tf

from zoo.core import early_stop, errors
from zoo.core.base_input_generator import Batch
from zoo.core.checkpoints import bundle
from zoo.core.runners import (
  averaging,
  diagnosis,
  evaluation,
  interrupts,
  reporting,
  sources,
  startup,
)
from zoo.core.runners import run as run_lib
from zoo.core.runners.run_state import IsDue, RunState
from zoo.core.system import files, progress
from zoo.core.training import devices, sharded_state, shards, step, sums
from zoo.core.training.cluster import Cluster

_log = logging.getLogger(__name__)
_PROFILED_STEPS = range(3, 8)


@attrs.frozen
class Result:
  """How a run ended.

  Attributes:
    logdir: Where it is.
    step: Its last step.
    scores: Its last Dev scores, from evaluation and decoding.
    samples: Some Dev inputs with their outputs.
    not_finite: The metrics that were left out of the last scores, as they were NaN or infinite.
  """

  logdir: pathlib.Path
  step: int
  scores: dict[str, float]
  samples: Sequence[tuple[str, ...]] = ()
  not_finite: Sequence[str] = ()


def Train(run: run_lib.Run, cluster: Cluster, profile: bool = False) -> Result:
  """Trains from the start, or from the newest good checkpoint, to the end."""
  run.experiment.DatasetName('Train')
  run.Outline()
  p, logdir = run.experiment.task.train, run.logdir
  lock = logdir.Locked() if cluster.is_chief else contextlib.nullcontext()
  with cluster.Watching(), files.Writing(logdir.path), lock, devices.Arithmetic(p):
    reader = startup.FindResumePoint(run, cluster)
    notes = [str(change) for change in startup.CheckChanges(run)] if reader else []
    state = RunState.FromJson(reader.step, reader.state) if reader else None
    loop = None
    if reader and state and state.IsDone(p) and not state.owes_evaluation:
      if startup.HasNewData(run, reader, state.examples_digest):
        notes.append('the training data')
      _SayFinished(run, state.step, notes)
    else:
      loop = _Loop(run, cluster, reader, notes)
      loop.Run(profile)
      state = loop.state
    if cluster.is_chief and p.average_last and state.step not in logdir.average.Steps():
      steps = sorted({*state.averaged_steps, state.step} & set(logdir.checkpoints.Steps()))
      averaging.AverageSteps(logdir, steps[-p.average_last :], logdir.checkpoints.Open(state.step))
    cluster.FromChief()
  result = Result(logdir.path, state.step, logdir.ReadScores('dev', state.evaluated_step))
  return attrs.evolve(result, samples=loop.samples, not_finite=loop.not_finite) if loop else result


def _SayFinished(run: run_lib.Run, step_number: int, changes: list[str]) -> None:
  _log.info(
    'The run in %s is finished, at step %d. To train on, raise its limit.',
    run.logdir.path,
    step_number,
  )
  saved = run.logdir.ReadConfig()
  if saved and saved['data_dir'] != run.data_dir:
    changes = [*changes, f'--data_dir: {saved["data_dir"]} -> {run.data_dir}']
  if changes:
    _log.warning(
      'These changes had no effect. To try them, use a new --logdir.%s',
      ''.join(f'\n  {each}' for each in changes),
    )


class _Loop:
  """One process's stretch of a run."""

  def __init__(
    self, run: run_lib.Run, cluster: Cluster, reader: bundle.Reader | None, notes: list[str]
  ) -> None:
    self._run, self._cluster, self._p = run, cluster, run.experiment.task.train
    inputs, digest = startup.PrepareInputs(run, cluster, is_new=reader is None)
    self._task, self._optimizer, self.state = startup.BuildTask(run, cluster, reader)
    self._source = inputs['Train']
    if reader is None:
      with cluster.OnFirstDevice():
        startup.StartFromData(self._task, self._optimizer, self._source)
    self._stopper = self._p.early_stop.Instantiate()
    kinds = evaluation.KindsFor(self._task) if 'Dev' in inputs else []
    self._jobs = [
      kind(
        self._task, inputs['Dev'], 'Dev', run, cluster, 'trainer', self.state.lanes, self._optimizer
      )
      for kind in kinds
    ]
    if self._p.early_stop != early_stop.EarlyStop.Params():
      self._Minimizes(self._RankingMetric()[1])
    if self.state.examples_digest not in ('', digest):
      _log.warning(
        'The training data has changed since the last checkpoint, in its files or by the code that '
        'encodes them. The run goes on with the new data.'
      )
      notes = [*notes, 'the training data changed']
    self.state.examples_digest = digest
    if reader:
      _log.info(
        'Resuming from step %d.%s',
        self.state.step,
        ''.join(f'\n  Changed: {note}' for note in notes),
      )
    if cluster.is_chief:
      startup.WriteControl(run, self._task, notes, self.state.step)
      run.logdir.SetAsideAfter(reader.step if reader else 0)
      sources.Pin(run.logdir, self._task, is_new=reader is None)
    self._optimizer.Start()
    _log.info('%s', reporting.Opening(run, self._task, self._source))
    _log.info('%s', devices.Describe(cluster.devices, run.experiment.task, cluster.num_workers))
    if sharding := sharded_state.Describe(self._p, cluster.num_replicas):
      _log.info('%s', sharding)
    self._stop = interrupts.StopRequest()
    self._reporter: reporting.Reporter | None = None
    self._last_save = time.monotonic()

  @property
  def samples(self) -> Sequence[tuple[str, ...]]:
    return [row for job in self._jobs if isinstance(job, evaluation.Decoder) for row in job.samples]

  @property
  def not_finite(self) -> Sequence[str]:
    return [name for job in self._jobs for name in job.not_finite]

  def Run(self, profile: bool) -> None:
    state, p = self.state, self._p
    with contextlib.ExitStack() as stack:
      batches = self._source.TrainingBatches(self._run.seed, state.position, p.xla)
      first = next(batches)
      self._CheckLimits(first)
      train_step = self._TraceStep(first)
      if self._cluster.is_chief:
        self._reporter = stack.enter_context(
          contextlib.closing(reporting.Reporter(self._run.logdir, state))
        )
        for job in self._jobs:
          stack.enter_context(contextlib.closing(job.events)).Rewind(state.evaluated_step)
      stack.enter_context(self._stop)
      if state.owes_evaluation or state.IsDone(p):
        self._Evaluate()
        self._Save()
      prefetched = stack.enter_context(
        contextlib.closing(_Prefetched(itertools.chain([first], batches)))
      )
      profiler = stack.enter_context(contextlib.ExitStack())
      for taken in itertools.takewhile(lambda _: not state.IsDone(p), itertools.count()):
        if profile and taken == _PROFILED_STEPS.start:
          profiler.enter_context(
            tf.profiler.experimental.Profile(str(files.ForTensorFlow(self._run.logdir.train)))
          )
        self._Advance(train_step, *next(prefetched))
        if taken == _PROFILED_STEPS[-1]:
          profiler.close()
    if state.standing.mark and state.StopsEarly(p):
      _log.info(
        'Stopped early: %s has not improved since step %d.',
        state.standing.metric,
        state.standing.mark[1],
      )

  def _TraceStep(self, first: Batch) -> step.TrainStep:
    """A resumed run cuts its batches as it did before, or else says that it cannot."""
    state, replicas = self.state, self._cluster.num_replicas
    layout = step.BatchLayout(self._source.Signature(first.features), self._source.BatchSchema())
    train_step = step.TrainStep(self._task, self._cluster, layout, self._optimizer, state.lanes)
    if state.replicas not in (None, replicas):
      _log.warning(
        'The run began on %d replicas and goes on with %d, so its dropout and rounding will differ '
        "from an unbroken run's.",
        state.replicas,
        replicas,
      )
    elif train_step.lanes == state.lanes != (usual := shards.NumLanes(self._p, replicas)):
      _log.info(
        'Each batch is cut into %d parts, as when the run began, so that the weights are the '
        'same. For speed on this machine, set train.num_lanes:%d.',
        state.lanes,
        usual,
      )
    is_split = self._p.split_across_cores and replicas == 1
    state.lanes = shards.NumLanes(self._p, replicas, state.lanes) if is_split else None
    state.replicas = replicas
    return train_step

  def _Advance(self, train_step: step.TrainStep, batch: Batch, waited: float) -> None:
    """One step, with all that is due after it."""
    state, p = self.state, self._p
    epoch_before = state.CountedEpochs(p)
    last = self._Step(train_step, batch)
    done = state.IsDone(p)

    def Due(action: str) -> bool:
      return done or IsDue(p, action, state.step, epoch_before, state.CountedEpochs(p))

    if self._reporter:
      self._reporter.Show(state, state.Progress(p), last, waited)
    if Due('summary'):
      self._Log()
    save_is_due = Due('save') and not state.skipped_in_a_row
    if save_is_due and p.average_last:
      state.averaged_steps = [*state.averaged_steps, state.step][-p.average_last :]
    if Due('eval'):
      self._Evaluate()
    asked = self._cluster.Gather(self._stop.signal_number, self._IsTimeToSave())
    signal_number, is_time = map(int, asked.max(axis=0))
    by_interval = save_is_due or (is_time and not state.skipped_in_a_row)
    if signal_number or by_interval or state.IsDone(p) or state.step in state.standing.best_steps:
      self._Save()
    if signal_number and not state.IsDone(p):
      raise interrupts.Interrupted(signal_number, state.step)

  def _Log(self) -> None:
    if self._reporter:
      self._reporter.Log(self.state)
    self.state.unlogged = {}

  def _Step(self, train_step: step.TrainStep, batch: Batch) -> sums.MetricSums:
    """Returns the metrics of the step; none if it was skipped."""
    state = self.state
    outcome = train_step(batch.features, state.Clock(self._p), state.loss_scale)
    if outcome.applied:
      state.skipped_in_a_row = 0
      state.unlogged = sums.Add(state.unlogged, outcome.sums)
    else:
      state.skipped_steps += 1
      if not outcome.overflowed:
        state.skipped_in_a_row += 1
      if state.skipped_in_a_row >= self._p.max_skipped_steps:
        with self._optimizer.Whole():
          cause = diagnosis.Explain(self._task, batch, state.Clock(self._p))
        raise errors.UserError(
          f'The last {state.skipped_in_a_row} steps, up to step {state.step + 1}, were not finite '
          f'and were skipped.\n{cause}\n'
          'The checkpoints are intact. Mend that, or lower train.learning_rate, and run again.'
        )
      if state.skipped_in_a_row == 1 and state.skipped_steps.bit_count() == 1:
        _log.warning(
          'Step %d was not finite and was skipped (%d so far).', state.step + 1, state.skipped_steps
        )
    state.step, state.position = state.step + 1, batch.position
    state.tokens, state.epoch = state.tokens + (batch.tokens or 0), batch.epoch or 0.0
    return outcome.sums if outcome.applied else {}

  def _Evaluate(self) -> None:
    """Scores Dev. If that fails or is interrupted, the run is saved, and scored when it resumes."""
    state = self.state
    jobs = [job for job in self._jobs if state.step >= job.first_step]
    state.owes_evaluation, self._task.clock = True, state.Clock(self._p)
    try:
      with self._optimizer.Averaged() if jobs else contextlib.nullcontext():
        scores = {job.name: job(self._LeaveIfAsked) for job in jobs}
    except Exception:
      # A worker that has failed cannot count on the others for their pieces of sharded state.
      if self._cluster.num_workers == 1 or not self._optimizer.IS_SHARDED:
        self._Save()
      raise
    state.owes_evaluation, state.evaluated_step = False, state.step
    if jobs:
      # What each layer of a stack reports would fill the screen. The logdir has it.
      shown = {name: x for each in scores.values() for name, x in each.items() if '].' not in name}
      _log.info('Dev at step %s: %s', f'{state.step:,}', evaluation.Describe(shown))
      job_name, metric = self._RankingMetric()
      score = self._cluster.FromChief(scores.get(job_name, {}).get(metric, math.nan))
      keep, minimize = self._p.save_best_to_keep, self._Minimizes(metric)
      state.standing = self._stopper.Record(
        state.standing, metric, score, state.step, keep, minimize
      )
    if state.unlogged and state.IsDone(self._p):
      self._Log()

  def _LeaveIfAsked(self) -> None:
    if self._stop.signal_number and self._cluster.num_workers == 1:
      raise interrupts.Interrupted(self._stop.signal_number, self.state.step)

  def _RankingMetric(self) -> tuple[str, str]:
    if not self._jobs:
      raise errors.BadValueError('train.early_stop needs a Dev data set.')
    reported = {job.name: job.MetricNames() for job in self._jobs}
    is_default = self._p.early_stop == early_stop.EarlyStop.Params()
    if is_default and {'loss', 'log_pplx'}.isdisjoint(reported['eval_dev']):
      return 'eval_dev', self._task.learners[0].loss_name
    with contextlib.suppress(errors.BadValueError):
      return self._stopper.Choose(reported)
    # It may be a derived score. Only the names of those are needed, so any means will do.
    means = dict.fromkeys([*reported['eval_dev'], 'num_samples'], 1.0)
    derived = self._task.DeriveScores(means)
    return self._stopper.Choose(reported | {'eval_dev': [*reported['eval_dev'], *derived]})

  def _Minimizes(self, metric: str) -> bool:
    losses = [each.loss_name for each in self._task.learners]
    return self._stopper.Minimizes(metric, losses, has_ranked=self.state.standing.metric == metric)

  def _IsTimeToSave(self) -> bool:
    p = self._p
    by_time = p.save_interval_seconds and not (p.save_interval_steps or p.save_interval_epochs)
    return bool(by_time) and time.monotonic() - self._last_save >= p.save_interval_seconds

  @progress.Doing('Saving a checkpoint')
  def _Save(self) -> None:
    """Every worker calls it, since each may hold pieces of the state. The chief writes."""
    state, checkpoints = self.state, self._run.logdir.checkpoints
    variables = self._optimizer.Weights()
    for name, variable in variables.items():
      if not np.isfinite(variable.numpy()).all():
        raise errors.UserError(
          f'{name} is not finite after step {state.step}, so it was not saved. The checkpoints are '
          'intact. Lower train.learning_rate, and run again.'
        )
    state.finished = state.IsDone(self._p) and not state.owes_evaluation
    tensors = variables | self._optimizer.ByName()
    if self._reporter:
      self._reporter.rows.Sync()
      checkpoints.Save(state.step, tensors, state.ToJson())
      kept = state.standing.best_steps + state.averaged_steps
      checkpoints.CleanUp(self._p.save_max_to_keep, kept)
    else:
      bundle.Contribute(tensors)
    self._last_save = time.monotonic()

  def _CheckLimits(self, batch: Batch) -> None:
    """Refuses limits and intervals that could not be kept to."""
    p = self._p
    if p.average_last and not (p.save_interval_steps or p.save_interval_epochs):
      raise errors.BadValueError('train.average_last needs save_interval_steps or _epochs.')
    uncounted = {'epochs': batch.epoch is None, 'tokens': batch.tokens is None}
    for name, value in p.IterParams():
      unit = name.rpartition('_')[2]
      if uncounted.get(unit) and value:
        raise errors.BadValueError(
          f'train.{name} is set, but {type(self._source).__name__} does not count {unit}. Use '
          'steps.'
        )


def _Prefetched(batches: Iterator[Batch]) -> Generator[tuple[Batch, float], None, None]:
  """Makes each batch during the step before it. Yields it with the seconds spent waiting."""
  with futures.ThreadPoolExecutor(1) as pool:
    coming = pool.submit(next, batches)
    while True:
      start = time.monotonic()
      batch = coming.result()
      coming = pool.submit(next, batches)
      yield batch, time.monotonic() - start
