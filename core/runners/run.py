"""A run: an experiment at a place, from which tasks and inputs are built."""

import functools
import logging
import pathlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.core import base_layer, codec_task, errors, files
from zoo.core.checkpoints import bundle, directory, restore
from zoo.core.data import example_input
from zoo.core.graph import structures, weights
from zoo.core.runners.experiment import Experiment
from zoo.core.runners.logdir import Logdir
from zoo.core.training import step

_log = logging.getLogger(__name__)


class Run:
  """Binds an experiment's params to a logdir and a data folder."""

  def __init__(self, experiment: Experiment, logdir: Logdir, data_dir: str = '') -> None:
    self.experiment, self.logdir, self.data_dir = experiment, logdir, data_dir
    self.has_codec = issubclass(experiment.task.cls, codec_task.CodecTask)
    self.pretrained = experiment.task.pretrained if self.has_codec else None
    self.seed = experiment.task.random_seed or 0

  def TaskParams(self) -> Any:
    p = self.experiment.task.Copy()
    if self.has_codec:
      return structures.SetEverywhere(p, 'assets_dir', str(self.logdir.assets))
    return p.Set(input=self._Bound('Train')) if 'Train' in self.experiment.datasets else p

  def Outline(self) -> Any:
    """The task without weights. Building it checks every param."""
    return base_layer.Outline(self.TaskParams())

  def Input(self, task: Any, dataset: str) -> Any:
    name = self.experiment.DatasetName(dataset)
    if name in ('Train', 'Dev'):
      return task.CreateInput(self._train_and_dev[name])
    source = task.CreateInput(self._Bound(name))
    if name == 'Test' and 'Train' in self.experiment.datasets:
      train = task.CreateInput(self._Bound('Train'))
      if {type(source), type(train)} == {example_input.ExampleInput} and source.ReadsSameAs(train):
        raise errors.BadValueError('Test would read the files of Train. Set Test.corpus.files.')
    return source

  @functools.cached_property
  def _train_and_dev(self) -> dict[str, Any]:
    bound: dict[str, Any] = {
      name: self._Bound(name) for name in ('Train', 'Dev') if name in self.experiment.datasets
    }
    is_named = self.experiment.HasOverride(r'Dev\.(split|corpus|data_dir)')
    if len(bound) == 2 and example_input.HoldOutIfNeeded(
      bound['Train'], bound['Dev'], not is_named
    ):
      p = bound['Dev']
      _log.info(
        'Dev has no files of its own, so %g%% of Train (at most %s) is held out.',
        100 * p.holdout_fraction,
        f'{p.holdout_max:,}',
      )
    return bound

  def _Bound(self, name: str) -> Any:
    p = self.experiment.datasets[name].Copy()
    if (
      self.data_dir
      and 'data_dir' in p
      and not self.experiment.HasOverride(rf'({name}|input)\.data_dir')
    ):
      p.data_dir = self.data_dir
    return p

  def NewTask(self) -> Any:
    """The task as a new run starts it: random or pretrained, then warm-started."""
    p = self.TaskParams()
    if self.pretrained is None:
      task = p.Instantiate(variable_factory=weights.RandomValues(self.seed))
    else:
      task, report = self.pretrained.Instantiate().Load(p, self.seed)
      _log.info('Loaded %s: %s', self.pretrained.source, str(report).partition('\n')[0])
    task.SetInitialWeights(self.data_dir)
    if p.train.init_from:
      reader = _OpenWarmStart(p.train.init_from)
      base = {
        name: var
        for name, var in restore.ByName(task.vars).items()
        if name in reader.shapes or not _IsAdapter(task, name)
      }
      RestoreWeights(reader, base)
      _log.info('Started from all %d weights of %s.', len(base), reader.prefix)
    restore.ApplyRules(p.train.init_from_checkpoint_rules, restore.ByName(task.vars))
    return task

  def TaskToRestore(self) -> Any:
    """A task that lacks only what a checkpoint holds."""
    if self.experiment.task.lora is not None:
      return self.NewTask()
    return self.TaskParams().Instantiate(
      variable_factory=lambda spec: weights.FromValue(spec, np.zeros(spec.shape, np.float32))
    )

  def ChooseCheckpoint(self, step_number: int | None = None) -> bundle.Reader | None:
    """The checkpoint of a step or, by default, the one that `task.eval` asks for."""
    p, checkpoints = self.experiment.task.eval, self.logdir.checkpoints
    if step_number is not None:
      return checkpoints.Open(step_number)
    if p.load_checkpoint_from:
      return directory.OpenPath(p.load_checkpoint_from)
    newest = checkpoints.Newest()
    if newest is None or p.weights == 'newest':
      return newest
    if p.weights == 'average':
      chosen = self.logdir.average.Newest()
    else:
      best = self.logdir.BestSteps(newest)
      chosen = checkpoints.Open(best[0]) if best else None
    if chosen is None:
      _log.warning('There are no %s weights yet, so the newest are used.', p.weights)
    return chosen or newest

  def LoadTask(self, step_number: int | None = None) -> tuple[Any, int]:
    """The trained task and its step. A pretrained model needs no checkpoint."""
    reader = self.ChooseCheckpoint(step_number)
    if reader is not None:
      task = self.TaskToRestore()
      self.Restore(task, reader)
      _log.info('Using %s.', reader.prefix)
      return task, reader.step
    if self.pretrained is not None and self.logdir.ReadConfig() is None:
      task, report = self.pretrained.Instantiate().Load(self.TaskParams(), self.seed)
      if not report.fresh:
        return task, 0
    raise errors.NotFoundError(
      f'{self.logdir.path} has no checkpoint. Train first, or check --logdir.'
    )

  def Restore(self, task: Any, reader: bundle.Reader) -> None:
    """Loads the weights to compute with: the moving averages, if the run keeps them."""
    CheckFrozen(task, reader)
    RestoreWeights(reader, SavedVariables(task), averaged=bool(task.params.train.ema_decay))


def SavedVariables(task: Any) -> dict[str, tf.Variable]:
  """All of a task's variables but those that LoRA freezes, which are loaded as at the start."""
  if task.params.lora is None:
    return restore.ByName(task.vars)
  return restore.ByName(task.vars.Filter(lambda var: not var.trainable or task.lora.Trains(var)))


def FrozenDigest(task: Any) -> str:
  """Identifies the variables that checkpoints leave out."""
  saved = SavedVariables(task)
  frozen = [var for name, var in restore.ByName(task.vars).items() if name not in saved]
  return files.Digest(*(files.Digest(var.numpy().tobytes()) for var in frozen)) if frozen else ''


def CheckFrozen(task: Any, reader: bundle.Reader) -> None:
  if reader.state.get('frozen_digest', '') != FrozenDigest(task):
    raise errors.BadValueError(
      f'{reader.prefix} was trained over other frozen weights. Has their source, or task.lora, '
      'changed?'
    )


def RestoreWeights(
  reader: bundle.Reader, variables: Mapping[str, tf.Variable], averaged: bool = False
) -> None:
  def Source(name: str) -> str:
    return step.AverageName(name) if averaged and step.AverageName(name) in reader.shapes else name

  restore.Restore(
    reader,
    {Source(name): var for name, var in variables.items()},
    lambda name: restore.IsWeight(name) and name not in variables,
  )


def WarmStartAssets(task_params: Any) -> list[pathlib.Path]:
  """The vocabularies of the logdir that a run starts from, which its weights need."""
  if not task_params.train.init_from:
    return []
  return sorted(
    (_OpenWarmStart(task_params.train.init_from).prefix.parent.parent / 'control/assets').glob('*')
  )


def _OpenWarmStart(path: str) -> bundle.Reader:
  try:
    return directory.OpenPath(path)
  except errors.NotFoundError as error:
    raise errors.NotFoundError(f'train.init_from: {error}') from None


def _IsAdapter(task: Any, name: str) -> bool:
  return task.params.lora is not None and name in restore.ByName(task.lora.vars)
