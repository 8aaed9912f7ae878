"""whisper-tiny on Transformers: short recordings in batches, and a long one window by window."""

import functools
from collections.abc import Sequence

import harness
import soundfile
import torch
import transformers

_BATCH = 8


def Main() -> None:
  processor = transformers.AutoProcessor.from_pretrained(harness.WHISPER)
  model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(
    harness.WHISPER, dtype=torch.float32
  )

  def Transcribe(paths: Sequence[str], is_long: bool) -> list[str]:
    texts = []
    for start in range(0, len(paths), _BATCH):
      inputs = processor(
        [soundfile.read(path, dtype='float32')[0] for path in paths[start : start + _BATCH]],
        sampling_rate=16000,
        return_tensors='pt',
        return_attention_mask=True,
        truncation=not is_long,
      )
      ids = model.generate(**inputs, language='en', return_timestamps=is_long)
      texts += processor.batch_decode(ids, skip_special_tokens=True)
    return texts

  harness.Transcribe(*(functools.partial(Transcribe, is_long=x) for x in (False, True)))


if __name__ == '__main__':
  with torch.inference_mode():
    Main()
