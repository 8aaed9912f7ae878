"""SpecAugment (Park et al., 2019)."""

from typing import Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams
from zoo.core.config import checks
from zoo.core.graph import shapes
from zoo.core.graph.paddings import LengthsFromPaddings
from zoo.core.nested_map import NestedMap


class SpectrumAugmenter(base_layer.BaseLayer):
  """SpecAugment: warps a spectrogram, and masks bands of frequency and spans of time.

  As in Lingvo, it does so whenever it is called, so a model calls it only while it trains.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p, count = super().Params(), checks.NON_NEGATIVE_INT
    p.Define(
      'freq_mask_max_bins',
      15,
      'The bound on the width of a frequency mask, in bins.',
      validator=count,
    )
    p.Define('freq_mask_count', 1, 'The number of frequency masks.', validator=count)
    p.Define(
      'time_mask_max_frames',
      50,
      'The bound on the length of a time mask, in frames.',
      validator=count,
    )
    p.Define('time_mask_count', 1, 'The number of time masks.', validator=count)
    p.Define(
      'time_mask_max_ratio',
      1.0,
      'The bound on the length of a time mask, as a fraction of its recording.',
      validator=checks.FRACTION,
    )
    p.Define(
      'use_dynamic_time_mask_max_frames',
      False,
      'Draws the lengths of time masks up to time_mask_max_ratio of the recording, in place of '
      'time_mask_max_frames.',
    )
    p.Define(
      'time_masks_per_frame',
      0.0,
      'If it is above 0, the number of time masks is this times the frames, up to time_mask_count.',
      validator=checks.NON_NEGATIVE,
    )
    p.Define(
      'freq_warp_max_bins',
      0,
      'The farthest that frequency warping moves a bin; 0 for no warping.',
      validator=count,
    )
    p.Define(
      'time_warp_max_frames', 0, 'The farthest that time warping moves a frame.', validator=count
    )
    p.Define(
      'time_warp_max_ratio',
      0.0,
      'The farthest that time warping moves a frame, as a fraction of its recording; 0 for no '
      'warping.',
      validator=checks.FRACTION,
    )
    p.Define(
      'time_warp_bound',
      'static',
      "With 'static', time warps are drawn up to time_warp_max_frames; with 'dynamic', up to "
      'time_warp_max_ratio of the recording.',
      validator=checks.OneOf(('static', 'dynamic')),
    )
    return p

  def FProp(
    self,
    theta: NestedMap,
    inputs: tf.Tensor,
    paddings: tf.Tensor,
    domain_ids: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Augments a batch of spectrograms.

    Args:
      theta: Unused, since the layer has no weights.
      inputs: [B, T, F, C] values: frames, frequency bins and channels.
      paddings: Their [B, T] paddings.
      domain_ids: Lingvo's argument, which must be None.

    Returns:
      The augmented [B, T, F, C] values, and `paddings`.
    """
    if domain_ids is not None:
      raise errors.NotSupportedError(f'{self.path} treats all rows alike, so takes no domain_ids.')
    p, x = self.params, tf.convert_to_tensor(inputs)
    _, length, num_bins, _ = shapes.GetShape(x)
    frames = tf.cast(LengthsFromPaddings(paddings), tf.float32)[:, None]
    bins = tf.fill(tf.shape(frames), tf.cast(num_bins, tf.float32))
    if p.freq_warp_max_bins:
      by_bin = tf.transpose(x, [0, 2, 1, 3])
      x = tf.transpose(self._Warp(by_bin, bins, p.freq_warp_max_bins, 1.0), [0, 2, 1, 3])
    is_dynamic = p.time_warp_bound == 'dynamic'
    if p.time_warp_max_ratio and (is_dynamic or p.time_warp_max_frames):
      most = tf.floor(frames * p.time_warp_max_ratio) if is_dynamic else p.time_warp_max_frames
      x = self._Warp(x, frames, most, p.time_warp_max_ratio)
    bands = self._Spans(num_bins, bins, p.freq_mask_count, p.freq_mask_max_bins, 1.0)
    kept_bins = tf.cast(~tf.reduce_any(bands, axis=1), x.dtype)
    kept_frames = tf.cast(~self._MaskedFrames(length, frames), x.dtype)
    return x * kept_frames[:, :, None, None] * kept_bins[:, None, :, None], paddings

  def _MaskedFrames(self, length: tf.Tensor | int, frames: tf.Tensor) -> tf.Tensor:
    p, most = self.params, self.params.time_mask_max_frames
    if p.use_dynamic_time_mask_max_frames:
      most = frames * p.time_mask_max_ratio
    spans = self._Spans(length, frames, p.time_mask_count, most, p.time_mask_max_ratio)
    if p.time_masks_per_frame:
      is_used = tf.range(p.time_mask_count, dtype=tf.float32) < frames * p.time_masks_per_frame
      spans &= is_used[:, :, None]
    return tf.reduce_any(spans, axis=1)

  def _Spans(
    self, size: tf.Tensor | int, real: tf.Tensor, count: int, most: tf.Tensor | int, ratio: float
  ) -> tf.Tensor:
    """[B, count, size] bools: random spans within the first [B, 1] `real` positions."""
    widths = tf.floor(self._Uniform(real, count) * most)
    widths = tf.minimum(widths, tf.maximum(tf.floor(real * ratio), 1))[:, :, None]
    starts = tf.floor(self._Uniform(real, count)[:, :, None] * (real[:, :, None] - widths + 1))
    positions = tf.cast(tf.range(size), tf.float32)
    return (starts <= positions) & (positions < starts + widths)

  def _Warp(self, x: tf.Tensor, real: tf.Tensor, most: tf.Tensor | int, ratio: float) -> tf.Tensor:
    """Moves a random point of axis 1, and stretches the [B, 1] `real` positions to follow it."""
    last = tf.maximum(real - 1, 0)
    bound = tf.minimum(tf.floor(real * ratio), tf.maximum(last - 2, 0))
    shift = tf.floor(self._Uniform(real, 1) * (2 * most + 1)) - most
    shift = tf.clip_by_value(shift, -bound, bound)
    low = 1 + tf.floor(self._Uniform(real, 1) * tf.maximum(last - 1 - tf.abs(shift), 0))
    origin, destination = low + tf.maximum(-shift, 0), low + tf.maximum(shift, 0)
    at = tf.cast(tf.range(tf.shape(x)[1]), tf.float32)
    before = at * origin / destination
    after = origin + (at - destination) * (last - origin) / tf.maximum(last - destination, 1)
    source = tf.where(at >= last, at, tf.where(at < destination, before, after))
    below, above = (
      tf.gather(x, tf.cast(each, tf.int32), batch_dims=1)
      for each in (tf.floor(source), tf.math.ceil(source))
    )
    return below + (above - below) * tf.cast(source % 1, x.dtype)[:, :, None, None]

  def _Uniform(self, rows: tf.Tensor, count: int) -> tf.Tensor:
    return tf.random.stateless_uniform([tf.shape(rows)[0], count], self.DrawSeed())
