"""A run: an experiment at a place, from which tasks and inputs are built."""

import functools
import logging
import pathlib

from zoo.core import base_layer, codec_task, data, errors, hyperparams
from zoo.core.base_input_generator import BaseInputGenerator
from zoo.core.base_model import BaseTask
from zoo.core.checkpoints import bundle, directory, restore
from zoo.core.config import tree
from zoo.core.data import account, example_input, legacy, notes
from zoo.core.graph import weights
from zoo.core.nn import freezing
from zoo.core.runners import sources
from zoo.core.runners.experiment import Experiment
from zoo.core.runners.logdir import Logdir
from zoo.core.runners.run_state import RunState
from zoo.core.system import progress

_log = logging.getLogger(__name__)


class Run:
  """Binds an experiment's params to a logdir and a data folder.

  Attributes:
    has_codec: Whether the task is a `CodecTask`, whose vocabularies the logdir keeps.
    pretrained: The params of the task's importer, if it has one.
    is_legacy: Whether the run began under the older rules for reading data, which it keeps.
  """

  def __init__(self, experiment: Experiment, logdir: Logdir, data_dir: str = '') -> None:
    self.experiment, self.logdir, self.data_dir = experiment, logdir, data_dir
    self.has_codec = issubclass(experiment.task.cls, codec_task.CodecTask)
    self.pretrained = experiment.task.pretrained if self.has_codec else None
    self.seed = experiment.task.random_seed or 0
    saved = logdir.ReadConfig()
    self.is_legacy = bool(
      saved and saved.get('legacy_reading', True) and logdir.checkpoints.Steps()
    )

  def TaskParams(self) -> hyperparams.Params:
    p = self._ReadingAsAtFirst(self.experiment.task)
    if self.has_codec:
      tree.SetEverywhere(p, 'assets_dir', str(self.logdir.assets))
    elif 'Train' in self.experiment.datasets:
      p.input = self.InputParams('Train')
    for name, frozen_model in sources.FrozenModels(p).items():
      tree.SetEverywhere(frozen_model, 'assets_dir', str(self.logdir.assets / name))
    return p

  def InputParams(self, name: str) -> hyperparams.Params:
    """A copy of a data set's params, with the run's data folder."""
    p = self._ReadingAsAtFirst(self.experiment.datasets[name])
    if (
      self.data_dir
      and 'data_dir' in p
      and not self.experiment.HasOverride(rf'({name}|input)\.data_dir')
    ):
      p.data_dir = self.data_dir
    return p

  def Outline(self) -> BaseTask:
    """The task without weights. Building it checks every param."""
    return base_layer.Outline(self.TaskParams())

  def Input(self, task: BaseTask, dataset: str) -> BaseInputGenerator:
    name = self.experiment.DatasetName(dataset)
    if name in ('Train', 'Dev'):
      return task.CreateInput(self._train_and_dev[name])
    source = task.CreateInput(self.InputParams(name))
    if name == 'Test' and 'Train' in self.experiment.datasets:
      train = task.CreateInput(self.InputParams('Train'))
      if (
        isinstance(source, data.ExampleInput)
        and isinstance(train, data.ExampleInput)
        and example_input.ShareRecords(source, train)
      ):
        raise errors.BadValueError('Test would read the files of Train. Set Test.corpus.files.')
    return source

  def DataFiles(self) -> list[pathlib.Path] | None:
    """What the data sets read in the data folder; None if that is not known."""
    bound = list(map(self.InputParams, self.experiment.datasets))
    if not all(issubclass(p.cls, data.ExampleInput) and p.data_dir for p in bound):
      return None
    inputs = [p.Instantiate() for p in bound]
    return account.Present((corpus, each.location) for each in inputs for corpus in each.corpora)

  def SayWhatIsUnread(self) -> None:
    """Names what else is in the data folder, in case it was meant to be read."""
    if not self.data_dir or (used := self.DataFiles()) is None:
      return
    folder, nodes = pathlib.Path(self.data_dir), tree.Subtrees(self.experiment.task)
    given = [folder / str(p.path) for _, p in nodes if 'path' in p and p.path]
    lacks_dev = self._train_and_dev['Train'].holdout is not None
    notes.Log(account.Unread(folder, [*used, *given, self.logdir.path], lacks_dev))

  @functools.cached_property
  def _train_and_dev(self) -> dict[str, hyperparams.Params]:
    bound: dict[str, hyperparams.Params] = {
      name: self.InputParams(name) for name in ('Train', 'Dev') if name in self.experiment.datasets
    }
    is_named = self.experiment.HasOverride(r'Dev\.(split|corpus|data_dir)')
    if len(bound) == 2 and example_input.HoldOutIfNeeded(
      bound['Train'], bound['Dev'], not is_named
    ):
      p = bound['Dev']
      _log.info(
        'Dev has no files of its own, so %g%% of Train (at most %s) is held out%s.',
        100 * p.holdout_fraction,
        f'{p.holdout_max:,}',
        ', class by class' if p.holdout_by_class else '',
      )
    return bound

  def _ReadingAsAtFirst(self, params: hyperparams.Params) -> hyperparams.Params:
    """A copy that reads data by the rules with which the run began."""
    if self.is_legacy and not self.experiment.HasOverride(rf'.*\b{legacy.PARAM}$'):
      return tree.SetEverywhere(params.Copy(), legacy.PARAM, True)
    return params.Copy()

  def NewTask(self) -> BaseTask:
    """The task as a new run starts it: random or pretrained, then warm-started."""
    p = self.TaskParams()
    if self.pretrained is None:
      task = p.Instantiate(variable_factory=weights.RandomValues(self.seed))
    else:
      task, report = self.pretrained.Instantiate().Load(p, self.seed)
      _log.info('Loaded %s: %s', self.pretrained.source, str(report).partition('\n')[0])
    task.SetInitialWeights(self.data_dir)
    sources.WarmStart(task)
    return task

  def TaskToRestore(self) -> BaseTask:
    """A task that lacks only what a checkpoint holds."""
    pinned = self.logdir.frozen.Newest()
    if pinned is None and sources.FreezesAny(self.experiment.task):
      return self.NewTask()
    task = self.TaskParams().Instantiate(variable_factory=weights.Zeros)
    if pinned is not None:
      restore.Restore(pinned, freezing.Frozen(task), restore.IsWeight)
    return task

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

  @progress.Doing('Loading the model')
  def LoadTask(self, step_number: int | None = None) -> BaseTask:
    """The trained task. A pretrained model needs no checkpoint."""
    reader = self.ChooseCheckpoint(step_number)
    if reader is not None:
      task = self.TaskToRestore()
      self.Restore(task, reader)
      _log.info('Using %s.', reader.prefix)
      return task
    if self.pretrained is not None and self.logdir.ReadConfig() is None:
      task, report = self.pretrained.Instantiate().Load(self.TaskParams(), self.seed)
      if not report.fresh:
        return task
      raise errors.NotFoundError(
        f'{self.logdir.path} has no checkpoint, and {self.pretrained.source} gives no weights for '
        f'{", ".join(report.fresh):.200}, which would be random. Train first, or check --logdir.'
      )
    raise errors.NotFoundError(
      f'{self.logdir.path} has no checkpoint. Train first, or check --logdir.'
    )

  def Restore(self, task: BaseTask, reader: bundle.Reader) -> None:
    """Loads the step, and the weights to compute with: the moving averages, if there are any."""
    train = task.params.train
    sources.CheckFrozen(task, reader)
    sources.RestoreWeights(reader, freezing.Unfrozen(task), averaged=bool(train.ema_decay))
    task.clock = RunState.FromJson(reader.step, reader.state).Clock(train)
