"""Transcribing a recording while it arrives."""

from collections.abc import Iterable, Iterator

import numpy as np
import tensorflow as tf

from zoo.core import errors
from zoo.core.graph import step_context
from zoo.core.nested_map import NestedMap
from zoo.tasks.asr import audio, encoder, model

_PLACE = 'The stream'


class Transcriber:
  """Gives the text of CTC's best path, chunk by chunk. The model's state has a fixed size.

  It traces once, and may follow several streams at a time.
  """

  def __init__(self, task: model.CtcRecognizer) -> None:
    """Takes a recognizer whose encoder is causal, such as a `zoo.Predictor`'s `task`."""
    if not isinstance(task, model.CtcRecognizer):
      raise errors.NotSupportedError(f'A {type(task).__name__} cannot stream.')
    if not isinstance(task.encoder, encoder.ConformerEncoder):
      raise errors.NotSupportedError(f'A {type(task.encoder).__name__} cannot stream.')
    self._task, self._start = task, task.zero_state(1)
    self._hop = task.encoder.chunk_size * task.frontend.frame_step
    self._width = self._hop - task.frontend.frame_step + task.frontend.frame_size
    self._step = tf.function(self._Step, autograph=False)

  def __call__(self, blocks: Iterable[np.ndarray]) -> Iterator[str]:
    """Yields the text so far whenever it grows, and once more when the recording ends.

    Args:
      blocks: Consecutive parts of a recording, of any lengths, at the codec's `sample_rate`. Each
        is [T] or [T, channels] floats from -1 to 1, or int16.
    """
    blank = before = self._task.codec.tokenizer.vocab_size
    state, ids = self._start, list[int]()
    for window in self._Windows(blocks):
      waveform = np.pad(window, [0, self._width - len(window)]) / np.float32(audio.FULL_SCALE)
      classes, state = self._step(waveform, tf.constant(len(window)), state)
      known = len(ids)
      for best in classes.numpy().tolist():
        if best not in (before, blank):
          ids.append(best)
        before = best
      if len(ids) > known or len(window) < self._width:
        yield self._task.IdsToText(ids)

  def _Windows(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The int16 samples of each chunk. They overlap as frames do, and only the last is short."""
    rate, rest = self._task.params.codec.sample_rate, np.zeros(0, np.int16)
    for block in blocks:
      samples = audio.Read(audio.Samples(np.asarray(block), rate), rate, _PLACE)
      rest = np.concatenate([rest, audio.AsInt16(samples, _PLACE)])
      while len(rest) >= self._width:
        yield rest[: self._width]
        rest = rest[self._hop :]
    yield rest

  def _Step(
    self, waveform: tf.Tensor, length: tf.Tensor, state0: NestedMap
  ) -> tuple[tf.Tensor, NestedMap]:
    """The likeliest class of each real frame of one window, and the next state."""
    task = self._task
    with step_context.Evaluating(task.clock):
      logits, paddings, state = task.StreamStep(task.theta, waveform[None], length[None], state0)
    return tf.argmax(logits[paddings == 0], axis=-1), state
