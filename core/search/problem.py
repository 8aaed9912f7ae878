"""What a search is given, and what it returns."""

import abc
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, TypeVar

import attrs
import tensorflow as tf

from zoo.core import hyperparams
from zoo.core.graph import loops, outputs, step_context
from zoo.core.nested_map import NestedMap
from zoo.core.search.rules import Rules

_Nest = TypeVar('_Nest')


@attrs.frozen
class Problem:
  """A batch of B sequences to complete.

  A search drops rows as they finish, so `step` sees fewer and fewer.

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

  def UnderRules(self, scores: tf.Tensor, rows: tf.Tensor, tokens: tf.Tensor) -> tf.Tensor:
    """The [N, V] scores after the rules, given each hypothesis's [N] row and [N, t] tokens."""
    if self.rules is None:
      return scores
    context = self.first_ids[:, None] if self.context is None else self.context
    seen, t = tf.concat([tf.gather(context, rows), tokens], axis=1), tf.shape(tokens)[1]
    is_last = t + 1 >= tf.gather(self.max_lengths, rows)
    return self.rules.Apply(scores, seen, t, is_last, self.eos_ids)

  def IsEnd(self, ids: tf.Tensor) -> tf.Tensor:
    return tf.reduce_any(ids[..., None] == tf.constant(self.eos_ids, tf.int32), axis=-1)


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


def TakeRows(structure: _Nest, rows: tf.Tensor) -> _Nest:
  return tf.nest.map_structure(lambda x: tf.gather(x, rows), structure)


def KeepRows(structure: _Nest, kept: tf.Tensor, count: tf.Tensor) -> _Nest:
  """`TakeRows` that copies nothing when all `count` rows are kept."""
  return tf.cond(tf.size(kept) < count, lambda: TakeRows(structure, kept), lambda: structure)


def Loop(body: Callable[[NestedMap], NestedMap], start: NestedMap) -> NestedMap:
  """Runs `body` while `rows` is not empty. Any size may change but the last of a deep tensor."""

  def Invariant(x: tf.Tensor) -> tf.TensorShape:
    rank = x.shape.rank
    return tf.TensorShape([None] * (rank - 1) + [x.shape[-1]] if rank > 3 else [None] * rank)

  start = tf.nest.map_structure(tf.convert_to_tensor, start)
  invariants = tf.nest.map_structure(Invariant, start)
  with step_context.Open(before_search=outputs.CurrentGraph()):
    return loops.WhileLoop(lambda v: tf.size(v.rows) > 0, body, start, shape_invariants=invariants)
