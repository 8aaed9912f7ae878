"""TensorFlow's SavedModel, which holds what a task's `Inference` returns."""

import contextlib
import pathlib
import re
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from zoo.core import base_model, codec_task, data, errors
from zoo.core.codec_task.engine import Engine
from zoo.core.data import uncached
from zoo.core.exporting import checking, folder
from zoo.core.graph import step_context, stored
from zoo.core.serving import signatures
from zoo.core.system import files

_Concrete: TypeAlias = tf.types.experimental.ConcreteFunction
_TEXT_OP = re.compile('Sentencepiece|RegexSplit|Wordpiece')
_BUILT_IN = (signatures.DEFAULT, signatures.IDS)
# For a task of a user's own, an input of unknown size is tried at this one.
_TRIAL_SIZE = 2
_TRIAL_TEXT = 'A sample.'
_ODD_TEXTS = ('', ' Été\u00a0à  東京', 'да 🙂')


def Export(
  task: base_model.BaseTask, path: pathlib.Path, samples: Sequence[data.Record]
) -> list[checking.Finding]:
  served = task.Inference()
  traced = _Traced(task, served)
  is_ours = isinstance(served, signatures.Signatures)
  served = served if isinstance(served, signatures.Signatures) else signatures.Signatures(served)
  _Save(task, [*served.resources, *_Tables(task)], traced, path)
  ops = _DropGradients(path)
  if ops & stored.PYTHON_OPS:
    raise errors.NotSupportedError(
      f'{type(task).__name__}.Inference calls into Python, which a SavedModel cannot hold. Use '
      "TensorFlow's ops in place of tf.py_function and tf.numpy_function."
    )
  if isinstance(task, codec_task.CodecTask):
    folder.WriteAssets(task.codec, path / 'assets.extra')
  notes = list(served.notes)
  if any(map(_TEXT_OP.search, ops)):
    notes.append('To load it in Python, import tensorflow_text first.')
  loaded = tf.saved_model.load(str(files.ForTensorFlow(path)))
  findings = list(map(checking.Finding, notes))
  for name, live in traced.items():
    exported = loaded.signatures[name]
    if not (is_ours and name in _BUILT_IN and isinstance(task, codec_task.CodecTask)):
      findings.append(_Compare(name, live, exported, [_MadeUpInputs(exported, samples)]))
    elif 'text' in _Specs(exported):
      findings += _CompareOnText(name, task, exported, samples)
    elif name == signatures.IDS or signatures.IDS not in traced:
      feeds = map(signatures.Named, uncached.Batches(task.codec, samples))
      findings.append(_Compare(name, live, exported, list(feeds)))
  return findings


def _Traced(
  task: base_model.BaseTask, served: dict[str, signatures.Function]
) -> dict[str, _Concrete]:
  """Lingvo's `default`, or else the first, also serves as the default signature."""
  if not (
    isinstance(served, dict)
    and served
    and all(getattr(each, 'input_signature', None) is not None for each in served.values())
  ):
    raise errors.BadValueError(
      f'{type(task).__name__}.Inference must return a dict of tf.functions, each with an '
      f'input_signature. See {errors.PORTING_PAGE}.'
    )
  with step_context.Evaluating(task.clock):
    traced = {name: function.get_concrete_function() for name, function in served.items()}
  return {signatures.DEFAULT: traced.get('default', next(iter(traced.values())))} | traced


def _Tables(task: base_model.BaseTask) -> list[tf.Module]:
  """The attributes of a task that a SavedModel can hold, such as tables and tokenizers."""
  return [x for x in vars(task).values() if isinstance(x, tf.__internal__.tracking.Trackable)]


def _Save(
  task: base_model.BaseTask,
  resources: list[tf.Module],
  traced: dict[str, _Concrete],
  path: pathlib.Path,
) -> None:
  root = tf.Module()
  root.weights, root.resources = task.vars.Flatten(), resources
  options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
  try:
    tf.saved_model.save(root, str(files.ForTensorFlow(path)), traced, options)
  except AssertionError as error:
    if 'untracked' not in str(error):
      raise
    raise errors.BadValueError(
      f'{type(task).__name__}.Inference uses a table or a variable that the task does not hold. '
      'Make it an attribute of the task.'
    ) from None


def _DropGradients(path: pathlib.Path) -> set[str]:
  """Removes the names of unsaved gradients, of which every load would warn. Returns the ops."""
  graph = path / 'saved_model.pb'
  model = saved_model_pb2.SavedModel.FromString(graph.read_bytes())
  functions = model.meta_graphs[0].graph_def.library.function
  nodes = [node for function in functions for node in function.node_def]
  for node in nodes:
    if '_gradient_op_type' in node.attr and node.attr['_gradient_op_type'].s.startswith(b'Custom'):
      del node.attr['_gradient_op_type']
  graph.write_bytes(model.SerializeToString(deterministic=True))
  (path / 'fingerprint.pb').unlink(missing_ok=True)  # It is optional, and would now be wrong.
  return {node.op for node in nodes}


def _Specs(exported: _Concrete) -> dict[str, tf.TensorSpec]:
  return exported.structured_input_signature[1]


def _MadeUpInputs(exported: _Concrete, samples: Sequence[data.Record]) -> dict[str, np.ndarray]:
  """Random floats, zeros for other numbers, and the samples for strings."""
  texts, rng = [each.fields[0] for each in samples] or [_TRIAL_TEXT], np.random.default_rng(0)
  inputs = {}
  for name, spec in _Specs(exported).items():
    shape = [size or max(len(texts), _TRIAL_SIZE) for size in spec.shape or ()]
    if spec.dtype == tf.string:
      inputs[name] = np.resize(np.array(texts, object), shape)
    else:
      values = rng.random(shape) if spec.dtype.is_floating else np.zeros(shape)
      inputs[name] = np.asarray(values, spec.dtype.as_numpy_dtype)
  return inputs


def _Compare(
  name: str, live: _Concrete, exported: _Concrete, feeds: Sequence[dict[str, np.ndarray]]
) -> checking.Finding:
  distances: list[float] = []
  for feed in feeds:
    given = {key: tf.constant(feed[key], spec.dtype) for key, spec in _Specs(exported).items()}
    wanted = tf.nest.flatten(live(*(given[x.op.name] for x in live.inputs[: len(given)])))
    distances += map(checking.Distance, wanted, tf.nest.flatten(exported(**given)))
  return checking.Closeness(f'{name}: the outputs are', distances)


def _CompareOnText(
  name: str, task: codec_task.CodecTask, exported: _Concrete, samples: Sequence[data.Record]
) -> Iterator[checking.Finding]:
  """With what `--mode=predict` gives: its text, a label's probability, or else its value."""
  names, engine = signatures.TextNames(len(_Specs(exported))), Engine(task)
  odd = [data.Record((text,) * len(names)) for text in _ODD_TEXTS]
  usable = [each for each in samples if len(each.fields) == len(names) or each.is_blank]
  with contextlib.suppress(errors.UserError):  # They may be too long for a tiny model.
    uncached.Examples(task.codec, odd)
    usable += odd
  live: list[str] = []
  found: list[str] = []
  distances: list[float] = []
  for chunk in uncached.Chunks(usable):
    # Sampling is seeded by a line's number, which in the graph is its row's.
    rows = [each._replace(line=i) for i, each in enumerate(chunk, 1)]
    columns = ([''.join(each.fields[i : i + 1]) for each in rows] for i in range(len(names)))
    outputs = exported(**dict(zip(names, map(tf.constant, columns), strict=True)))
    best = [each[0] for each in engine.Predict(rows)]
    if (texts := outputs.get('label', outputs.get('text'))) is None:
      pairs = zip(best, *(each.numpy() for each in outputs.values()), strict=True)
      distances += [checking.Distance(x.value, y) for x, y in pairs if x.text]
      continue
    live += [each.text for each in best]
    found += [each.decode(errors='replace') for each in texts.numpy()]
    if 'probabilities' in outputs:
      scores = [each.score or 0 for each in best]
      distances.append(checking.Distance(scores, np.max(outputs['probabilities'], axis=1)))
  if live:
    yield checking.Agreement(name, live, found)
  if distances:
    yield checking.Closeness(f'{name}: the numbers are', distances)
