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
  """A subclass defines `ComputePredictions` and `ComputeLoss`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('packed_input', False, 'Whether a row holds several examples.')
    return p

  def FProp(
    self, theta: NestedMap, encoder_outputs: NestedMap, targets: NestedMap
  ) -> DecoderOutput:
    predictions = self.ComputePredictions(theta, encoder_outputs, targets)
    reported, per_sequence = self.ComputeLoss(theta, predictions, targets)
    return DecoderOutput(reported, predictions, per_sequence)

  def ComputePredictions(
    self, theta: NestedMap, encoder_outputs: NestedMap, targets: NestedMap
  ) -> NestedMap:
    raise NotImplementedError(f'{type(self).__name__} does not implement ComputePredictions.')

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, targets: NestedMap
  ) -> tuple[metrics.Metrics, dict[str, tf.Tensor]]:
    raise NotImplementedError(f'{type(self).__name__} does not implement ComputeLoss.')


class BaseBeamSearchDecoder(BaseDecoder):
  """A decoder that searches by Lingvo's three callbacks."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('target_sos_id', 1, 'The id of BOS.')
    p.Define('target_eos_id', 2, 'The id of EOS.')
    p.Define('target_seq_len', 0, 'The most tokens to decode, with EOS.')
    p.Define('beam_search', beam_search_helper.BeamSearchHelper.Params(), 'The beam search.')
    p.Define('greedy_search', beam_search_helper.GreedySearchHelper.Params(), 'The greedy one.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    for name in ('beam_search', 'greedy_search'):
      shared = ['target_sos_id', 'target_eos_id', 'target_seq_len']
      self.CreateChild(name, hyperparams.CopyFieldsSubsetTo(p, p.Get(name), shared))

  def AddExtraDecodingInfo(self, encoder_outputs: NestedMap, targets: NestedMap) -> NestedMap:
    return encoder_outputs

  def BeamSearchDecode(
    self, encoder_outputs: NestedMap, num_hyps_per_beam_override: int = 0
  ) -> beam_search_helper.BeamSearchDecodeOutput:
    return self.BeamSearchDecodeWithTheta(self.theta, encoder_outputs, num_hyps_per_beam_override)

  def BeamSearchDecodeWithTheta(
    self, theta: NestedMap, encoder_outputs: NestedMap, num_hyps_per_beam_override: int = 0
  ) -> beam_search_helper.BeamSearchDecodeOutput:
    return self.beam_search.BeamSearchDecode(
      theta,
      encoder_outputs,
      num_hyps_per_beam_override,
      self._InitBeamSearchStateCallback,
      self._PreBeamSearchStepCallback,
      self._PostBeamSearchStepCallback,
    )

  def GreedySearchDecode(self, encoder_outputs: NestedMap) -> tuple[tf.Tensor, ...]:
    return self.GreedySearchDecodeWithTheta(self.theta, encoder_outputs)

  def GreedySearchDecodeWithTheta(
    self, theta: NestedMap, encoder_outputs: NestedMap
  ) -> tuple[tf.Tensor, ...]:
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
    """Returns results, whose `log_probs` give the shape [K * B, V], and the first states."""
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
    """Maps [K * B, 1] ids to results with `log_probs` and `atten_probs`, and to the next states."""
    raise NotImplementedError(f'{type(self).__name__} has no _PreBeamSearchStepCallback.')

  def _PostBeamSearchStepCallback(
    self, theta: NestedMap, encoder_outputs: NestedMap, new_step_ids: tf.Tensor, states: NestedMap
  ) -> NestedMap:
    """May change the states, given the ids that the search has chosen."""
    return states
