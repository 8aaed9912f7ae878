"""Muon (Jordan et al., 2024): momentum whose update is made orthogonal."""

import collections
import math
import re
from collections.abc import Sequence
from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import hyperparams
from zoo.core.config import checks
from zoo.core.graph import weights
from zoo.core.nn.optimizers import elementwise

# Of the quintic Newton-Schulz iteration, which pushes every singular value towards 1.
_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_TYPICAL_ADAM_RMS = 0.2
_STACKED_ELEMENTS = 1 << 17  # What stays in a core's cache.


def Orthogonalize(matrices: tf.Tensor, iterations: int) -> tf.Tensor:
  """Approximates U V^T, where U S V^T is the singular value decomposition of each matrix."""
  tall = matrices.shape[-2] > matrices.shape[-1]
  x = tf.linalg.matrix_transpose(matrices) if tall else matrices
  x /= tf.sqrt(tf.reduce_sum(tf.square(x), axis=[-2, -1], keepdims=True)) + 1e-7
  a, b, c = _COEFFICIENTS
  for _ in range(iterations):
    gram = tf.matmul(x, x, transpose_b=True)
    x = a * x + tf.matmul(b * gram + c * tf.matmul(gram, gram), x)
  return tf.linalg.matrix_transpose(x) if tall else x


class Muon(elementwise.Adam):
  """Muon for the hidden matrices and AdamW for all else.

  Updates are scaled to Adam's typical RMS, so that both work at about the same rate. A weight
  of higher rank counts as the matrix of its first axis by the rest.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'matrix_filter',
      r'/w/var$',
      'A regex that finds the names of the matrices that Muon updates. AdamW updates the other '
      'weights.',
    )
    p.Define(
      'matrix_rate_multiplier',
      2.0,
      'A factor on the learning rate of the matrices that Muon updates.',
      validator=checks.POSITIVE,
    )
    p.Define(
      'matrix_weight_decay',
      0.1,
      'The decoupled weight decay of the matrices that Muon updates.',
      validator=checks.NON_NEGATIVE,
    )
    p.Define(
      'momentum',
      0.95,
      'The Nesterov momentum of the matrices that Muon updates.',
      validator=checks.BELOW_ONE,
    )
    p.Define(
      'iterations',
      5,
      'The number of Newton-Schulz iterations that orthogonalize each update.',
      validator=checks.POSITIVE_INT,
    )
    return p

  def _SlotValues(self, var: tf.Variable) -> dict[str, np.ndarray]:
    return {'Muon': np.zeros(var.shape)} if self._IsMatrix(var) else super()._SlotValues(var)

  def _UpdateAll(self, lr: tf.Tensor | float, pairs: list[tuple[tf.Variable, tf.Tensor]]) -> None:
    super()._UpdateAll(lr, [(var, grad) for var, grad in pairs if not self._IsMatrix(var)])
    alike = collections.defaultdict(list)
    for var, grad in pairs:
      if self._IsMatrix(var):
        alike[var.dtype, *var.shape].append((var, grad))
    for (dtype, *shape), group in alike.items():
      count = math.ceil(_STACKED_ELEMENTS / math.prod(shape))
      for start in range(0, len(group), count):
        self._UpdateMatrices(tf.cast(lr, dtype), *zip(*group[start : start + count], strict=True))

  def _UpdateMatrices(
    self, lr: tf.Tensor, variables: Sequence[tf.Variable], grads: Sequence[tf.Tensor]
  ) -> None:
    """Small matrices of one shape are stacked, which saves most of the ops."""
    p, shape = self.params, variables[0].shape
    slots = [self._slots[weights.Name(var)]['Muon'] for var in variables]
    grad = tf.stack(grads)
    velocity = p.momentum * tf.stack(slots) + grad
    matrices = tf.reshape(grad + p.momentum * velocity, [len(variables), shape[0], -1])
    scale = _TYPICAL_ADAM_RMS * max(matrices.shape[1:]) ** 0.5
    update = tf.reshape(Orthogonalize(matrices, p.iterations) * scale, grad.shape)
    steps = lr * p.matrix_rate_multiplier * (update + p.matrix_weight_decay * tf.stack(variables))
    for var, slot, *new in zip(variables, slots, *map(tf.unstack, (velocity, steps)), strict=True):
      slot.assign(new[0])
      var.assign_sub(new[1])

  def _IsElementwise(self, var: tf.Variable) -> bool:
    return type(self) is Muon and not self._IsMatrix(var)

  def _IsMatrix(self, var: tf.Variable) -> bool:
    return len(var.shape) > 1 and bool(re.search(self.params.matrix_filter, weights.Name(var)))
