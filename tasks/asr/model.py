"""The task of transcribing recordings with CTC."""

from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np
import tensorflow as tf

from zoo.core import (
  base_model,
  bn_layers,
  codec_task,
  errors,
  hyperparams,
  layers,
  metrics,
  nn,
  search,
  spectrum_augmenter,
)
from zoo.core.codec_task import readout
from zoo.core.graph import step_context
from zoo.core.nested_map import NestedMap
from zoo.core.serving import graph_tokenizers, litert_form, signatures
from zoo.tasks.asr import audio, batching, codec, ctc, encoder, frontend, scoring, serving


@attrs.frozen
class _TranscriptReadout(readout.TextReadout):
  """Joins the best texts of the pieces of a long recording."""

  def Combine(self, results: list[list[codec_task.Prediction]]) -> list[codec_task.Prediction]:
    if len(results) == 1:
      return results[0]
    best = [each[0] for each in results]
    text = ' '.join(each.text for each in best if each.text)
    return [codec_task.Prediction(text, sum(each.score or 0 for each in best))]


class CtcRecognizer(codec_task.CodecTask):
  """Mel features, SpecAugment, an encoder, and a class for each of its frames."""

  LOSS_IS_MEAN_OVER_ROWS = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Set(name='asr', codec=codec.SpeechCodec.Params(), encoder=encoder.ConformerEncoder.Params())
    mel = frontend.MelAsrFrontend.Params().Set(noise_scale=0.0, fft_overdrive=False)
    p.Define(
      'frontend',
      mel,
      'The params of the layer that maps waveforms to features. Its sample rate comes from the '
      'codec.',
    )
    p.Define(
      'feature_norm',
      bn_layers.UtteranceNormLayer.Params(),
      'The params of the layer that normalizes the features.',
    )
    p.Define(
      'specaugment',
      spectrum_augmenter.SpectrumAugmenter.Params(),
      'The params of SpecAugment, which masks the features in training.',
    )
    p.decode.batching = batching.SecondsBuckets.Params().Set(batch_size=60.0)
    scoring.DefineNormalization(p.decode)
    p.train.early_stop.metric_history.Set(metric='wer', jobname='decoder_dev', minimize=True)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, bins = self.params, self.params.frontend.num_bins
    if p.train.xla:
      raise errors.NotSupportedError("XLA cannot compile TensorFlow's CTC loss: unset train.xla.")
    self.CreateChild('frontend', p.frontend.Copy().Set(sample_rate=float(p.codec.sample_rate)))
    self.CreateChild('feature_norm', p.feature_norm.Copy().Set(dim=bins))
    self.CreateChild('specaugment', p.specaugment)
    self.CreateChild('encoder', p.encoder.Copy().Set(input_dim=bins))
    sizes = {
      'input_dim': self.encoder.OutputDim(),
      'output_dim': self.codec.tokenizer.vocab_size + 1,
    }
    self.CreateChild('ctc_proj', layers.FCLayer.Params().Set(activation='NONE', **sizes))
    if isinstance(self.encoder, encoder.ConformerEncoder):
      frame_ms = p.frontend.frame_step_ms * self.encoder.stride
      if frame_ms > p.codec.frame_ms:
        raise errors.BadValueError(
          f'The encoder gives a vector every {frame_ms:g} ms. Set task.codec.frame_ms to that.'
        )

  def Spectrogram(
    self, theta: NestedMap, waveforms: tf.Tensor, lengths: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Maps [B, samples] waveforms and [B] lengths to [B, T, F] features and [B, T] paddings."""
    lacking = tf.maximum(self.frontend.frame_size - tf.shape(waveforms)[1], 0)
    samples = tf.pad(waveforms * audio.FULL_SCALE, [[0, 0], [0, lacking]])
    is_real = tf.sequence_mask(lengths, tf.shape(samples)[1])
    mel = self.frontend.FProp(
      theta.frontend, NestedMap(src_inputs=samples, paddings=tf.cast(~is_real, tf.float32))
    )
    return tf.squeeze(mel.src_inputs, -1), mel.paddings

  def Encode(self, theta: NestedMap, input_batch: NestedMap) -> nn.Encoded:
    """The encoder's vectors for a batch's waveforms."""
    x, paddings = self.Spectrogram(theta, input_batch.waveforms, input_batch.lengths)
    x, _ = self.feature_norm.FProp(theta.feature_norm, x, paddings)
    if not self.do_eval:
      augmented, _ = self.specaugment.FProp(theta.specaugment, tf.expand_dims(x, -1), paddings)
      x = tf.squeeze(augmented, -1)
    return self.encoder.Encode(theta.encoder, x, paddings)

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """The encoder's `hidden` and `paddings`, and [B, T, V + 1] `ctc_logits`, the blank's last."""
    hidden, paddings = self.Encode(theta, input_batch)
    logits = self.ctc_proj.FProp(theta.ctc_proj, hidden)
    return NestedMap(hidden=hidden, paddings=paddings, ctc_logits=logits)

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, tf.Tensor]]:
    """The loss for each token, with one more counted for the end of each transcript."""
    counts = tf.reduce_sum(1 - input_batch.tgt.paddings, axis=1)
    losses = ctc.Loss(
      predictions.ctc_logits,
      predictions.paddings,
      input_batch.tgt.labels,
      tf.cast(counts, tf.int32) - 1,
    )
    total = tf.reduce_sum(counts)
    return {'loss': (tf.math.divide_no_nan(tf.reduce_sum(losses), total), total)}, {}

  def Transcribe(self, theta: NestedMap, input_batch: NestedMap) -> search.Hypotheses:
    """The best transcripts of each waveform."""
    predictions = self.ComputePredictions(theta, input_batch)
    return ctc.BestPath(predictions.ctc_logits, predictions.paddings)

  def zero_state(self, batch_size: tf.Tensor | int) -> NestedMap:
    """The state before the first sample of a stream."""
    if not self.params.feature_norm.cumulative:
      raise errors.NotSupportedError(
        'This model sees the whole recording, so it cannot stream. Train one that is causal, such '
        'as asr.manifest.StreamingConformerTiny.'
      )
    return NestedMap(
      feature_norm=self.feature_norm.zero_state(batch_size),
      encoder=self.encoder.zero_state(batch_size),
    )

  def StreamStep(
    self, theta: NestedMap, waveforms: tf.Tensor, lengths: tf.Tensor, state0: NestedMap
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """The `ctc_logits` of further frames, their paddings, and the next state.

    Args:
      theta: The weights.
      waveforms: [B, samples], which make a multiple of the encoder's `chunk_size` frames. They
        start where the first of those does, and so overlap the waveforms of the step before.
      lengths: [B], the real samples of each. Only a stream's last step may have padding.
      state0: From `zero_state` or the step before.
    """
    x, paddings = self.Spectrogram(theta, waveforms, lengths)
    state = NestedMap()
    x, _, state.feature_norm = self.feature_norm.StreamStep(
      theta.feature_norm, x, paddings, state0.feature_norm
    )
    encoded, state.encoder = self.encoder.StreamStep(theta.encoder, x, paddings, state0.encoder)
    return self.ctc_proj.FProp(theta.ctc_proj, encoded.hidden), encoded.paddings, state

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    out = self.Transcribe(theta, input_batch)._asdict()
    if 'reference' in input_batch:
      out |= {name: input_batch[name] for name in ('example_id', 'reference', 'file_name')}
    return out

  def IdsToText(self, ids: Sequence[int]) -> str:
    return self.codec.tokenizer.Decode(ids)

  def CreateDecoderMetrics(self) -> dict[str, metrics.BaseMetric]:
    return super().CreateDecoderMetrics() | scoring.Metrics(self.params.decode.normalization)

  def PostProcessDecodeOut(
    self, decode_out_dict: dict[str, np.ndarray], decode_metrics_dict: dict[str, metrics.BaseMetric]
  ) -> list[tuple[int, str]]:
    best = [predictions[0] for predictions in self.ReadOut(decode_out_dict)]
    return scoring.UpdateBatch(decode_metrics_dict, decode_out_dict, best)

  def Inference(self) -> dict[str, signatures.Function]:
    """`serving_default` maps `waveforms` and their `lengths` to `text` and its `score`."""
    p, tokenizer = self.params.codec, graph_tokenizers.Of(self.codec.tokenizer)

    def Serve(waveforms: tf.Tensor, lengths: tf.Tensor) -> signatures.Outputs:
      fits = tf.debugging.assert_less_equal(
        tf.shape(waveforms)[1],
        round(p.max_seconds * p.sample_rate),
        f'A waveform may last {p.max_seconds:g} seconds at most.',
      )
      with tf.control_dependencies([fits]), step_context.Evaluating(self.clock):
        found = self.Transcribe(self.theta, NestedMap(waveforms=waveforms, lengths=lengths))
      text = tokenizer.Decode(signatures.BestIds(found._asdict()))
      return {'text': text, 'score': found.scores[:, 0]}

    specs = [
      tf.TensorSpec([None, None], tf.float32, 'waveforms'),
      tf.TensorSpec([None], tf.int32, 'lengths'),
    ]
    made = serving.OnWaveforms(self.codec, tf.function(Serve, specs, autograph=False))
    made.resources.append(tokenizer)
    return made

  def _LiteRtForm(self) -> litert_form.LiteRtForm:
    return serving.ForLiteRt(self.codec, lambda batch: self.ComputePredictions(self.theta, batch))

  def _CreateReadout(self) -> codec_task.Readout:
    return _TranscriptReadout(self.IdsToText, getattr(self.params.decode, 'n_best', 0))
