"""Loading pretrained models as ordinary tasks."""

import importlib
import os
from typing import Any

from zoo.core import base_model, errors
from zoo.core.config import overrides as overrides_lib
from zoo.core.exporting.hugging_face import HubModel
from zoo.core.importing.engine import Importer, Instantiate, Layout, Report
from zoo.core.importing.readers import Safetensors
from zoo.core.importing.rules import Rule
from zoo.core.importing.source import Source
from zoo.core.runners.experiment import Experiment

__all__ = [
  'Importer',
  'Instantiate',
  'Layout',
  'Load',
  'Report',
  'Rule',
  'Safetensors',
  'Source',
  'TaskParams',
]

_FAMILIES = ('t5', 'bert', 'lm')


def TaskParams(
  name_or_folder: str | os.PathLike[str], overrides: overrides_lib.Overrides = None
) -> Any:
  """The params of the task that suits a model, whose format and family it tells by its files."""
  source = Source(name_or_folder)
  for family in _FAMILIES:
    importer = importlib.import_module(f'zoo.tasks.{family}.importer').Importer
    if (p := importer.TaskFor(source)) is not None:
      p.pretrained = importer.Params().Set(source=source.name)
      p.pretrained.Instantiate().Configure(p)
      experiment = Experiment(base_model.SingleTaskModel.Params(p), {})
      return experiment.With(overrides_lib.Parse(overrides)).task
  kind = source.Json('config.json').get('model_type')
  what = f'is a {kind} model' if kind else 'holds no model that can be recognized'
  raise errors.NotSupportedError(
    f'{source.name} {what}. paramzoo loads T5, BERT, DistilBERT, RoBERTa, GPT-2 and Llama.'
  )


def Load(name_or_folder: str | os.PathLike[str], overrides: overrides_lib.Overrides = None) -> Any:
  """A ready task, whose `import_report` lists what was mapped and ignored.

  Args:
    name_or_folder: A name on the Hugging Face hub, or a checkpoint's folder.
    overrides: Such as `task.fprop_dtype:bfloat16`.
  """
  p = TaskParams(name_or_folder, overrides)
  task, report = p.pretrained.Instantiate().Load(p)
  task.import_report = report
  return task


def Describe(task: Any) -> HubModel:
  """What `--format=huggingface` writes for a task: the way back from `Load`."""
  for family in _FAMILIES:
    if model := importlib.import_module(f'zoo.tasks.{family}.exporter').Describe(task):
      return model
  raise errors.NotSupportedError(
    f'--format=huggingface is for T5, BERT, GPT-2 and Llama, but task.cls is '
    f'{type(task).__name__}. Leave out --format for a SavedModel.'
  )
