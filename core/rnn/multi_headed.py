"""Several heads of any time-major attention. Shapes are those of `attention`, with N heads."""

from typing import Self

import tensorflow as tf

from zoo.core import errors, hyperparams
from zoo.core.config import checks
from zoo.core.graph import products, shapes, weights
from zoo.core.nested_map import NestedMap
from zoo.core.rnn import attention


class MultiHeadedAttention(attention.BaseAttentionLayer):
  """Projects keys and queries, and gives each head's part to one inner attention as a row.

  Its probabilities are the mean over the heads.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('source_dim', 0, 'The size of the keys.', validator=checks.POSITIVE_INT)
    p.Define('query_dim', 0, 'The size of the queries.', validator=checks.POSITIVE_INT)
    p.Define(
      'context_dim',
      0,
      'The size of the values, which enable_ctx_pre_proj needs.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define('hidden_dim', 0, 'The size of all heads together.', validator=checks.POSITIVE_INT)
    p.Define('num_attention_heads', 2, 'The number of heads.', validator=checks.POSITIVE_INT)
    p.Define(
      'use_source_vec_as_attention_value', True, 'Uses the projected keys as the values too.'
    )
    p.Define('enable_source_proj', True, 'Projects the keys to hidden_dim.')
    p.Define('enable_query_proj', True, 'Projects the queries to hidden_dim.')
    p.Define('enable_ctx_pre_proj', False, 'Projects the values to hidden_dim.')
    p.Define(
      'enable_ctx_post_proj', False, 'Projects the contexts from hidden_dim to ctx_post_proj_dim.'
    )
    p.Define(
      'ctx_post_proj_dim',
      0,
      'The size of the contexts after the projection of enable_ctx_post_proj.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define('use_bias', True, 'Gives the projections biases.')
    p.Define('enable_per_dim_scale', True, 'False turns off use_dim_scale of the inner attention.')
    p.Define(
      'inner_atten_params',
      attention.DotProductAttention.Params(),
      'The template of the attention that each head computes.',
    )
    p.params_init = weights.WeightInit.Xavier(1.0)
    return p

  @classmethod
  def SetOutputContextDim(cls, p: hyperparams.Params, out_dim: int) -> None:
    """Sets in `p` the size of the contexts, `ctx_post_proj_dim`."""
    p.ctx_post_proj_dim = out_dim

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    size, left_over = divmod(p.hidden_dim, p.num_attention_heads)
    if left_over:
      raise errors.BadValueError(
        f'{self.path}: num_attention_heads ({p.num_attention_heads}) must divide hidden_dim '
        f'({p.hidden_dim}).'
      )
    inner = p.inner_atten_params.Copy().Set(
      name=p.inner_atten_params.name or 'inner_att',
      source_dim=size,
      query_dim=size,
      hidden_dim=size,
      atten_dropout_prob=p.atten_dropout_prob,
      packed_input=p.packed_input,
    )
    if not p.enable_per_dim_scale and 'use_dim_scale' in inner:
      inner.use_dim_scale = False
    self.CreateChild('atten', inner)
    projects_values = p.enable_ctx_pre_proj and not p.use_source_vec_as_attention_value
    for name, is_used, shape in (
      ('source_proj', p.enable_source_proj, [p.source_dim, p.hidden_dim]),
      ('query_proj', p.enable_query_proj, [p.query_dim, p.hidden_dim]),
      ('ctx_proj', projects_values, [p.context_dim, p.hidden_dim]),
      ('ctx_post_proj', p.enable_ctx_post_proj, [p.hidden_dim, p.ctx_post_proj_dim]),
    ):
      if is_used:
        self._CreateProjection(name, shape)

  def _CreateProjection(self, name: str, shape: list[int]) -> None:
    p = self.params
    if not all(shape):
      raise errors.BadValueError(f'{self.path}: set context_dim and ctx_post_proj_dim.')
    self.CreateVariable(name, weights.WeightParams(shape, p.params_init, p.dtype))
    if p.use_bias:
      zeros = weights.WeightInit.Constant(0.0)
      self.CreateVariable(f'{name}_b', weights.WeightParams(shape[1:], zeros, p.dtype))

  def ProjectSource(
    self, theta: NestedMap, source_vecs: tf.Tensor, source_contexts: tf.Tensor
  ) -> NestedMap:
    """Projects keys and values along their last axis, and returns a map of `key` and `value`."""
    key = self._Project(theta, 'source_proj', source_vecs)
    if self.params.use_source_vec_as_attention_value:
      return NestedMap(key=key, value=key)
    return NestedMap(key=key, value=self._Project(theta, 'ctx_proj', source_contexts))

  def PackSource(
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    source_contexts: tf.Tensor,
    source_padding: tf.Tensor,
    source_segment_id: tf.Tensor | None = None,
  ) -> NestedMap:
    projected = self.ProjectSource(theta, source_vecs, source_contexts)
    return self.PackProjected(theta, projected, source_padding, source_segment_id)

  def PackProjected(
    self,
    theta: NestedMap,
    projected: NestedMap,
    source_padding: tf.Tensor,
    source_segment_id: tf.Tensor | None = None,
  ) -> NestedMap:
    """Like `PackSource`, but takes the [S, B, ...] results of `ProjectSource`."""
    heads = self.params.num_attention_heads
    length, batch = shapes.GetShape(projected.key, 2)
    key, value = (
      tf.reshape(x, [length, batch * heads, x.shape[-1] // heads])
      for x in (projected.key, projected.value)
    )
    padding, segments = (self._ForEachHead(x, axis=1) for x in (source_padding, source_segment_id))
    return self.atten.PackSource(theta.atten, key, value, padding, segments)

  def ZeroAttentionState(
    self, source_length: tf.Tensor | int, decoder_batch_size: tf.Tensor | int
  ) -> attention.State:
    rows = decoder_batch_size * self.params.num_attention_heads
    return _WithRows(self.atten.ZeroAttentionState(source_length, rows), decoder_batch_size)

  def ComputeContextVectorWithSource(
    self,
    theta: NestedMap,
    packed_src: NestedMap,
    query_vec: tf.Tensor,
    attention_state: attention.State = None,
    per_step_source_padding: tf.Tensor | None = None,
    query_segment_id: tf.Tensor | None = None,
  ) -> attention.Attended:
    p = self.params
    rows, heads = shapes.GetShape(query_vec)[0], p.num_attention_heads
    queries = self._Project(theta, 'query_proj', query_vec)
    contexts, probs, state = self.atten.ComputeContextVectorWithSource(
      theta.atten,
      packed_src,
      tf.reshape(queries, [rows * heads, p.hidden_dim // heads]),
      _WithRows(attention_state, rows * heads),
      self._ForEachHead(per_step_source_padding, axis=0),
      self._ForEachHead(query_segment_id, axis=0),
    )
    contexts = tf.reshape(contexts, [rows, heads * contexts.shape[-1]])
    probs = tf.reshape(probs, [rows, heads, shapes.GetShape(probs)[1]])
    return (
      self._Project(theta, 'ctx_post_proj', contexts),
      tf.reduce_mean(probs, axis=1),
      _WithRows(state, rows),
    )

  def _Project(self, theta: NestedMap, name: str, x: tf.Tensor) -> tf.Tensor:
    x = self._CastToFPropDtype(tf.convert_to_tensor(x))
    return products.Affine(x, theta[name], theta.get(f'{name}_b')) if name in theta else x

  def _ForEachHead(self, x: tf.Tensor | None, axis: int) -> tf.Tensor | None:
    return None if x is None else tf.repeat(x, self.params.num_attention_heads, axis)


def _WithRows(state: attention.State, rows: tf.Tensor | int) -> attention.State:
  """Moves the heads between a state's first axis and its second."""
  if state is None:
    return None
  return tf.nest.map_structure(lambda x: tf.reshape(x, [rows, -1]), state)
