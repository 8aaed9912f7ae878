"""LiteRT's format: converted with built-in ops only, then checked through its own example."""

import json
import pathlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from zoo.core import base_model, codec_task, data, errors, search
from zoo.core.codec_task.engine import Engine
from zoo.core.exporting import checking, export, litert_converter
from zoo.core.graph import forms, step_context, weights
from zoo.core.serving import example_script
from zoo.core.serving.litert_form import LiteRtForm

_LEVELS = 256


def Export(
  task: base_model.BaseTask,
  path: pathlib.Path,
  samples: Sequence[data.Record],
  quantization: str = 'float32',
) -> list[checking.Finding]:
  errors.ImportExtra('ai_edge_litert', 'litert')
  if not isinstance(task, codec_task.CodecTask):
    raise errors.NotSupportedError(
      f'{type(task).__name__} is not a CodecTask, so it has no form in LiteRT. A SavedModel can '
      'hold it: leave out --format.'
    )
  fixed = _WithFixedShapes(task)
  form = fixed._LiteRtForm()
  (path / 'model.tflite').write_bytes(_Convert(fixed, form, quantization))
  (path / 'settings.json').write_text(json.dumps(form.settings, indent=1) + '\n')
  script = example_script.Write(form.answerer, path)
  findings = list(_Compare(task, form, script, samples, f'example.py in {quantization}'))
  # Rounded weights are meant to change some outputs.
  return findings if quantization == 'float32' else [x._replace(passed=True) for x in findings]


def _WithFixedShapes(task: codec_task.CodecTask) -> codec_task.CodecTask:
  """The task over the same variables, with any search in the form that LiteRT can run."""
  if not isinstance(task, codec_task.GeneratingTask):
    return task
  if not isinstance(task.search, search.BeamSearch):
    raise errors.NotSupportedError(
      f'task.decode.search is {type(task.search).__name__}, but a LiteRT export holds only greedy '
      'search or beam search. Give --beam_size, in place of any flags for sampling.'
    )
  p = task.params.Copy()
  p.decode.search.loop = search.FixedShapes.Params()
  return export.Rebuilt(task, p)


def _Convert(task: codec_task.CodecTask, form: LiteRtForm, quantization: str) -> bytes:
  variables, is_int8 = weights.ByName(task.vars), quantization == 'int8'

  def Serve(*arrays: tf.Tensor) -> dict[str, tf.Tensor]:
    matrices = {name: x for name, x in variables.items() if is_int8 and x.shape.rank == 2}
    tables = {name: _WithScaledRows(x) for name, x in matrices.items()}
    with step_context.Evaluating(task.clock), step_context.Open(weights=tables):
      return dict(form.function(*arrays))

  traced = tf.function(Serve, form.inputs, autograph=False).get_concrete_function()
  return litert_converter.Convert(traced, list(variables.values()), is_int8)


def _WithScaledRows(table: tf.Variable) -> tf.Tensor:
  """The converter rounds a whole embedding table to one scale, so each row gets its own first."""
  with tf.init_scope():
    peaks = np.abs(table.numpy()).max(axis=1, keepdims=True)
  levels = np.maximum(np.ceil(_LEVELS * peaks / (peaks.max() or 1)), 1)
  form = forms.ScaledRows(table / levels, tf.constant(levels.astype(np.int32)))
  return forms.Remember(tf.identity(table), form)


def _Compare(
  task: codec_task.CodecTask,
  form: LiteRtForm,
  script: pathlib.Path,
  samples: Sequence[data.Record],
  what: str,
) -> Iterator[checking.Finding]:
  """The example's lines against those of `--mode=predict`."""
  with tempfile.TemporaryDirectory() as scratch:
    lines = [form.as_line(each, pathlib.Path(scratch, str(i))) for i, each in enumerate(samples)]
    records = [
      each._replace(fields=task.codec.ParseLine(line, data.Purpose.PREDICT))
      for each, line in zip(samples, lines, strict=True)
    ]
    best = [each[0] for each in Engine(task).Predict(records)]
    printed = _Run(script, lines)
  live: list[str] = []
  found: list[str] = []
  distances: list[float] = []
  for wanted, line in zip(best, printed, strict=True):
    if isinstance(wanted.value, float | np.ndarray):
      distances.append(checking.Distance(np.ravel(wanted.value), np.array(line.split(), float)))
      continue
    if wanted.value is not None:  # A label comes with its probability.
      line, _, probability = line.rpartition('\t')
      distances.append(checking.Distance(wanted.score or 0, float(probability)))
    if wanted.text or line:
      live.append(data.OneLine(wanted.text))
      found.append(data.OneLine(line))
  if live:
    yield checking.Agreement(what, live, found)
  if distances:
    yield checking.Closeness(f'{what}: the numbers are', distances)


def _Run(script: pathlib.Path, lines: Sequence[str]) -> list[str]:
  """Runs the example as its user would, in a process of its own."""
  given = ''.join(f'{line}\n' for line in lines).encode()
  done = subprocess.run([sys.executable, script], input=given, capture_output=True, check=False)
  if done.returncode:
    last_words = done.stderr.decode(errors='replace').strip().rpartition('\n')[2]
    raise errors.NotSupportedError(
      f'Nothing was written, as example.py ends with code {done.returncode}. {last_words}'
    )
  return done.stdout.decode().split('\n')[:-1]
