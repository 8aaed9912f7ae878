"""Whisper's log-mel spectrogram."""

from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import base_layer, hyperparams
from zoo.core.config import checks
from zoo.core.nested_map import NestedMap

# Slaney's mel scale is linear up to the knee, and logarithmic above it.
_KNEE_HERTZ, _KNEE_MEL, _LOG_STEP = 1000, 15, np.log(6.4) / 27
_HIGHEST_HERTZ = 8000
_FLOOR, _RANGE_IN_BELS = 1e-10, 8


def MelFilters(num_bins: int, frame_size: int, sample_rate: int) -> np.ndarray:
  """[frequencies, bins] triangles of equal area, evenly spaced on Slaney's scale."""
  highest = _KNEE_MEL + np.log(_HIGHEST_HERTZ / _KNEE_HERTZ) / _LOG_STEP
  mels = np.linspace(0, highest, num_bins + 2)
  above = np.exp((mels - _KNEE_MEL) * _LOG_STEP)
  edges = _KNEE_HERTZ * np.where(mels < _KNEE_MEL, mels / _KNEE_MEL, above)
  left, middle, right = edges[:-2], edges[1:-1], edges[2:]
  hertz = np.linspace(0, sample_rate // 2, frame_size // 2 + 1)[:, None]
  triangles = np.minimum((hertz - left) / (middle - left), (right - hertz) / (right - middle))
  return (np.maximum(triangles, 0) * 2 / (right - left)).astype(np.float32)


class LogMel(base_layer.BaseLayer):
  """Log-mel energies within 80 dB of their row's highest, scaled to about [-1, 1]."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'sample_rate',
      16000,
      'The sample rate of the waveforms, in hertz.',
      validator=checks.POSITIVE_INT,
    )
    p.Define('frame_size', 400, 'The number of samples in a frame.', validator=checks.POSITIVE_INT)
    p.Define(
      'frame_step',
      160,
      'The number of samples from one frame to the next.',
      validator=checks.POSITIVE_INT,
    )
    p.Define('num_bins', 80, 'The number of mel bins, M.', validator=checks.POSITIVE_INT)
    return p

  def FProp(self, theta: NestedMap, samples: tf.Tensor) -> tf.Tensor:
    """Maps [B, T] to float32 [B, T / frame_step, M]."""
    p = self.params
    margin = p.frame_size // 2
    centered = tf.pad(tf.cast(samples, tf.float32), [[0, 0], [margin, margin]], 'REFLECT')
    spectra = tf.signal.stft(centered, p.frame_size, p.frame_step, p.frame_size)[:, :-1]
    power = tf.square(tf.math.real(spectra)) + tf.square(tf.math.imag(spectra))
    energies = tf.tensordot(power, MelFilters(p.num_bins, p.frame_size, p.sample_rate), 1)
    bels = tf.math.log(tf.maximum(energies, _FLOOR)) / np.log(10)
    lowest = tf.reduce_max(bels, axis=[1, 2], keepdims=True) - _RANGE_IN_BELS
    return (tf.maximum(bels, lowest) + 4) / 4
