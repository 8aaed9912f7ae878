"""The loop of a search, in two forms: one drops finished rows, and one keeps every shape fixed.

Shapes: B rows in the batch, R of them in a step, K hypotheses of each, W places for tokens.
"""

import abc
import functools
from collections.abc import Callable
from typing import NamedTuple, Self, TypeVar

import tensorflow as tf

from zoo.core import errors, hyperparams
from zoo.core.config import checks
from zoo.core.graph import loops, outputs, step_context
from zoo.core.nested_map import NestedMap
from zoo.core.search.problem import Hypotheses, Problem, Search

_Nest = TypeVar('_Nest')


class Frontier(NamedTuple):
  """The unfinished hypotheses at the start of a step.

  Attributes:
    t: How many tokens each has.
    rows: [R], the place of each row in the batch.
    tokens: [R, K, W], where W is more than `t`.
    log_probs: [R, K].
    results: The results of these rows so far, with [R, K, W] ids.
  """

  t: tf.Tensor
  rows: tf.Tensor
  tokens: tf.Tensor
  log_probs: tf.Tensor
  results: Hypotheses

  def Extended(self, tokens: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
    """The [R, N, W] tokens with the [R, N] ids at place `t`."""
    is_new = tf.range(tf.shape(tokens)[2]) == self.t
    return tf.where(is_new, tf.expand_dims(ids, 2), tokens)


class Choice(NamedTuple):
  """What a search makes of a step.

  Attributes:
    ids: [R, K], the new token of each hypothesis that goes on.
    parents: [R, K], which of its row's hypotheses each extends; None if each extends itself.
    tokens: [R, K, W], with the new token.
    log_probs: [R, K].
    results: The results of these rows so far.
    is_going: [R], whether a row needs another step.
  """

  ids: tf.Tensor
  parents: tf.Tensor | None
  tokens: tf.Tensor
  log_probs: tf.Tensor
  results: Hypotheses
  is_going: tf.Tensor


# Takes the frontier, the model's float32 [R * K, V] logits and its next state.
Chooser = Callable[[Frontier, tf.Tensor, NestedMap], Choice]


class Loop(hyperparams.Configurable):
  """Steps a model until every row is finished. The model never sees a finished row."""

  @abc.abstractmethod
  def _Run(self, problem: Problem, width: int, choose: Chooser) -> Hypotheses:
    """Returns the last results of each row, for a search that keeps `width` hypotheses."""

  @abc.abstractmethod
  def _MostSteps(self, problem: Problem) -> tf.Tensor | int:
    """A bound on the length of the results."""


class Shrinking(Loop):
  """Drops rows as they finish, and lets the cache grow. It is the faster form in TensorFlow."""

  def _MostSteps(self, problem: Problem) -> tf.Tensor:
    return tf.reduce_max(problem.max_lengths)

  def _Run(self, problem: Problem, width: int, choose: Chooser) -> Hypotheses:
    def Step(v: NestedMap) -> NestedMap:
      results = v.results._replace(ids=_WithOneMorePlace(v.results.ids))
      v = NestedMap(v, tokens=_WithOneMorePlace(v.tokens), results=results)
      choice, state = _Choose(problem, choose, v)
      results = tf.nest.map_structure(
        lambda old, new: tf.tensor_scatter_nd_update(old, v.rows[:, None], new),
        results,
        choice.results,
      )
      kept = tf.cast(tf.where(choice.is_going)[:, 0], tf.int32)
      return NestedMap(_Advance(v, choice, state, kept), results=results)

    def Invariant(x: tf.Tensor) -> tf.TensorShape:
      """Any size may change but the last of a deep tensor."""
      rank = x.shape.rank
      return tf.TensorShape([None] * (rank - 1) + [x.shape[-1]] if rank > 3 else [None] * rank)

    start = _Start(problem, problem.state, width, 0)
    invariants = tf.nest.map_structure(Invariant, start)
    with step_context.Open(before_search=outputs.CurrentGraph()):
      end = loops.WhileLoop(lambda v: tf.size(v.rows) > 0, Step, start, shape_invariants=invariants)
    return end.results


class FixedShapes(Loop):
  """Allocates the cache once and changes no shape, as XLA and LiteRT need.

  The place of a finished row is given to a copy of an unfinished one, whose results are dropped.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('xla', False, "Compiles the search's loop with XLA, once for each shape of batch.")
    return p

  def _MostSteps(self, problem: Problem) -> tf.Tensor | int:
    return tf.reduce_max(problem.max_lengths) if problem.max_steps is None else problem.max_steps

  def _Run(self, problem: Problem, width: int, choose: Chooser) -> Hypotheses:
    steps = self._MostSteps(problem)
    state = problem.preallocate(problem.state, steps) if problem.preallocate else problem.state
    step = functools.partial(self._Step, problem, choose)

    def RunFrom(start: NestedMap) -> Hypotheses:
      return loops.WhileLoop(lambda v: v.goes_on, step, start).results

    start = NestedMap(_Start(problem, state, width, steps), goes_on=tf.size(problem.first_ids) > 0)
    if not self.params.xla:
      return RunFrom(start)
    if problem.should_stop is not None:
      raise errors.NotSupportedError(
        'Stop strings and streaming call into Python, which XLA cannot compile. Leave them out, '
        'or set task.decode.search.loop.xla:False.'
      )
    return tf.function(RunFrom, jit_compile=True, autograph=False)(start)

  def _Step(self, problem: Problem, choose: Chooser, v: NestedMap) -> NestedMap:
    choice, state = _Choose(problem, choose, v)
    _RequireSameShapes(v.state, state)
    places = tf.range(tf.size(v.rows))
    is_own = v.rows == places
    results = tf.nest.map_structure(
      lambda old, new: tf.where(tf.reshape(is_own, [-1] + [1] * (old.shape.rank - 1)), new, old),
      v.results,
      choice.results,
    )
    is_needed = is_own & choice.is_going
    stand_in = tf.argmax(tf.cast(is_needed, tf.int32), output_type=tf.int32)
    after = _Advance(v, choice, state, tf.where(choice.is_going, places, stand_in))
    goes_on = tf.reduce_any(is_needed) & (after.t < tf.shape(v.tokens)[2])
    after = NestedMap(after, results=results, goes_on=goes_on)
    return tf.nest.map_structure(_ShapedLike, after, v)


class LoopingSearch(Search):
  """A search that follows the rules, and runs in either form of the loop."""

  FOLLOWS_RULES = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'loop',
      Shrinking.Params(),
      "The form of the search's loop. Shrinking drops rows as they finish. FixedShapes gives the "
      'same outputs, and suits XLA.',
      validator=checks.TEMPLATE,
    )
    return p

  @functools.cached_property
  def _loop(self) -> Loop:
    return self.params.loop.Instantiate()


def _Start(problem: Problem, state: NestedMap, width: int, places: tf.Tensor | int) -> NestedMap:
  """The variables of the loop. All hypotheses of a row are alike, so only the first counts."""
  batch, none = tf.size(problem.first_ids), -float('inf')
  copies = tf.range(batch * width) // width
  tokens = tf.zeros([batch, width, places], tf.int32)
  start = NestedMap(
    t=0,
    rows=tf.range(batch),
    last=tf.gather(problem.first_ids, copies),
    state=state if width == 1 else _TakeRows(state, copies),
    shared=problem.shared,
    tokens=tokens,
    log_probs=tf.tile([[0.0] + [none] * (width - 1)], [batch, 1]),
    results=Hypotheses(tokens, tf.zeros([batch, width], tf.int32), tf.fill([batch, width], none)),
  )
  return tf.nest.map_structure(tf.convert_to_tensor, start)


def _Choose(problem: Problem, choose: Chooser, v: NestedMap) -> tuple[Choice, NestedMap]:
  logits, state = problem.step(v.last, v.t, v.state, v.shared)
  frontier = Frontier(v.t, v.rows, v.tokens, v.log_probs, _TakeRows(v.results, v.rows))
  return choose(frontier, tf.cast(logits, tf.float32), state), state


def _Advance(v: NestedMap, choice: Choice, state: NestedMap, kept: tf.Tensor) -> NestedMap:
  """The loop's variables but for the results, with the `kept` rows in place of this step's."""

  def Kept(structure: _Nest) -> _Nest:
    """Copies nothing while all rows go on, nor for a lone row, with which the loop ends."""
    if v.rows.shape[0] == 1:
      return structure
    all_go_on = tf.reduce_all(choice.is_going)
    return tf.cond(all_go_on, lambda: structure, lambda: _TakeRows(structure, kept))

  if choice.parents is None:
    state = Kept(state)
  else:
    first = tf.range(tf.size(v.rows)) * tf.shape(choice.parents)[1]
    origins = tf.gather(choice.parents + tf.expand_dims(first, 1), kept)
    state = _TakeRows(state, tf.reshape(origins, [-1]))
  return NestedMap(
    t=v.t + 1,
    rows=tf.gather(v.rows, kept),
    last=tf.reshape(tf.gather(choice.ids, kept), [-1]),
    state=state,
    shared=Kept(v.shared),
    tokens=tf.gather(choice.tokens, kept),
    log_probs=tf.gather(choice.log_probs, kept),
  )


def _TakeRows(structure: _Nest, rows: tf.Tensor) -> _Nest:
  return tf.nest.map_structure(lambda x: tf.gather(x, rows), structure)


def _WithOneMorePlace(tokens: tf.Tensor) -> tf.Tensor:
  return tf.pad(tokens, [[0, 0], [0, 0], [0, 1]])


def _ShapedLike(x: tf.Tensor, before: tf.Tensor) -> tf.Tensor:
  x.set_shape(before.shape)
  return x


def _RequireSameShapes(before: NestedMap, after: NestedMap) -> None:
  for old, new in zip(tf.nest.flatten(before), tf.nest.flatten(after), strict=True):
    if not old.shape.is_compatible_with(new.shape):
      raise errors.NotSupportedError(
        f"The decoder's state grows from {old.shape} to {new.shape} in a step, so it cannot run "
        'with FixedShapes. Define its Preallocate.'
      )
