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
from zoo.core.search.problem import Hypotheses, KeepRows, Loop, Problem, Search, TakeRows

_NONE = -math.inf


class BeamSearch(Search):
  """Keeps the K likeliest prefixes, and the K best finished hypotheses.

  A hypothesis may finish only if it ranks among a step's top K. A row ends when its best prefix,
  scored at its present length, is no better than its K-th finished hypothesis. These are the
  rules of Hugging Face Transformers.
  """

  FOLLOWS_RULES = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'beam_size',
      4,
      'K; 1 is greedy search.',
      validator=checks.That(
        lambda k: isinstance(k, int) and 0 < k <= 1024, 'a whole number from 1 to 1024'
      ),
    )
    p.Define('length_penalty', 1.0, 'Scores are divided by the length to this power.')
    p.Define('early_stopping', False, 'Ends a row as soon as it has K finished hypotheses.')
    return p

  @property
  def num_hypotheses(self) -> int:
    return self.params.beam_size

  def Run(self, problem: Problem) -> Hypotheses:
    if self.params.beam_size > 1:
      return self._Search(problem)
    found = sampling.Greedy(problem)
    return found._replace(scores=self._Score(found.scores, found.lengths))

  def _Search(self, problem: Problem) -> Hypotheses:
    k = self.params.beam_size
    batch = tf.size(problem.first_ids)
    copies = tf.repeat(tf.range(batch), k)
    start = NestedMap(
      t=0,
      rows=tf.range(batch),
      last=tf.gather(problem.first_ids, copies),
      state=TakeRows(problem.state, copies),
      shared=problem.shared,
      prefixes=tf.zeros([batch, k, 0], tf.int32),
      log_probs=tf.tile([[0.0] + [_NONE] * (k - 1)], [batch, 1]),
      finished=Hypotheses(
        ids=tf.zeros([batch, k, tf.reduce_max(problem.max_lengths)], tf.int32),
        lengths=tf.zeros([batch, k], tf.int32),
        scores=tf.fill([batch, k], _NONE),
      ),
    )
    return Loop(functools.partial(self._Step, problem), start).finished

  def _Score(self, log_probs: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    return log_probs / tf.cast(length, tf.float32) ** self.params.length_penalty

  def _Bonus(self, state: NestedMap, parents: tf.Tensor) -> tf.Tensor | float:
    """What the [R, C] children of those hypotheses add to their scores if they end; at most 0."""
    return 0.0

  def _Normalizer(self, logits: tf.Tensor) -> tf.Tensor:
    """What each row of logits exceeds its log-probabilities by."""
    return kernels.LogSumExp(logits)

  def _Step(self, problem: Problem, v: NestedMap) -> NestedMap:
    k, length, count = self.params.beam_size, v.t + 1, tf.size(v.rows)
    logits, state = problem.step(v.last, v.t, v.state, v.shared)
    log_probs, parents, ids = self._Candidates(problem, logits, v)
    prefixes = tf.concat([_Pick(v.prefixes, parents), ids[..., None]], axis=-1)
    ends = problem.IsEnd(ids) | (length >= tf.gather(problem.max_lengths, v.rows))[:, None]

    scores = tf.where(ends, self._Score(log_probs, length) + self._Bonus(state, parents), _NONE)
    finished = self._Merge(TakeRows(v.finished, v.rows), prefixes[:, :k], scores[:, :k], length)

    log_probs, survivors = tf.math.top_k(tf.where(ends, _NONE, log_probs), k)
    worst = finished.scores[:, -1]
    may_improve = self._Score(log_probs[:, 0], length) > worst
    going = tf.where(may_improve & (worst == _NONE) if self.params.early_stopping else may_improve)
    going = going[:, 0]
    origins = _Pick(parents, survivors) + k * tf.range(count)[:, None]
    return NestedMap(
      t=length,
      rows=tf.gather(v.rows, going),
      last=tf.reshape(tf.gather(_Pick(ids, survivors), going), [-1]),
      state=TakeRows(state, tf.reshape(tf.gather(origins, going), [-1])),
      shared=KeepRows(v.shared, going, count),
      prefixes=tf.gather(_Pick(prefixes, survivors), going),
      log_probs=tf.gather(log_probs, going),
      finished=tf.nest.map_structure(
        lambda old, new: tf.tensor_scatter_nd_update(old, v.rows[:, None], new),
        v.finished,
        finished,
      ),
    )

  def _Candidates(self, problem: Problem, logits: tf.Tensor, v: NestedMap) -> tuple[tf.Tensor, ...]:
    """The [R, C] best extensions, enough to leave K that do not end: log-prob, parent and id."""
    k, surplus = self.params.beam_size, 1 + len(problem.eos_ids)
    width = min(surplus * k, logits.shape[-1])
    logits = tf.cast(logits, tf.float32)
    normalizer = self._Normalizer(logits)[:, None]
    if problem.rules is None:  # Only the best need normalizing.
      best, ids = kernels.TopK(logits, width)
      best -= normalizer
    else:
      prefixes = tf.reshape(v.prefixes, [tf.shape(logits)[0], v.t])
      ruled = problem.UnderRules(logits - normalizer, tf.repeat(v.rows, k), prefixes)
      best, ids = kernels.TopK(ruled, width)
    totals = tf.reshape(best + tf.reshape(v.log_probs, [-1, 1]), [-1, k * width])
    log_probs, places = tf.math.top_k(totals, k * min(surplus, width))
    return log_probs, places // width, _Pick(tf.reshape(ids, [-1, k * width]), places)

  def _Merge(
    self, old: Hypotheses, ids: tf.Tensor, scores: tf.Tensor, length: tf.Tensor
  ) -> Hypotheses:
    """The K best of the old and the newly finished hypotheses."""
    ids = tf.pad(ids, [[0, 0], [0, 0], [0, tf.shape(old.ids)[2] - length]])
    new = Hypotheses(ids, tf.fill(tf.shape(scores), length), scores)
    both = tf.nest.map_structure(lambda a, b: tf.concat([a, b], axis=1), old, new)
    best = tf.math.top_k(both.scores, self.params.beam_size).indices
    return tf.nest.map_structure(lambda x: _Pick(x, best), both)


def _Pick(values: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
  return tf.gather(values, columns, batch_dims=1)
