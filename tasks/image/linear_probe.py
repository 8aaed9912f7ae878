"""Fine-tuning that starts from a linear probe (Kumar et al., 2022).

A head that starts at random sends large gradients into the encoder, which spoil its features.
"""

from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import base_input_generator, data, hyperparams
from zoo.core.codec_task import class_samples
from zoo.tasks.image.model import ImageClassifier

# Of the squared weights, against the summed loss, for vectors whose mean squared length is 1.
_PENALTY = 0.01
_ITERATIONS = 300


class PretrainedClassifier(ImageClassifier):
  """A classifier over a pretrained encoder. A new head is first fitted to the encoder's vectors."""

  _NEW_VARIABLES = '/softmax/'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'start_at_linear_probe',
      True,
      'Starts a new head by logistic regression on a sample of Train, rather than at random.',
    )
    p.decode.batching.batch_size = 16
    return p

  def _StartFromData(self, source: base_input_generator.BaseInputGenerator) -> bool:
    head, classes = self.softmax.vars, len(self.label_names)
    shapes = {name: var.shape for name, var in head.items()}
    is_plain = shapes == {'weight_0': [self.encoder.output_dim, classes], 'bias_0': [classes]}
    if not (
      self.params.start_at_linear_probe and is_plain and isinstance(source, data.ExampleInput)
    ):
      return False
    vectors, labels = class_samples.Encode(
      self, source, lambda batch: self.Embed(self.theta, batch.images), 'label'
    )
    fitted = LogisticRegression(vectors, labels, classes)
    for variable, value in zip((head.weight_0, head.bias_0), fitted, strict=True):
      variable.assign(tf.cast(value, variable.dtype))
    return True


def LogisticRegression(
  vectors: np.ndarray, labels: np.ndarray, num_classes: int
) -> tuple[np.ndarray, np.ndarray]:
  """The [D, C] weights and [C] biases for [N, D] vectors and [N] labels, by Nesterov's method.

  Each class has the same weight in the loss, since a sample need not have Train's proportions.
  """
  center = vectors.mean(axis=0)
  length = max(float(np.linalg.norm(vectors - center)) / len(vectors) ** 0.5, 1e-6)
  shares = 1 / np.bincount(labels)[labels, None] / len(set(labels))  # [N, 1], with a sum of 1.
  # The last column stands for the bias. It is short, so that it does not limit the step.
  x = np.pad((vectors - center) / length, [[0, 0], [0, 1]], constant_values=0.3)
  targets, decay = np.eye(num_classes)[labels], _PENALTY / len(x)
  step = 1 / (np.linalg.eigvalsh(x.T @ (shares * x))[-1] / 2 + decay)
  w = ahead = np.zeros((x.shape[1], num_classes))
  for i in range(_ITERATIONS):
    gradient = x.T @ (shares * (_Softmax(x @ ahead) - targets)) + decay * ahead
    w, before = ahead - step * gradient, w
    ahead = w + i / (i + 3) * (w - before)
  return w[:-1] / length, w[-1] * x[0, -1] - center @ w[:-1] / length


def _Softmax(logits: np.ndarray) -> np.ndarray:
  odds = np.exp(logits - logits.max(axis=1, keepdims=True))
  return odds / odds.sum(axis=1, keepdims=True)
