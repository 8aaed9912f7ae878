"""Rules on what a search may write. Shapes: N hypotheses, V classes, L tokens so far."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import errors, hyperparams
from zoo.core.config import checks, tree

_NEVER = -math.inf


def _AreIds(ids: Sequence[int]) -> bool:
  return isinstance(ids, list | tuple) and all(type(i) is int and i >= 0 for i in ids)


_IDS = checks.That(_AreIds, 'a list of token ids')
_SEQUENCES = checks.That(
  lambda runs: isinstance(runs, list | tuple) and all(_AreIds(run) and run for run in runs),
  'a list of lists of token ids, none of them empty',
)


class Rules(hyperparams.Configurable):
  """Changes the scores of the next token, as Hugging Face Transformers' logits processors do.

  Beam search applies them to log-probabilities; greedy search and sampling, to logits. The tokens
  so far include a language model's prompt, and a decoder's BOS. A forced token overrules every ban,
  and an output for which the rules leave no token ends in EOS.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('forced_prefix', [], 'The ids that every output starts with.', validator=_IDS)
    p.Define('banned_ids', [], 'The ids that no output may contain.', validator=_IDS)
    p.Define(
      'banned_sequences',
      [],
      'The sequences of ids that no output may contain.',
      validator=_SEQUENCES,
    )
    p.Define(
      'min_length',
      0,
      'The fewest tokens that an output has before its EOS.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define(
      'no_repeat_ngram_size',
      0,
      'No n-gram of this size may occur twice; 0 for no such rule.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define(
      'repetition_penalty',
      1.0,
      'Penalizes tokens that have occurred: it divides a positive score, and multiplies a '
      'negative one. 1 is no penalty.',
      validator=checks.POSITIVE,
    )
    p.Define('force_eos', False, 'Ends an output with EOS when it reaches its length limit.')
    p.Define(
      'renormalize', False, 'Normalizes the scores to log-probabilities again, after the rules.'
    )
    return p

  @property
  def has_any(self) -> bool:
    """Whether any rule is set."""
    return self.params != Rules.Params()

  def Apply(
    self,
    scores: tf.Tensor,
    seen: tf.Tensor,
    t: tf.Tensor,
    is_last: tf.Tensor,
    eos_ids: Sequence[int],
  ) -> tf.Tensor:
    """Returns the [N, V] scores after the rules have changed them.

    Args:
      scores: The float32 [N, V] scores of the next token, for N hypotheses.
      seen: The [N, L] tokens so far, padded on the left with -1.
      t: How many tokens the search has generated.
      is_last: [N] bools, for whether the next token reaches the length limit.
      eos_ids: The ids that end an output. The first is the one that is forced.

    Raises:
      errors.BadValueError: A rule names an id that the model lacks, or every id is banned.
    """
    p, classes = self.params, scores.shape[-1]
    self._RequireKnownIds(classes)
    only_eos = scores + _Only(eos_ids[0], classes)
    if p.repetition_penalty != 1:
      penalty = p.repetition_penalty
      penalized = tf.where(scores < 0, scores * penalty, scores / penalty)
      scores = tf.where(_Marked(seen, seen >= 0, classes), penalized, scores)
    if p.no_repeat_ngram_size:
      scores = tf.where(_Repeats(seen, p.no_repeat_ngram_size, classes), _NEVER, scores)
    if p.banned_sequences:
      scores = tf.where(_Completions(seen, p.banned_sequences, classes), _NEVER, scores)
    if p.banned_ids:
      scores = tf.where(_IsAmong(p.banned_ids, classes), _NEVER, scores)
    if p.min_length:
      scores = tf.where(_IsAmong(eos_ids, classes) & (t < p.min_length), _NEVER, scores)
    scores = tf.where(tf.reduce_max(scores, axis=1, keepdims=True) > _NEVER, scores, only_eos)
    if p.forced_prefix:
      forced = tf.gather(p.forced_prefix, tf.minimum(t, len(p.forced_prefix) - 1))
      scores = tf.where(t < len(p.forced_prefix), _Only(forced, classes), scores)
    if p.force_eos:
      scores = tf.where(tf.expand_dims(is_last, 1), _Only(eos_ids[0], classes), scores)
    return tf.nn.log_softmax(scores) if p.renormalize else scores

  def _RequireKnownIds(self, classes: int) -> None:
    p = self.params
    listed = {
      'forced_prefix': p.forced_prefix,
      'banned_ids': p.banned_ids,
      'banned_sequences': [i for run in p.banned_sequences for i in run],
    }
    for name, ids in listed.items():
      if max(ids, default=0) >= classes:
        raise errors.BadValueError(
          f'{tree.Join(tree.PathOf(p), name)} holds {max(ids)}, but the model has only '
          f'{classes:,} ids.'
        )
    if len(set(p.banned_ids)) == classes:
      raise errors.BadValueError(f'{tree.Join(tree.PathOf(p), "banned_ids")} bans every id.')


def _Marked(ids: tf.Tensor, is_chosen: tf.Tensor, classes: int) -> tf.Tensor:
  """[N, V], whether a class is among the chosen of a row's [N, L] ids."""
  count = tf.shape(ids)[0]
  places = tf.maximum(ids, 0) + tf.expand_dims(tf.range(count) * classes, 1)
  hits = tf.scatter_nd(tf.expand_dims(places, 2), tf.cast(is_chosen, tf.float32), [count * classes])
  return tf.reshape(hits, [count, classes]) > 0


def _Repeats(seen: tf.Tensor, size: int, classes: int) -> tf.Tensor:
  """[N, V], whether a token would complete an n-gram that its row already has."""
  length, is_repeat = tf.shape(seen)[1], seen >= 0
  padded = tf.pad(seen, [[0, 0], [size - 1, 0]], constant_values=-1)
  for i in range(size - 1):
    is_repeat &= padded[:, i : i + length] == tf.expand_dims(padded[:, length + i], 1)
  return _Marked(seen, is_repeat, classes)


def _Completions(seen: tf.Tensor, runs: Sequence[Sequence[int]], classes: int) -> tf.Tensor:
  """[N, V], whether a token would complete one of the runs."""
  size = max(map(len, runs))
  table = np.array([[-1] * (size - len(run)) + list(run) for run in runs], np.int32)
  padded = tf.pad(seen, [[0, 0], [size - 1, 0]], constant_values=-1)
  latest, starts = tf.expand_dims(padded[:, tf.shape(seen)[1] :], 1), table[:, :-1]
  matches = tf.reduce_all((latest == starts) | (starts < 0), axis=2)
  return _Marked(tf.broadcast_to(table[:, -1], tf.shape(matches)), matches, classes)


def _IsAmong(ids: Sequence[int], classes: int) -> tf.Tensor:
  return tf.constant(np.isin(np.arange(classes), ids))


def _Only(token: tf.Tensor | int, classes: int) -> tf.Tensor:
  return tf.one_hot(token, classes, 0.0, _NEVER)
