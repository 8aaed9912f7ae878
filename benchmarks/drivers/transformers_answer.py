"""SmolLM2's answer to one question, on Transformers: `DRIVER FOLDER NEW_TOKENS`."""

import sys

import harness
import torch
import transformers

_MODEL = 'HuggingFaceTB/SmolLM2-135M-Instruct'


def Main() -> None:
  tokenizer = transformers.AutoTokenizer.from_pretrained(_MODEL)
  model = transformers.AutoModelForCausalLM.from_pretrained(_MODEL, dtype=torch.float32)
  chat = [{'role': 'user', 'content': (harness.Folder() / 'question.txt').read_text().strip()}]
  inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors='pt')
  print(tokenizer.batch_decode(model.generate(**inputs, max_new_tokens=int(sys.argv[2]))))


if __name__ == '__main__':
  Main()
