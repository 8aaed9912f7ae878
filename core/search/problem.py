"""What a search is given, and what it returns."""

import abc
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import attrs
import tensorflow as tf

from zoo.core import hyperparams
from zoo.core.nested_map import NestedMap
from zoo.core.search.rules import Rules


@attrs.frozen
class Problem:
  """A batch of B sequences to complete.

  `step` sees only unfinished rows, so their number and order may change from step to step.

  Attributes:
    step: Maps (ids [R * K], time step, state, shared) to ([R * K, V] logits, next state), for K
      hypotheses about each of R rows.
    first_ids: [B], what the first step is fed.
    state: Batch-first tensors that belong to each hypothesis.
    shared: Batch-first tensors that all hypotheses of a row share.
    max_lengths: [B], the most tokens to make, EOS included.
    eos_ids: The ids that end a sequence.
    row_keys: [B] int64, which seed each row's sampling so that its company does not matter.
    should_stop: Maps [R] row numbers and their [R, t] tokens so far to [R] bools. Greedy search and
      sampling call it after each step.
    rules: On what may be written; None for none.
    context: The [B, P] tokens before the output, padded on the left with -1, which the rules count
      as seen. None for `first_ids`.
    max_steps: A bound on `max_lengths` that depends only on the batch's shape. `FixedShapes`
      allocates that many places; None for the greatest of `max_lengths`.
    preallocate: Maps `state` and a number of steps to a state that keeps its shapes for so long.
      None if `state` does not grow.
  """

  step: Callable[[tf.Tensor, tf.Tensor, NestedMap, NestedMap], tuple[tf.Tensor, NestedMap]]
  first_ids: tf.Tensor
  state: NestedMap
  shared: NestedMap
  max_lengths: tf.Tensor
  eos_ids: Sequence[int]
  row_keys: tf.Tensor | None = None
  should_stop: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] | None = None
  rules: Rules | None = None
  context: tf.Tensor | None = None
  max_steps: tf.Tensor | int | None = None
  preallocate: Callable[[NestedMap, tf.Tensor | int], NestedMap] | None = None

  def UnderRules(
    self, scores: tf.Tensor, rows: tf.Tensor, tokens: tf.Tensor, t: tf.Tensor | None = None
  ) -> tf.Tensor:
    """Returns the scores after the rules.

    Args:
      scores: [N, V], for the next token of N hypotheses.
      rows: [N], the row of each.
      tokens: [N, W], of which the first `t` are written.
      t: None for W.
    """
    if self.rules is None:
      return scores
    t = tf.shape(tokens)[1] if t is None else t
    context = tf.expand_dims(self.first_ids, 1) if self.context is None else self.context
    both = tf.concat([tf.gather(context, rows), tokens], axis=1)
    # The unwritten places move from the end to the start, where they become padding.
    places = tf.range(tf.shape(both)[1]) - (tf.shape(tokens)[1] - t)
    seen = tf.where(places >= 0, tf.gather(both, tf.maximum(places, 0), axis=1), -1)
    is_last = t + 1 >= tf.gather(self.max_lengths, rows)
    return self.rules.Apply(scores, seen, t, is_last, self.eos_ids)

  def IsEnd(self, ids: tf.Tensor) -> tf.Tensor:
    return tf.reduce_any(tf.expand_dims(ids, -1) == tf.constant(self.eos_ids, tf.int32), axis=-1)


class Hypotheses(NamedTuple):
  """K results for each row, best first. One that does not exist scores minus infinity.

  Attributes:
    ids: [B, K, L], with EOS.
    lengths: [B, K].
    scores: [B, K] log-probabilities, divided by any length penalty.
  """

  ids: tf.Tensor
  lengths: tf.Tensor
  scores: tf.Tensor


class Search(hyperparams.Configurable):
  """A way to choose outputs. One that calls `Problem.UnderRules` sets FOLLOWS_RULES."""

  FOLLOWS_RULES: ClassVar[bool] = False

  @property
  def num_hypotheses(self) -> int:
    return 1

  @abc.abstractmethod
  def Run(self, problem: Problem) -> Hypotheses:
    """Solves `problem`, eagerly or in a graph."""
