"""Lingvo's search by callbacks, on our beam search.

Shapes: B rows, R of them unfinished, K hypotheses, V classes, S source positions. Lingvo's
callbacks see all K * B hypotheses, of which number i belongs to row i % B.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams, search
from zoo.core.config import checks
from zoo.core.graph import shapes
from zoo.core.nested_map import NestedMap

__all__ = ['BeamSearchDecodeOutput', 'BeamSearchHelper', 'GreedySearchHelper']
_Start = Callable[[NestedMap, NestedMap, int], tuple[NestedMap, NestedMap]]
_Step = Callable[..., tuple[NestedMap, NestedMap]]
_AfterStep = Callable[[NestedMap, NestedMap, tf.Tensor, NestedMap], NestedMap]
_NEVER = -float('inf')


class BeamSearchDecodeOutput(NamedTuple):
  """Each row's K hypotheses, best first. One that does not exist has length 0 and score 0.

  Attributes:
    topk_hyps: [B, K] empty strings, where Lingvo has protos.
    topk_ids: The [B * K, max steps] ids, including EOS.
    topk_lens: Their [B * K] lengths.
    topk_scores: Their [B, K] scores.
  """

  topk_hyps: tf.Tensor
  topk_ids: tf.Tensor
  topk_lens: tf.Tensor
  topk_scores: tf.Tensor
  topk_decoded: None = None
  other_states: None = None


class BeamSearchHelper(base_layer.BaseLayer):
  """Finds hypotheses by our beam search, and scores them by Lingvo's formula (Wu et al., 2016)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(name='beam_search')
    _DefineTargets(p)
    p.Define(
      'num_hyps_per_beam',
      8,
      'The beam size: the number of hypotheses for each row, K.',
      validator=checks.POSITIVE_INT,
    )
    p.Define('length_normalization', 0.0, 'Divides scores by (1 + length / 5) to this power.')
    p.Define(
      'coverage_penalty',
      0.0,
      'The weight of a penalty for source positions that got little attention.',
    )
    p.Define(
      'target_seq_length_ratio',
      1.0,
      'The expected length of a target over that of its source, for the coverage penalty.',
    )
    p.Define(
      'valid_eos_max_logit_delta',
      5.0,
      "EOS is allowed only if its log-probability is within this of the best token's.",
    )
    p.Define(
      'local_eos_threshold', -100.0, 'EOS is allowed only if its log-probability exceeds this.'
    )
    p.Define('allow_empty_terminated_hyp', True, 'Allows EOS at the first step.')
    p.Define(
      'batch_major_state',
      True,
      'Whether states have the hypotheses on their first axis. If not, those of rank 3 or more '
      'are [T, K * B, ...].',
    )
    return p

  def BeamSearchDecode(
    self,
    theta: NestedMap,
    encoder_outputs: NestedMap,
    num_hyps_per_beam_override: int = 0,
    init_beam_search_state: _Start | None = None,
    pre_beam_search_step_callback: _Step | None = None,
    post_beam_search_step_callback: _AfterStep | None = None,
    max_steps: int | None = None,
  ) -> BeamSearchDecodeOutput:
    """Runs a beam search. A hypothesis that reaches the limit is ended by EOS.

    Args:
      theta: The decoder's weights, which the callbacks get.
      encoder_outputs: What the callbacks get too. A coverage penalty reads its [S, B] `padding`.
      num_hyps_per_beam_override: A beam size to use in place of `num_hyps_per_beam`.
      init_beam_search_state: As `BaseBeamSearchDecoder._InitBeamSearchStateCallback`.
      pre_beam_search_step_callback: As `BaseBeamSearchDecoder._PreBeamSearchStepCallback`.
      post_beam_search_step_callback: As `BaseBeamSearchDecoder._PostBeamSearchStepCallback`.
      max_steps: A limit to use in place of `target_seq_len`.

    Returns:
      Each row's hypotheses, best first.

    Raises:
      errors.BadValueError: There is no limit, or one of the first two callbacks is missing.
    """
    p = self.params.Copy()
    p.num_hyps_per_beam = num_hyps_per_beam_override or p.num_hyps_per_beam
    p.target_seq_len = max_steps or p.target_seq_len
    if not (p.target_seq_len and init_beam_search_state and pre_beam_search_step_callback):
      raise errors.BadValueError(f'{self.path} needs target_seq_len and the first two callbacks.')
    callbacks = (
      init_beam_search_state,
      pre_beam_search_step_callback,
      post_beam_search_step_callback,
    )
    found = _Callbacks(p, theta, encoder_outputs, *callbacks).Search()
    exists = found.scores > _NEVER
    lengths = tf.reshape(tf.where(exists, found.lengths, 0), [-1])
    ids = tf.reshape(found.ids, [-1, p.target_seq_len])
    return BeamSearchDecodeOutput(
      topk_hyps=tf.fill(tf.shape(exists), ''),
      topk_ids=ids * tf.sequence_mask(lengths, p.target_seq_len, tf.int32),
      topk_lens=lengths,
      topk_scores=tf.where(exists, found.scores, 0.0),
    )


class GreedySearchHelper(base_layer.BaseLayer):
  """Takes the likeliest token at each step."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(name='greedy_search')
    _DefineTargets(p)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    beam = BeamSearchHelper.Params().MergeCommonKeysFrom(self.params)
    self.CreateChild('beam', beam.Set(num_hyps_per_beam=1, valid_eos_max_logit_delta=1e-30))

  def GreedySearchDecode(
    self,
    theta: NestedMap,
    encoder_outputs: NestedMap,
    init_beam_search_state: _Start | None = None,
    pre_beam_search_step_callback: _Step | None = None,
    post_beam_search_step_callback: _AfterStep | None = None,
    max_steps: int | None = None,
  ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Runs a greedy search. The arguments are those of `BeamSearchHelper.BeamSearchDecode`.

    Returns:
      The [B, max steps] ids, their [B] lengths including EOS, and [B] bools for having ended.
    """
    callbacks = (
      init_beam_search_state,
      pre_beam_search_step_callback,
      post_beam_search_step_callback,
    )
    found = self.beam.BeamSearchDecode(theta, encoder_outputs, 0, *callbacks, max_steps)
    return found.topk_ids, found.topk_lens, found.topk_lens > 0


def _DefineTargets(p: hyperparams.Params) -> None:
  p.Define('target_sos_id', 1, 'The id of BOS.')
  p.Define('target_eos_id', 2, 'The id of EOS.')
  p.Define(
    'target_seq_len',
    0,
    'The most tokens to decode, including EOS.',
    validator=checks.NON_NEGATIVE_INT,
  )


class _Beam(search.BeamSearch):
  """Takes log-probabilities as they are, and scores as Lingvo does."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('coverage_penalty', 0.0, 'See BeamSearchHelper.')
    p.Define('target_seq_length_ratio', 1.0, 'See BeamSearchHelper.')
    return p

  def Run(self, problem: search.Problem) -> search.Hypotheses:
    return self._Search(problem)

  def _Normalizer(self, logits: tf.Tensor) -> tf.Tensor:
    return tf.zeros_like(logits[:, 0])

  def _Score(self, log_probs: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    return log_probs / (1 + tf.cast(length, tf.float32) / 5) ** self.params.length_penalty

  def _Bonus(self, state: NestedMap, parents: tf.Tensor) -> tf.Tensor | float:
    p, ratio = self.params, self.params.target_seq_length_ratio
    if not p.coverage_penalty:
      return 0.0
    logs = tf.math.log(tf.clip_by_value(state.coverage / ratio, 0.001, 0.5))
    totals = tf.reshape(tf.reduce_sum(logs * state.is_source, axis=1), [-1, p.beam_size])
    return ratio * p.coverage_penalty * tf.gather(totals, parents, batch_dims=1)


class _Callbacks:
  """One search, which moves states between Lingvo's layout and ours at each step."""

  def __init__(
    self,
    p: hyperparams.Params,
    theta: NestedMap,
    encoder_outputs: NestedMap,
    start: _Start,
    step: _Step,
    after_step: _AfterStep | None,
  ) -> None:
    self._p, self._given = p, (theta, encoder_outputs)
    self._step, self._after_step = step, after_step
    self._first_results, states = start(theta, encoder_outputs, p.num_hyps_per_beam)
    self._first_states = tf.nest.map_structure(tf.convert_to_tensor, states)
    self._count = shapes.GetShape(self._first_results.log_probs)[0]
    self._rows = self._count // p.num_hyps_per_beam

  def Search(self) -> search.Hypotheses:
    p, rows = self._p, tf.range(self._rows)
    state = NestedMap(theirs=self._ToOurs(self._first_states, rows))
    if p.coverage_penalty:
      state.is_source = 1 - tf.cast(tf.transpose(self._given[1].padding), tf.float32)
      state.coverage = tf.zeros_like(state.is_source)
    first_ids = self._first_results.get('step_ids', tf.fill([self._rows, 1], p.target_sos_id))
    problem = search.Problem(
      step=self._Step,
      first_ids=tf.cast(first_ids[: self._rows, 0], tf.int32),
      state=state,
      shared=NestedMap(rows=rows),
      max_lengths=tf.fill([self._rows], p.target_seq_len),
      eos_ids=[p.target_eos_id],
    )
    beam = _Beam.Params().Set(
      beam_size=p.num_hyps_per_beam,
      length_penalty=p.length_normalization,
      coverage_penalty=p.coverage_penalty,
      target_seq_length_ratio=p.target_seq_length_ratio,
    )
    return beam.Instantiate().Run(problem)

  def _Step(
    self, ids: tf.Tensor, t: tf.Tensor, state: NestedMap, shared: NestedMap
  ) -> tuple[tf.Tensor, NestedMap]:
    k = self._p.num_hyps_per_beam
    places = tf.reshape(shared.rows[:, None] + self._rows * tf.range(k), [-1])
    # The hypotheses of finished rows become copies of the first, and their results are dropped.
    origins = tf.scatter_nd(places[:, None], tf.range(tf.size(places)), [self._count])
    step_ids, states = tf.gather(ids, origins)[:, None], self._ToTheirs(state.theirs, origins)
    if after_step := self._after_step:
      seen = states
      states = tf.cond(
        t > 0, lambda: after_step(*self._given, step_ids, seen.DeepCopy()), lambda: seen
      )
    results, states = self._step(*self._given, step_ids, states, k, t)
    state = NestedMap(state, theirs=self._ToOurs(states, places))
    if self._p.coverage_penalty:
      state.coverage += tf.cast(tf.gather(results.atten_probs, places), tf.float32)
    log_probs = tf.cast(tf.gather(results.log_probs, places), tf.float32)
    log_probs.set_shape([None, self._first_results.log_probs.shape[-1]])
    return self._WithRulesForEos(log_probs, t), state

  def _WithRulesForEos(self, log_probs: tf.Tensor, t: tf.Tensor) -> tf.Tensor:
    p = self._p
    of_eos = log_probs[:, p.target_eos_id, None]
    shortfall = tf.reduce_max(log_probs, axis=1, keepdims=True) - of_eos
    may_end = (shortfall < p.valid_eos_max_logit_delta) & (of_eos > p.local_eos_threshold)
    may_end &= (t > 0) | p.allow_empty_terminated_hyp
    is_eos = tf.range(log_probs.shape[1]) == p.target_eos_id
    return tf.where(
      tf.where(t + 1 < p.target_seq_len, may_end | ~is_eos, is_eos), log_probs, _NEVER
    )

  def _IsTimeMajor(self, x: tf.Tensor) -> bool:
    return not self._p.batch_major_state and x.shape.rank > 2

  def _ToOurs(self, states: NestedMap, places: tf.Tensor) -> NestedMap:
    def Move(x: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
      if first.shape.rank == 0:
        return tf.fill(tf.shape(places), x)
      x = tf.ensure_shape(x, [None] * first.shape.rank)
      return tf.gather(_SwapFirstAxes(x) if self._IsTimeMajor(first) else x, places)

    return tf.nest.map_structure(Move, states, self._first_states)

  def _ToTheirs(self, states: NestedMap, origins: tf.Tensor) -> NestedMap:
    def Move(x: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
      if first.shape.rank == 0:
        return x[0]
      x = tf.gather(x, origins)
      x = _SwapFirstAxes(x) if self._IsTimeMajor(first) else x
      return tf.ensure_shape(x, [None, *(size or None for size in first.shape[1:])])

    return tf.nest.map_structure(Move, states, self._first_states)


def _SwapFirstAxes(x: tf.Tensor) -> tf.Tensor:
  return tf.transpose(x, [1, 0, *range(2, x.shape.rank)])
