"""Starting a classifier's pooler and head so that they compare a text with each class's mean.

The pooler centers a text's vector and partly whitens it. The head's weights are the directions of
the classes' means. So the first answers are nearly those of a linear discriminant analysis.
"""

import numpy as np
import tensorflow as tf

from zoo.core import base_layer, data
from zoo.core.codec_task import class_samples
from zoo.core.nested_map import NestedMap
from zoo.tasks.bert.task import BertTask

# Of the pooler's outputs. Its activation is near linear there.
_SPREAD = 0.3
# A logit is this times the cosine of a text and a class's mean.
_SCALE = 16.0
# Few examples give a poor estimate of the variances, so they are drawn this far towards their mean.
_SHRINKAGE = 0.7
# Where texts differ by less than this share of a vector, full-sized logits would be mostly the
# noise of dropout, so they start smaller.
_LEAST_VARIATION = 0.6


def Start(task: BertTask, source: data.ExampleInput, embed: class_samples.Embed) -> bool:
  """`embed` gives the pooler's inputs. Returns False unless both layers are plain and train."""
  pooler, head = task.encoder.pooler, getattr(task.head, 'proj', None)
  if head is None or not all(_IsPlain(task, layer) for layer in (pooler, head)):
    return False
  vectors, labels = class_samples.Encode(task, source, embed, 'labels')
  is_exclusive, classes = labels.ndim == 1, np.arange(head.params.output_dim)
  members = (labels[:, None] == classes if is_exclusive else labels).astype(np.float32)
  weights = members / np.maximum(members.sum(axis=0), 1)  # [N, C]: each column takes a mean.
  center = vectors.mean(axis=0)
  whitening = _Whitening(vectors, members, weights)
  whitening *= _SPREAD / max(float(((vectors - center) @ whitening).std()), 1e-6)
  damping = min(float((vectors - center).std() / vectors.std()) / _LEAST_VARIATION, 1)
  whitening *= damping
  offset = 0 if pooler.params.activation == 'TANH' else _SPREAD  # A ReLU would cut off half.
  _Assign(pooler.vars, whitening, offset - center @ whitening)
  pooled = np.asarray(pooler.FProp(pooler.theta, tf.constant(vectors)), np.float32)
  center = pooled.mean(axis=0)
  means = (pooled - center).T @ weights
  length = np.linalg.norm(pooled - center, axis=1).mean()
  w = damping * _SCALE * means / np.maximum(length * np.linalg.norm(means, axis=0), 1e-6)
  logits = (pooled - center) @ w
  b = np.zeros(len(classes)) if is_exclusive else _Thresholds(logits, members)
  _Assign(head.vars, w, b - center @ w)
  return True


def _Whitening(vectors: np.ndarray, members: np.ndarray, weights: np.ndarray) -> np.ndarray:
  """The [D, D] matrix that shrinks the directions in which the texts of one class vary."""
  shares = members / np.maximum(members.sum(axis=1, keepdims=True), 1)
  residuals = (vectors - shares @ (weights.T @ vectors))[members.any(axis=1)].astype(float)
  variances, directions = np.linalg.eigh(residuals.T @ residuals)
  variances = (1 - _SHRINKAGE) * variances / max(variances.mean(), 1e-12) + _SHRINKAGE
  return directions / np.sqrt(variances) @ directions.T


def _IsPlain(task: BertTask, layer: base_layer.BaseLayer) -> bool:
  trained = set(map(id, task.TrainableVariables().Flatten()))
  return layer.vars.keys() == {'w', 'b'} and trained.issuperset(map(id, layer.vars.Flatten()))


def _Thresholds(logits: np.ndarray, members: np.ndarray) -> np.ndarray:
  """The [C] biases with which each class is given to as many examples as have it."""
  ranked, counts = -np.sort(-logits, axis=0), members.sum(axis=0).astype(int)
  return -ranked[np.minimum(counts, len(ranked) - 1), np.arange(len(counts))]


def _Assign(variables: NestedMap, w: np.ndarray, b: np.ndarray) -> None:
  variables.w.assign(tf.cast(w, variables.w.dtype))
  variables.b.assign(tf.cast(b, variables.b.dtype))
