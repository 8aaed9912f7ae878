"""CTC joint with an attention decoder (Watanabe et al., 2017)."""

from typing import Self

import tensorflow as tf

from zoo.core import (
  base_model,
  batch_major_attention,
  codec_task,
  errors,
  hyperparams,
  layers,
  nn,
  search,
)
from zoo.core.config import checks
from zoo.core.nested_map import NestedMap
from zoo.core.nn import token_metrics
from zoo.core.serving import litert_form
from zoo.tasks.asr import ctc
from zoo.tasks.asr.model import CtcRecognizer


class JointBeamSearch(search.BeamSearch):
  """A beam search over scores that are already a weighted sum of log-probabilities."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(length_penalty=0.0)

  def _Normalizer(self, logits: tf.Tensor) -> tf.Tensor:
    return tf.zeros_like(logits[:, 0])


class JointRecognizer(CtcRecognizer, codec_task.GeneratingTask):
  """CTC and a decoder on one encoder. Both losses train it, and both scores guide the search."""

  LOSS_IS_MEAN_OVER_ROWS = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.decoder = batch_major_attention.TransformerTrunk.Params()
    p.decoder.stack.Set(mask_self_atten=True, has_aux_atten=True)
    p.Define(
      'softmax',
      layers.SharedSoftmaxLayer.Params(),
      "The template of the decoder's output layer, whose weights are also its embeddings.",
    )
    p.Define(
      'ctc_weight',
      0.3,
      "CTC's share of the training loss. The decoder gets the rest.",
      validator=checks.FRACTION,
    )
    p.decode.Define(
      'ctc_weight',
      0.5,
      "CTC's share of each hypothesis's score. The decoder gets the rest.",
      validator=checks.FRACTION,
    )
    p.decode.Define(
      'ctc_only',
      False,
      "Decodes by CTC's likeliest class at each frame, with no decoder and no search.",
    )
    p.decode.Set(search=JointBeamSearch.Params(), max_new_tokens=1024)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.CreateChild('decoder', p.decoder)
    sizes = {'input_dim': self.decoder.OutputDim(), 'num_classes': self.codec.tokenizer.vocab_size}
    self.CreateChild('softmax', p.softmax.Copy().Set(**sizes))
    if self.decoder.SourceDim() != self.encoder.OutputDim():
      raise errors.BadValueError(
        f"The encoder's size ({self.encoder.OutputDim()}) must equal the decoder's "
        f'({self.decoder.SourceDim()}).'
      )

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """CTC's predictions and, for a batch with transcripts, the decoder's [B, U, V] `logits`."""
    out, target = super().ComputePredictions(theta, input_batch), input_batch.get('tgt')
    if target is None:
      return out
    inputs = self.softmax.EmbLookup(theta.softmax, target.ids)
    source = nn.Encoded(out.hidden, out.paddings)
    decoded = self.decoder.Decode(theta.decoder, inputs, target.paddings, [source])
    out.logits = self.softmax.Logits(theta.softmax, decoded.hidden)
    return out

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, tf.Tensor]]:
    share, target = self.params.ctc_weight, input_batch.tgt
    ctc_loss, total = super().ComputeLoss(theta, predictions, input_batch)[0]['loss']
    reported, per_example = token_metrics.TokenMetrics(
      self.softmax, theta.softmax, predictions.logits, target.labels, 1 - target.paddings
    )
    loss = share * ctc_loss + (1 - share) * reported['loss'][0]
    return reported | {'loss': (loss, total), 'ctc_loss': (ctc_loss, total)}, per_example

  def SearchProblem(self, theta: NestedMap, input_batch: NestedMap) -> search.Problem:
    p, special = self.params.decode, self.codec.tokenizer.special
    source = self.Encode(theta, input_batch)
    state, shared = NestedMap(), NestedMap()
    state.decoder, shared.decoder = self.decoder.StartDecoding(theta.decoder, [source])
    ctc_logits = self.ctc_proj.FProp(theta.ctc_proj, source.hidden)
    state.ctc, shared.ctc = ctc.StartPrefixes(ctc_logits, source.paddings)

    def Step(
      ids: tf.Tensor, t: tf.Tensor, state: NestedMap, shared: NestedMap
    ) -> tuple[tf.Tensor, NestedMap]:
      inputs, after = self.softmax.EmbLookup(theta.softmax, ids), NestedMap()
      hidden, after.decoder = self.decoder.DecodeStep(
        theta.decoder, inputs, state.decoder, shared.decoder, t
      )
      by_decoder = tf.nn.log_softmax(
        tf.cast(self.softmax.Logits(theta.softmax, hidden), tf.float32)
      )
      by_ctc, after.ctc = ctc.ExtendPrefixes(ids, t, state.ctc, shared.ctc, special.eos)
      scores = p.ctc_weight * by_ctc + (1 - p.ctc_weight) * by_decoder
      return tf.ensure_shape(scores, by_decoder.shape), after

    def Preallocate(state: NestedMap, steps: tf.Tensor | int) -> NestedMap:
      return NestedMap(state, decoder=self.decoder.Preallocate(state.decoder, steps))

    frames = tf.cast(tf.reduce_sum(1 - source.paddings, axis=1), tf.int32)
    return search.Problem(
      step=Step,
      first_ids=tf.fill(tf.shape(frames), special.bos),
      state=state,
      shared=shared,
      max_lengths=tf.minimum(frames + 1, p.max_new_tokens),
      eos_ids=[special.eos],
      row_keys=input_batch.get('example_id'),
      max_steps=tf.minimum(tf.shape(source.paddings)[1] + 1, p.max_new_tokens),
      preallocate=Preallocate,
    )

  def Transcribe(self, theta: NestedMap, input_batch: NestedMap) -> search.Hypotheses:
    if self.params.decode.ctc_only:
      return super().Transcribe(theta, input_batch)
    return self.search.Run(self._RuledProblem(theta, input_batch))

  def _LiteRtForm(self) -> litert_form.LiteRtForm:
    if not self.params.decode.ctc_only:
      raise errors.NotSupportedError(
        'LiteRT cannot run the joint search of CTC and a decoder. To export CTC alone, set '
        'task.decode.ctc_only:True.'
      )
    return super()._LiteRtForm()
