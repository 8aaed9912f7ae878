"""t5-small on CTranslate2 in float32, from its own converter."""

import functools
import os
from collections.abc import Sequence

import ctranslate2
import harness
import transformers


def Main(compute_type: str = 'float32', suffix: str = '') -> None:
  converted = harness.Folder() / 'ctranslate2'
  if not converted.exists():
    ctranslate2.converters.TransformersConverter(harness.T5).convert(str(converted))
  tokenizer = transformers.AutoTokenizer.from_pretrained(harness.T5)
  model = ctranslate2.Translator(
    str(converted), compute_type=compute_type, intra_threads=len(os.sched_getaffinity(0))
  )

  def Translate(beam_size: int, lines: Sequence[str]) -> list[str]:
    tokens = list(map(tokenizer.convert_ids_to_tokens, tokenizer(list(lines)).input_ids))
    results = model.translate_batch(
      tokens, beam_size=beam_size, max_decoding_length=harness.T5_NEW_TOKENS
    )
    return [tokenizer.convert_tokens_to_string(each.hypotheses[0]) for each in results]

  for work, beam_size in harness.T5_BEAMS.items():
    harness.Translate(work + suffix, functools.partial(Translate, beam_size), harness.PEER_BATCH)


if __name__ == '__main__':
  Main()
