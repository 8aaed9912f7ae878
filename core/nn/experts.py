"""A sparse mixture of experts (Shazeer et al., 2017; Fedus et al., 2022).

Shapes: N tokens, D features, E experts, K experts for each token.
"""

from typing import Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams, tshape
from zoo.core.config import checks
from zoo.core.graph import kernels, shapes, weights
from zoo.core.nested_map import NestedMap
from zoo.core.nn import projection, reports


class MixtureOfExperts(base_layer.BaseLayer):
  """Sends each token to the `top_k` experts that a router scores highest, and mixes their outputs.

  No token is dropped, so none depends on the rest of its batch. Padding goes to no expert.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'input_dim', 0, 'The size of the inputs and the outputs, D.', validator=checks.POSITIVE_INT
    )
    p.Define('num_experts', 8, 'The number of experts, E.', validator=checks.POSITIVE_INT)
    p.Define(
      'top_k',
      2,
      'The number of experts that each token is sent to, K.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'normalize_gates',
      None,
      "Scales the chosen experts' probabilities to sum to 1. None means yes, unless top_k is 1: "
      'the router would then learn nothing from the task.',
      validator=checks.OneOf((True, False)),
    )
    p.Define(
      'balance_loss_weight',
      0.01,
      'The weight of the load-balancing loss, which is 1 when tokens are spread evenly over the '
      'experts.',
      validator=checks.NON_NEGATIVE,
    )
    p.Define(
      'expert_tpl',
      projection.FeedForwardNet.Params(),
      'The template of each expert, which maps size D to size D.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if p.top_k > p.num_experts:
      raise errors.BadValueError(
        f'{self.path}: top_k ({p.top_k}) cannot exceed num_experts ({p.num_experts}).'
      )
    router = weights.WeightParams([p.input_dim, p.num_experts], p.params_init, p.dtype)
    self.CreateVariable('router', router)
    expert = p.expert_tpl.Copy().Set(input_dim=p.input_dim)
    self.CreateChildren(
      'experts', [expert.Copy().Set(name=f'expert_{i}') for i in range(p.num_experts)]
    )

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> tf.Tensor:
    """Runs each token through its experts.

    It reports the auxiliary loss `balance_loss`, and `load_<i>`, each expert's share of the tokens.

    Args:
      theta: The layer's weights.
      inputs: [..., D] vectors.
      paddings: [..., 1], or None.

    Returns:
      The [..., D] outputs, which are 0 at padded positions.

    Raises:
      errors.NotSupportedError: It is being compiled by XLA.
    """
    p = self.params
    if tf.__internal__.get_enclosing_xla_context():
      raise errors.NotSupportedError(
        f'{self.path} gives each expert a varying number of tokens, which XLA cannot compile. Turn '
        'train.xla off.'
      )
    tokens = tf.reshape(self._CastToFPropDtype(inputs), [-1, p.input_dim])
    count = tf.shape(tokens)[0]
    real = tf.range(count)
    if paddings is not None:
      padded = tf.broadcast_to(paddings, tf.shape(inputs[..., :1]))
      real = tf.boolean_mask(real, tf.reshape(padded, [-1]) == 0)
    probs = tf.nn.softmax(tf.matmul(kernels.Widen(tokens), kernels.Widen(theta.router)))
    probs = kernels.Lookup(probs, real)
    gates, chosen = tf.math.top_k(probs, p.top_k)
    if p.top_k > 1 if p.normalize_gates is None else p.normalize_gates:
      gates /= tf.reduce_sum(gates, axis=-1, keepdims=True)

    # Sorting the N * K choices by expert gives each expert one run of rows.
    chosen = tf.reshape(chosen, [-1])
    order = tf.argsort(chosen, stable=True)
    loads = tf.math.unsorted_segment_sum(tf.ones_like(chosen), chosen, p.num_experts)
    owners = tf.gather(real, order // p.top_k)
    runs = tf.split(kernels.Lookup(tokens, owners), loads, num=p.num_experts)
    outputs = [
      expert.FProp(own, tf.ensure_shape(run, [None, p.input_dim]))
      for expert, own, run in zip(self.experts, theta.experts, runs, strict=True)
    ]
    gates = kernels.Lookup(tf.reshape(gates, [-1, 1]), order)
    mixed = tf.math.unsorted_segment_sum(
      kernels.Widen(tf.concat(outputs, 0)) * gates, owners, count
    )
    self._Report(probs, loads)
    return self._CastToFPropDtype(tf.reshape(mixed, shapes.GetShape(inputs)))

  def _Report(self, probs: tf.Tensor, loads: tf.Tensor) -> None:
    """From the real tokens' [N, E] probabilities, and the [E] counts of their choices."""
    p = self.params
    count = tf.maximum(tf.cast(tf.shape(probs)[0], probs.dtype), 1)
    shares = tf.cast(loads, probs.dtype) / (count * p.top_k)
    for i, share in enumerate(tf.unstack(shares, p.num_experts)):
      reports.AddSummary(f'load_{i}', share)
    if p.balance_loss_weight:
      imbalance = p.num_experts * tf.reduce_sum(shares * probs) / count
      reports.AddAuxLoss(p.balance_loss_weight * imbalance, 'balance_loss')

  @classmethod
  def FPropMeta(
    cls, p: hyperparams.Params, inputs: tshape.Shape, paddings: tshape.Shape | None = None
  ) -> NestedMap:
    expert = base_layer.Outline(p).experts[0]
    flops = p.top_k * expert.FPropMeta(expert.params, inputs).flops
    return NestedMap(flops=flops + 2 * inputs.size * p.num_experts, out_shapes=(inputs,))
