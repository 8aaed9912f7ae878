"""Self-attention to a window of frames, which can stream if the window ends at the present."""

import abc
from typing import Self

import tensorflow as tf

from zoo.core import errors, hyperparams
from zoo.core.config import checks
from zoo.core.graph import structures
from zoo.core.nested_map import NestedMap
from zoo.core.transformer import attention, cache, masks, relative


class _WindowedAttention(attention.MultiHeadedAttention):
  """Each query sees its own run of frames, and some before and after that."""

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
    # Whole runs are kept, so that those of the cache start where those of the recording do.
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
    length, kept = tf.shape(query_vec)[1], state0.key.shape[2]
    whole = tf.debugging.assert_equal(
      length % self.chunk_size, 0, f'{self.path} streams {self.chunk_size} frames at a time.'
    )
    with tf.control_dependencies([] if whole is None else [whole]):
      steps = tf.range(length)
    new = self.ProjectSource(theta, key_vec, key_vec, state0.time_step)
    source = NestedMap({name: tf.concat([state0[name], new[name]], axis=2) for name in new})
    paddings = tf.concat([state0.paddings, tf.cast(key_paddings, tf.float32)], axis=1)
    query = tf.transpose(self._Query(theta, query_vec, state0.time_step + steps), [0, 2, 1, 3])
    mask = masks.FromPaddings(paddings, None)
    context, _ = self._Context(theta, query, kept + steps, source, mask, None)
    state = source.Transform(lambda x: tf.ensure_shape(x[:, :, length:], state0.key.shape))
    state.update(paddings=paddings[:, length:], time_step=state0.time_step + length)
    return self.post.FProp(theta.post, tf.transpose(context, [0, 2, 1, 3])), query_paddings, state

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
  """Self-attention to the frames around each query: in a decoder, a sliding window."""

  @property
  def chunk_size(self) -> int:
    return 1

  def ExtendStep(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    cached_states: NestedMap,
    time_step: tf.Tensor | int,
    paddings: tf.Tensor | None = None,
    logit_bias: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, NestedMap]:
    """Like `MultiHeadedAttention.ExtendStep`, but a growing cache keeps only the window."""
    if isinstance(cached_states.key, cache.Preallocated):
      return super().ExtendStep(theta, query_vec, cached_states, time_step, paddings, logit_bias)
    new = self.ProjectSource(theta, query_vec, query_vec, time_step)
    source = NestedMap({name: tf.concat([cached_states[name], new[name]], 2) for name in new})
    steps, keys = tf.range(tf.shape(query_vec)[1]), tf.range(tf.shape(source.key)[2])
    places = tf.shape(cached_states.key)[2] + steps  # Of the queries, among the keys.
    paddings, logit_bias = (
      None if x is None else x[..., -tf.size(keys) :] for x in (paddings, logit_bias)
    )
    mask = masks.FromPaddings(paddings, masks.FuturePadding(places, keys)[None])
    query = self._Query(theta, query_vec, tf.cast(time_step, tf.int32) + steps)
    query = tf.transpose(query, [0, 2, 1, 3])
    context, _ = self._Context(theta, query, places, source, mask, logit_bias)
    if window := self.params.left_context:
      first = tf.maximum(tf.size(keys) - (window - 1), 0)
      source = source.Transform(lambda x: x[:, :, first:])
    outputs = self.post.FProp(theta.post, tf.transpose(context, [0, 2, 1, 3]))
    return tf.ensure_shape(outputs, [*query_vec.shape[:2], None]), source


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
