"""Cross-attention over several sources."""

from typing import Self

import tensorflow as tf

from zoo.core import base_layer, hyperparams
from zoo.core.config import checks
from zoo.core.nested_map import NestedMap
from zoo.core.transformer import sublayers


class MultiSourceAttentionLayer(base_layer.BaseLayer):
  """Attends to each source in turn. It goes in a decoder layer's `tr_atten_tpl`.

  Where `TransformerAttentionLayer` takes a source and its paddings, this takes a list of each.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_sources', 0, 'The number of sources.', validator=checks.POSITIVE_INT)
    p.Define(
      'source_atten_tpl',
      sublayers.TransformerAttentionLayer.Params(),
      'The template of the attention to each source.',
    )
    p.Define('input_dim', 0, 'The model dimension, D.', validator=checks.POSITIVE_INT)
    p.Define('num_heads', 8, 'The number of attention heads, N.', validator=checks.POSITIVE_INT)
    p.Define(
      'atten_dropout_prob',
      0.0,
      'The dropout rate of the attention probabilities.',
      validator=checks.BELOW_ONE,
    )
    p.Define(
      'residual_dropout_prob',
      0.0,
      "The dropout rate of each attention's output, before the residual sum.",
      validator=checks.BELOW_ONE,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    shared = ('input_dim', 'num_heads', 'atten_dropout_prob', 'residual_dropout_prob')
    each = hyperparams.CopyFieldsSubsetTo(p, p.source_atten_tpl.Copy(), shared)
    self.CreateChildren('sources', [each] * p.num_sources)

  def FProp(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    source_vecs: list[tf.Tensor],
    paddings: list[tf.Tensor],
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Attends to each source in turn.

    Args:
      theta: The layer's weights.
      query_vec: The [B, T, D] inputs.
      source_vecs: The [B, S, D] vectors of each source. Each has its own length S.
      paddings: The [B, S] paddings of each source.

    Returns:
      The [B, T, D] outputs, and all the [B, N, T, S] probabilities, joined along the last axis.
      Those are None if the attention has a `query_block_size`.
    """
    all_probs = []
    for layer, weight, *source in zip(
      self.sources, theta.sources, source_vecs, paddings, strict=True
    ):
      query_vec, probs = layer.FProp(weight, query_vec, *source)
      all_probs.append(probs)
    return query_vec, None if all_probs[0] is None else tf.concat(all_probs, axis=-1)

  def ProjectSource(self, theta: NestedMap, source_vecs: list[tf.Tensor]) -> list[NestedMap]:
    """Projects the keys and values of each [B, S, D] source once, for `AttendToSource`."""
    each = zip(self.sources, theta.sources, source_vecs, strict=True)
    return [layer.ProjectSource(weight, vectors) for layer, weight, vectors in each]

  def AttendToSource(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    source: list[NestedMap],
    paddings: list[tf.Tensor],
    time_step: tf.Tensor | int,
  ) -> tf.Tensor:
    """Does `TransformerAttentionLayer.AttendToSource` with each projected source in turn."""
    for layer, weight, *each in zip(self.sources, theta.sources, source, paddings, strict=True):
      query_vec = layer.AttendToSource(weight, query_vec, *each, time_step)
    return query_vec
