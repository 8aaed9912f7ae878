"""BERT's encoder."""

from typing import Self

import tensorflow as tf

from zoo.core import hyperparams, layers, nn
from zoo.core.config import checks
from zoo.core.nested_map import NestedMap
from zoo.core.transformer.trunk import TransformerTrunk


class BertEncoder(nn.Encoder):
  """Token and segment embeddings, a post-norm Transformer with learned positions, and a pooler."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('vocab_size', 0, 'The number of token ids, V.', validator=checks.POSITIVE_INT)
    p.Define(
      'num_segments',
      2,
      'The number of segment (token type) embeddings; 0 for none.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define(
      'trunk', _PostNormTrunk(), 'The params of the Transformer, with its position embeddings.'
    )
    p.Define(
      'pooler_tpl',
      layers.FCLayer.Params().Set(activation='TANH'),
      "The template of the pooler, which maps the first token's vector to the text's; None for no "
      'pooler.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    table = layers.SimpleEmbeddingLayer.Params().Set(embedding_dim=self.dim)
    self.CreateChild('token_emb', table.Copy().Set(vocab_size=p.vocab_size))
    if p.num_segments:
      self.CreateChild('segment_emb', table.Copy().Set(vocab_size=p.num_segments))
    self.CreateChild('trunk', p.trunk)
    if p.pooler_tpl is not None:
      self.CreateChild('pooler', p.pooler_tpl.Copy().Set(input_dim=self.dim, output_dim=self.dim))

  @property
  def dim(self) -> int:
    return self.params.trunk.stack.mdl_dim

  def OutputDim(self) -> int:
    return self.dim

  def Encode(self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor) -> nn.Encoded:
    """Encodes [B, T] ids."""
    return nn.Encoded(self.FProp(theta, inputs, paddings).hidden, paddings)

  def FProp(
    self,
    theta: NestedMap,
    ids: tf.Tensor,
    paddings: tf.Tensor,
    segment_ids: tf.Tensor | None = None,
  ) -> NestedMap:
    """Maps [B, T] inputs to [B, T, D] `hidden` and, if there is a pooler, [B, D] `pooled`.

    `segment_ids` tell the second text of a pair from the first. A model with fewer than two
    segments has no use for them.
    """
    p = self.params
    inputs = self.token_emb.EmbLookup(theta.token_emb, ids)
    if p.num_segments:
      if segment_ids is None or p.num_segments == 1:
        segment_ids = tf.zeros_like(ids)
      inputs += self.segment_emb.EmbLookup(theta.segment_emb, segment_ids)
    outputs = NestedMap(hidden=self.trunk.FProp(theta.trunk, inputs, paddings).hidden)
    if p.pooler_tpl is not None:
      outputs.pooled = self.pooler.FProp(theta.pooler, outputs.hidden[:, 0])
    return outputs


def _PostNormTrunk() -> hyperparams.Params:
  norm = layers.LayerNorm.Params().Set(direct_scale=True, epsilon=1e-12)
  p = TransformerTrunk.Params().Set(
    position_tpl=layers.LearnedPositionalEmbeddingLayer.Params().Set(max_positions=512),
    input_norm_tpl=norm,
  )
  p.stack.dropout_prob = None  # BERT drops nothing inside its feed-forward layers.
  layer = p.stack.transformer_layer_params_tpl
  layer.tr_fflayer_tpl.Set(activation='GELU', pre_layer_norm=False, ln_tpl=norm.Copy())
  layer.tr_atten_tpl.Set(pre_layer_norm=False, ln_tpl=norm.Copy())
  layer.tr_atten_tpl.atten_tpl.Set(enable_per_dim_scale=False).proj_tpl.init_as_matrix = True
  return p
