"""Search that follows one hypothesis: the likeliest token, or a random one."""

from collections.abc import Callable
from typing import Self

import tensorflow as tf

from zoo.core import hyperparams
from zoo.core.config import checks
from zoo.core.graph import kernels, step_context
from zoo.core.nested_map import NestedMap
from zoo.core.search.problem import Hypotheses, KeepRows, Loop, Problem, Search

_Chooser = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]


def Greedy(problem: Problem) -> Hypotheses:
  return _Follow(problem, lambda logits, *_: tf.argmax(logits, axis=-1, output_type=tf.int32))


class Sampling(Search):
  """Draws each token from the model's distribution, or from the top of it."""

  FOLLOWS_RULES = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('temperature', 1.0, 'Divides the logits; 0 is greedy.', validator=checks.NON_NEGATIVE)
    p.Define(
      'top_k', 0, 'Draws from this many tokens; 0 for all.', validator=checks.NON_NEGATIVE_INT
    )
    p.Define(
      'top_p',
      1.0,
      'Then from the fewest whose probabilities reach this.',
      validator=checks.ABOVE_ZERO_TO_ONE,
    )
    p.Define(
      'seed',
      0,
      'The same seed and line number give the same sample.',
      validator=checks.NON_NEGATIVE_INT,
    )
    return p

  def Run(self, problem: Problem) -> Hypotheses:
    if not self.params.temperature:
      return Greedy(problem)
    keys = tf.range(tf.size(problem.first_ids)) if problem.row_keys is None else problem.row_keys
    return _Follow(problem, lambda logits, rows, t: self._Draw(logits, tf.gather(keys, rows), t))

  def _Draw(self, logits: tf.Tensor, keys: tf.Tensor, t: tf.Tensor) -> tf.Tensor:
    p, ids = self.params, None
    if p.top_k or p.top_p < 1:
      logits, ids = tf.math.top_k(logits, min(p.top_k or logits.shape[-1], logits.shape[-1]))
    probs = tf.nn.softmax(tf.cast(logits, tf.float64) / p.temperature)
    if p.top_p < 1:
      probs *= tf.cast(tf.cumsum(probs, axis=-1, exclusive=True) < p.top_p, probs.dtype)
    cumulative = tf.cumsum(probs, axis=-1)
    seed = step_context.Current().sampling_seed
    point = _Uniform(keys, p.seed if seed is None else seed, t)[:, None] * cumulative[:, -1:]
    chosen = tf.searchsorted(cumulative, point, side='right')[:, 0]
    return chosen if ids is None else tf.gather(ids, chosen, batch_dims=1)


def _Uniform(keys: tf.Tensor, seed: tf.Tensor | int, t: tf.Tensor) -> tf.Tensor:
  """A number in [0, 1) for each key: a hash of it, the seed and the time step."""
  keys = tf.cast(keys, tf.int64)
  ones = tf.ones_like(keys)
  hashed = tf.fingerprint(tf.stack([keys, ones * seed, ones * tf.cast(t, tf.int64)], axis=1))
  return tf.cast(tf.bitcast(tf.reshape(hashed, [-1, 8]), tf.int64) % 2**52, tf.float64) / 2**52


def _Follow(problem: Problem, choose: _Chooser) -> Hypotheses:
  batch = tf.size(problem.first_ids)

  def Step(v: NestedMap) -> NestedMap:
    logits, state = problem.step(v.last, v.t, v.state, v.shared)
    logits = tf.cast(logits, tf.float32)
    ids = choose(problem.UnderRules(logits, v.rows, tf.gather(v.tokens, v.rows)), v.rows, v.t)
    log_probs = tf.gather(logits, ids, batch_dims=1) - kernels.LogSumExp(logits)
    places = v.rows[:, None]
    tokens = tf.concat([v.tokens, tf.scatter_nd(places, ids, [batch])[:, None]], axis=1)
    done = problem.IsEnd(ids) | (v.t + 1 >= tf.gather(problem.max_lengths, v.rows))
    if problem.should_stop is not None:
      done |= problem.should_stop(v.rows, tf.gather(tokens, v.rows))
    alive = NestedMap(rows=v.rows, last=ids, state=state, shared=v.shared)
    return NestedMap(
      KeepRows(alive, tf.where(~done)[:, 0], tf.size(v.rows)),
      t=v.t + 1,
      tokens=tokens,
      lengths=tf.tensor_scatter_nd_add(v.lengths, places, tf.ones_like(ids)),
      scores=tf.tensor_scatter_nd_add(v.scores, places, log_probs),
    )

  end = Loop(
    Step,
    NestedMap(
      t=0,
      rows=tf.range(batch),
      last=problem.first_ids,
      state=problem.state,
      shared=problem.shared,
      tokens=tf.zeros([batch, 0], tf.int32),
      lengths=tf.zeros([batch], tf.int32),
      scores=tf.zeros([batch]),
    ),
  )
  return Hypotheses(end.tokens[:, None], end.lengths[:, None], end.scores[:, None])
