"""Methods of the batch-major Transformer, called with Lingvo's arguments.

Each function gets our method first. Shapes: B rows, T queries, S keys, N heads of size H.
"""

from collections.abc import Callable

import tensorflow as tf

from zoo.core import base_layer, errors
from zoo.core.graph import kernels, shapes
from zoo.core.nested_map import NestedMap
from zoo.core.transformer import masks
from zoo.core.transformer.attention import MultiHeadedAttention

_Extend = Callable[..., tuple[tf.Tensor, NestedMap]]


def _Mask(
  layer: MultiHeadedAttention,
  paddings: tf.Tensor | None,
  segment_mask: tf.Tensor | None,
  per_step_padding: tf.Tensor | None,
) -> tf.Tensor | None:
  if layer.params.packed_input and segment_mask is not None:
    return tf.convert_to_tensor(segment_mask)
  return masks.FromPaddings(paddings, per_step_padding)


def AttenProbs(
  ours: Callable[..., tf.Tensor],
  self: MultiHeadedAttention,
  theta: NestedMap,
  query: tf.Tensor,
  key: tf.Tensor,
  paddings: tf.Tensor | None,
  segment_mask: tf.Tensor | None,
  per_step_padding: tf.Tensor | None = None,
) -> tuple[tf.Tensor, None]:
  """Maps [B, T, N, H] queries and [B, S, N, H] keys to [B, N, T, S] probabilities, and None."""
  query, key = (tf.transpose(x, [0, 2, 1, 3]) for x in (query, key))
  logits, cap = kernels.Widen(self.AttenLogits(theta, query, key)), self.params.atten_logit_cap
  logits = cap * tf.tanh(logits / cap) if cap else logits
  mask = _Mask(self, paddings, segment_mask, per_step_padding)
  return self._CastToFPropDtype(ours(self, theta, masks.Apply(logits, mask))), None


def ExtendAttention(
  ours: _Extend,
  self: MultiHeadedAttention,
  theta: NestedMap,
  query_vec: tf.Tensor,
  cached_states: NestedMap,
  paddings: tf.Tensor | None,
  segment_mask: tf.Tensor | None,
  per_step_padding: tf.Tensor | None,
  time_step: tf.Tensor | int,
  use_short_seq_opt: bool = False,
) -> tuple[tf.Tensor, NestedMap]:
  """One [B, 1, D] step with Lingvo's [S, B, N, H] state, or the empty one from `InitStates`.

  As in Lingvo, the masks must hide the later positions, unless `use_short_seq_opt` is set.
  """
  new = self.ProjectSource(theta, query_vec, query_vec, time_step)
  given = [x for x in (paddings, per_step_padding, segment_mask) if x is not None]
  needed = tf.maximum(time_step + 1, tf.shape(given[0])[-1] if given else 0)
  state = NestedMap()
  for name, x in new.items():
    old, row = cached_states[name], tf.transpose(x, [2, 0, 1, 3])
    old = row[:0] if old.shape[2] == 0 else old
    old = tf.pad(old, [[0, tf.maximum(needed - tf.shape(old)[0], 0)], [0, 0], [0, 0], [0, 0]])
    state[name] = tf.tensor_scatter_nd_update(old, [[time_step]], row)
    if cached_states[name].shape[2] != 0:
      state[name].set_shape(cached_states[name].shape)
  source = state.Transform(lambda x: tf.transpose(x, [1, 2, 0, 3]))
  positions = tf.reshape(tf.cast(time_step, tf.int32), [1])
  mask = _Mask(self, paddings, segment_mask, per_step_padding)
  if use_short_seq_opt:
    later = masks.FuturePadding(positions, tf.range(shapes.GetShape(source.key)[2]))
    hidden = masks.FromPaddings(None, later[None])
    mask = hidden if mask is None else tf.minimum(tf.cast(mask, tf.float32), hidden)
  return self._Attend(theta, query_vec, positions, source, mask, None)[0], state


def _AsPaddings(
  layer: base_layer.BaseLayer,
  time_step: tf.Tensor | int,
  use_short_seq_opt: bool = False,
  per_step_padding: tf.Tensor | None = None,
  **others: tf.Tensor | bool | None,
) -> dict[str, tf.Tensor]:
  """Our arguments for those that follow Lingvo's `time_step`."""
  for name, value in others.items():
    if value is not None and value is not False:
      raise errors.NotSupportedError(
        f'{layer.path}.ExtendStep does not take {name}. See {errors.PORTING_PAGE}.'
      )
  return {} if per_step_padding is None else {'paddings': per_step_padding[:, 0, : time_step + 1]}


def ExtendAttentionLayer(
  ours: _Extend,
  self: base_layer.BaseLayer,
  theta: NestedMap,
  query_vec: tf.Tensor,
  cached_states: NestedMap,
  time_step: tf.Tensor | int,
  *args: tf.Tensor,
  **kwargs: tf.Tensor,
) -> tuple[tf.Tensor, NestedMap]:
  paddings = _AsPaddings(self, time_step, *args, **kwargs)
  return ours(self, theta, query_vec, cached_states, time_step, **paddings)


def ExtendStack(
  ours: _Extend,
  self: base_layer.BaseLayer,
  theta: NestedMap,
  query_vec: tf.Tensor,
  aux_vec: tf.Tensor | None,
  aux_paddings: tf.Tensor | None,
  cached_states: NestedMap,
  time_step: tf.Tensor | int,
  *args: tf.Tensor,
  **kwargs: tf.Tensor,
) -> tuple[tf.Tensor, NestedMap]:
  paddings = _AsPaddings(self, time_step, *args, **kwargs)
  return ours(self, theta, query_vec, aux_vec, aux_paddings, cached_states, time_step, **paddings)


def ExtendLayer(*args: tf.Tensor, **kwargs: tf.Tensor) -> tuple[tf.Tensor, None, NestedMap]:
  """Lingvo's layer returns three values, of which the second is None unless it is asked for."""
  outputs, state = ExtendStack(*args, **kwargs)
  return outputs, None, state
