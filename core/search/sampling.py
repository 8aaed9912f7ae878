"""Search that follows one hypothesis: the likeliest token, or a random one."""

from collections.abc import Callable
from typing import Self

import tensorflow as tf

from zoo.core import hyperparams
from zoo.core.config import checks
from zoo.core.graph import kernels, step_context
from zoo.core.nested_map import NestedMap
from zoo.core.search import farmhash
from zoo.core.search.loop import Choice, Frontier, Loop, LoopingSearch, Shrinking
from zoo.core.search.problem import Hypotheses, Problem

# Maps [R, V] scores to [R] ids.
_Picker = Callable[[tf.Tensor, Frontier], tf.Tensor]


def Greedy(problem: Problem, loop: Loop | None = None) -> Hypotheses:
  """Takes the likeliest token at each step."""

  def Best(scores: tf.Tensor, _: Frontier) -> tf.Tensor:
    return tf.argmax(scores, axis=-1, output_type=tf.int32)

  return _Follow(problem, loop or Shrinking.Params().Instantiate(), Best)


class Sampling(LoopingSearch):
  """Draws each token from the model's distribution, or from the top of it."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'temperature',
      1.0,
      'The temperature, which divides the logits; 0 for greedy search.',
      validator=checks.NON_NEGATIVE,
    )
    p.Define(
      'top_k',
      0,
      'Samples only from this many of the likeliest tokens; 0 for all.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define(
      'top_p',
      1.0,
      'Nucleus sampling: after top_k, samples only from the fewest tokens whose probabilities '
      'reach this.',
      validator=checks.ABOVE_ZERO_TO_ONE,
    )
    p.Define(
      'seed',
      0,
      'The seed of the sampling. The same seed and line number give the same sample.',
      validator=checks.NON_NEGATIVE_INT,
    )
    return p

  def Run(self, problem: Problem) -> Hypotheses:
    if not self.params.temperature:
      return Greedy(problem, self._loop)
    keys = tf.range(tf.size(problem.first_ids)) if problem.row_keys is None else problem.row_keys

    def Draw(scores: tf.Tensor, frontier: Frontier) -> tf.Tensor:
      return self._Draw(scores, tf.gather(keys, frontier.rows), frontier.t)

    return _Follow(problem, self._loop, Draw)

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
  words = (tf.cast(keys, tf.int64), tf.convert_to_tensor(seed, tf.int64), tf.cast(t, tf.int64))
  return tf.cast(tf.bitwise.bitwise_and(farmhash.Hash(*words), 2**52 - 1), tf.float64) / 2**52


def _Follow(problem: Problem, loop: Loop, pick: _Picker) -> Hypotheses:
  def Choose(frontier: Frontier, logits: tf.Tensor, _: NestedMap) -> Choice:
    rows, length = frontier.rows, frontier.t + 1
    ids = pick(problem.UnderRules(logits, rows, frontier.tokens[:, 0], frontier.t), frontier)
    gained = tf.gather(logits, ids, batch_dims=1) - kernels.LogSumExp(logits)
    is_done = problem.IsEnd(ids) | (length >= tf.gather(problem.max_lengths, rows))
    ids, log_probs = tf.expand_dims(ids, 1), frontier.log_probs + tf.expand_dims(gained, 1)
    tokens = frontier.Extended(frontier.tokens, ids)
    if problem.should_stop is not None:
      is_done |= problem.should_stop(rows, tokens[:, 0, :length])
    results = Hypotheses(tokens, tf.fill(tf.shape(ids), length), log_probs)
    return Choice(ids, None, tokens, log_probs, results, ~is_done)

  return loop._Run(problem, 1, Choose)
