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
    step: Maps the [R * K] latest ids, the time step, `state` and `shared` to [R * K, V] logits and
      the next state, for K hypotheses of each of R rows.
    first_ids: The [B] ids that the first step is fed, such as BOS.
    state: Batch-first tensors that belong to each hypothesis.
    shared: Batch-first tensors that all hypotheses of a row share.
    max_lengths: The [B] limits on the tokens to generate, EOS included.
    eos_ids: The ids that end a sequence.
    row_keys: Int64 [B] keys that seed each row's sampling, whatever batch it is in.
    should_stop: Maps [R] row numbers and their [R, t] tokens so far to [R] bools. Greedy search and
      sampling call it after each step.
    rules: The rules on what may be generated; None for none.
    context: The [B, P] tokens before the output, padded on the left with -1, which the rules count
      as seen. None stands for `first_ids`.
    max_steps: A bound on `max_lengths` that depends only on the batch's shape. `FixedShapes`
      allocates that many positions. None stands for the greatest of `max_lengths`.
    preallocate: Maps `state` and a number of steps to a state that keeps its shapes for so long. It
      is None if `state` does not grow.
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
    """Returns the [N, V] scores after `rules` has changed them.

    Args:
      scores: The [N, V] scores of the next token, for N hypotheses.
      rows: The [N] row of the batch that each belongs to.
      tokens: Their [N, W] tokens, of which the first `t` have been generated.
      t: The number of tokens so far; None for W.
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
    """Returns, in the shape of the int32 `ids`, whether each is one of `eos_ids`."""
    return tf.reduce_any(tf.expand_dims(ids, -1) == tf.constant(self.eos_ids, tf.int32), axis=-1)


class Hypotheses(NamedTuple):
  """K results for each row, best first. One that does not exist scores minus infinity.

  Attributes:
    ids: The [B, K, L] token ids, including EOS.
    lengths: Their [B, K] lengths.
    scores: Their [B, K] log-probabilities, divided by any length penalty.
  """

  ids: tf.Tensor
  lengths: tf.Tensor
  scores: tf.Tensor


class Search(hyperparams.Configurable):
  """A way to choose outputs. One that calls `Problem.UnderRules` sets FOLLOWS_RULES."""

  FOLLOWS_RULES: ClassVar[bool] = False

  @property
  def num_hypotheses(self) -> int:
    """The number of results K that `Run` gives for each row."""
    return 1

  @abc.abstractmethod
  def Run(self, problem: Problem) -> Hypotheses:
    """Searches, eagerly or in a graph, and returns the hypotheses of each row, best first."""
