"""Tasks whose answer is a label."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from zoo.core import metrics
from zoo.core.codec_task.readout import LabelReadout, Readout
from zoo.core.codec_task.task import CodecTask
from zoo.core.nested_map import NestedMap
from zoo.core.nn import token_metrics


class ClassifyingTask(CodecTask):
  """A task whose answer is one of its codec's `labels`.

  `ComputePredictions` gives [B, C] `logits`, and a batch has [B] class ids as `labels`.
  """

  @property
  def label_names(self) -> list[str]:
    """The name of each column of `Decode`'s `probabilities`."""
    return self.codec.labels.names

  def LogitWeights(self, input_batch: NestedMap) -> tf.Tensor:
    return tf.ones_like(input_batch.labels)

  def Score(self, theta: NestedMap, input_batch: NestedMap) -> tf.Tensor:
    logits = self.ComputePredictions(theta, input_batch).logits
    return token_metrics.LabelLogProbs(logits, input_batch.labels)

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """Returns the [B, C] `probabilities` of the classes."""
    logits = self.ComputePredictions(theta, input_batch).logits
    return {'probabilities': tf.nn.softmax(tf.cast(logits, tf.float32))}

  def Decode(self, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """Returns the [B, C] `probabilities`, with the batch's `example_id` and any `labels`."""
    carried = {name: input_batch[name] for name in ('example_id', 'labels') if name in input_batch}
    return carried | super().Decode(input_batch)

  def CreateDecoderMetrics(self) -> dict[str, metrics.BaseMetric]:
    tables = {'classes': metrics.ClassScores(), 'predictions': metrics.Predictions('accuracy')}
    return super().CreateDecoderMetrics() | tables

  def PostProcessDecodeOut(
    self, decode_out_dict: dict[str, np.ndarray], decode_metrics_dict: dict[str, metrics.BaseMetric]
  ) -> Sequence[tuple[int, str]] | None:
    """Adds a batch to the tables of per-class scores and of predictions."""
    columns = [decode_out_dict.get(name, ()) for name in ('example_id', 'labels', 'probabilities')]
    if {'classes', 'predictions'} <= decode_metrics_dict.keys():
      for number, label, row in zip(*columns, strict=False):
        wanted, given = self.label_names[label], self.label_names[row.argmax()]
        decode_metrics_dict['classes'].Update([(wanted, given)])
        decode_metrics_dict['predictions'].Update(number, '', wanted, given, row.max())
    return None

  def Serve(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """Returns `probabilities`, their [B, C] names as `labels`, and the [B] likeliest `label`."""
    out, names = self.DecodeWithTheta(theta, input_batch), tf.constant(self.label_names)
    return out | {
      'label': tf.gather(names, tf.argmax(out['probabilities'], axis=1)),
      'labels': tf.broadcast_to(names, tf.shape(out['probabilities'])),
    }

  def _CreateReadout(self) -> Readout:
    return LabelReadout(self.label_names)
