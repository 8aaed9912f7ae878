"""whisper-tiny through `zoo.Predictor`, with the settings of `--mode=predict`."""

import harness

import zoo
from zoo.core.system import process


def Main() -> None:
  process.Tune()
  short = zoo.Predictor(harness.WHISPER, language='en')
  long = zoo.Predictor(harness.WHISPER, language='en', timestamps=True)
  harness.Transcribe(short, long)


if __name__ == '__main__':
  Main()
