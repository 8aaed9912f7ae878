"""t5-small and GPT-2 through `zoo.Predictor`, with the settings of `--mode=predict`."""

import harness

import zoo
from zoo.core.system import process


def Main() -> None:
  process.Tune()
  for work, beam_size in harness.T5_BEAMS.items():
    t5 = zoo.Predictor(harness.T5, beam_size=beam_size, max_new_tokens=harness.T5_NEW_TOKENS)
    harness.Translate(work, t5, harness.T5_LINES)
  gpt2 = zoo.Predictor(harness.GPT2, max_new_tokens=harness.GPT2_NEW_TOKENS)
  harness.Generate(lambda prompts: sum(map(len, gpt2.task.codec.tokenizer.Encode(gpt2(prompts)))))


if __name__ == '__main__':
  Main()
