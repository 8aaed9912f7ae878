"""Checking that a registered model works from end to end."""

import os
import tempfile
from collections.abc import Iterator
from typing import Self

from zoo.core import base_model_params, data, hyperparams
from zoo.core.config import overrides as overrides_lib
from zoo.core.config import tree
from zoo.core.runners import loop
from zoo.core.runners.experiment import Experiment
from zoo.core.runners.logdir import Logdir
from zoo.core.runners.run import Run
from zoo.core.training.cluster import Cluster

ModelClass = type[base_model_params.SingleTaskModelParams]

_BRIEFLY = 'task.eval.samples_per_summary:4;task.eval.decoder_samples_per_summary:4'
_SMALL = {
  'pretrained': None,
  'num_layers': 1,
  'mdl_dim': 24,
  'hidden_dim': 16,
  'num_atten_heads': 6,
  'vocab_size': 400,
  'window': 8,
  'num_conv_groups': 2,
}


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
  model_class: ModelClass,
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
  changes = [*overrides_lib.Parse(overrides), *overrides_lib.Parse('train.max_steps:1')]
  with tempfile.TemporaryDirectory() as folder:
    run = SampleRun(model_class, changes, folder, os.fspath(data_dir))
    result = loop.Train(run, Cluster())
    if run.ChooseCheckpoint(1).state['skipped_steps']:  # type: ignore[union-attr]
      raise AssertionError(f'The first step of {model_class.__name__} is not finite.')
    if result.not_finite:
      raise AssertionError(f'{model_class.__name__} scores NaN in {", ".join(result.not_finite)}.')
    run.LoadTask()
  return result.scores


def SampleRun(
  model_class: ModelClass,
  overrides: overrides_lib.Overrides,
  logdir: str,
  data_dir: str = '',
  copies: int = 1,
) -> Run:
  """A run that scores little. With no `data_dir` it reads `copies` of the codec's own samples."""
  experiment = Experiment.FromModel(
    model_class.__name__, model_class(), overrides_lib.Parse(overrides)
  )
  experiment = experiment.With(overrides_lib.Parse(_BRIEFLY))
  if 'max_new_tokens' in getattr(experiment.task, 'decode', ()):
    experiment.task.decode.max_new_tokens = 4
  run = Run(experiment, Logdir(logdir), data_dir)
  if run.has_codec and not data_dir:
    rows = [record.fields for record in run.Outline().codec.SampleRecords()] * copies
    for name, params in experiment.datasets.items():
      if issubclass(params.cls, data.ExampleInput):
        params.Set(corpus=_Samples.Params().Set(rows=rows), split=name)
  return run


def Shrunk(model_class: ModelClass) -> ModelClass:
  """A built-in model with one narrow layer, random weights, and data sets if it has none."""

  class Small(model_class):  # type: ignore[valid-type,misc]
    def Task(self) -> hyperparams.Params:
      p = super().Task()
      for _, node in list(tree.Subtrees(p)):
        for name, value in _SMALL.items():
          if getattr(node, name, None):
            setattr(node, name, value)
        if 'subsampling_channels' in node:
          node.Set(subsampling_channels=[2, 2]).layer_tpl.input_dim = _SMALL['mdl_dim']
      return p

    def GetAllDatasetParams(self) -> dict[str, hyperparams.Params]:
      if own := super().GetAllDatasetParams():
        return own
      usual = data.ExampleInput.Params().Set(batching=self.Task().decode.batching)
      return {'Train': usual, 'Dev': usual.Copy()}

  return Small
