"""Self-attention to a window of frames, which can stream if the window ends at the present."""

import abc
from typing import Self

import tensorflow as tf

from zoo.core import errors, hyperparams
from zoo.core.config import checks
from zoo.core.graph import structures
from zoo.core.nested_map import NestedMap
from zoo.core.transformer import attention, masks, relative


class _WindowedAttention(attention.MultiHeadedAttention):
  """Each query sees its own chunk of frames, and some before and after that."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'left_context',
      None,
      'One more than the number of earlier frames that a query, or its chunk, sees; None for all.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'right_context',
      None,
      'The number of later frames that a query, or its chunk, sees; None for all.',
      validator=checks.NON_NEGATIVE_INT,
    )
    return p.Set(right_context=0)

  @property
  @abc.abstractmethod
  def chunk_size(self) -> int:
    """The number of frames that share a window. Each step of a stream takes a multiple of it."""

  def zero_state(self, batch_size: tf.Tensor | int) -> NestedMap:
    """Returns the state before the first frame of a stream. Its size stays the same.

    Raises:
      errors.NotSupportedError: `left_context` is None, or `right_context` is not 0.
    """
    p = self.params
    if p.left_context is None or p.right_context != 0:
      raise errors.NotSupportedError(
        f'To stream, {self.path} needs a left_context, and a right_context of 0.'
      )
    # Whole chunks are kept, so that those of the cache start where those of the recording do.
    kept = -(-(p.left_context - 1) // self.chunk_size) * self.chunk_size
    empty = tf.zeros([batch_size, self._kv_heads, kept, self._head_dim], structures.FPropDtype(p))
    return NestedMap(
      key=empty, value=empty, paddings=tf.ones([batch_size, kept]), time_step=tf.constant(0)
    )

  def StreamStep(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    query_paddings: tf.Tensor,
    key_vec: tf.Tensor,
    key_paddings: tf.Tensor,
    state0: NestedMap,
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Attends from the next frames of a stream, with the results that `FProp` would give.

    Args:
      theta: The layer's weights.
      query_vec: The [B, T, D] queries. T is a multiple of `chunk_size`.
      query_paddings: Their [B, T] paddings.
      key_vec: The [B, T, D] keys and values of the same frames.
      key_paddings: Their [B, T] paddings.
      state0: The state from `zero_state`, or from the call before.

    Returns:
      The [B, T, D] outputs, `query_paddings`, and the next state.
    """
    start, length, kept = state0.time_step, tf.shape(query_vec)[1], state0.key.shape[2]
    whole = tf.debugging.assert_equal(
      length % self.chunk_size, 0, f'{self.path} streams {self.chunk_size} frames at a time.'
    )
    with tf.control_dependencies([] if whole is None else [whole]):
      steps = tf.range(length)
    new = self.ProjectSource(theta, key_vec, key_vec, start)
    source = NestedMap({name: tf.concat([state0[name], new[name]], axis=2) for name in new})
    paddings = tf.concat([state0.paddings, tf.cast(key_paddings, tf.float32)], axis=1)
    mask = masks.FromPaddings(paddings, None)
    outputs, _ = self._Attend(theta, query_vec, start + steps, source, mask, None, start - kept)
    state = source.Transform(lambda x: tf.ensure_shape(x[:, :, length:], state0.key.shape))
    state.update(paddings=paddings[:, length:], time_step=start + length)
    return outputs, query_paddings, state

  def _Context(
    self,
    theta: NestedMap,
    query: tf.Tensor,
    positions: tf.Tensor,
    source: NestedMap,
    mask: tf.Tensor | None,
    logit_bias: tf.Tensor | None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    p = self.params
    starts = positions // self.chunk_size * self.chunk_size
    offsets = tf.range(tf.shape(source.key)[2])[None] - starts[:, None]
    outside = tf.zeros_like(offsets, tf.bool)
    if p.left_context is not None:
      outside |= offsets <= -p.left_context
    if p.right_context is not None:
      outside |= offsets >= self.chunk_size + p.right_context
    window = masks.FromPaddings(None, outside[None])
    return super()._Context(theta, query, positions, source, _Within(window, mask), logit_bias)


def _Within(window: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
  """Both additive masks. A padded query that they leave no key keeps those of its window."""
  if mask is None:
    return window
  both = tf.minimum(tf.cast(mask, tf.float32), window)
  return tf.where(tf.reduce_max(both, axis=-1, keepdims=True) < 0, window, both)


class LocalSelfAttention(_WindowedAttention):
  """Self-attention to the frames around each query: in a decoder, a sliding window.

  A growing key-value cache keeps only that window.
  """

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if self.params.left_context is not None:
      self._cache_limit = self.params.left_context - 1

  @property
  def chunk_size(self) -> int:
    return 1


class ChunkwiseSelfAttention(_WindowedAttention):
  """Self-attention to all frames of a query's chunk, and to those around that chunk."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(left_context=1)
    p.Define('chunk_size', 1, 'The number of frames in a chunk.', validator=checks.POSITIVE_INT)
    return p

  @property
  def chunk_size(self) -> int:
    return self.params.chunk_size


class LocalSelfAttentionXL(LocalSelfAttention, relative.MultiHeadedAttentionXL):
  """Local attention with Transformer-XL's relative positions."""


class ChunkwiseSelfAttentionXL(ChunkwiseSelfAttention, relative.MultiHeadedAttentionXL):
  """Chunkwise attention with Transformer-XL's relative positions."""
