"""Training a forward and a backward model together."""

from typing import Self

import tensorflow as tf

from zoo.core import base_model, errors, hyperparams, search, seq2seq
from zoo.core.config import checks
from zoo.core.nested_map import NestedMap
from zoo.core.nn import token_metrics
from zoo.core.seq2seq import serving
from zoo.core.serving import network
from zoo.tasks.mt.model import TranslationTask


class RoundTripTask(TranslationTask):
  """Minimizes L(s→t) + L(t→s) + λ (L(ŝ→t) + L(t̂→s)).

  ŝ and t̂ are the other model's teacher-forced argmax outputs, through which no gradient flows.
  The two models share a vocabulary but no weights.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'round_trip_weight',
      0.5,
      'The weight of the round-trip losses, λ.',
      validator=checks.NON_NEGATIVE,
    )
    p.decode.Define('reverse', False, 'Predicts and scores with the backward model.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if p.codec.target_tokenizer is not None or self.codec.num_sources != 1:
      raise errors.BadValueError('Round-trip training needs one source and a joint vocabulary.')
    self.CreateChild('backward', self.ModelParams())

  def FPropTower(
    self, theta: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, tf.Tensor]]:
    there, back = input_batch, Reversed(input_batch)
    forward, guessed_target = self._Pass(self.model, theta.model, there.src, there.tgt)
    backward, guessed_source = self._Pass(self.backward, theta.backward, back.src, back.tgt)
    forward_again, _ = self._Pass(self.model, theta.model, guessed_source, there.tgt)
    backward_again, _ = self._Pass(self.backward, theta.backward, guessed_target, back.tgt)
    parts = {
      'loss_forward': forward['loss'],
      'loss_backward': backward['loss'],
      'loss_forward_round_trip': forward_again['loss'],
      'loss_backward_round_trip': backward_again['loss'],
    }
    means = [mean for mean, _ in parts.values()]
    loss = means[0] + means[1] + self.params.round_trip_weight * (means[2] + means[3])
    return forward | parts | {'loss': (loss, forward['loss'][1])}, {}

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    return self.children[self._Direction()].FProp(theta[self._Direction()], input_batch)

  def SearchProblem(self, theta: NestedMap, input_batch: NestedMap) -> search.Problem:
    name, special = self._Direction(), self.codec.target_tokenizer.special
    return self.children[name].SearchProblem(
      theta[name], input_batch, special.bos, special.eos, self.MaxLengths(input_batch)
    )

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    if self.params.decode.reverse and 'reference' in input_batch:
      texts = {'source_text': input_batch.reference, 'reference': input_batch.source_text}
      input_batch = NestedMap(input_batch | Reversed(input_batch) | texts)
    return super().DecodeWithTheta(theta, input_batch)

  def Network(self) -> network.Network:
    model = self.children[self._Direction()]
    return serving.Network(model, self.codec, self.params.decode.max_new_tokens)

  def _Direction(self) -> str:
    return 'backward' if self.params.decode.reverse else 'model'

  @staticmethod
  def _Pass(
    model: seq2seq.EncoderDecoder, theta: NestedMap, source: NestedMap, target: NestedMap
  ) -> tuple[base_model.Metrics, NestedMap]:
    """The metrics of one direction, and its argmax outputs as a source."""
    logits = model.FProp(theta, NestedMap(src=source, tgt=target)).logits
    reported, _ = token_metrics.TokenMetrics(
      model.softmax, theta.softmax, logits, target.labels, target.weights
    )
    guessed = tf.argmax(logits, axis=-1, output_type=tf.int32)
    return reported, NestedMap(ids=guessed, paddings=target.paddings)


def Reversed(batch: NestedMap) -> NestedMap:
  """The `src` and `tgt` of the way back."""
  labels, paddings = batch.src.ids, batch.src.paddings
  ids = tf.concat([batch.tgt.ids[:, :1], labels[:, :-1]], axis=1)
  return NestedMap(
    src=NestedMap(ids=batch.tgt.labels, paddings=batch.tgt.paddings),
    tgt=NestedMap(ids=ids, labels=labels, paddings=paddings, weights=1 - paddings),
  )
