"""The task of classifying pictures."""

from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import base_model, codec_task, data, hyperparams, layers, metrics
from zoo.core.nested_map import NestedMap
from zoo.core.nn import token_metrics
from zoo.core.serving import signatures
from zoo.tasks.image import encoders
from zoo.tasks.image.codec import ImageCodec


class ImageClassifier(codec_task.ClassifyingTask):
  """An `ImageEncoder` under a softmax."""

  LOSS_IS_MEAN_OVER_ROWS = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Set(name='image', codec=ImageCodec.Params(), encoder=encoders.ConvNet.Params())
    p.Define('softmax', layers.SimpleFullSoftmax.Params(), 'The output layer.')
    p.decode.batching = data.FixedBatches.Params().Set(batch_size=128)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.CreateChild('encoder', p.encoder.Copy().Set(input_shape=self.codec.shape))
    sizes = {'input_dim': self.encoder.output_dim, 'num_classes': len(self.label_names)}
    self.CreateChild('softmax', p.softmax.Copy().Set(**sizes))

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """[B, C] `logits`."""
    images = self._CastToFPropDtype(tf.cast(input_batch.images, tf.float32) / 127.5 - 1)
    features = self.encoder.FProp(theta.encoder, images)
    return NestedMap(logits=self.softmax.Logits(theta.softmax, features))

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

  def Inference(self) -> dict[str, signatures.Function]:
    """`serving_default` takes uint8 `images` of the codec's size."""
    return signatures.Signatures({signatures.DEFAULT: signatures.OnArrays(self)})
