"""What every export does: it merges, writes, loads again, compares, and only then appears."""

import os
import pathlib
from collections.abc import Callable, Sequence
from typing import TypeVar

import tensorflow as tf

from zoo.core import base_layer, base_model, codec_task, data, errors, hyperparams
from zoo.core.config import tree
from zoo.core.data import lines
from zoo.core.exporting import checking, folder
from zoo.core.graph import weights
from zoo.core.nn import lora
from zoo.core.system import progress

_Task = TypeVar('_Task', bound=base_model.BaseTask)
# Fills a folder with a task, and compares that with the task on some records.
Writer = Callable[
  [base_model.BaseTask, pathlib.Path, Sequence[data.Record]], list[checking.Finding]
]


@progress.Doing('Writing and checking the export')
def Export(
  task: base_model.BaseTask,
  write: Writer,
  output: str | os.PathLike[str],
  samples_path: str | pathlib.Path | None = None,
  **facts: str | int,
) -> list[str]:
  """Returns what to tell the user. That and `facts` are also kept in the folder's manifest.

  Args:
    task: Any adapters that it has are merged into its weights.
    write: The format.
    output: A new or empty folder, or an earlier export.
    samples_path: Lines as for `--mode=predict`, on which to compare; None for made-up ones.
    **facts: Such as the model's name and step.
  """
  samples = _Samples(task, samples_path)
  manifest: folder.Facts = dict(facts)
  with folder.Staged(output, manifest) as path:
    findings = write(Plain(task), path, samples)
    checking.Require(findings)
    report = [each.text for each in findings]
    if samples_path is None and any(each.differs for each in findings):
      report.append('Those inputs were made up. To compare on your own, add --input=FILE.')
    manifest['report'] = report
  return report


def Plain(task: base_model.BaseTask) -> base_model.BaseTask:
  """The task without adapters and computing in float32, over the same variables."""
  p = task.params
  dtypes = {layer.params.fprop_dtype for layer in base_layer.Descendants(task)}
  if not base_layer.DescendantsOfType(task, lora.Lora) and not dtypes & {tf.bfloat16, tf.float16}:
    return task
  task.MergeLora()
  plain = tree.SetEverywhere(tree.SetEverywhere(p.Copy(), 'lora', None), 'fprop_dtype', None)
  return Rebuilt(task, plain)


def Rebuilt(task: _Task, params: hyperparams.Params) -> _Task:
  """A task with other params, which shares the variables and the step of `task`."""
  variables = weights.ByName(task.vars)
  twin = params.Instantiate(variable_factory=lambda spec: variables[spec.name])
  twin.clock = task.clock
  return twin


def _Samples(task: base_model.BaseTask, path: str | pathlib.Path | None) -> list[data.Record]:
  codec = task.codec if isinstance(task, codec_task.CodecTask) else None
  if not path:
    return codec.SampleInputs() if codec else []
  samples = [
    data.Record(
      codec.ParseLine(line, data.Purpose.PREDICT) if codec else (line,), str(path), number
    )
    for number, line in enumerate(lines.Read(pathlib.Path(path)), 1)
  ]
  if all(each.is_blank for each in samples):
    raise errors.BadValueError(f'{path} has no lines to compare on. Check --input.')
  return samples
