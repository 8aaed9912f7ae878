"""Tasks whose answer is a label."""

import tensorflow as tf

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

  def Score(self, theta: NestedMap, input_batch: NestedMap) -> tf.Tensor:
    logits = self.ComputePredictions(theta, input_batch).logits
    return token_metrics.LabelLogProbs(logits, input_batch.labels)

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """[B, C] `probabilities`."""
    logits = self.ComputePredictions(theta, input_batch).logits
    return {'probabilities': tf.nn.softmax(tf.cast(logits, tf.float32))}

  def Serve(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """Also the [B] likeliest `label`, and the [B, C] `labels` of the probabilities."""
    out, names = self.DecodeWithTheta(theta, input_batch), tf.constant(self.label_names)
    return out | {
      'label': tf.gather(names, tf.argmax(out['probabilities'], axis=1)),
      'labels': tf.broadcast_to(names, tf.shape(out['probabilities'])),
    }

  def _CreateReadout(self) -> Readout:
    return LabelReadout(self.label_names)
