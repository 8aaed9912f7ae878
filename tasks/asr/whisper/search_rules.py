"""What Whisper may write, beyond the rules of every search. Shapes: N hypotheses, V classes."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import hyperparams, search
from zoo.core.graph import kernels


class WhisperRules(search.Rules):
  """Search rules that also ban some first tokens, and keep timestamps to their grammar.

  That grammar is segments of `<time> text <time>`, whose times never go back.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('banned_first_ids', [], 'The ids that no output may start with.')
    p.Define(
      'first_timestamp',
      None,
      'The id of the timestamp token for the time 0; None to generate no timestamps.',
    )
    p.Define(
      'max_initial_timestamp',
      None,
      'The latest frame at which the first segment may start; None for any.',
    )
    return p

  def Apply(
    self,
    scores: tf.Tensor,
    seen: tf.Tensor,
    t: tf.Tensor,
    is_last: tf.Tensor,
    eos_ids: Sequence[int],
  ) -> tf.Tensor:
    p = self.params
    scores = super().Apply(scores, seen, t, is_last, eos_ids)
    if p.banned_first_ids:
      is_banned = tf.constant(np.isin(np.arange(scores.shape[-1]), p.banned_first_ids))
      scores = tf.where(is_banned & (t == 0), -math.inf, scores)
    if p.first_timestamp is None:
      return scores
    return self._UnderGrammar(scores, seen, t, eos_ids[0])

  def _UnderGrammar(self, scores: tf.Tensor, seen: tf.Tensor, t: tf.Tensor, eos: int) -> tf.Tensor:
    """The last `t` of the [N, L] tokens come after the prompt. Text has the ids below `eos`."""
    zero, latest_start = self.params.first_timestamp, self.params.max_initial_timestamp
    ids, is_first = tf.range(scores.shape[-1])[None], t == 0
    length = tf.shape(seen)[1]
    is_prompt = tf.range(length) < length - t
    is_time = ids >= zero
    was_time = tf.pad((seen >= zero) | is_prompt, [[0, 0], [2, 0]], constant_values=True)
    has_opened = was_time[:, -1:] & was_time[:, -2:-1] & ~is_first
    has_closed = was_time[:, -1:] & ~was_time[:, -2:-1]
    # A segment may start where the last ended, but must end after its own start.
    latest = tf.reduce_max(tf.where(is_prompt, -1, seen), axis=1, keepdims=True)
    earliest = latest + tf.cast(~has_closed, tf.int32)
    banned = (ids == zero - 1) | (is_time & (has_opened | (ids < earliest)))
    banned |= (has_closed & (ids < eos)) | (is_first & ~is_time)
    if latest_start is not None:
      banned |= is_first & (ids > zero + latest_start)
    scores = tf.where(banned, -math.inf, scores)

    # A time is written when all times together are likelier than any other token.
    others, times = scores[:, :zero], scores[:, zero:]
    wants_time = kernels.LogSumExp(times) > tf.reduce_max(others, axis=1)
    return tf.where(wants_time[:, None] & ~is_time, -math.inf, scores)
