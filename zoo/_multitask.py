"""Taking one task out of a multi-task run."""

import pathlib
import shutil
from collections.abc import Sequence
from typing import cast

from zoo import _options, _runs
from zoo.core import base_layer, base_model, errors, multitask_model
from zoo.core.config.overrides import Override
from zoo.core.graph import weights
from zoo.core.multitask import batches
from zoo.core.runners import startup
from zoo.core.runners.experiment import Experiment
from zoo.core.runners.logdir import Logdir
from zoo.core.runners.run import Run
from zoo.core.system import files


def ExtractTask(
  logdir: _runs.Folder, task_name: str, *, weights: str | None = None
) -> pathlib.Path:
  """Writes one task of a multi-task run as a logdir of its own, `tasks/<task_name>` in that run.

  It can predict, be evaluated, be exported or start another run, like any single task's.

  Args:
    logdir: The folder of the multi-task run.
    task_name: The name of one of its tasks.
    weights: `newest`, `best` or `average`. By default the run's `task.eval.weights` decides.

  Returns:
    The new logdir. It is written again if the weights have changed.

  Raises:
    errors.BadValueError: The run has only one task.
    errors.NotSupportedError: The task's params hold something that a logdir cannot store, such as a
      lambda.
  """
  changes = _options.DecodingOverrides({'weights': weights})
  return _Extract(_runs.Find(None, logdir, changes, None, to_train=False), task_name)


def FindTaskRun(
  model: str | None,
  logdir: str | None,
  changes: Sequence[Override],
  data_dir: str | None,
  task_name: str,
) -> Run:
  """The run of one task. The choice of weights is the model's, and other overrides the task's."""
  of_model = [each for each in changes if each.key == 'task.eval.weights']
  path = _Extract(_runs.Find(model, logdir, of_model, data_dir, to_train=False), task_name)
  return _runs.Find(None, path, [x for x in changes if x not in of_model], None, to_train=False)


def _Extract(whole: Run, task_name: str) -> pathlib.Path:
  if not issubclass(whole.experiment.task.cls, multitask_model.MultiTaskModel):
    raise errors.BadValueError(f'{whole.experiment.key} has only one task, so name none.')
  model = cast(multitask_model.MultiTaskModel, whole.LoadTask())
  task, logdir = model.GetTask(task_name), Logdir(whole.logdir.path / 'tasks' / task_name)
  experiment = _ExperimentOf(whole, model, task_name)
  step = int(model.clock.step)
  state = {
    'extracted': files.Digest(weights.Digest(task.vars.Flatten()), repr(experiment.ToJson()))
  }
  newest = logdir.checkpoints.Newest()
  if (
    newest is not None
    and newest.step == step
    and newest.state.get('extracted') == state['extracted']
  ):
    return logdir.path
  with files.Writing(logdir.path), logdir.Locked():
    shutil.rmtree(logdir.train, ignore_errors=True)
    if (assets := whole.logdir.assets / task_name).exists():
      shutil.copytree(assets, logdir.assets, dirs_exist_ok=True)
    run = Run(experiment, logdir)
    outline = run.Outline()
    startup.WriteControl(run, outline)
    names = map(weights.Name, outline.vars.Flatten())
    logdir.checkpoints.Save(step, dict(zip(names, task.vars.Flatten(), strict=True)), state)
  return logdir.path


def _ExperimentOf(whole: Run, model: multitask_model.MultiTaskModel, task_name: str) -> Experiment:
  """The task alone, with its part of each data set, and at the end of its training."""
  p = base_layer.BaseLayer.CopyBaseParams(model.params, model.ParamsOf(task_name))
  p.name = model.params.task_params.Get(task_name).name or 'task'
  p.train.Set(max_steps=int(model.clock.step), max_epochs=None, max_tokens=None, ema_decay=0.0)
  p.eval.weights = 'newest'
  bound = {name: whole.InputParams(name) for name in whole.experiment.datasets}
  datasets = {
    name: batches.InputOf(each, task_name)
    for name, each in bound.items()
    if task_name in each.inputs
  }
  single = base_model.SingleTaskModel.Params(p).Set(model=f'{whole.experiment.key}.{task_name}')
  experiment = Experiment(single, datasets).With([])
  if not experiment.ToJson()['rebuilds']:
    raise errors.NotSupportedError(
      f'The params of {task_name} hold something, such as a lambda, that a logdir cannot store.'
    )
  return experiment
