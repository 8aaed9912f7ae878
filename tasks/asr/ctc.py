"""Connectionist temporal classification (Graves et al., 2006). The last class is the blank.

Shapes: R rows, K hypotheses of each, T frames, U tokens, V classes without the blank.
"""

import tensorflow as tf

from zoo.core import search
from zoo.core.graph.paddings import KeptInRows
from zoo.core.nested_map import NestedMap
from zoo.core.training import devices

# Stands for the log of 0 where minus infinity would give NaN.
_IMPOSSIBLE = -1e4
_NO_PATH = -1e30  # The same for whole recordings, whose losses may be far greater.


def Loss(
  logits: tf.Tensor, paddings: tf.Tensor, labels: tf.Tensor, label_lengths: tf.Tensor
) -> tf.Tensor:
  """The [R] negative log-probabilities of [R, U] labels; 0 where they need more frames.

  Args:
    logits: [R, T, V + 1].
    paddings: [R, T].
    labels: [R, U].
    label_lengths: [R].
  """
  if devices.HasGpu():  # TensorFlow's own op, which is faster on a CPU, has no GPU kernel.
    return _LossByScan(logits, paddings, labels, label_lengths)
  places = tf.where(tf.sequence_mask(label_lengths, tf.shape(labels)[1]))
  sparse = tf.SparseTensor(places, tf.gather_nd(labels, places), tf.shape(labels, tf.int64))
  return tf.compat.v1.nn.ctc_loss(
    sparse,
    tf.cast(logits, tf.float32),
    tf.cast(tf.reduce_sum(1 - paddings, axis=1), tf.int32),
    ignore_longer_outputs_than_inputs=True,
    time_major=False,
  )


def _LossByScan(
  logits: tf.Tensor, paddings: tf.Tensor, labels: tf.Tensor, label_lengths: tf.Tensor
) -> tf.Tensor:
  """The forward algorithm, over the 2U + 1 states of the labels with blanks around each."""
  blank, rows = logits.shape[-1] - 1, tf.shape(labels)[0]
  labels = tf.where(tf.sequence_mask(label_lengths, tf.shape(labels)[1]), labels, blank)
  pairs = tf.stack([tf.zeros_like(labels) + blank, labels], axis=-1)
  states = tf.pad(tf.reshape(pairs, [rows, -1]), [[0, 0], [0, 1]], constant_values=blank)

  def Shifted(x: tf.Tensor, by: int, fill: float) -> tf.Tensor:
    return tf.pad(x, [[0, 0], [by, 0]], constant_values=fill)[:, :-by]

  def Step(alpha: tf.Tensor, frame: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
    ways = [alpha, Shifted(alpha, 1, _NO_PATH), Shifted(alpha, 2, _NO_PATH) + skipping]
    return tf.where(frame[1][:, None] > 0, alpha, tf.reduce_logsumexp(ways, axis=0) + frame[0])

  # A blank may be skipped only between labels that differ.
  skipping = tf.where(states == Shifted(states, 2, blank), _NO_PATH, 0.0)
  by_class = tf.transpose(tf.nn.log_softmax(tf.cast(logits, tf.float32)), [0, 2, 1])
  emitted = tf.transpose(tf.gather(by_class, states, batch_dims=1), [2, 0, 1])
  numbers = tf.range(tf.shape(states)[1]) + tf.zeros_like(states)
  start = tf.where(numbers == 0, 0.0, _NO_PATH)
  alpha = tf.scan(Step, (emitted, tf.transpose(paddings)), start)[-1]
  left = 2 * label_lengths[:, None] - numbers
  total = tf.reduce_logsumexp(tf.where((left == 0) | (left == 1), alpha, _NO_PATH), axis=1)
  return tf.where(total > _NO_PATH / 2, -total, 0.0)


def BestPath(logits: tf.Tensor, paddings: tf.Tensor) -> search.Hypotheses:
  """The likeliest class of each frame, less repeats and blanks. Its score is that path's."""
  log_probs, blank = tf.nn.log_softmax(tf.cast(logits, tf.float32)), logits.shape[-1] - 1
  best = tf.argmax(log_probs, axis=-1, output_type=tf.int32)
  before = tf.pad(best, [[0, 0], [1, 0]], constant_values=blank)[:, :-1]
  ids, lengths = KeptInRows(best, (best != before) & (best != blank) & (paddings == 0))
  scores = tf.reduce_sum(tf.reduce_max(log_probs, axis=-1) * (1 - paddings), axis=1)
  return search.Hypotheses(ids[:, None], lengths[:, None], scores[:, None])


def StartPrefixes(logits: tf.Tensor, paddings: tf.Tensor) -> tuple[NestedMap, NestedMap]:
  """The first state of `ExtendPrefixes`, and what all hypotheses of a row share."""
  classes = logits.shape[-1]
  only_blank = tf.one_hot(classes - 1, classes, 0.0, _IMPOSSIBLE)
  log_probs = tf.nn.log_softmax(tf.cast(logits, tf.float32))
  log_probs = tf.cast(tf.where(paddings[..., None] > 0, only_blank, log_probs), tf.float64)
  blanks = tf.pad(tf.cumsum(log_probs[..., -1], axis=1), [[0, 0], [1, 0]])
  state = NestedMap(
    on_token=tf.zeros_like(blanks) + _IMPOSSIBLE,
    on_blank=blanks,
    last=tf.fill(tf.shape(blanks)[:1], -1),
    prefixes=tf.zeros([tf.shape(blanks)[0], classes - 1], tf.float64),
  )
  by_class = tf.transpose(log_probs, [0, 2, 1])
  return state, NestedMap(log_probs=by_class, probs=tf.exp(by_class[:, :-1]))


def ExtendPrefixes(
  ids: tf.Tensor, t: tf.Tensor, state: NestedMap, shared: NestedMap, eos_id: int
) -> tuple[tf.Tensor, NestedMap]:
  """A step of a search that goes token by token (Watanabe et al., 2017).

  Args:
    ids: [R * K], the token that each hypothesis has just gained. At step 0 it is ignored.
    t: The step.
    state: For each hypothesis before that token: `on_token` and `on_blank`, the [R * K, T + 1]
      log-probabilities that the first 0 to T frames give it and end so; its `last` token; and
      `prefixes`, the [R * K, V] log-probabilities that a transcript starts with it and one more.
    shared: From `StartPrefixes`.
    eos_id: The class that stands for the end of the transcript.

  Returns:
    The [R * K, V] log-probabilities of each next token given the hypothesis, and the next state.
  """
  own = tf.gather(state.prefixes, ids, batch_dims=1)
  on_token, on_blank, last = tf.cond(
    t > 0,
    lambda: (*_Appended(ids, state, shared), ids),
    lambda: (state.on_token, state.on_blank, state.last),
  )
  classes, either = tf.range(tf.shape(shared.probs)[1]), _Sum(on_token, on_blank)
  prefixes = tf.where(
    classes == last[:, None], _Starting(on_blank, shared), _Starting(either, shared)
  )
  prefixes = tf.where(classes == eos_id, either[:, -1:], prefixes)
  state = NestedMap(on_token=on_token, on_blank=on_blank, last=last, prefixes=prefixes)
  return tf.cast(prefixes - own[:, None], tf.float32), state


def _Appended(ids: tf.Tensor, state: NestedMap, shared: NestedMap) -> tuple[tf.Tensor, tf.Tensor]:
  """`on_token` and `on_blank` once each hypothesis has one more token."""
  rows = tf.range(tf.size(ids)) // (tf.size(ids) // tf.shape(shared.log_probs)[0])
  token = tf.gather_nd(shared.log_probs, tf.stack([rows, ids], axis=1))
  blank = tf.gather(shared.log_probs[:, -1], rows)
  is_repeat = (ids == state.last)[:, None]
  ready = tf.where(is_repeat, state.on_blank, _Sum(state.on_token, state.on_blank))
  on_token = _Staying(ready, token)
  return on_token, _Staying(on_token, blank)


def _Staying(entering: tf.Tensor, emitted: tf.Tensor) -> tf.Tensor:
  """Solves y[t + 1] = (y[t] + entering[t]) * emitted[t], in logs and without a loop."""
  before = tf.cumsum(emitted, axis=1, exclusive=True)
  y = before + emitted + tf.math.cumulative_logsumexp(entering[:, :-1] - before, axis=1)
  return tf.pad(y, [[0, 0], [1, 0]], constant_values=_IMPOSSIBLE)


def _Starting(ready: tf.Tensor, shared: NestedMap) -> tf.Tensor:
  """The [R * K, V] log-probabilities that a class starts at any frame where that may happen."""
  most = tf.reduce_max(ready[:, :-1], axis=1, keepdims=True)
  rows, _, frames = tf.unstack(tf.shape(shared.probs))
  weights = tf.reshape(tf.exp(ready[:, :-1] - most), [rows, -1, frames])
  sums = tf.reshape(tf.matmul(weights, shared.probs, transpose_b=True), [tf.shape(ready)[0], -1])
  return most + tf.maximum(tf.math.log(sums), _IMPOSSIBLE)


def _Sum(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
  return tf.maximum(a, b) + tf.math.log1p(tf.exp(-tf.abs(a - b)))
