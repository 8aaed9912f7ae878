"""Transformer-XL's attention (Dai et al., 2019), whose logits depend on the distance to a key."""

from typing import Self

import tensorflow as tf

from zoo.core import errors, hyperparams, layers
from zoo.core.config import checks
from zoo.core.graph import products, weights
from zoo.core.nested_map import NestedMap
from zoo.core.transformer import attention


class MultiHeadedAttentionXL(attention.MultiHeadedAttention):
  """Self-attention whose logit from i to j is (q_i + u) k_j + (q_i + v) W r_(i-j).

  `r` is a sinusoid of the distance, and `u`, `v` and `W` are learned.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'rel_pos_emb_dim',
      0,
      'The size of the sinusoidal embeddings of relative positions.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'skip_term_b',
      False,
      'Leaves the query out of the position term of the logits: term (b) of Transformer-XL.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    sinusoids = layers.PositionalEmbeddingLayer.Params().Set(embedding_dim=p.rel_pos_emb_dim)
    self.CreateChild('pos_emb', sinusoids)
    sizes = {'num_heads': p.num_heads, 'dim_per_head': self._head_dim}
    projection = p.proj_tpl.Copy().Set(input_dim=p.rel_pos_emb_dim, use_bias=False, **sizes)
    self.CreateChild('pos_proj', projection)
    for name in ('u', 'v'):
      zeros = weights.WeightInit.Constant(0.0)
      self.CreateVariable(name, weights.WeightParams(list(sizes.values()), zeros, p.dtype))

  def AttendToSource(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    source: NestedMap,
    paddings: tf.Tensor | None,
    time_step: tf.Tensor | int,
  ) -> tf.Tensor:
    """Raises `errors.NotSupportedError`, since this layer is for self-attention only."""
    raise errors.NotSupportedError(f'{self.path} is self-attention, so it cannot read a source.')

  def _Context(
    self,
    theta: NestedMap,
    query: tf.Tensor,
    positions: tf.Tensor,
    source: NestedMap,
    mask: tf.Tensor | None,
    logit_bias: tf.Tensor | None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    u, v = (self._CastToFPropDtype(theta[name])[None, :, None] for name in ('u', 'v'))
    asking = tf.zeros_like(query[:1]) + v if self.params.skip_term_b else query + v
    bias = self._DistanceLogits(theta, asking, positions[-1], tf.shape(source.key)[2])
    if logit_bias is not None:
      bias += tf.cast(logit_bias, bias.dtype)
    return super()._Context(theta, query + u, positions, source, mask, bias)

  def _DistanceLogits(
    self, theta: NestedMap, query: tf.Tensor, last: tf.Tensor, num_keys: tf.Tensor
  ) -> tf.Tensor:
    """[B, N, T, S] for [B, N, T, H] queries at consecutive positions, up to `last`."""
    batch, heads, length = tf.unstack(tf.shape(query)[:3])
    width = length + num_keys
    sinusoids = self.pos_emb.FPropWithPosition(theta.pos_emb, last - tf.range(width))
    table = tf.transpose(self.pos_proj.FProp(theta.pos_proj, sinusoids), [1, 0, 2])
    by_distance = products.MatMul(query, table[None], transpose_b=True)
    # Row i needs the columns from T - 1 - i on. Rows that are one shorter line those up.
    flat = tf.reshape(by_distance, [batch, heads, -1])[:, :, length - 1 : length * width - 1]
    return tf.reshape(flat, [batch, heads, length, width - 1])[..., :num_keys]
