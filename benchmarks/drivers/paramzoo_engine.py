"""t5-small through `zoo.Predictor` on CTranslate2, in int8."""

import harness

import zoo


def Main() -> None:
  options = {'engine': 'ctranslate2', 'quantization': 'int8'}
  for work, beam_size in harness.T5_BEAMS.items():
    t5 = zoo.Predictor(
      harness.T5, beam_size=beam_size, max_new_tokens=harness.T5_NEW_TOKENS, **options
    )
    harness.Translate(f'{work}, int8', t5, harness.T5_LINES)


if __name__ == '__main__':
  Main()
