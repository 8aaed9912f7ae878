"""Waveforms to log-mel spectrograms, within the graph."""

from typing import Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams
from zoo.core.config import checks
from zoo.core.nested_map import NestedMap

_SMALLEST_FFT = 512


class MelAsrFrontend(base_layer.BaseLayer):
  """Lingvo's log-mel features. Its defaults suit samples on the scale of int16."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(name='frontend')
    p.Define(
      'sample_rate',
      16000.0,
      'The sample rate of the waveforms, in hertz.',
      validator=checks.POSITIVE,
    )
    p.Define(
      'frame_size_ms', 25.0, 'The length of a frame, in milliseconds.', validator=checks.POSITIVE
    )
    p.Define(
      'frame_step_ms',
      10.0,
      'The time from one frame to the next, in milliseconds.',
      validator=checks.POSITIVE,
    )
    p.Define('num_bins', 80, 'The number of mel bins, F.', validator=checks.POSITIVE_INT)
    p.Define(
      'lower_edge_hertz',
      125.0,
      'The lower edge of the lowest mel bin, in hertz.',
      validator=checks.NON_NEGATIVE,
    )
    p.Define(
      'upper_edge_hertz',
      7600.0,
      'The upper edge of the highest mel bin, in hertz.',
      validator=checks.POSITIVE,
    )
    p.Define(
      'preemph',
      0.97,
      'Pre-emphasis: this times the previous sample is subtracted from each sample.',
      validator=checks.FRACTION,
    )
    p.Define(
      'noise_scale',
      8.0,
      'Dither: the standard deviation of Gaussian noise that is added to the samples, in eval '
      'mode too.',
      validator=checks.NON_NEGATIVE,
    )
    p.Define(
      'window_fn',
      None,
      'The window function of each frame: HANNING, or None for none.',
      validator=checks.OneOf(('HANNING',)),
    )
    p.Define('pad_end', False, 'Keeps the frames that run past the end, filled with zeros.')
    p.Define('fft_overdrive', True, "Doubles the Fourier transform's size.")
    p.Define('compute_energy', False, 'Sums squared magnitudes, rather than magnitudes.')
    p.Define(
      'output_floor',
      1.0,
      "The floor on each mel bin's value, before the logarithm.",
      validator=checks.POSITIVE,
    )
    p.Define(
      'per_bin_mean',
      None,
      'A mean for each mel bin, which is subtracted from the features; None for none.',
    )
    p.Define(
      'per_bin_stddev',
      None,
      'A standard deviation for each mel bin, which divides the features; None for none.',
    )
    return p.Set(window_fn='HANNING')

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if not p.lower_edge_hertz < p.upper_edge_hertz <= p.sample_rate / 2:
      raise errors.BadValueError(
        f'{self.path}: upper_edge_hertz must lie between lower_edge_hertz and half the sample '
        f'rate, {p.sample_rate / 2:g}.'
      )
    for name in ('per_bin_mean', 'per_bin_stddev'):
      if p.Get(name) is not None and len(p.Get(name)) != p.num_bins:
        raise errors.BadValueError(f'{self.path}: {name} needs {p.num_bins} numbers.')

  @property
  def frame_size(self) -> int:
    """The samples that a frame reads, with one more for pre-emphasis."""
    return round(self.params.sample_rate * self.params.frame_size_ms / 1000) + 1

  @property
  def frame_step(self) -> int:
    """The samples from one frame to the next."""
    return round(self.params.sample_rate * self.params.frame_step_ms / 1000)

  def FProp(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """Computes log-mel spectrograms.

    Args:
      theta: Unused, since the layer has no weights.
      input_batch: A map of the waveforms, `src_inputs`, and their `paddings`, both [B, samples].

    Returns:
      A map of the [B, T, F, 1] features, `src_inputs`, and their [B, T] `paddings`.
    """
    p = self.params
    samples = tf.cast(input_batch.src_inputs, p.dtype)
    if samples.shape.rank != 2:
      raise errors.BadValueError(f'{self.path} takes [batch, samples], not {samples.shape}.')
    length = tf.shape(samples)[1]
    starts = tf.range(0, length if p.pad_end else length - self.frame_size + 1, self.frame_step)
    ends = tf.minimum(starts + self.frame_size, length) - 1
    paddings = tf.maximum(*(tf.gather(input_batch.paddings, at, axis=1) for at in (starts, ends)))
    if p.pad_end:
      samples = tf.pad(samples, [[0, 0], [0, starts[-1] + self.frame_size - length]])
    features = tf.math.log(tf.maximum(self._MelEnergies(samples), p.output_floor))
    if p.per_bin_mean is not None:
      features -= tf.constant(list(p.per_bin_mean), p.dtype)
    if p.per_bin_stddev is not None:
      features /= tf.constant(list(p.per_bin_stddev), p.dtype)
    return NestedMap(src_inputs=self._CastToFPropDtype(features)[..., None], paddings=paddings)

  def _MelEnergies(self, samples: tf.Tensor) -> tf.Tensor:
    p, size = self.params, self.frame_size - 1
    emphasized = samples[:, 1:] - p.preemph * samples[:, :-1] if p.preemph else samples[:, :-1]
    frames = tf.signal.frame(emphasized, size, self.frame_step)
    if p.noise_scale:
      noise = tf.random.stateless_normal(tf.shape(frames), self.DrawSeed(), dtype=p.dtype)
      frames += p.noise_scale * noise
    if p.window_fn:
      frames *= tf.signal.hann_window(size, dtype=p.dtype)
    fft_size = max(_SMALLEST_FFT, 1 << (size - 1).bit_length()) * (2 if p.fft_overdrive else 1)
    spectrum = tf.signal.rfft(frames, [fft_size])
    # On a CPU this is several times faster than the absolute value.
    energy = tf.square(tf.math.real(spectrum)) + tf.square(tf.math.imag(spectrum))
    filters = tf.signal.linear_to_mel_weight_matrix(
      p.num_bins, fft_size // 2 + 1, p.sample_rate, p.lower_edge_hertz, p.upper_edge_hertz, p.dtype
    )
    return tf.tensordot(energy if p.compute_energy else tf.sqrt(energy), filters, 1)
