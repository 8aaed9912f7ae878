"""Whisper's encoder."""

from typing import Self

import tensorflow as tf

from zoo.core import activations, hyperparams, nn
from zoo.core.graph import loops, structures
from zoo.core.graph.paddings import ApplyPadding
from zoo.core.nested_map import NestedMap
from zoo.core.transformer.trunk import TransformerTrunk
from zoo.tasks.asr.hub.convolution import Conv1D
from zoo.tasks.asr.whisper.features import LogMel

STRIDE = 2


class WhisperEncoder(nn.Encoder):
  """A log-mel spectrogram, two convolutions and a Transformer.

  It always hears a whole window, of one frame for each of the trunk's positions. Silence fills
  what a recording leaves of that, and the model attends to the silence too.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'frontend', LogMel.Params(), 'The params of the layer that maps samples to log-mel features.'
    )
    p.Define(
      'trunk',
      TransformerTrunk.Params(),
      'The params of the Transformer, which has a table of positions.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    dim = self.OutputDim()
    conv = Conv1D.Params().Set(output_dim=dim, kernel_size=3, padding=1)
    self.CreateChild('frontend', p.frontend)
    self.CreateChild('conv1', conv.Copy().Set(input_dim=p.frontend.num_bins))
    self.CreateChild('conv2', conv.Copy().Set(input_dim=dim, stride=STRIDE))
    self.CreateChild('trunk', p.trunk)
    self.samples_per_frame = STRIDE * p.frontend.frame_step
    self.num_frames = p.trunk.position_tpl.max_positions
    self.num_samples = self.num_frames * self.samples_per_frame

  def OutputDim(self) -> int:
    return self.params.trunk.stack.mdl_dim

  def Encode(self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor) -> nn.Encoded:
    """Maps [B, T] samples, no more than a window's, to the vectors of a whole window."""
    missing = self.num_samples - tf.shape(inputs)[1]
    message = f'A window has at most {self.num_samples:,} samples.'
    with tf.control_dependencies([tf.debugging.assert_non_negative(missing, message=message)]):
      samples = tf.pad(ApplyPadding(paddings, inputs), [[0, 0], [0, missing]])
    samples = tf.ensure_shape(samples, [None, self.num_samples])
    hidden = self._RowByRow(theta, samples) if self.do_eval else self._Hidden(theta, samples)
    return nn.Encoded(hidden, tf.zeros([tf.shape(hidden)[0], self.num_frames]))

  def _RowByRow(self, theta: NestedMap, samples: tf.Tensor) -> tf.Tensor:
    """Encodes one row at a time, which saves memory and is no slower, since a window is long."""
    empty = tf.zeros([self.num_frames, self.OutputDim()], structures.FPropDtype(self.params))
    rows, _ = loops.Scan(
      lambda _, row: NestedMap(hidden=self._Hidden(theta, row.samples[None])[0]),
      NestedMap(hidden=empty),
      NestedMap(samples=samples),
    )
    return rows.hidden

  def _Hidden(self, theta: NestedMap, samples: tf.Tensor) -> tf.Tensor:
    x = self.frontend.FProp(theta.frontend, samples)
    x = activations.Apply('GELU', self.conv1.FProp(theta.conv1, x))
    x = activations.Apply('GELU', self.conv2.FProp(theta.conv2, x))
    x = tf.ensure_shape(x, [samples.shape[0], self.num_frames, self.OutputDim()])
    return self.trunk.FProp(theta.trunk, x, None).hidden
