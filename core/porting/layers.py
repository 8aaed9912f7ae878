"""Further names of Lingvo's `layers`."""

from collections.abc import Sequence
from typing import Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams, layers, tshape
from zoo.core.config import checks
from zoo.core.graph import kernels, structures, weights
from zoo.core.nested_map import NestedMap
from zoo.core.nn import embedding, reports
from zoo.core.porting.norm_tracker import GradNormTracker

__all__ = [
  'ConvLayer',
  'DeterministicDropoutLayer',
  'EmbeddingLayer',
  'GradNormTracker',
  'HighwaySkipLayer',
  'IdentityLayer',
  'StackingOverTime',
  'UniformLabelSmoother',
  'WeightedSumLayer',
]
_SHARD_ELEMENTS = 1 << 18

ConvLayer = layers.Conv2DLayer


class DeterministicDropoutLayer(layers.DropoutLayer):
  """`DropoutLayer`, which is deterministic here too."""


class IdentityLayer(base_layer.BaseLayer):
  """Returns its inputs."""

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, *args: tf.Tensor) -> tf.Tensor:
    """Returns `inputs`, a tensor or a structure of them, and ignores any further arguments."""
    return tf.nest.map_structure(tf.identity, inputs)

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, inputs: tshape.Shape, *_: tshape.Shape) -> NestedMap:
    return NestedMap(flops=0, out_shapes=(inputs,))


class EmbeddingLayer(base_layer.BaseLayer):
  """An embedding table whose rows are dealt in turn to several shards, the list `theta.wm`."""

  _HAS_NOISY_WEIGHTS = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('vocab_size', 0, 'The number of ids, V.', validator=checks.POSITIVE_INT)
    p.Define('embedding_dim', 0, 'The size of each embedding, D.', validator=checks.POSITIVE_INT)
    p.Define(
      'max_num_shards',
      0,
      'The most shards. There are fewer if the table has less than 1 MB for each.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'scale_sqrt_depth', False, 'Multiplies the embeddings by the square root of embedding_dim.'
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self._shards = min(p.max_num_shards, -(-p.vocab_size * p.embedding_dim // _SHARD_ELEMENTS))
    shape = [-(-p.vocab_size // self._shards), p.embedding_dim]
    for i in range(self._shards):
      self.CreateVariable(f'var_{i}', weights.WeightParams(shape, p.params_init, p.dtype))

  @property
  def vars(self) -> NestedMap:
    return self._Listed(super().vars)

  @property
  def theta(self) -> NestedMap:
    return self._Listed(super().theta)

  def EmbLookup(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor:
    """Maps [...] integer ids to their [..., D] embeddings."""
    p = self.params
    vectors = tf.compat.v1.nn.embedding_lookup(theta.wm, embedding.CheckedIds(ids, p.vocab_size))
    return vectors * p.embedding_dim**0.5 if p.scale_sqrt_depth else vectors

  def EmbLookupDefaultTheta(self, ids: tf.Tensor) -> tf.Tensor:
    """Calls `EmbLookup` with the layer's own weights."""
    return self.EmbLookup(self.theta, ids)

  def FProp(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor:
    """Maps [...] integer ids to their [..., D] embeddings, as `EmbLookup` does."""
    return self.EmbLookup(theta, ids)

  def _Listed(self, by_name: NestedMap) -> NestedMap:
    shards = [by_name.pop(f'var_{i}') for i in range(self._shards)]
    return NestedMap(by_name, wm=shards)


class UniformLabelSmoother(base_layer.BaseLayer):
  """Makes targets that give a share of the label's probability evenly to the other classes."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_classes', 0, 'The number of classes, V.', validator=checks.POSITIVE_INT)
    p.Define(
      'uncertainty',
      0.1,
      "The share of the label's probability that goes evenly to the other classes.",
      validator=checks.BELOW_ONE,
    )
    p.Define(
      'uncertainty_larger',
      0.1,
      'The share to use in place of uncertainty where the target id is '
      'token_id_uncertainty_larger.',
      validator=checks.BELOW_ONE,
    )
    p.Define(
      'token_id_uncertainty_larger',
      None,
      'The id of the token after which uncertainty_larger applies; None for no such token.',
    )
    return p

  def FProp(
    self,
    theta: NestedMap,
    target_paddings: tf.Tensor,
    target_labels: tf.Tensor,
    target_ids: tf.Tensor | None,
  ) -> tf.Tensor:
    """Makes the smoothed target distribution.

    Args:
      theta: Unused, since the layer has no weights.
      target_paddings: Unused.
      target_labels: The [B, T] labels.
      target_ids: The decoder's [B, T] input ids, which only `token_id_uncertainty_larger` needs.

    Returns:
      The [B, T, V] probabilities.
    """
    p = self.params

    def Smoothed(share: float) -> tf.Tensor:
      others = share / (p.num_classes - 1)
      return tf.one_hot(target_labels, p.num_classes, 1 - share, others, dtype=p.dtype)

    probs = Smoothed(p.uncertainty)
    if p.token_id_uncertainty_larger is not None:
      is_special = tf.equal(target_ids, p.token_id_uncertainty_larger)[..., None]
      probs = tf.where(is_special, Smoothed(p.uncertainty_larger), probs)
    return self._CastToFPropDtype(probs)


class WeightedSumLayer(base_layer.BaseLayer):
  """Sums tensors of one shape by learned weights."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_sources', 0, 'The number of tensors to sum.', validator=checks.POSITIVE_INT)
    p.Define(
      'weighted_merger_dropout_prob',
      0.1,
      'The dropout rate of the weights of the sum.',
      validator=checks.BELOW_ONE,
    )
    p.Define('weighted_merger_softmax', True, 'Normalizes the weights of the sum by a softmax.')
    p.Define(
      'global_weight_scale', 1.0, 'A factor on the learned weights, before the softmax.', fixed=True
    )
    p.Define('minimal_prob', 0.0, 'The least that a weight can be after the softmax.', fixed=True)
    p.Define('add_weight_summaries', False, 'Logs each weight of the sum.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    zeros = weights.WeightInit.Constant(0.0)
    self.CreateVariable('sum_weight', weights.WeightParams([p.num_sources], zeros, p.dtype))
    dropout = layers.DropoutLayer.Params().Set(keep_prob=1 - p.weighted_merger_dropout_prob)
    self.CreateChild('weighted_merger_dropout', dropout)

  def FProp(self, theta: NestedMap, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
    """Returns the weighted sum of `inputs`, a list of `num_sources` tensors of one shape."""
    p = self.params
    if len(inputs) != p.num_sources:
      raise errors.BadValueError(f'{self.path} got {len(inputs)} of {p.num_sources} sources.')
    if p.num_sources == 1:
      return inputs[0]
    shares = theta.sum_weight * p.global_weight_scale + 1 / p.num_sources
    shares = self.weighted_merger_dropout.FProp(theta.weighted_merger_dropout, shares)
    if p.weighted_merger_softmax:
      shares = tf.nn.softmax(shares) * (1 - p.minimal_prob * p.num_sources) + p.minimal_prob
    if p.add_weight_summaries:
      for i in range(p.num_sources):
        reports.AddSummary(f'weight_{i}', shares[i])
    return tf.add_n([kernels.Scale(x, shares[i]) for i, x in enumerate(inputs)])


class HighwaySkipLayer(base_layer.BaseLayer):
  """Mixes an input with its transformation through learned gates (Srivastava et al., 2015)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'The size of the inputs, D.', validator=checks.POSITIVE_INT)
    p.Define('batch_norm', False, 'Applies batch norm in the gates.')
    p.Define(
      'carry_bias_init',
      1.0,
      'The initial bias of the carry gate. The transform gate starts with its negative.',
    )
    p.Define(
      'couple_carry_transform_gates', False, 'Makes the transform gate 1 minus the carry gate.'
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    gate = layers.ProjectionLayer.Params().Set(
      input_dim=p.input_dim,
      output_dim=p.input_dim,
      activation='SIGMOID',
      batch_norm=p.batch_norm,
      has_bias=True,
    )
    self.CreateChild(
      'carry_gate', gate.Copy().Set(name=f'{p.name}_carry_gate', bias_init=p.carry_bias_init)
    )
    if not p.couple_carry_transform_gates:
      gate.Set(name=f'{p.name}_transform_gate', bias_init=-p.carry_bias_init)
      self.CreateChild('transform_gate', gate)

  def FProp(
    self,
    theta: NestedMap,
    x: tf.Tensor,
    transformed_x: tf.Tensor,
    paddings: tf.Tensor | None = None,
  ) -> tf.Tensor:
    """Mixes [..., D] `x` and `transformed_x` by gates that read `x`. `paddings` is [..., 1]."""
    carry = self.carry_gate.FProp(theta.carry_gate, x, paddings)
    if self.params.couple_carry_transform_gates:
      return x * carry + transformed_x * (1 - carry)
    return x * carry + transformed_x * self.transform_gate.FProp(theta.transform_gate, x, paddings)


class StackingOverTime(base_layer.BaseLayer):
  """Concatenates each frame with its neighbours, and keeps every so many frames."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'left_context',
      0,
      'The number of earlier frames to stack with each frame.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define(
      'right_context',
      0,
      'The number of later frames to stack with each frame.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define('stride', 1, 'Keeps one stacked frame in this many.', validator=checks.POSITIVE_INT)
    return p

  @classmethod
  def WindowSize(cls, p: hyperparams.Params) -> int:
    """Returns the number of frames that a layer with the params `p` stacks."""
    return p.left_context + 1 + p.right_context

  @property
  def window_size(self) -> int:
    """The number of frames that are stacked, W."""
    return self.WindowSize(self.params)

  def FProp(
    self, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Stacks frames. As in Lingvo, it takes no theta.

    Args:
      inputs: The [B, T, D] frames.
      paddings: Their [B, T, 1] paddings, or None.

    Returns:
      The [B, ceil(T / stride), W * D] outputs, and their paddings, whose last axis is 1.
    """
    if paddings is None:
      paddings = tf.zeros_like(inputs[..., :1], structures.FPropDtype(self.params))
    stacked_paddings = tf.reduce_min(self._Stacked(paddings, 1), axis=2, keepdims=True)
    return self._Stacked(inputs, 0), stacked_paddings

  def _Stacked(self, x: tf.Tensor, outside: int) -> tf.Tensor:
    p, length = self.params, tf.shape(x)[1]
    x = tf.pad(x, [[0, 0], [p.left_context, p.right_context], [0, 0]], constant_values=outside)
    return tf.concat([x[:, i : i + length : p.stride] for i in range(self.window_size)], axis=2)
