"""A recognizer outside Python: in a SavedModel and, with CTC, in LiteRT."""

import pathlib
from collections.abc import Callable

import tensorflow as tf

from zoo.core import data, errors
from zoo.core.nested_map import NestedMap
from zoo.core.serving import example_script, litert_form, signatures, standalone_tokenizers
from zoo.tasks.asr.codec import SpeechCodec


def OnWaveforms(codec: SpeechCodec, serve: signatures.Function) -> signatures.Signatures:
  """Makes `serve` the default signature, with a note on the audio that it takes."""
  p, made = codec.params, signatures.Signatures({signatures.DEFAULT: serve})
  made.notes.append(
    f'{signatures.DEFAULT} takes mono waveforms from -1 to 1, at {p.sample_rate:,} samples a '
    f'second and of up to {p.max_seconds:g} seconds, and their lengths.'
  )
  return made


def ForLiteRt(
  codec: SpeechCodec, predict: Callable[[NestedMap], NestedMap]
) -> litert_form.LiteRtForm:
  """Maps [1, samples] `waveforms` to [1, T, V + 1] `log_probs` and [1, T] `paddings`."""

  def Frames(waveforms: tf.Tensor) -> signatures.Outputs:
    frames = predict(NestedMap(waveforms=waveforms, lengths=tf.shape(waveforms)[1:]))
    return {'log_probs': tf.nn.log_softmax(frames.ctc_logits), 'paddings': frames.paddings}

  tokenizer = standalone_tokenizers.Of(codec.tokenizer)
  return litert_form.LiteRtForm(
    [tf.TensorSpec([1, None], tf.float32, 'waveforms')],
    Frames,
    example_script.Call('zoo.tasks.asr.standalone.Transcriber', example_script.MODEL, tokenizer),
    {'sample_rate': codec.params.sample_rate, 'max_seconds': codec.params.max_seconds},
    _Saved,
  )


def _Saved(record: data.Record, path: pathlib.Path) -> str:
  if isinstance(record.fields[0], str):
    return record.fields[0]
  samples, rate = record.fields
  errors.ImportExtra('soundfile', 'speech').write(path, samples, rate, format='WAV')
  return str(path)
