"""Lingvo's `base_decoder`. New code implements `nn.Decoder`, which every search can run."""

from typing import NamedTuple, Self

import tensorflow as tf

from zoo.core import base_layer, hyperparams, metrics
from zoo.core.nested_map import NestedMap
from zoo.core.porting import beam_search_helper

__all__ = ['BaseBeamSearchDecoder', 'BaseDecoder', 'DecoderOutput']


class DecoderOutput(NamedTuple):
  """What `BaseDecoder.FProp` returns."""

  metrics: metrics.Metrics
  predictions: NestedMap
  per_sequence: dict[str, tf.Tensor]


class BaseDecoder(base_layer.BaseLayer):
  """Lingvo's base of decoders. A subclass defines `ComputePredictions` and `ComputeLoss`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('packed_input', False, 'Whether rows hold several sequences.')
    return p

  def FProp(
    self, theta: NestedMap, encoder_outputs: NestedMap, targets: NestedMap
  ) -> DecoderOutput:
    """Calls `ComputePredictions` and `ComputeLoss`, and returns the results of both."""
    predictions = self.ComputePredictions(theta, encoder_outputs, targets)
    reported, per_sequence = self.ComputeLoss(theta, predictions, targets)
    return DecoderOutput(reported, predictions, per_sequence)

  def ComputePredictions(
    self, theta: NestedMap, encoder_outputs: NestedMap, targets: NestedMap
  ) -> NestedMap:
    """Runs the decoder on whole targets, and returns what `ComputeLoss` needs."""
    raise NotImplementedError(f'{type(self).__name__} does not implement ComputePredictions.')

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, targets: NestedMap
  ) -> tuple[metrics.Metrics, dict[str, tf.Tensor]]:
    """Returns the (mean, weight) of each metric, and any values for each sequence, by name."""
    raise NotImplementedError(f'{type(self).__name__} does not implement ComputeLoss.')


class BaseBeamSearchDecoder(BaseDecoder):
  """A decoder that searches by Lingvo's three callbacks."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('target_sos_id', 1, 'The id of BOS.')
    p.Define('target_eos_id', 2, 'The id of EOS.')
    p.Define('target_seq_len', 0, 'The most tokens to decode, including EOS.')
    p.Define(
      'beam_search', beam_search_helper.BeamSearchHelper.Params(), 'The params of the beam search.'
    )
    p.Define(
      'greedy_search',
      beam_search_helper.GreedySearchHelper.Params(),
      'The params of the greedy search.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    for name in ('beam_search', 'greedy_search'):
      shared = ['target_sos_id', 'target_eos_id', 'target_seq_len']
      self.CreateChild(name, hyperparams.CopyFieldsSubsetTo(p, p.Get(name), shared))

  def AddExtraDecodingInfo(self, encoder_outputs: NestedMap, targets: NestedMap) -> NestedMap:
    """Returns `encoder_outputs`. A subclass may add what its search needs from `targets`."""
    return encoder_outputs

  def BeamSearchDecode(
    self, encoder_outputs: NestedMap, num_hyps_per_beam_override: int = 0
  ) -> beam_search_helper.BeamSearchDecodeOutput:
    """Calls `BeamSearchDecodeWithTheta` with the decoder's own weights."""
    return self.BeamSearchDecodeWithTheta(self.theta, encoder_outputs, num_hyps_per_beam_override)

  def BeamSearchDecodeWithTheta(
    self, theta: NestedMap, encoder_outputs: NestedMap, num_hyps_per_beam_override: int = 0
  ) -> beam_search_helper.BeamSearchDecodeOutput:
    """Runs `BeamSearchHelper.BeamSearchDecode` with this decoder's three callbacks."""
    return self.beam_search.BeamSearchDecode(
      theta,
      encoder_outputs,
      num_hyps_per_beam_override,
      self._InitBeamSearchStateCallback,
      self._PreBeamSearchStepCallback,
      self._PostBeamSearchStepCallback,
    )

  def GreedySearchDecode(self, encoder_outputs: NestedMap) -> tuple[tf.Tensor, ...]:
    """Calls `GreedySearchDecodeWithTheta` with the decoder's own weights."""
    return self.GreedySearchDecodeWithTheta(self.theta, encoder_outputs)

  def GreedySearchDecodeWithTheta(
    self, theta: NestedMap, encoder_outputs: NestedMap
  ) -> tuple[tf.Tensor, ...]:
    """Runs `GreedySearchHelper.GreedySearchDecode` with this decoder's three callbacks."""
    return self.greedy_search.GreedySearchDecode(
      theta,
      encoder_outputs,
      self._InitBeamSearchStateCallback,
      self._PreBeamSearchStepCallback,
      self._PostBeamSearchStepCallback,
    )

  def _InitBeamSearchStateCallback(
    self, theta: NestedMap, encoder_outputs: NestedMap, num_hyps_per_beam: int
  ) -> tuple[NestedMap, NestedMap]:
    """Starts a search with K = `num_hyps_per_beam` hypotheses for each of B rows.

    Returns:
      A map whose `log_probs` have the shape [K * B, V], and the first states. Hypothesis i belongs
      to row i % B.
    """
    raise NotImplementedError(f'{type(self).__name__} has no _InitBeamSearchStateCallback.')

  def _PreBeamSearchStepCallback(
    self,
    theta: NestedMap,
    encoder_outputs: NestedMap,
    step_ids: tf.Tensor,
    states: NestedMap,
    num_hyps_per_beam: int,
    cur_step: tf.Tensor,
  ) -> tuple[NestedMap, NestedMap]:
    """Computes the next token's distribution for each hypothesis.

    Args:
      theta: The decoder's weights.
      encoder_outputs: What the search was given.
      step_ids: The [K * B, 1] latest ids.
      states: The states after the step before.
      num_hyps_per_beam: The number of hypotheses for each row, K.
      cur_step: The scalar position, counted from 0.

    Returns:
      A map of [K * B, V] `log_probs` and [K * B, S] `atten_probs`, and the next states.
    """
    raise NotImplementedError(f'{type(self).__name__} has no _PreBeamSearchStepCallback.')

  def _PostBeamSearchStepCallback(
    self, theta: NestedMap, encoder_outputs: NestedMap, new_step_ids: tf.Tensor, states: NestedMap
  ) -> NestedMap:
    """Returns the states, which an override may change given the [K * B, 1] chosen ids."""
    return states
