"""The tasks of embedding and classifying pictures."""

from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import base_model, codec_task, data, errors, hyperparams, layers, metrics
from zoo.core.codec_task import readout
from zoo.core.config import checks
from zoo.core.graph import kernels
from zoo.core.nested_map import NestedMap
from zoo.core.nn import token_metrics
from zoo.core.serving import litert_form, signatures
from zoo.tasks.image import encoders, serving
from zoo.tasks.image.codec import ImageCodec, PictureCodec

_NUMBERS = checks.That(
  lambda x: isinstance(x, list | tuple) and all(isinstance(n, int | float) for n in x),
  'a list of numbers',
)


class ImageTask(codec_task.CodecTask):
  """An `ImageEncoder` over normalized pixels."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Set(name='image', codec=PictureCodec.Params(), encoder=encoders.ConvNet.Params())
    p.Define(
      'pixel_mean',
      [0.5],
      'The mean that is subtracted from pixels, on a scale of 0 to 1: one number, or one for each '
      'channel.',
      validator=_NUMBERS,
    )
    p.Define(
      'pixel_std',
      [0.5],
      'The standard deviation that divides pixels after pixel_mean is subtracted: one number, or '
      'one for each channel.',
      validator=_NUMBERS,
    )
    p.decode.batching = data.FixedBatches.Params().Set(batch_size=16)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, channels = self.params, self.codec.params.channels
    if not {len(p.pixel_mean), len(p.pixel_std)} <= {1, channels} or min(p.pixel_std) <= 0:
      raise errors.BadValueError(
        'task.pixel_mean and task.pixel_std must each have one number, or one for each of the '
        f'{channels} channels, and those of pixel_std must be above 0.'
      )
    self.CreateChild('encoder', p.encoder.Copy().Set(input_shape=self.codec.shape))

  def Embed(self, theta: NestedMap, images: tf.Tensor) -> tf.Tensor:
    """Maps [B, H, W, C] values from 0 to 255 to [B, D]."""
    mean, std = (np.array(x, np.float32) for x in (self.params.pixel_mean, self.params.pixel_std))
    normalized = tf.cast(images, tf.float32) / (255 * std) - mean / std
    return self.encoder.FProp(theta.encoder, self._CastToFPropDtype(normalized))

  def Inference(self) -> dict[str, signatures.Function]:
    """`serving_default` takes uint8 `images` of the codec's size."""
    return signatures.Signatures({signatures.DEFAULT: signatures.OnArrays(self)})

  def _LiteRtForm(self) -> litert_form.LiteRtForm:
    return serving.ForLiteRt(
      self.codec, lambda batch: self.DecodeWithTheta(self.theta, batch), self._OutputLabels()
    )

  def _OutputLabels(self) -> list[str]:
    """The names of the classes, for the example of a LiteRT export."""
    return []


class ImageEmbedder(ImageTask):
  """Maps a picture to the vector of a pretrained encoder. It does not train."""

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """[B, D] `embeddings`."""
    return NestedMap(embeddings=kernels.Widen(self.Embed(theta, input_batch.images)))

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    return dict(self.ComputePredictions(theta, input_batch))

  def _CreateReadout(self) -> codec_task.Readout:
    return readout.VectorReadout()


class ImageClassifier(ImageTask, codec_task.ClassifyingTask):
  """An `ImageEncoder` under a softmax."""

  LOSS_IS_MEAN_OVER_ROWS = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(codec=ImageCodec.Params())
    p.Define('softmax', layers.SimpleFullSoftmax.Params(), 'The template of the output layer.')
    p.decode.Define(
      'embed', False, 'Predicts the embedding that the softmax reads, rather than a label.'
    )
    p.decode.batching.batch_size = 128
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    sizes = {'input_dim': self.encoder.output_dim, 'num_classes': len(self.label_names)}
    self.CreateChild('softmax', self.params.softmax.Copy().Set(**sizes))

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """[B, C] `logits`, and the [B, D] `embeddings` from which they come."""
    embeddings = self.Embed(theta, input_batch.images)
    return NestedMap(logits=self.softmax.Logits(theta.softmax, embeddings), embeddings=embeddings)

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """[B, C] `probabilities` and, with `decode.embed`, [B, D] `embeddings`."""
    if not self.params.decode.embed:
      return super().DecodeWithTheta(theta, input_batch)
    found = self.ComputePredictions(theta, input_batch).Transform(kernels.Widen)
    return {'probabilities': tf.nn.softmax(found.logits), 'embeddings': found.embeddings}

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, tf.Tensor]]:
    labels = input_batch.labels
    return token_metrics.TokenMetrics(
      self.softmax, theta.softmax, predictions.logits, labels, tf.ones_like(labels)
    )

  def CreateDecoderMetrics(self) -> dict[str, metrics.BaseMetric]:
    return super().CreateDecoderMetrics() | {
      'accuracy': metrics.AverageMetric(),
      'confusion': metrics.Confusion(self.label_names),
    }

  def PostProcessDecodeOut(
    self, decode_out_dict: dict[str, np.ndarray], decode_metrics_dict: dict[str, metrics.BaseMetric]
  ) -> list[tuple[int, str]]:
    out, measured = decode_out_dict, decode_metrics_dict
    labels, best = out['labels'], out['probabilities'].argmax(axis=1)
    measured['num_samples_in_batch'].Update(len(best))
    measured['accuracy'].Update((best == labels).mean(), len(best))
    measured['confusion'].Update(labels, best)
    super().PostProcessDecodeOut(out, measured)
    lines = map(self.FormatLine, self.ReadOut(out))
    return list(zip((out['example_id'] + 1).tolist(), lines, strict=True))

  def _OutputLabels(self) -> list[str]:
    return self.label_names

  def _CreateReadout(self) -> codec_task.Readout:
    return readout.VectorReadout() if self.params.decode.embed else super()._CreateReadout()
