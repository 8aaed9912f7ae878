"""What every export does: it merges, writes, loads again, compares, and only then appears."""

import os
import pathlib
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from zoo.core import base_layer, codec_task, data, errors
from zoo.core.checkpoints import restore
from zoo.core.data import lines
from zoo.core.exporting import checking, folder
from zoo.core.graph import structures

# Fills a folder with a task, and compares that with the task on some records.
Writer = Callable[[Any, pathlib.Path, Sequence[data.Record]], list[checking.Finding]]


def Export(
  task: Any,
  write: Writer,
  output: str | os.PathLike[str],
  samples_path: str | None = None,
  **facts: Any,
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
  with folder.Staged(output, facts) as path:
    findings = write(_Plain(task), path, samples)
    checking.Require(findings)
    facts['report'] = [each.text for each in findings]
  return facts['report']


def _Plain(task: Any) -> Any:
  """The task without adapters and computing in float32, over the same variables."""
  p = task.params
  dtypes = {layer.params.fprop_dtype for layer in base_layer.Descendants(task)}
  if p.lora is None and not dtypes & {tf.bfloat16, tf.float16}:
    return task
  task.MergeLora()
  variables = restore.ByName(task.vars)
  plain = structures.SetEverywhere(p.Copy().Set(lora=None), 'fprop_dtype', None)
  return plain.Instantiate(variable_factory=lambda spec: variables[spec.name])


def _Samples(task: Any, path: str | None) -> list[data.Record]:
  codec = task.codec if isinstance(task, codec_task.CodecTask) else None
  if not path:
    return codec.SampleInputs() if codec else []
  samples = [
    data.Record(codec.ParseLine(line, data.Purpose.PREDICT) if codec else (line,), path, number)
    for number, line in enumerate(lines.Read(pathlib.Path(path)), 1)
  ]
  if all(each.is_blank for each in samples):
    raise errors.BadValueError(f'{path} has no lines to compare on. Check --input.')
  return samples
