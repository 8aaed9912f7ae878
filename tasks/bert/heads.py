"""The layers between BERT's encoder and a loss."""

from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import base_layer, base_model, hyperparams, layers
from zoo.core.config import checks
from zoo.core.graph import kernels, products, weights
from zoo.core.nested_map import NestedMap
from zoo.core.nn import token_metrics


class LinearHead(base_layer.BaseLayer):
  """Dropout, then an affine map whose outputs are float32 in any precision."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'The model dimension, D.', validator=checks.POSITIVE_INT)
    p.Define('output_dim', 0, 'The number of outputs, C.', validator=checks.POSITIVE_INT)
    p.Define('dropout_prob', 0.0, 'The dropout rate of the inputs.', validator=checks.BELOW_ONE)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.CreateChild('dropout', layers.DropoutLayer.Params().Set(keep_prob=1 - p.dropout_prob))
    proj = layers.FCLayer.Params().Set(activation='NONE')
    self.CreateChild('proj', proj.Set(input_dim=p.input_dim, output_dim=p.output_dim))

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Maps [..., D] to [..., C]."""
    return kernels.Widen(self.proj.FProp(theta.proj, self.dropout.FProp(theta.dropout, inputs)))


class MaskedLmHead(base_layer.BaseLayer):
  """A projection and a norm, then a product with the encoder's own token embeddings."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'The model dimension, D.', validator=checks.POSITIVE_INT)
    p.Define('output_dim', 0, 'The number of token ids, V.', validator=checks.POSITIVE_INT)
    p.Define(
      'transform_tpl',
      layers.FCLayer.Params().Set(activation='GELU'),
      'The template of the projection before the norm.',
    )
    p.Define(
      'ln_tpl',
      layers.LayerNorm.Params().Set(direct_scale=True),
      'The template of the norm before the product with the embeddings.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    transform = p.transform_tpl.Copy().Set(input_dim=p.input_dim, output_dim=p.input_dim)
    self.CreateChild('transform', transform)
    self.CreateChild('layer_norm', p.ln_tpl.Copy().Set(input_dim=p.input_dim))
    zeros = weights.WeightInit.Constant(0.0)
    self.CreateVariable('bias', weights.WeightParams([p.output_dim], zeros, p.dtype))

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, embeddings: tf.Tensor) -> tf.Tensor:
    """Maps [..., D] inputs and [V, D] embeddings to float32 [..., V] logits."""
    x = self.layer_norm.FProp(theta.layer_norm, self.transform.FProp(theta.transform, inputs))
    table = self._CastToFPropDtype(embeddings)
    return kernels.Widen(products.Affine(x, table, theta.bias, transpose_w=True))


def Mean(values: tf.Tensor, weight: tf.Tensor | None = None) -> tuple[tf.Tensor, tf.Tensor]:
  """A metric: the weighted mean, and the total weight."""
  values = tf.cast(values, tf.float32)
  weight = tf.ones_like(values) if weight is None else weight
  total = tf.reduce_sum(weight)
  return tf.math.divide_no_nan(tf.reduce_sum(values * weight), total), total


def ClassMetrics(
  logits: tf.Tensor,
  labels: tf.Tensor,
  weight: tf.Tensor | None = None,
  class_weights: np.ndarray | None = None,
) -> base_model.Metrics:
  """`loss` and `accuracy` of [..., C] logits against [...] labels.

  The [C] `class_weights` multiply the losses alone.
  """
  losses = -token_metrics.LabelLogProbs(logits, labels)
  if class_weights is not None and (class_weights != 1).any():
    losses *= tf.cast(tf.gather(class_weights, labels), losses.dtype)
  return {
    'loss': Mean(losses, weight),
    'accuracy': Mean(tf.argmax(logits, -1, tf.int32) == labels, weight),
  }
