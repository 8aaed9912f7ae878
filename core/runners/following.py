"""The `evaler_*` and `decoder_*` jobs, which score a trainer's checkpoints from outside it."""

import contextlib
import itertools
import logging
import math
import re
import time
from collections.abc import Iterator

from zoo.core import base_model, errors
from zoo.core.checkpoints import bundle
from zoo.core.runners import config_changes, error_summary, evaluation
from zoo.core.runners.run import Run
from zoo.core.system import files
from zoo.core.training.cluster import Cluster

_log = logging.getLogger(__name__)
_DECIDES_DEV_SCORES = re.compile(
  r'Dev\b|task\.(task_params\.\w+\.)?decode\b|task\.eval\..*samples_per_summary'
)
_POLL_SECONDS = 1.0
# How long a trainer may be gone, as while it is restarted, before its followers end too.
_PATIENCE_SECONDS = 15.0


def ScoreOnce(
  run: Run, kind: type[evaluation.Job], dataset: str, step: int | None = None
) -> dict[str, float]:
  """Scores the checkpoint of `step` or, by default, the weights that predict."""
  dataset = run.experiment.DatasetName(dataset)
  task = run.LoadTask(step)
  with _Job(run, task, kind, dataset) as job:
    scores = job()
  job.RequireFinite()
  if kind is evaluation.Decoder:
    error_summary.Log(run.logdir, job.dataset, int(task.clock.step))
  return scores


def Follow(
  run: Run, kind: type[evaluation.Job], dataset: str
) -> Iterator[tuple[int, dict[str, float]]]:
  """Yields the step and the scores of new checkpoints, until the trainer has ended."""
  dataset, p = run.experiment.DatasetName(dataset), run.experiment.task.eval
  if p.load_checkpoint_from:
    yield run.ChooseCheckpoint().step, ScoreOnce(run, kind, dataset)  # type: ignore[union-attr]
    return
  every = p.eval_all_checkpoints if kind is evaluation.Evaler else p.decode_all_checkpoints
  checkpoints = _NewCheckpoints(run, every)
  first = next(checkpoints, None)  # Only now are the tokenizers sure to be there.
  if first is None:
    raise errors.NotFoundError(
      f'The trainer in {run.logdir.path} has ended and left no checkpoint.'
    )
  task = run.TaskToRestore()
  with _Job(run, task, kind, dataset) as job:
    for reader in itertools.chain([first], checkpoints):
      try:
        run.Restore(task, reader)
      except bundle.DamagedError as error:
        _log.warning('%s. It is skipped.', error)
        continue
      if task.clock.step >= job.first_step:
        yield int(task.clock.step), job()


@contextlib.contextmanager
def _Job(
  run: Run, task: base_model.BaseTask, kind: type[evaluation.Job], dataset: str
) -> Iterator[evaluation.Job]:
  if kind is evaluation.Decoder and not task.can_decode:
    raise errors.NotSupportedError(
      f'{type(task).__name__} does not define Decode or DecodeWithTheta.'
    )
  variant = _Variant(run) if dataset == 'Dev' else ''
  job = kind(task, run.Input(task, dataset), dataset + variant, run, Cluster(), 'follower')
  if variant:
    _log.info("This is not the run's own Dev score, so it goes to %s.", run.logdir.path / job.name)
  with files.Writing(run.logdir.path), contextlib.closing(job.events):
    yield job


def _Variant(run: Run) -> str:
  """A suffix for scores that are not as the trainer would get them; empty for those that are."""
  saved, p = run.logdir.ReadConfig(), run.experiment.task.eval
  if saved is None:
    return ''
  every = config_changes.Between(saved, run.experiment.ToJson())
  changes = [str(each) for each in every if _DECIDES_DEV_SCORES.match(each.key)]
  changes += [run.data_dir] if run.data_dir != saved['data_dir'] else []
  changes += filter(None, [p.load_checkpoint_from, 'average' if p.weights == 'average' else ''])
  return f'_{files.Digest(*changes)[:8]}' if changes else ''


def _NewCheckpoints(run: Run, every: bool) -> Iterator[bundle.Reader]:
  directory, done, last_seen = run.logdir.checkpoints, -1, None
  finished = False
  if not directory.Steps():
    _log.info('Waiting for a checkpoint in %s.', directory.path)
  while True:
    training = run.logdir.HasTrainer()
    steps = [step for step in directory.Steps() if step > done]
    if training or steps:
      last_seen = time.monotonic()
    if steps:
      done = steps[0] if every else steps[-1]
      try:
        reader = directory.Open(done)
        finished = reader.state.get('finished') or done >= (
          run.experiment.task.train.max_steps or math.inf
        )
      except (bundle.DamagedError, errors.NotFoundError):
        _log.info('The checkpoint of step %d is gone or damaged, and is skipped.', done)
        continue
      yield reader
    elif not training and (
      finished or (last_seen and time.monotonic() - last_seen > _PATIENCE_SECONDS)
    ):
      return
    else:
      time.sleep(_POLL_SECONDS)
