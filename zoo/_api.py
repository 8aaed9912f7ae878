"""Training and predicting from Python."""

import os
from collections.abc import Iterable, Sequence
from typing import overload

from zoo import _runs, model_registry, pretrained
from zoo.core import codec_task, errors
from zoo.core.codec_task import Prediction, engine
from zoo.core.config import overrides as overrides_lib
from zoo.core.data import given
from zoo.core.runners import loop
from zoo.core.runners.logdir import Logdir
from zoo.core.system import progress
from zoo.core.training import cluster

Input = str | Sequence[str]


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


class Predictor:
  """Text in, results out, for any family. One predictor may serve several threads.

  An input is a string or, for a model that takes several texts, a tuple of them.
  """

  def __init__(
    self,
    source: _runs.Folder,
    *,
    overrides: overrides_lib.Overrides = None,
    **options: _runs.Option,
  ) -> None:
    """Loads a model.

    Args:
      source: A logdir, the registry key of a pretrained model, a hub name or a model's folder.
      overrides: `a.b:1;c:2`, or a dict of keys and values.
      **options: The trainer's short forms, such as `beam_size`, `temperature` or `weights`.
    """
    changes = [*overrides_lib.Parse(overrides), *_runs.DecodingOverrides(options)]
    name = os.fspath(source)
    if Logdir(name).control.is_dir():
      task = _runs.Find(None, name, changes, None, to_train=False).LoadTask()
    elif name in model_registry.GetAllRegisteredClasses():
      task = _runs.Find(name, None, changes, None, to_train=False).LoadTask()
    else:
      task = pretrained.Load(name, changes)
      _RequireTrained(name, task.import_report.fresh)
    self._engine = engine.Engine(task)

  @property
  def task(self) -> codec_task.CodecTask:
    return self._engine.task

  @overload
  def __call__(self, inputs: str) -> str: ...  # type: ignore[overload-overlap]
  @overload
  def __call__(self, inputs: Iterable[Input]) -> list[str]: ...
  def __call__(self, inputs: str | Iterable[Input]) -> str | list[str]:
    """The best output for each input, as text; or, given one string, for that one."""
    if isinstance(inputs, str):
      return self([inputs])[0]
    return [
      predictions[0].text
      for predictions in self._engine.Predict(given.Records(inputs, self.task.codec))
    ]

  def Predict(self, inputs: Iterable[Input]) -> list[list[Prediction]]:
    """For each input, its predictions with their scores, best first."""
    return list(map(list, self._engine.Predict(given.Records(inputs, self.task.codec))))

  def Score(self, examples: Iterable[Sequence[str]]) -> list[float | None]:
    """The log-probability of the last text of each example, given the others."""
    return self._engine.Score(given.Records(examples, self.task.codec))


def _RequireTrained(name: str, fresh: Sequence[str]) -> None:
  if fresh:
    raise errors.BadValueError(
      f'{name} has no weights for {fresh[0]}, so its answers would be random. Fine-tune it first.'
    )
