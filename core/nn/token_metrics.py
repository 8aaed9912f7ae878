"""The loss and the metrics of a model that predicts one class at each position."""

import tensorflow as tf

from zoo.core import base_layer, metrics
from zoo.core.graph import kernels
from zoo.core.nested_map import NestedMap
from zoo.core.nn import softmax as softmax_lib


def TokenMetrics(
  softmax: base_layer.BaseLayer,
  theta: NestedMap,
  logits: tf.Tensor,
  labels: tf.Tensor,
  class_weights: tf.Tensor,
) -> tuple[metrics.Metrics, dict[str, tf.Tensor]]:
  """Computes the cross-entropy loss and the accuracy, in the form that `ComputeLoss` returns.

  Args:
    softmax: The `SoftmaxLayer` that gave the logits.
    theta: That layer's weights.
    logits: The [..., V] logits.
    labels: The [...] class ids.
    class_weights: The [...] weight of each position, 0 at padding.

  Returns:
    The metrics `loss` and `accuracy` and, in eval mode, `log_pplx`, which is the loss without label
    smoothing; and a dict with the [...] `per_example_xent`.
  """
  xent = softmax.XentLossFromLogits(theta, logits, class_weights, labels)
  xent = softmax_lib.Fields(xent, logits, class_weights)
  weight, total = xent.per_example_weight, xent.total_weight

  def Mean(values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    weighted = tf.reduce_sum(tf.cast(values, weight.dtype) * weight)
    return tf.math.divide_no_nan(weighted, total), total

  reported = {
    'loss': (xent.avg_xent, total),
    'accuracy': Mean(xent.per_example_argmax == tf.cast(labels, tf.int64)),
  }
  if softmax.do_eval:
    reported['log_pplx'] = Mean(-LabelLogProbs(logits, labels))
  return reported, {'per_example_xent': xent.per_example_xent}


def LabelLogProbs(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
  """Returns the [...] log-probabilities of [...] labels under [..., V] logits."""
  flat = tf.reshape(kernels.Widen(logits), [-1, logits.shape[-1]])
  losses, _ = kernels.CrossEntropy(flat, tf.reshape(labels, [-1]))
  return -tf.reshape(losses, tf.shape(labels))
