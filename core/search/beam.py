"""Beam search. Shapes: B rows, R of them unfinished, K hypotheses, C candidates, V classes."""

import functools
import math
from typing import Self

import tensorflow as tf

from zoo.core import hyperparams
from zoo.core.config import checks
from zoo.core.graph import kernels
from zoo.core.nested_map import NestedMap
from zoo.core.search import sampling
from zoo.core.search.loop import Choice, Frontier, LoopingSearch
from zoo.core.search.problem import Hypotheses, Problem

_NONE = -math.inf


class BeamSearch(LoopingSearch):
  """Keeps the K likeliest prefixes, and the K best finished hypotheses.

  A hypothesis may finish only if it ranks among a step's top K. A row ends when its best prefix,
  scored at its present length, is no better than its K-th finished hypothesis. These are the
  rules of Hugging Face Transformers.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'beam_size',
      4,
      'The number of hypotheses kept for each input, K; 1 for greedy search.',
      validator=checks.That(
        lambda k: isinstance(k, int) and 0 < k <= 1024, 'a whole number from 1 to 1024'
      ),
    )
    p.Define(
      'length_penalty',
      1.0,
      "Each hypothesis's log-probability is divided by its length to this power.",
    )
    p.Define(
      'early_stopping',
      False,
      'Ends the search for an input as soon as it has beam_size finished hypotheses.',
    )
    return p

  @property
  def num_hypotheses(self) -> int:
    return self.params.beam_size

  def Run(self, problem: Problem) -> Hypotheses:
    if self.params.beam_size > 1:
      return self._Search(problem)
    found = sampling.Greedy(problem, self._loop)
    return found._replace(scores=self._Score(found.scores, found.lengths))

  def _Search(self, problem: Problem) -> Hypotheses:
    found = self._loop._Run(
      problem, self.params.beam_size, functools.partial(self._Choose, problem)
    )
    lacking = self._loop._MostSteps(problem) - tf.shape(found.ids)[2]
    return found._replace(ids=tf.pad(found.ids, [[0, 0], [0, 0], [0, lacking]]))

  def _Score(self, log_probs: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    return log_probs / tf.cast(length, tf.float32) ** self.params.length_penalty

  def _Bonus(self, state: NestedMap, parents: tf.Tensor) -> tf.Tensor | float:
    """What the [R, C] children of those hypotheses add to their scores if they end; at most 0."""
    return 0.0

  def _Normalizer(self, logits: tf.Tensor) -> tf.Tensor:
    """What each row of logits exceeds its log-probabilities by."""
    return kernels.LogSumExp(logits)

  def _Choose(
    self, problem: Problem, frontier: Frontier, logits: tf.Tensor, state: NestedMap
  ) -> Choice:
    k, length = self.params.beam_size, frontier.t + 1
    log_probs, parents, ids = self._Candidates(problem, logits, frontier)
    tokens = frontier.Extended(_Pick(frontier.tokens, parents), ids)
    is_at_limit = length >= tf.gather(problem.max_lengths, frontier.rows)
    ends = problem.IsEnd(ids) | tf.expand_dims(is_at_limit, 1)

    scores = tf.where(ends, self._Score(log_probs, length) + self._Bonus(state, parents), _NONE)
    finished = self._Merge(frontier.results, tokens[:, :k], scores[:, :k], length)

    log_probs, survivors = tf.math.top_k(tf.where(ends, _NONE, log_probs), k)
    worst = finished.scores[:, -1]
    is_going = self._Score(log_probs[:, 0], length) > worst
    if self.params.early_stopping:
      is_going &= worst == _NONE
    ids, parents, tokens = (_Pick(each, survivors) for each in (ids, parents, tokens))
    return Choice(ids, parents, tokens, log_probs, finished, is_going)

  def _Candidates(
    self, problem: Problem, logits: tf.Tensor, frontier: Frontier
  ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The [R, C] best extensions, enough to leave K that do not end: log-prob, parent and id."""
    k, surplus = self.params.beam_size, 1 + len(problem.eos_ids)
    width = min(surplus * k, logits.shape[-1])
    normalizer = tf.expand_dims(self._Normalizer(logits), 1)
    if problem.rules is None:  # Only the best need normalizing.
      best, ids = kernels.TopK(logits, width)
      best -= normalizer
    else:
      count = tf.shape(logits)[0]
      rows = tf.gather(frontier.rows, tf.range(count) // k)
      tokens = tf.reshape(frontier.tokens, [count, -1])
      ruled = problem.UnderRules(logits - normalizer, rows, tokens, frontier.t)
      best, ids = kernels.TopK(ruled, width)
    totals = tf.reshape(best + tf.reshape(frontier.log_probs, [-1, 1]), [-1, k * width])
    log_probs, places = tf.math.top_k(totals, k * min(surplus, width))
    return log_probs, places // width, _Pick(tf.reshape(ids, [-1, k * width]), places)

  def _Merge(
    self, old: Hypotheses, ids: tf.Tensor, scores: tf.Tensor, length: tf.Tensor
  ) -> Hypotheses:
    """The K best of the old and the newly finished hypotheses."""
    new = Hypotheses(ids, tf.fill(tf.shape(scores), length), scores)
    both = tf.nest.map_structure(lambda a, b: tf.concat([a, b], axis=1), old, new)
    best = tf.math.top_k(both.scores, self.params.beam_size).indices
    return tf.nest.map_structure(lambda x: _Pick(x, best), both)


def _Pick(values: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
  return tf.gather(values, columns, batch_dims=1)
