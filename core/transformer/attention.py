"""Multi-headed dot-product attention."""

import math
from typing import Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams, layers, tshape
from zoo.core.config import checks
from zoo.core.graph import kernels, loops, products, recompute, shapes, structures
from zoo.core.nested_map import NestedMap
from zoo.core.system import lingvo_names
from zoo.core.transformer import cache, heads, masks

_PROJECTIONS = ('query', 'key', 'value', 'post', 'query_norm', 'key_norm')


class MultiHeadedAttention(base_layer.BaseLayer):
  """Dot-product attention with N query heads, and as many or fewer key and value heads.

  Training and step-by-step decoding share one body, so a variant that overrides `AttenLogits` or
  `AttenProbs` does both.

  Shapes: B rows, T queries, S keys, D features, N heads, H features in a head.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'input_dim',
      0,
      "The size of the inputs, D, or a dict of sizes for 'query', 'key' and 'value'.",
    )
    p.Define(
      'hidden_dim',
      0,
      'The size of all heads together. It is split among them, unless dim_per_head is set.',
      validator=checks.POSITIVE_INT,
    )
    p.Define('num_heads', 1, 'The number of query heads, N.', validator=checks.POSITIVE_INT)
    p.Define(
      'num_kv_heads',
      None,
      'The number of key and value heads, for grouped-query attention; None for num_heads.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'dim_per_head',
      None,
      'The size of each head, H; None for hidden_dim / num_heads.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'output_dim',
      None,
      'The size of the outputs; None for that of the queries.',
      validator=checks.POSITIVE_INT,
    )
    p.Define('use_bias', True, 'Adds biases to the query, key, value and output projections.')
    p.Define(
      'use_key_bias',
      True,
      "Whether the key projection has a bias, if use_bias is set. Whisper's has none.",
    )
    p.Define(
      'use_output_bias',
      True,
      "Whether the output projection has a bias, if use_bias is set. Qwen2's has none.",
    )
    p.Define('enable_query_scale', True, 'Scales the queries before their product with the keys.')
    p.Define(
      'query_scale',
      None,
      'The factor on the queries, unless enable_per_dim_scale learns it; None for (hidden_dim / '
      'num_heads) ** -0.5.',
      validator=checks.POSITIVE,
      fixed=True,
    )
    p.Define(
      'enable_per_dim_scale',
      True,
      'Learns the factor on the queries, one for each feature of a head.',
    )
    p.Define(
      'atten_dropout_prob',
      0.0,
      'The dropout rate of the attention probabilities.',
      validator=checks.BELOW_ONE,
    )
    p.Define(
      'atten_logit_cap',
      0.0,
      'Caps the attention logits softly, as cap * tanh(x / cap); 0 for no cap.',
      validator=checks.NON_NEGATIVE,
      fixed=True,
    )
    p.Define(
      'packed_input',
      False,
      'Whether rows hold several sequences. A segment_mask then replaces all paddings.',
    )
    p.Define(
      'low_precision_softmax', False, 'Takes the softmax in fprop_dtype rather than float32.'
    )
    p.Define(
      'query_block_size',
      None,
      'Saves memory by attending from this many queries at a time. FProp then returns no '
      'probabilities.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'proj_tpl',
      heads.MultiHeadedProjectionLayer.Params(),
      'The template of the query, key, value and output projections.',
    )
    p.Define(
      'dropout_tpl',
      layers.DropoutLayer.Params(),
      'The template of the dropout on the attention probabilities.',
    )
    p.Define(
      'qk_norm_tpl',
      None,
      'The template of a norm of each query and key head, before any rotation; None for none.',
    )
    p.Define(
      'rope_tpl',
      None,
      'The template of rotary position embeddings (RoPE) for queries and keys; None for none.',
    )
    p.Define(
      'logit_bias_tpl',
      None,
      'The template of a position bias on the logits, such as RelativePositionBias; None for none.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self._cache_limit: int | None = None  # The most positions that a growing cache keeps.
    self._kv_heads = p.num_kv_heads or p.num_heads
    self._head_dim = p.dim_per_head or p.hidden_dim // p.num_heads
    if not p.dim_per_head and p.hidden_dim % p.num_heads:
      raise errors.BadValueError(
        f'{self.path}: the number of heads ({p.num_heads}) must divide the size ({p.hidden_dim}).'
      )
    if p.num_heads % self._kv_heads:
      raise errors.BadValueError(
        f'{self.path}: num_kv_heads ({self._kv_heads}) must divide num_heads ({p.num_heads}).'
      )
    dims = p.input_dim
    if not isinstance(dims, dict):
      dims = dict.fromkeys(('query', 'key', 'value'), dims)
    proj = p.proj_tpl.Copy().Set(dim_per_head=self._head_dim, use_bias=p.use_bias)
    for name, count in (('query', p.num_heads), ('key', self._kv_heads), ('value', self._kv_heads)):
      own = proj.Copy().Set(input_dim=dims[name], num_heads=count)
      own.use_bias = p.use_bias and (name != 'key' or p.use_key_bias)
      self.CreateChild(name, own)
    proj.Set(input_dim=p.output_dim or dims['query'], num_heads=p.num_heads)
    proj.Set(is_output_projection=True, use_bias=p.use_bias and p.use_output_bias)
    self.CreateChild('post', proj)
    if p.qk_norm_tpl is not None:
      for name in ('query_norm', 'key_norm'):
        self.CreateChild(name, p.qk_norm_tpl.Copy().Set(input_dim=self._head_dim))
    if p.enable_query_scale and p.enable_per_dim_scale:
      self.CreateChild('per_dim_scale', heads.PerDimScaleLayer.Params().Set(dim=self._head_dim))
    self.CreateChild('atten_dropout', p.dropout_tpl.Copy().Set(keep_prob=1 - p.atten_dropout_prob))
    if p.rope_tpl is not None:
      self.CreateChild('rope', p.rope_tpl.Copy().Set(embedding_dim=self._head_dim))
    if p.logit_bias_tpl is not None:
      self.CreateChild('logit_bias', p.logit_bias_tpl.Copy().Set(num_heads=p.num_heads))

  def FProp(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    key_vec: tf.Tensor,
    value_vec: tf.Tensor,
    paddings: tf.Tensor | None,
    segment_mask: tf.Tensor | None = None,
    per_step_padding: tf.Tensor | None = None,
    logit_bias: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Attends from every query to the keys.

    Args:
      theta: The layer's weights.
      query_vec: The [B, T, D] queries.
      key_vec: The [B, S, D] keys.
      value_vec: The [B, S, D] values.
      paddings: [B, S], with 1 at the keys to hide; or None.
      segment_mask: An additive [B, 1, T, S] mask. With `packed_input` it replaces both kinds of
        paddings, and otherwise it is ignored.
      per_step_padding: [B, T, S], with 1 at the keys to hide from each query.
      logit_bias: A [1, N, T, S] bias to add to the logits.

    Returns:
      The [B, T, D] outputs, and the [B, N, T, S] probabilities or, with `query_block_size`, None.
    """
    if self.params.packed_input and segment_mask is not None:
      mask = tf.convert_to_tensor(segment_mask)
    else:
      mask = masks.FromPaddings(paddings, per_step_padding)
    source = self.ProjectSource(theta, key_vec, value_vec)
    if self.params.query_block_size:
      return self._AttendInBlocks(theta, query_vec, source, mask, logit_bias), None
    return self._Attend(theta, query_vec, _Positions(query_vec), source, mask, logit_bias)

  def ProjectSource(
    self, theta: NestedMap, key_vec: tf.Tensor, value_vec: tf.Tensor, time_step: tf.Tensor | int = 0
  ) -> NestedMap:
    """Projects [B, S, D] keys and values, the first of which is at the position `time_step`.

    Returns:
      A map of `key` and `value`, each [B, num_kv_heads, S, H].
    """
    key = self.key.FProp(theta.key, key_vec)
    if self.params.qk_norm_tpl is not None:
      key = self.key_norm.FProp(theta.key_norm, key)
    if self.params.rope_tpl is not None:
      key = self.rope.FProp(theta.rope, key, _Positions(key_vec, time_step)[None])
    source = NestedMap(key=key, value=self.value.FProp(theta.value, value_vec))
    return self._CastToFPropDtype(source).Transform(_SwapTimeAndHeads)

  def AttendToSource(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    source: NestedMap,
    paddings: tf.Tensor | None,
    time_step: tf.Tensor | int,
  ) -> tf.Tensor:
    """Attends to a projected source, which the K hypotheses of each row share without copies.

    Args:
      theta: The layer's weights.
      query_vec: The [B * K, T, D] queries.
      source: What `ProjectSource` returned, with B rows.
      paddings: The source's [B, S] paddings, or None.
      time_step: The position of the first query.

    Returns:
      The [B * K, T, D] outputs.
    """
    rows, length = shapes.GetShape(query_vec, 2)
    batch = shapes.GetShape(source.key)[0]
    folded = tf.reshape(query_vec, [batch, -1, query_vec.shape[-1]])
    positions = tf.tile(_Positions(query_vec, time_step), [rows // batch])
    mask = masks.FromPaddings(paddings, None)
    outputs, _ = self._Attend(theta, folded, positions, source, mask, None)
    return tf.reshape(outputs, [rows, length, outputs.shape[-1]])

  def InitStates(
    self,
    theta: NestedMap,
    target_batch_size: tf.Tensor | int,
    target_max_length: tf.Tensor | int | None = None,
  ) -> NestedMap:
    """Returns an empty key-value cache. It grows as needed, so `target_max_length` is ignored."""
    shape = [target_batch_size, self._kv_heads, 0, self._head_dim]
    empty = tf.zeros(shape, structures.FPropDtype(self.params))
    return NestedMap(key=empty, value=empty)

  @lingvo_names.AlsoAsInLingvo('ExtendAttention')
  def ExtendStep(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    cached_states: NestedMap,
    time_step: tf.Tensor | int,
    paddings: tf.Tensor | None = None,
    logit_bias: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, NestedMap]:
    """Runs causal self-attention for T more positions, with a key-value cache.

    Args:
      theta: The layer's weights.
      query_vec: The [B, T, D] inputs at the new positions.
      cached_states: The cache from `InitStates`, or from the call before.
      time_step: The position of the first new input.
      paddings: [B, time_step + T], for the cached and the new positions, or for every slot of a
        preallocated cache; or None.
      logit_bias: A [1, N, T, S] bias to add to the logits, over the same S positions.

    Returns:
      The [B, T, D] outputs, and the cache with the new keys and values.

    Raises:
      errors.BadValueError: The cache does not have the shape that this step needs.
    """
    is_growing = not isinstance(cached_states.key, cache.Preallocated)
    if is_growing:
      self._RequireOwnCache(cached_states.key, time_step)
    new = self.ProjectSource(theta, query_vec, query_vec, time_step)
    states = NestedMap({x: cache.Extend(cached_states[x], new[x], 2, time_step) for x in new})
    source = NestedMap({name: cache.Values(each) for name, each in states.items()})
    positions, first, future = _Positions(query_vec, time_step), 0, None
    if is_growing and (limit := self._cache_limit) is not None:
      first = positions[0] - tf.shape(cached_states.key)[2]
      paddings, logit_bias = (x if x is None else x[..., first:] for x in (paddings, logit_bias))
      states = source.Transform(lambda x: x[:, :, tf.maximum(tf.shape(x)[2] - limit, 0) :])
    if query_vec.shape[1] != 1 or not is_growing:
      future = masks.FuturePadding(positions, first + tf.range(tf.shape(source.key)[2]))[None]
    mask = masks.FromPaddings(paddings, future)
    return self._Attend(theta, query_vec, positions, source, mask, logit_bias, first)[0], states

  def AttenLogits(self, theta: NestedMap, query: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
    """Maps scaled [B, N, T, H] queries and [B, num_kv_heads, S, H] keys to [B, N, T, S] logits."""
    return self._ProductByGroup(query, key, transpose=True)

  @lingvo_names.AlsoAsInLingvo('AttenProbs')
  def AttenProbs(self, theta: NestedMap, logits: tf.Tensor) -> tf.Tensor:
    """Maps masked [B, N, T, S] logits to attention weights of that shape, by a softmax."""
    return tf.nn.softmax(logits)

  def _RequireOwnCache(self, keys: tf.Tensor, time_step: tf.Tensor | int) -> None:
    length = time_step if isinstance(time_step, int) else None
    if length is not None and self._cache_limit is not None:
      length = min(length, self._cache_limit)
    if not tf.TensorShape(keys.shape).is_compatible_with([None, self._kv_heads, length, None]):
      raise errors.BadValueError(
        f'{self.path} needs the state from InitStates or from the step before. It is batch-first, '
        f"unlike Lingvo's. See {errors.PORTING_PAGE}."
      )

  def _Attend(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    positions: tf.Tensor,
    source: NestedMap,
    mask: tf.Tensor | None,
    logit_bias: tf.Tensor | None,
    first_key: tf.Tensor | int = 0,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Attends from queries at the [T] `positions` to keys whose positions start at `first_key`."""
    query = self._Query(theta, query_vec, positions)
    context, probs = self._Context(theta, query, positions - first_key, source, mask, logit_bias)
    return self.post.FProp(theta.post, _SwapTimeAndHeads(context)), probs

  def _AttendInBlocks(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    source: NestedMap,
    mask: tf.Tensor | None,
    logit_bias: tf.Tensor | None,
  ) -> tf.Tensor:
    """Holds the [T, S] arrays of one block at a time, and computes them again for the gradient."""
    size, positions = self.params.query_block_size, _Positions(query_vec)
    query = self._Query(theta, query_vec, positions)
    used = NestedMap({name: x for name, x in theta.items() if name not in _PROJECTIONS})

    def Block(
      used: NestedMap, rows: tf.Tensor, start: tf.Tensor, source: NestedMap, bias: tf.Tensor | None
    ) -> tf.Tensor:
      part = slice(start, start + size)
      mask_rows, bias = (x if x is None else masks.RowsOf(x, part) for x in (mask, bias))
      weights = NestedMap(theta | used)
      return self._Context(weights, rows, positions[part], source, mask_rows, bias)[0]

    def Step(v: NestedMap) -> NestedMap:
      rows = query[:, :, v.start : v.start + size]
      block = recompute.Recompute(Block, used, rows, v.start, source, logit_bias)
      return NestedMap(start=v.start + size, context=tf.concat([v.context, block], axis=2))

    shape = tf.TensorShape([*query.shape[:2], None, query.shape[3]])
    done = loops.WhileLoop(
      lambda v: v.start < tf.size(positions),
      Step,
      NestedMap(start=0, context=query[:, :, :0]),
      shape_invariants=NestedMap(start=tf.TensorShape([]), context=shape),
    )
    context = tf.ensure_shape(done.context, query.shape)
    return self.post.FProp(theta.post, _SwapTimeAndHeads(context))

  def _Context(
    self,
    theta: NestedMap,
    query: tf.Tensor,
    positions: tf.Tensor,
    source: NestedMap,
    mask: tf.Tensor | None,
    logit_bias: tf.Tensor | None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Maps [B, N, T, H] queries to as many weighted sums of values, and to the weights."""
    p = self.params
    logits = self.AttenLogits(theta, query, source.key)
    if not p.low_precision_softmax:
      logits = kernels.Widen(logits)
    if p.logit_bias_tpl is not None:
      keys = tf.range(tf.shape(source.key)[2])
      logits += tf.cast(self.logit_bias.FProp(theta.logit_bias, positions, keys), logits.dtype)
    if logit_bias is not None:
      logits += tf.cast(logit_bias, logits.dtype)
    if p.atten_logit_cap:
      logits = p.atten_logit_cap * tf.tanh(logits / p.atten_logit_cap)
    probs = self._CastToFPropDtype(self.AttenProbs(theta, masks.Apply(logits, mask)))
    kept = self.atten_dropout.FProp(theta.atten_dropout, probs)
    return self._ProductByGroup(kept, source.value), probs

  def _Query(self, theta: NestedMap, query_vec: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
    """The projected, rotated and scaled queries, as [B, N, T, H]."""
    p = self.params
    query = self.query.FProp(theta.query, query_vec)
    if p.qk_norm_tpl is not None:
      query = self.query_norm.FProp(theta.query_norm, query)
    if p.rope_tpl is not None:
      query = self.rope.FProp(theta.rope, query, positions[None])
    if p.enable_query_scale and p.enable_per_dim_scale:
      query = self.per_dim_scale.FProp(theta.per_dim_scale, query)
    elif p.enable_query_scale:
      query *= p.query_scale or (p.hidden_dim // p.num_heads) ** -0.5
    return _SwapTimeAndHeads(self._CastToFPropDtype(query))

  def _ProductByGroup(self, x: tf.Tensor, shared: tf.Tensor, transpose: bool = False) -> tf.Tensor:
    """Multiplies each of N heads by its group's matrix, without repeating that matrix."""
    if self._kv_heads == self.params.num_heads:
      return products.MatMul(x, shared, transpose_b=transpose)
    batch, num_heads, length, depth = shapes.GetShape(x)
    grouped = tf.reshape(x, [batch, self._kv_heads, -1, depth])
    product = products.MatMul(grouped, shared, transpose_b=transpose)
    return tf.reshape(product, [batch, num_heads, length, shapes.GetShape(product)[-1]])

  @classmethod
  def FPropMeta(
    cls,
    p: hyperparams.Params,
    query_vec: tshape.Shape,
    key_vec: tshape.Shape,
    *_: tshape.Shape | None,
  ) -> NestedMap:
    layer = base_layer.Outline(p)
    (batch, queries), keys = query_vec[:2], key_vec[1]
    uses = {'query': queries, 'post': queries, 'key': keys, 'value': keys}
    flops = sum(2 * batch * n * math.prod(layer.vars[name].w.shape) for name, n in uses.items())
    probs = tshape.Shape([batch, p.num_heads, queries, keys])
    outputs = tshape.Shape([batch, queries, layer.post.params.input_dim])
    return NestedMap(flops=flops + probs.size * 4 * layer._head_dim, out_shapes=(outputs, probs))


def _Positions(vectors: tf.Tensor, start: tf.Tensor | int = 0) -> tf.Tensor:
  return tf.cast(start, tf.int32) + tf.range(shapes.GetShape(vectors)[1])


def _SwapTimeAndHeads(x: tf.Tensor) -> tf.Tensor:
  return tf.transpose(x, [0, 2, 1, 3])
