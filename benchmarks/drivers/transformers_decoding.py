"""t5-small and GPT-2 on Transformers."""

import functools
from collections.abc import Sequence
from typing import Any

import harness
import torch
import transformers


def _Generate(model: Any, tokenizer: Any, texts: Sequence[str], **settings: int) -> int:
  """Returns how many tokens a decoder-only model made."""
  inputs = tokenizer(list(texts), padding=True, return_tensors='pt')
  ids = model.generate(**inputs, do_sample=False, pad_token_id=tokenizer.pad_token_id, **settings)
  tokenizer.batch_decode(ids)
  return int((ids[:, inputs.input_ids.shape[1] :] != tokenizer.pad_token_id).sum())


def Main() -> None:
  tokenizer = transformers.AutoTokenizer.from_pretrained(harness.T5)
  model = transformers.AutoModelForSeq2SeqLM.from_pretrained(harness.T5, dtype=torch.float32)
  translate = functools.partial(_Generate, model, tokenizer, max_new_tokens=harness.T5_NEW_TOKENS)
  for work, beam_size in harness.T5_BEAMS.items():
    harness.Translate(work, functools.partial(translate, num_beams=beam_size), harness.PEER_BATCH)
  tokenizer = transformers.AutoTokenizer.from_pretrained(harness.GPT2, padding_side='left')
  tokenizer.pad_token = tokenizer.eos_token
  model = transformers.AutoModelForCausalLM.from_pretrained(harness.GPT2, dtype=torch.float32)
  harness.Generate(
    functools.partial(_Generate, model, tokenizer, max_new_tokens=harness.GPT2_NEW_TOKENS)
  )


if __name__ == '__main__':
  with torch.inference_mode():
    Main()
