"""Training and evaluating from Python, and finding the model that any name stands for."""

import os
import pathlib
from collections.abc import Sequence

import attrs

from zoo import _built_in, _options, _runs, pretrained
from zoo.core import base_model, data, errors
from zoo.core.config import overrides as overrides_lib
from zoo.core.runners import file_scores, loop
from zoo.core.runners.experiment import Experiment
from zoo.core.runners.logdir import Logdir
from zoo.core.runners.run import Run
from zoo.core.runners.studies import report
from zoo.core.system import progress
from zoo.core.training import cluster, devices


def Train(
  model: _runs.Model | None = None,
  logdir: _runs.Folder | None = None,
  *,
  overrides: overrides_lib.Overrides = None,
  data_dir: _runs.Folder | None = None,
) -> loop.Result:
  """Trains a model, or resumes it, as `zoo-trainer` does. It changes no setting of the process.

  Args:
    model: A registry key or a params class. None resumes the run in `logdir`.
    logdir: The folder of the run, by default `runs/<key>`.
    overrides: Changes to the params: a text such as `a.b:1;c:2`, or a dict of keys and values.
    data_dir: The folder that holds the model's data files.

  Returns:
    A result with the `logdir`, the last `step` and the last Dev `scores`. A notebook shows it with
    the training curves.

  Raises:
    errors.UserError: The model, an override or the data cannot be used, or the logdir holds a run
      with another config.
  """
  run = _runs.Find(model, logdir, overrides_lib.Parse(overrides), data_dir, to_train=True)
  with progress.ShowMessages():
    devices.WarnIfGpuIsUnusable(run.experiment.model.cluster.devices)
    result = loop.Train(run, cluster.Connect(run.experiment.model.cluster.devices))
  return report.Result(**attrs.asdict(result, recurse=False))


def Evaluate(
  source: _runs.Folder,
  files: _runs.Folder | Sequence[_runs.Folder],
  *,
  columns: Sequence[str] = (),
  overrides: overrides_lib.Overrides = None,
  **options: _options.Option,
) -> file_scores.Evaluation:
  """Scores a model on labelled files, as `--mode=evaluate` does.

  The results are also written to the logdir or, for a pretrained model, under `runs/`.

  Args:
    source: A logdir, the registry key of a pretrained model, a hub name or a model's folder.
    files: A file or a folder in a format that the model trains on, or one file for each field.
    columns: The columns of a table, if they are not those of training. The label's comes last.
    overrides: Changes to the params: a text such as `a.b:1;c:2`, or a dict of keys and values.
    **options: Decoding options, such as `beam_size` or `weights`, as `Predictor` takes them.

  Returns:
    A result with the `scores`, and the paths of the `tables` of predictions, per-class scores and
    confusions.

  Raises:
    errors.UserError: The model or a file is missing or cannot be used.
  """
  if isinstance(columns, str):
    raise TypeError('columns is a list of names, not one string.')
  changes = [*overrides_lib.Parse(overrides), *_options.DecodingOverrides(options)]
  names = [files] if isinstance(files, str | os.PathLike) else list(files)
  if not names:
    raise errors.BadValueError('Name a file to evaluate on.')
  name = os.fspath(source)
  is_run = Logdir(name).control.is_dir()
  run = FindRun(None if is_run else name, name if is_run else None, changes, None, to_train=False)
  with progress.ShowMessages():
    return file_scores.Evaluate(run, [pathlib.Path(each).expanduser() for each in names], columns)


def FindRun(
  name: str | None,
  logdir: str | None,
  changes: Sequence[overrides_lib.Override],
  data_dir: str | None,
  to_train: bool,
) -> Run:
  """Like `_runs.Find`, but the name may also be a hub name, a model's folder or a logdir."""
  if not (name and _built_in.IsPretrainedName(name)):
    return _runs.Find(name, logdir, changes, data_dir, to_train)
  if Logdir(name).control.is_dir():
    if logdir:
      raise errors.BadValueError(f'--model={name} is a logdir, so leave out --logdir.')
    return _runs.Find(None, name, changes, data_dir, to_train)
  folder = Logdir(logdir or _built_in.DefaultLogdir(name))
  if folder.config.exists() or folder.checkpoints.Steps():
    raise errors.BadValueError(
      f'{folder.path} holds a run, which is not {name}. Use another --logdir.'
    )
  of_task = [each for each in changes if not each.key.startswith(('input.', 'Dev.'))]
  task = pretrained.TaskParams(name, of_task)
  dev = data.ExampleInput.Params().Set(corpus=task.codec.cls._UsualCorpus(False), split='dev')
  model = base_model.SingleTaskModel.Params(task.Set(name=task.name or 'task')).Set(model=name)
  found = Experiment(model, {'Dev': dev}, of_task).With([x for x in changes if x not in of_task])
  return Run(found, folder, os.path.abspath(os.path.expanduser(data_dir)) if data_dir else '')


def Load(name: str, changes: list[overrides_lib.Override]) -> base_model.BaseTask:
  """The trained task of a logdir, a registry key, a hub name or a model's folder."""
  if Logdir(name).control.is_dir():
    return _runs.Find(None, name, changes, None, to_train=False).LoadTask()
  if name in _built_in.Docstrings() or _built_in.IsUsersKey(name):
    return _runs.Find(name, None, changes, None, to_train=False).LoadTask()
  task = pretrained.Load(name, changes)
  if fresh := task.import_report.fresh:
    raise errors.BadValueError(
      f'{name} has no weights for {fresh[0]}, so its answers would be random. Fine-tune it first.'
    )
  return task
