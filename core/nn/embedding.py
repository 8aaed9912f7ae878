"""Token embeddings."""

from typing import Self

import tensorflow as tf

from zoo.core import base_layer, hyperparams, tshape
from zoo.core.config import checks
from zoo.core.graph import kernels, shapes, weights
from zoo.core.nested_map import NestedMap


def CheckedIds(ids: shapes.TensorLike, size: int) -> tf.Tensor:
  """Returns integer `ids`, having checked that they index a table of `size` rows."""
  ids = tf.cast(ids, tf.int32)
  report = [f'Expected ids in [0, {size}) for an embedding table of that size, but got', ids]
  # int32 ops run on the host, where the assertion is. Combining bools would go through a GPU.
  is_known = tf.reduce_min(tf.minimum(ids, size - 1 - ids)) >= 0
  return shapes.with_dependencies([shapes.Assert(is_known, report)], ids)


class SimpleEmbeddingLayer(base_layer.BaseLayer):
  """A table with one vector for each id."""

  _HAS_NOISY_WEIGHTS = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('vocab_size', 0, 'The number of ids, V.', validator=checks.POSITIVE_INT)
    p.Define('embedding_dim', 0, 'The size of each embedding, D.', validator=checks.POSITIVE_INT)
    p.Define(
      'scale_sqrt_depth', False, 'Multiplies the embeddings by the square root of embedding_dim.'
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    shape = [p.vocab_size, p.embedding_dim]
    self.CreateVariable('wm', weights.WeightParams(shape, p.params_init, p.dtype))

  def EmbLookup(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor:
    """Maps [...] integer ids to their [..., D] embeddings.

    Raises:
      tf.errors.InvalidArgumentError: An id is not in the range [0, vocab_size).
    """
    p = self.params
    vectors = kernels.Lookup(theta.wm, CheckedIds(ids, p.vocab_size))
    return vectors * p.embedding_dim**0.5 if p.scale_sqrt_depth else vectors

  def EmbLookupDefaultTheta(self, ids: tf.Tensor) -> tf.Tensor:
    """Calls `EmbLookup` with the layer's own weights."""
    return self.EmbLookup(self.theta, ids)

  def FProp(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor:
    """Maps [...] integer ids to their [..., D] embeddings, as `EmbLookup` does."""
    return self.EmbLookup(theta, ids)

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, ids: tshape.Shape) -> NestedMap:
    outputs = tshape.Shape([*ids, p.embedding_dim])
    return NestedMap(flops=outputs.size if p.scale_sqrt_depth else 0, out_shapes=(outputs,))
