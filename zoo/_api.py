"""Training from Python, and finding the task that a predictor runs."""

from zoo import _built_in, _runs, pretrained
from zoo.core import base_model, errors
from zoo.core.config import overrides as overrides_lib
from zoo.core.runners import loop
from zoo.core.runners.logdir import Logdir
from zoo.core.system import progress
from zoo.core.training import cluster


def Train(
  model: _runs.Model | None = None,
  logdir: _runs.Folder | None = None,
  *,
  overrides: overrides_lib.Overrides = None,
  data_dir: _runs.Folder | None = None,
) -> loop.Result:
  """Trains a model, or resumes it, as `zoo-trainer` does. It changes no setting of the process.

  Args:
    model: A registry key or a params class; None to go on with the run in `logdir`.
    logdir: By default `runs/<key>`.
    overrides: `a.b:1;c:2`, or a dict of keys and values.
    data_dir: Where the model's files are.

  Returns:
    The `logdir`, the last `step` and the last Dev `scores`.
  """
  run = _runs.Find(model, logdir, overrides_lib.Parse(overrides), data_dir, to_train=True)
  with progress.ShowMessages():
    return loop.Train(run, cluster.Connect(run.experiment.model.cluster.devices))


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
