"""Attention from one query a row, as a recurrent decoder needs it.

Shapes: S source positions, B sources, Q = n * B queries, of which number i attends to source
i % B; H hidden size, C context size.
"""

import abc
from typing import Self, TypeAlias

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams, layers
from zoo.core.config import checks
from zoo.core.graph import kernels, products, shapes, structures, weights
from zoo.core.nested_map import NestedMap
from zoo.core.transformer import masks

State: TypeAlias = tf.Tensor | NestedMap | None
# The [Q, C] contexts, the [Q, S] probabilities and the next state.
Attended: TypeAlias = tuple[tf.Tensor, tf.Tensor, State]


class BaseAttentionLayer(base_layer.BaseLayer):
  """The base of time-major attention, which attends from one query in each row.

  A subclass defines `PackSource` and `ComputeContextVectorWithSource`. Shapes: S source positions,
  B sources, C context features, and Q = n * B queries, of which number i attends to source i % B.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'atten_dropout_prob',
      0.0,
      'The dropout rate of the attention probabilities.',
      validator=checks.BELOW_ONE,
    )
    p.Define(
      'packed_input',
      False,
      'Whether rows hold several sequences. Each query then sees only its own segment.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._packed_src: NestedMap | None = None

  @abc.abstractmethod
  def PackSource(
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    source_contexts: tf.Tensor,
    source_padding: tf.Tensor,
    source_segment_id: tf.Tensor | None = None,
  ) -> NestedMap:
    """Does the work that all queries share, and returns the source in the layer's own form.

    Args:
      theta: The layer's weights.
      source_vecs: The [S, B, source_dim] keys.
      source_contexts: The [S, B, C] values.
      source_padding: The [S, B] paddings.
      source_segment_id: With `packed_input`, the [S, B] segment ids.
    """

  @abc.abstractmethod
  def ComputeContextVectorWithSource(
    self,
    theta: NestedMap,
    packed_src: NestedMap,
    query_vec: tf.Tensor,
    attention_state: State = None,
    per_step_source_padding: tf.Tensor | None = None,
    query_segment_id: tf.Tensor | None = None,
  ) -> Attended:
    """Attends from Q queries to a packed source.

    Args:
      theta: The layer's weights.
      packed_src: What `PackSource` returned.
      query_vec: The [Q, query_dim] queries.
      attention_state: The state from `ZeroAttentionState`, or from the step before.
      per_step_source_padding: [Q, S], with 1 at further positions to hide from each query.
      query_segment_id: With `packed_input`, the [Q] segment ids.

    Returns:
      The [Q, C] contexts, the [Q, S] probabilities and the next state.
    """

  def ZeroAttentionState(
    self, source_length: tf.Tensor | int, decoder_batch_size: tf.Tensor | int
  ) -> State:
    """Returns the state before the first query. Stateless attention passes these zeros along."""
    return tf.zeros([decoder_batch_size, 1], structures.FPropDtype(self.params))

  def InitForSourcePacked(
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    source_contexts: tf.Tensor,
    source_padding: tf.Tensor,
    source_segment_id: tf.Tensor | None = None,
  ) -> NestedMap:
    """Returns the result of `PackSource`, and also keeps it for `ComputeContextVector`."""
    self._packed_src = self.PackSource(
      theta, source_vecs, source_contexts, source_padding, source_segment_id
    )
    return self._packed_src

  def ComputeContextVector(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    attention_state: State = None,
    per_step_source_padding: tf.Tensor | None = None,
    query_segment_id: tf.Tensor | None = None,
  ) -> Attended:
    """Calls `ComputeContextVectorWithSource` with the source that `InitForSourcePacked` kept."""
    source = self.GetInitializationSourceState()
    return self.ComputeContextVectorWithSource(
      theta, source, query_vec, attention_state, per_step_source_padding, query_segment_id
    )

  def GetInitializationSourceState(self) -> NestedMap:
    """Returns the packed source that the layer keeps.

    Raises:
      errors.BadValueError: `InitForSourcePacked` has not been called.
    """
    if self._packed_src is None:
      raise errors.BadValueError(f'{self.path} has no source yet. Call InitForSourcePacked.')
    return self._packed_src

  def SetInitializationSourceState(self, new_init_state: NestedMap) -> None:
    """Replaces the packed source that the layer keeps."""
    self._packed_src = new_init_state.DeepCopy()

  def _PaddedSoftmax(self, logits: tf.Tensor, padding: tf.Tensor) -> tf.Tensor:
    """Returns the softmax over the last axis, without the positions where `padding` is 1."""
    logits = kernels.Widen(logits)
    kept = tf.where(padding > 0, tf.constant(masks.Excluded(logits.dtype), logits.dtype), logits)
    return self._CastToFPropDtype(tf.nn.softmax(kept))


class _ScoredAttention(BaseAttentionLayer):
  """Averages the contexts by a softmax of the scores that a subclass gives."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('source_dim', 0, 'The size of the keys.', validator=checks.POSITIVE_INT)
    p.Define('query_dim', 0, 'The size of the queries.', validator=checks.POSITIVE_INT)
    p.Define(
      'hidden_dim',
      0,
      'The size in which keys and queries are compared.',
      validator=checks.POSITIVE_INT,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    keep_prob = 1 - self.params.atten_dropout_prob
    self.CreateChild('dropout', layers.DropoutLayer.Params().Set(keep_prob=keep_prob))

  @abc.abstractmethod
  def _Keys(self, theta: NestedMap, source_vecs: tf.Tensor) -> tf.Tensor:
    """Maps [B, S, source_dim] to [B, S, H]."""

  @abc.abstractmethod
  def _Scores(self, theta: NestedMap, keys: tf.Tensor, queries: tf.Tensor) -> tf.Tensor:
    """Maps [B, S, H] keys and [B, n, query_dim] queries to [B, n, S]."""

  def PackSource(
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    source_contexts: tf.Tensor,
    source_padding: tf.Tensor,
    source_segment_id: tf.Tensor | None = None,
  ) -> NestedMap:
    vectors, contexts = (
      tf.transpose(self._CastToFPropDtype(x), [1, 0, 2]) for x in (source_vecs, source_contexts)
    )
    segments = tf.zeros_like(source_padding) if source_segment_id is None else source_segment_id
    return NestedMap(
      source_vecs=self._Keys(theta, vectors),
      source_contexts=contexts,
      source_padding=tf.convert_to_tensor(source_padding),
      source_segment_id=tf.convert_to_tensor(segments),
    )

  def ComputeContextVectorWithSource(
    self,
    theta: NestedMap,
    packed_src: NestedMap,
    query_vec: tf.Tensor,
    attention_state: State = None,
    per_step_source_padding: tf.Tensor | None = None,
    query_segment_id: tf.Tensor | None = None,
  ) -> Attended:
    sources = shapes.GetShape(packed_src.source_vecs)[0]
    hidden = tf.cast(tf.transpose(packed_src.source_padding), tf.float32)[:, None]
    if per_step_source_padding is not None:
      hidden += tf.cast(_BySource(per_step_source_padding, sources), tf.float32)
    if self.params.packed_input and query_segment_id is not None:
      theirs = tf.transpose(packed_src.source_segment_id)[:, None]
      own = _BySource(tf.reshape(tf.cast(query_segment_id, theirs.dtype), [-1, 1]), sources)
      hidden += tf.cast(tf.not_equal(own, theirs), tf.float32)
    queries = _BySource(self._CastToFPropDtype(query_vec), sources)
    probs = self._PaddedSoftmax(self._Scores(theta, packed_src.source_vecs, queries), hidden)
    probs = self.dropout.FProp(theta.dropout, probs)
    contexts = products.MatMul(probs, packed_src.source_contexts)
    rows = shapes.GetShape(query_vec)[0]
    return _ByQuery(contexts, rows), _ByQuery(probs, rows), attention_state


def _BySource(x: tf.Tensor, sources: tf.Tensor | int) -> tf.Tensor:
  """Maps [Q, D] to [B, n, D]."""
  return tf.transpose(tf.reshape(x, [-1, sources, shapes.GetShape(x)[1]]), [1, 0, 2])


def _ByQuery(x: tf.Tensor, rows: tf.Tensor | int) -> tf.Tensor:
  """Maps [B, n, D] to [Q, D]."""
  return tf.reshape(tf.transpose(x, [1, 0, 2]), [rows, shapes.GetShape(x)[2]])


class AdditiveAttention(_ScoredAttention):
  """Scores by v . tanh(W key + U query) (Bahdanau et al., 2015)."""

  _HAS_NOISY_WEIGHTS = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(params_init=weights.WeightInit.GaussianSqrtDim())

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    for name, shape in (
      ('source_var', [p.source_dim, p.hidden_dim]),
      ('query_var', [p.query_dim, p.hidden_dim]),
      ('hidden_var', [p.hidden_dim]),
    ):
      self.CreateVariable(name, weights.WeightParams(shape, p.params_init, p.dtype))

  def _Keys(self, theta: NestedMap, source_vecs: tf.Tensor) -> tf.Tensor:
    return products.Affine(source_vecs, theta.source_var)

  def _Scores(self, theta: NestedMap, keys: tf.Tensor, queries: tf.Tensor) -> tf.Tensor:
    hidden = tf.tanh(keys[:, None] + products.Affine(queries, theta.query_var)[:, :, None])
    return tf.squeeze(products.Affine(hidden, theta.hidden_var[:, None]), -1)


class DotProductAttention(_ScoredAttention):
  """Scores by the scaled dot product of key and query."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('use_dim_scale', True, 'Learns a scale for each feature of the queries.')
    p.Define(
      'atten_logit_cap',
      None,
      'Caps the attention logits softly, as cap * tanh(x / cap); None for no cap.',
      validator=checks.NON_NEGATIVE,
      fixed=True,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if not p.source_dim == p.query_dim == p.hidden_dim:
      raise errors.BadValueError(
        f'{self.path}: source_dim, query_dim and hidden_dim must be equal for a dot product.'
      )
    if p.use_dim_scale:
      zeros = weights.WeightInit.Constant(0.0)
      self.CreateVariable('per_dim_scale', weights.WeightParams([p.hidden_dim], zeros, p.dtype))

  def _Keys(self, theta: NestedMap, source_vecs: tf.Tensor) -> tf.Tensor:
    return source_vecs

  def _Scores(self, theta: NestedMap, keys: tf.Tensor, queries: tf.Tensor) -> tf.Tensor:
    p = self.params
    scale = p.hidden_dim**-0.5
    if p.use_dim_scale:
      learned = kernels.Widen(theta.per_dim_scale)
      scale *= tf.nn.softplus(learned) / tf.nn.softplus(tf.zeros([], learned.dtype))
    scores = products.MatMul(kernels.Scale(queries, scale), keys, transpose_b=True)
    cap = p.atten_logit_cap
    return cap * tf.tanh(scores / cap) if cap else scores
