"""Comparing a layer's gradients with central differences."""

import math
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from zoo.core import base_layer
from zoo.core.graph import structures
from zoo.core.testing.subject import Floats, Subject

_DIRECTIONS = 3
# For each dtype: the steps to try, since a kink or rounding may spoil one, and the tolerances.
_SETTINGS = {tf.float64: ((1e-6, 1e-7), 1e-5, 1e-7), tf.float32: ((1e-2, 2e-3, 5e-2), 2e-2, 2e-3)}


def Check(subject: Subject) -> None:
  """Every trainable weight gets a finite gradient that matches central differences.

  The gradients of the auxiliary losses count too.
  """
  try:
    layer = subject.Twin(structures.UpdateDtype(subject.params.Copy(), tf.float64))
    objective = _Objective(subject, layer, tf.float64)
  except (TypeError, ValueError, tf.errors.OpError):  # The layer does not compute in float64.
    objective = _Objective(subject, subject.layer, tf.float32)
  grads = objective.Gradients()
  for name in objective.weight_names:
    if name not in grads and subject.do_eval:
      raise AssertionError(f'{name} gets no gradient.')
  for name, grad in grads.items():
    if not np.isfinite(grad).all():
      raise AssertionError(f'{name} gets a non-finite gradient.')
  subject.RequireRepeatable()
  # In float64 one direction through all weights shows an error in any. It is then looked for.
  if objective.dtype == tf.float64 and not objective.Mismatch(grads):
    return
  for name, grad in grads.items():
    if mismatch := objective.Mismatch({name: grad}):
      raise AssertionError(f'the gradient of {name} {mismatch}.')


class _Objective:
  """A fixed random projection of the outputs, as a function of the weights and float inputs."""

  def __init__(self, subject: Subject, layer: base_layer.BaseLayer, dtype: tf.DType) -> None:
    self._subject, self._layer, self.dtype = subject, layer, dtype
    self._fixed = {
      path: tf.cast(x, dtype) for path, x in subject.tensors.items() if x.dtype.is_floating
    }
    self._point = {
      f'theta.{path}': tf.convert_to_tensor(var)
      for path, var in layer.vars.FlattenItems()
      if var.trainable
    }
    self.weight_names = list(self._point)
    self._point |= {path: x for path, x in self._fixed.items() if path in subject.data}
    outputs = self._Outputs(self._point)
    if outputs and outputs[0].dtype != dtype == tf.float64:
      raise TypeError('The layer computes in a type of its own.')
    rng = np.random.default_rng(2)
    self._projections = [rng.normal(size=x.shape) for x in outputs]

  def _Outputs(self, point: Mapping[str, tf.Tensor]) -> list[tf.Tensor]:
    theta = self._layer.theta.TransformWithKey(lambda path, x: point.get(f'theta.{path}', x))
    outputs, reports = self._subject.RunWithReports(self._fixed | dict(point), self._layer, theta)
    return [*Floats(outputs), *reports.aux_losses.values()]

  def _Value(self, point: Mapping[str, tf.Tensor]) -> tf.Tensor:
    pairs = zip(self._Outputs(point), self._projections, strict=True)
    return sum(
      (tf.reduce_sum(tf.cast(x, tf.float64) * projection) for x, projection in pairs),
      tf.zeros([], tf.float64),
    )

  def Gradients(self) -> dict[str, np.ndarray]:
    """Those of the weights and inputs that get one."""
    with tf.GradientTape() as tape:
      tape.watch(self._point)
      value = self._Value(self._point)
    grads = tape.gradient(value, self._point)
    return {name: tf.convert_to_tensor(x).numpy() for name, x in grads.items() if x is not None}

  def Mismatch(self, grads: Mapping[str, np.ndarray]) -> str:
    """Describes the first direction through these tensors in which the slopes differ."""
    if not grads:
      return ''
    steps, relative, absolute = _SETTINGS[self.dtype]
    rng = np.random.default_rng(3)
    for _ in range(_DIRECTIONS):
      direction = {
        name: rng.normal(size=grad.shape) / math.sqrt(max(grad.size, 1))
        for name, grad in grads.items()
      }
      claimed = sum(float((grads[name] * each).sum()) for name, each in direction.items())
      slopes = (self._Slope(direction, step) for step in steps)
      if not any(
        math.isclose(slope, claimed, rel_tol=relative, abs_tol=absolute) for slope in slopes
      ):
        measured = self._Slope(direction, steps[0])
        return f'gives a slope of {claimed:.6g}, but central differences give {measured:.6g}'
    return ''

  def _Slope(self, direction: Mapping[str, np.ndarray], step: float) -> float:
    def At(distance: float) -> float:
      moved = {name: self._point[name] + distance * each for name, each in direction.items()}
      return float(self._Value(self._point | moved))

    return (At(step) - At(-step)) / (2 * step)
