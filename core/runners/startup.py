"""All that happens before a trainer's first step: checks, preparation and restoring."""

import json
import logging
import pathlib
import shutil
from collections.abc import Sequence

import tensorflow as tf

from zoo.core import base_model, data, errors
from zoo.core.base_input_generator import BaseInputGenerator
from zoo.core.checkpoints import bundle, restore
from zoo.core.data import account
from zoo.core.graph import products
from zoo.core.nn import freezing
from zoo.core.runners import config_changes, inspection, journal, sources
from zoo.core.runners import run as run_lib
from zoo.core.runners.experiment import Experiment
from zoo.core.runners.run_state import RunState
from zoo.core.system import files, progress
from zoo.core.training import sharded_state, step
from zoo.core.training.cluster import Cluster
from zoo.core.training.optimizer_state import IsAverage, OptimizerState

_log = logging.getLogger(__name__)


def FindResumePoint(run: run_lib.Run, cluster: Cluster) -> bundle.Reader | None:
  """The chief mends the logdir and picks the checkpoint, which every worker then opens."""
  cluster.RequireAgreement('configs', json.dumps(run.experiment.ToJson() | {'overrides': []}))
  reader = run.logdir.checkpoints.Repair() if cluster.is_chief else None
  chosen = int(cluster.FromChief(reader.step if reader else -1))
  return reader if cluster.is_chief or chosen < 0 else run.logdir.checkpoints.Open(chosen)


def CheckChanges(run: run_lib.Run) -> list[config_changes.Change]:
  """How the config differs from that of the logdir's checkpoints."""
  saved = run.logdir.ReadConfig()
  if saved is None:
    return []
  if saved['rebuilds'] and saved['model'] == run.experiment.key:  # Fills in params added since.
    saved = Experiment.FromJson(saved, str(run.logdir.config)).ToJson()
  return config_changes.Check(saved, run.experiment, run.logdir.path)


@progress.Doing('Preparing the data')
def PrepareInputs(
  run: run_lib.Run, cluster: Cluster, is_new: bool
) -> tuple[dict[str, BaseInputGenerator], str]:
  """Learns the tokenizers and encodes the data. Returns the inputs, and Train's digest."""
  if cluster.is_chief:
    if is_new:
      shutil.rmtree(run.logdir.assets, ignore_errors=True)
      sources.CopyAssets(run.TaskParams(), run.logdir)
    else:
      _RequireAssets(run)
    run.Input(run.Outline(), 'Train').PrepareCodec()
  cluster.FromChief()
  if cluster.num_workers > 1 and not cluster.Gather(run.logdir.path.is_dir()).all():
    raise errors.BadValueError(
      "Some workers do not see the first worker's logdir. Give all of them the same --logdir, on "
      'a shared file system.'
    )
  for key in run.experiment.not_for_train:
    _log.warning("%s has no effect on training, since Train's input has no such param.", key)
  outline = run.Outline()
  inputs: dict[str, BaseInputGenerator] = {
    name: run.Input(outline, name) for name in ('Train', 'Dev') if name in run.experiment.datasets
  }
  digests = [source.Check(training=name == 'Train') for name, source in inputs.items()]
  run.SayWhatIsUnread()
  cluster.RequireAgreement('data', ' '.join(digests))
  return inputs, digests[0]


def HasNewData(run: run_lib.Run, reader: bundle.Reader, digest: str) -> bool:
  """Whether Train differs from a checkpoint's. It is read only if a file is newer than that."""
  saved_at = pathlib.Path(f'{reader.prefix}.index').stat().st_mtime
  p = run.experiment.datasets['Train']
  if not (issubclass(p.cls, data.ExampleInput) and run.has_codec):
    return False
  source = run.InputParams('Train').Instantiate()
  local = [each for each in source.corpora if each.params.download is None or run.data_dir]
  paths = account.Present((each, source.location) for each in local) or []
  if all(path.stat().st_mtime <= saved_at for path in paths):
    return False
  try:
    return run.Input(run.Outline(), 'Train').Check(training=True) != digest
  except errors.UserError:  # Such as a label that the run never had.
    return True


def _RequireAssets(run: run_lib.Run) -> None:
  if not run.has_codec:
    return
  for asset in run.Outline().codec.assets:
    if not asset.is_ready:
      raise errors.NotFoundError(
        f'{run.logdir.assets} has lost its {asset.params.name}. Restore it from a backup.'
      )


@progress.Doing('Building the model')
def BuildTask(
  run: run_lib.Run, cluster: Cluster, reader: bundle.Reader | None
) -> tuple[base_model.BaseTask, OptimizerState, RunState]:
  """The task with its optimizer and state: as new, or as the checkpoint has them."""
  kind = sharded_state.Kind(run.experiment.task.train, cluster.num_replicas)
  with kind.Building(cluster):
    task = run.NewTask() if reader is None else run.TaskToRestore()
  if step.UsesDtype(task, tf.bfloat16) and products.IsEmulated(tf.bfloat16):
    _log.info(
      'This processor has no native bfloat16, so the built-in layers multiply in float32, and '
      'bfloat16 saves no time.'
    )
  optimizer_state = kind(task, cluster)
  slots = optimizer_state.ByName()
  if reader is None:
    first_step = (
      0 if run.pretrained is None else run.pretrained.Instantiate().RestoreOptimizer(task, slots)
    )
    return (
      task,
      optimizer_state,
      RunState(step=first_step, frozen_digest=freezing.Digest(task)),
    )
  sources.CheckFrozen(task, reader)
  # A moving average may be turned on or off in the middle of a run.
  slots = {name: x for name, x in slots.items() if name in reader.shapes or not IsAverage(name)}
  restore.Restore(reader, freezing.Unfrozen(task) | slots, lambda name: not IsAverage(name))
  optimizer_state.RestartAverages(kept=slots)
  return task, optimizer_state, RunState.FromJson(reader.step, reader.state)


@progress.Doing('Setting the first weights from the data')
def StartFromData(
  task: base_model.BaseTask, optimizer: OptimizerState, source: BaseInputGenerator
) -> None:
  """Lets the task of a new run look at its data, unless it has a warm start."""
  train = task.params.train
  if train.init_from or train.init_from_checkpoint_rules:
    return
  if task._StartFromData(source):
    optimizer.RestartAverages()


def WriteControl(
  run: run_lib.Run, task: base_model.BaseTask, notes: Sequence[str] = (), step_number: int = 0
) -> None:
  """Writes `control/`, and adds `notes` on what has changed to its record."""
  control, experiment = run.logdir.control, run.experiment
  saved = experiment.ToJson(run.data_dir)
  saved['legacy_reading'] = run.is_legacy
  files.WriteWhole(run.logdir.config, json.dumps(saved, indent=1))
  if notes:
    record = control / 'changes.txt'
    before = record.read_text('utf-8', 'surrogateescape') if record.exists() else ''
    files.WriteWhole(record, before + ''.join(f'step {step_number}: {note}\n' for note in notes))
  text = experiment.ModelParams('Train').ToText()
  files.WriteWhole(control / 'params.txt', text)
  files.WriteWhole(run.logdir.train / 'trainer_params.txt', text)
  files.WriteWhole(control / 'model_analysis.txt', inspection.ListVariables(task))
  journal.WriteHparams(run.logdir.path, _Hparams(experiment))


def _Hparams(experiment: Experiment) -> dict[str, str | float]:
  """The model, the seed and each override, as a number where it is one."""
  values: dict[str, str | float] = {'model': experiment.key, 'task.random_seed': 0}
  for each in experiment.overrides:
    try:
      values[each.key] = float(each.value)
    except ValueError:
      values[each.key] = errors.Printable(each.value)
  return values


def RunController(run: run_lib.Run) -> None:
  """Lingvo's `controller` job by itself: writes `control/`, unless a trainer has."""
  outline = run.Outline()
  if run.logdir.ReadConfig() is not None and (
    run.logdir.checkpoints.Steps() or run.logdir.HasTrainer()
  ):
    CheckChanges(run)
    return
  run.logdir.RequireOwn()
  with files.Writing(run.logdir.path):
    WriteControl(run, outline)
