"""Transformers' transcripts of recordings at 16 kHz, one at a time. It needs PyTorch.

  python benchmarks/reference/transcripts_transformers.py MODEL < paths.txt > theirs.txt
  zoo-trainer --model=MODEL --mode=predict < paths.txt | diff - theirs.txt

MODEL is a Whisper or a wav2vec 2.0: a hub name, or a folder such as an export.
"""

import sys

import soundfile
import torch
import transformers


def Main(name):
  is_whisper = transformers.AutoConfig.from_pretrained(name).model_type == 'whisper'
  kind = transformers.AutoModelForSpeechSeq2Seq if is_whisper else transformers.AutoModelForCTC
  model, processor = kind.from_pretrained(name), transformers.AutoProcessor.from_pretrained(name)
  for path in sys.stdin.read().splitlines():
    samples, rate = soundfile.read(path, dtype='float32')
    inputs = processor(samples, sampling_rate=rate, return_tensors='pt')
    if is_whisper:
      text = processor.decode(model.generate(**inputs)[0], skip_special_tokens=True)
    else:
      text = processor.decode(model(**inputs).logits[0].argmax(-1))
    print(text.strip(), flush=True)


if __name__ == '__main__':
  transformers.logging.set_verbosity_error()
  transformers.logging.disable_progress_bar()
  with torch.inference_mode():
    Main(sys.argv[1])
