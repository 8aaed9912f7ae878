"""Checking that a registered model works from end to end."""

import os
import tempfile
from collections.abc import Iterator
from typing import Self

from zoo.core import base_model_params, data, hyperparams
from zoo.core.config import overrides as overrides_lib
from zoo.core.runners import loop
from zoo.core.runners.experiment import Experiment
from zoo.core.runners.logdir import Logdir
from zoo.core.runners.run import Run
from zoo.core.training.cluster import Cluster

_BRIEFLY = (
  'train.max_steps:1;task.eval.samples_per_summary:4;task.eval.decoder_samples_per_summary:4'
)


class _Samples(data.Corpus):
  """A codec's made-up records."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('rows', [], 'The fields of each record.')
    return p

  def _Stamps(self, location: data.Location) -> list[str]:
    return [location.split]  # Dev then counts as data of its own, and nothing is held out.

  def _Read(self, location: data.Location) -> Iterator[data.Record]:
    return (data.Record(fields, location.split, i + 1) for i, fields in enumerate(self.params.rows))


def CheckModel(
  model_class: type[base_model_params.SingleTaskModelParams],
  overrides: overrides_lib.Overrides = None,
  data_dir: str | os.PathLike[str] = '',
) -> dict[str, float]:
  """Builds a model, trains it for one step, evaluates, decodes, saves and loads it.

  Args:
    model_class: A model's params class. It need not be registered.
    overrides: Changes to its params, such as those that make it small.
    data_dir: Its data folder. Without one, a built-in input gets the codec's `SampleRecords`.

  Returns:
    The scores on Dev, by name.

  Raises:
    AssertionError: The gradients of the step, or a score, are not finite.
  """
  experiment = Experiment.FromModel(
    model_class.__name__, model_class(), overrides_lib.Parse(overrides)
  )
  experiment = experiment.With(overrides_lib.Parse(_BRIEFLY))
  if 'max_new_tokens' in getattr(experiment.task, 'decode', ()):
    experiment.task.decode.max_new_tokens = 4
  with tempfile.TemporaryDirectory() as folder:
    run = Run(experiment, Logdir(folder), os.fspath(data_dir))
    if run.has_codec and not data_dir:
      rows = [record.fields for record in run.Outline().codec.SampleRecords()]
      for name, params in experiment.datasets.items():
        if issubclass(params.cls, data.ExampleInput):
          params.Set(corpus=_Samples.Params().Set(rows=rows), split=name)
    result = loop.Train(run, Cluster())
    if run.ChooseCheckpoint(1).state['skipped_steps']:  # type: ignore[union-attr]
      raise AssertionError(f'The first step of {model_class.__name__} is not finite.')
    if result.not_finite:
      raise AssertionError(f'{model_class.__name__} scores NaN in {", ".join(result.not_finite)}.')
    run.LoadTask()
  return result.scores
