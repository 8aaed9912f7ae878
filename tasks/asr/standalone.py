"""Transcribes the recording that is named as an argument: python example.py speech.wav

With no argument, it reads the names from standard input.
"""

import itertools

import numpy as np
import soundfile
import soxr

from zoo.core.serving.standalone.model import InputError, Model
from zoo.core.serving.standalone.tokenizer import Tokenizer

_FULL_SCALE = 2**15


class Transcriber:
  """The model maps a waveform to log-probabilities for each frame. The last class is the blank."""

  def __init__(self, model: Model, tokenizer: Tokenizer) -> None:
    self._model, self._settings, self._tokenizer = model, model.settings, tokenizer

  def __call__(self, path: str) -> str:
    waveform = self._Read(path.strip())
    if not len(waveform):
      return ''
    outputs = self._model.Run(waveforms=waveform)
    log_probs = outputs['log_probs'][outputs['paddings'] == 0]
    best, blank = log_probs.argmax(axis=1).tolist(), log_probs.shape[1] - 1
    return self._tokenizer.Decode([i for i, _ in itertools.groupby(best) if i != blank]).strip()

  def _Read(self, path: str) -> np.ndarray:
    """Mono float32 samples at the model's rate, rounded to 16 bits as they were in training."""
    rate, limit = self._settings['sample_rate'], self._settings['max_seconds']
    try:
      with open(path, 'rb') as stream, soundfile.SoundFile(stream) as file:
        if file.frames > limit * file.samplerate:
          raise InputError(f'{path} lasts more than {limit:g} seconds. Cut it at a pause.')
        samples = file.read(dtype='float32', always_2d=True).mean(axis=1)
        if not np.isfinite(samples).all():
          raise InputError(f'{path} holds samples that are NaN or infinite.')
        if file.samplerate != rate:
          samples = soxr.resample(samples, file.samplerate, rate)
    except soundfile.LibsndfileError as error:
      raise InputError(f'{path} cannot be read as audio: {error.error_string}') from None
    return np.clip(np.rint(samples * _FULL_SCALE), -_FULL_SCALE, _FULL_SCALE - 1) / _FULL_SCALE
