"""What every layer must satisfy. Each check raises AssertionError, or else Inapplicable."""

import inspect
import math
import pathlib
import tempfile
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from zoo.core import base_layer, tshape
from zoo.core.checkpoints import bundle, restore
from zoo.core.config import text
from zoo.core.graph import step_context, weights
from zoo.core.testing import gradients
from zoo.core.testing.subject import Floats, Inapplicable, Main, RequireClose, Subject, Tensors

_BFLOAT16_TOLERANCE = 0.1


def _Params(subject: Subject) -> None:
  p, before = subject.params.Copy(), subject.params.ToText()
  lines = [(key, value) for key, value in text.Split(before) if not key.endswith('cls')]
  read = p.Copy().FromText(''.join(f'{key}:{value}\n' for key, value in lines))
  p.Instantiate(variable_factory=weights.ShapesOnly)
  for action, changed in (('copy and text', read), ('Instantiate', p)):
    if changed.ToText() != before:
      raise AssertionError(
        f'the params do not survive {action}:\n{subject.params.TextDiff(changed)}'
      )


def _Graph(subject: Subject) -> None:
  sequences = {tuple(x.shape[:2]) for x in subject.tensors.values() if x.shape.rank > 2}

  def Spec(path: str, x: tf.Tensor) -> tf.TensorSpec:
    is_vectors = x.shape.rank == 2 and x.dtype.is_floating and path in subject.data
    free = min(x.shape.rank, 1 if is_vectors and tuple(x.shape) not in sequences else 2)
    return tf.TensorSpec([None] * free + list(x.shape[free:]), x.dtype)

  specs = {path: Spec(path, x) for path, x in subject.tensors.items()}

  def Run(changed: dict[str, tf.Tensor]) -> tuple[Tensors, dict[str, tf.Tensor]]:
    outputs, reports = subject.RunWithReports(changed)
    return outputs, reports.summaries | reports.aux_losses

  outputs, reported = tf.function(Run, [specs], autograph=False)(subject.tensors)
  subject.RequireRepeatable()
  RequireClose(
    outputs, subject.outputs, 'tf.function, for any batch and length, differs from eager'
  )
  for key, value in subject.reports.aux_losses.items():
    RequireClose(reported.get(key, math.nan), value, f'in tf.function, the loss {key} differs')


def _Xla(subject: Subject) -> None:
  compiled = tf.function(lambda changed: subject.Run(changed), autograph=False, jit_compile=True)
  RequireClose(compiled(subject.tensors), subject.outputs, 'XLA differs from eager', tolerance=1e-3)


def _Theta(subject: Subject) -> None:
  theta = subject.layer.theta.Transform(tf.identity)
  twin = subject.Twin(subject.params)
  floats = [(path, var) for path, var in twin.vars.FlattenItems() if var.dtype.is_floating]
  expected = subject.Run(layer=twin, theta=theta)
  for path, var in floats:
    var.assign(var * 1.5 + 0.5)
    RequireClose(
      subject.Run(layer=twin, theta=theta),
      expected,
      f'{path} is read from the layer, not from theta',
    )


def _Determinism(subject: Subject) -> None:
  RequireClose(subject.Run(), subject.outputs, 'a second call in eval mode differs', tolerance=1e-6)


def _Batch(subject: Subject) -> None:
  expected = Main(subject.outputs)
  if not subject.data or expected.shape[:1] != subject.tensors[subject.data[0]].shape[:1]:
    raise Inapplicable('its output does not start with the batch axis of its input')
  rows = np.arange(len(expected))
  batched = [path for path in subject.data if subject.tensors[path].shape[0] == len(rows)]
  for row in {0, len(rows) - 1}:
    got = Main(subject.Run({path: subject.Disturbed(path, rows == row) for path in batched}))
    RequireClose(got, expected, f'changing row {row} changes another row', rows != row)


def _RealOutputs(subject: Subject) -> np.ndarray | None:
  """The [B, T] positions of the main output that are not padding, if it has such positions."""
  shape, outputs = Main(subject.outputs).shape, subject.outputs
  if (
    isinstance(outputs, tuple)
    and len(shape) > 2
    and getattr(outputs[-1], 'shape', None) == shape[:2]
  ):
    return np.asarray(outputs[-1]) == 0
  masks = [
    subject.PaddingsOf(path)
    for path in subject.data
    if subject.tensors[path].shape[:2] == shape[:2]
  ]
  return ~masks[0] if masks and masks[0] is not None else None


def _Padding(subject: Subject) -> None:
  masks = {path: subject.PaddingsOf(path) for path in subject.data}
  padded = {path: mask for path, mask in masks.items() if mask is not None and mask.any()}
  if not padded:
    raise Inapplicable('no input has padded positions')
  subject.RequireRepeatable()
  for path, mask in padded.items():
    outputs, reports = subject.RunWithReports({path: subject.Disturbed(path, mask)})
    what = f'the padded positions of {path} matter'
    RequireClose(Main(outputs), Main(subject.outputs), what, _RealOutputs(subject))
    for key, value in subject.reports.aux_losses.items():
      RequireClose(reports.aux_losses[key], value, f'{what} to the auxiliary loss {key}')


def _Reports(subject: Subject) -> None:
  if not subject.reports.reports:
    raise Inapplicable('it reports no summary or auxiliary loss')
  for each in subject.reports.reports:
    if np.size(each.total) != 1 or not np.isfinite(np.asarray(each.total, float)).all():
      raise AssertionError(f'{each.key} must be one finite number, not {np.asarray(each.total)}.')


def _Causality(subject: Subject) -> None:
  if not (subject.is_causal and subject.data):
    raise Inapplicable('it is not causal')
  path, expected = subject.data[0], Main(subject.outputs)
  batch, length = subject.tensors[path].shape[:2]
  stride = math.ceil(length / expected.shape[1])
  for t in range(1, length):
    got = Main(
      subject.Run({path: subject.Disturbed(path, np.tile(np.arange(length) == t, [batch, 1]))})
    )
    earlier = np.arange(expected.shape[1])[None] * stride < t
    RequireClose(got, expected, f'position {t} of {path} changes an earlier position', earlier)


def _ExtendStep(subject: Subject) -> None:
  layer, theta = subject.layer, subject.layer.theta
  if not (subject.is_causal and subject.data and hasattr(layer, 'ExtendStep')):
    raise Inapplicable('it is not a causal layer with ExtendStep')
  if subject.is_time_major:
    raise Inapplicable('a time-major layer has no InitStates')
  sequence = subject.tensors[subject.data[0]]
  parameters = list(inspect.signature(layer.ExtendStep).parameters.values())[2:]
  required = [
    each.name
    for each in parameters
    if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD
  ]
  steps = []
  with step_context.Open(do_eval=True):
    state = layer.InitStates(theta, *sequence.shape[:2])
    for t in range(sequence.shape[1]):
      arguments = [
        state if 'state' in name else t if name in ('time_step', 't') else subject.inputs.get(name)
        for name in required
      ]
      outputs, *_, state = layer.ExtendStep(theta, sequence[:, t : t + 1], *arguments)
      steps.append(Main(outputs))
  RequireClose(
    np.concatenate(steps, axis=1),
    Main(subject.outputs),
    'ExtendStep differs from FProp',
    _RealOutputs(subject),
  )


def _FPropMeta(subject: Subject) -> None:
  own, base = (
    inspect.getattr_static(x, 'FPropMeta') for x in (subject.layer, base_layer.BaseLayer)
  )
  if subject.method != 'FProp' or own is base:
    raise Inapplicable('it has no FPropMeta for this method')
  shaped = subject.InOtherLayout(subject.inputs).Transform(
    lambda x: tshape.Shape(x.shape) if tf.is_tensor(x) else x
  )
  names = [name for name in inspect.signature(subject.layer.FProp).parameters if name in shaped]
  meta = subject.layer.FPropMeta(subject.params, *(shaped[name] for name in names))
  outputs = subject.outputs if isinstance(subject.outputs, tuple) else (subject.outputs,)
  claimed = [tuple(shape) for shape in meta.out_shapes]
  actual = [Main(each).shape for each in outputs[: len(claimed)]]
  if subject.is_time_major:
    actual = [(x[1], x[0], *x[2:]) if len(x) > 2 else x for x in actual]
  if claimed != actual:
    raise AssertionError(f'FPropMeta gives the shapes {claimed}, but FProp gives {actual}.')


def _Checkpoint(subject: Subject) -> None:
  restored = subject.Build(subject.params, seed=1)
  with tempfile.TemporaryDirectory() as folder:
    prefix = pathlib.Path(folder, 'ckpt')
    bundle.Write(prefix, 0, weights.ByName(subject.layer.vars), {})
    restore.Restore(bundle.Reader(prefix), weights.ByName(restored.vars), restore.IsWeight)
  RequireClose(
    subject.Run(layer=restored),
    subject.outputs,
    'a restored layer differs, so some state is not in `vars`',
  )


def _Bfloat16(subject: Subject) -> None:
  layer = subject.Twin(subject.params.Copy().Set(fprop_dtype=tf.bfloat16))
  inputs = {
    path: tf.cast(subject.tensors[path], tf.bfloat16)
    for path in subject.data
    if subject.tensors[path].dtype.is_floating
  }
  outputs = subject.Run(inputs, layer)
  got, expected = Main(outputs), Main(subject.outputs)
  error = np.linalg.norm(got - expected) / max(float(np.linalg.norm(expected)), 1e-6)
  if not error < _BFLOAT16_TOLERANCE or any(
    np.isnan(tf.cast(x, tf.float32)).any() for x in Floats(outputs)
  ):
    raise AssertionError(f'in bfloat16 the output is off by {error:.1%}, or holds NaN.')


PROPERTIES: dict[str, Callable[[Subject], None]] = {
  'params': _Params,
  'determinism': _Determinism,
  'graph': _Graph,
  'xla': _Xla,
  'theta': _Theta,
  'gradients': gradients.Check,
  'reports': _Reports,
  'batch': _Batch,
  'padding': _Padding,
  'causality': _Causality,
  'extend_step': _ExtendStep,
  'fprop_meta': _FPropMeta,
  'checkpoint': _Checkpoint,
  'bfloat16': _Bfloat16,
}


# Those that are checked in training mode too.
IN_TRAINING = ('graph', 'gradients', 'reports', 'padding')
