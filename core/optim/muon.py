"""Muon (Jordan et al., 2024): momentum whose update is made orthogonal."""

import re
from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import hyperparams
from zoo.core.config import checks
from zoo.core.graph import weights
from zoo.core.optim import elementwise

# Of the quintic Newton-Schulz iteration, which pushes every singular value towards 1.
_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_TYPICAL_ADAM_RMS = 0.2


def Orthogonalize(matrix: tf.Tensor, iterations: int) -> tf.Tensor:
  """Approximates U V^T, where U S V^T is the singular value decomposition of `matrix`."""
  tall = matrix.shape[0] > matrix.shape[1]
  x = tf.transpose(matrix) if tall else matrix
  x /= tf.norm(x) + 1e-7
  a, b, c = _COEFFICIENTS
  for _ in range(iterations):
    gram = tf.matmul(x, x, transpose_b=True)
    x = a * x + tf.matmul(b * gram + c * tf.matmul(gram, gram), x)
  return tf.transpose(x) if tall else x


class Muon(elementwise.Adam):
  """Muon for the hidden matrices and AdamW for all else.

  Updates are scaled to Adam's typical RMS, so that both work at about the same rate. A weight
  of higher rank counts as the matrix of its first axis by the rest.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('matrix_filter', r'/w/var$', 'A regex that finds the names of the hidden matrices.')
    p.Define('matrix_rate_multiplier', 2.0, 'Their rate, as a multiple.', validator=checks.POSITIVE)
    p.Define(
      'matrix_weight_decay', 0.1, 'Their decoupled weight decay.', validator=checks.NON_NEGATIVE
    )
    p.Define('momentum', 0.95, 'Their Nesterov momentum.', validator=checks.BELOW_ONE)
    p.Define('iterations', 5, 'Newton-Schulz steps.', validator=checks.POSITIVE_INT)
    return p

  def _SlotValues(self, var: tf.Variable) -> dict[str, np.ndarray]:
    if var.shape.rank > 1 and re.search(self.params.matrix_filter, weights.Name(var)):
      return {'Muon': np.zeros(var.shape)}
    return super()._SlotValues(var)

  def _Update(
    self, lr: tf.Tensor, var: tf.Variable, grad: tf.Tensor, slots: dict[str, tf.Variable]
  ) -> None:
    if 'Muon' not in slots:
      super()._Update(lr, var, grad, slots)
      return
    p = self.params
    velocity = p.momentum * slots['Muon'] + grad
    slots['Muon'].assign(velocity)
    matrix = tf.reshape(grad + p.momentum * velocity, [var.shape[0], -1])
    update = Orthogonalize(matrix, p.iterations) * (_TYPICAL_ADAM_RMS * max(matrix.shape) ** 0.5)
    update = tf.reshape(update, var.shape) + p.matrix_weight_decay * var
    var.assign_sub(lr * p.matrix_rate_multiplier * update)
