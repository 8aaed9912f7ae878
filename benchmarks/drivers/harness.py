"""What the drivers share: the sizes of the work, and the log that `speed.py` reads.

A driver is run as `DRIVER FOLDER LOG`. FOLDER holds what `paramzoo_inputs.py` wrote.
"""

import json
import pathlib
import sys
import time
from collections.abc import Callable, Sequence

import numpy as np

VOCAB, WIDTH, HIDDEN, HEADS, LAYERS = 8000, 256, 1024, 4, 3
DROPOUT, SMOOTHING, RATE = 0.1, 0.1, 5e-4
T5, T5_PREFIX, T5_LINES, T5_NEW_TOKENS = (
  'google-t5/t5-small',
  'translate English to German: ',
  200,
  80,
)
T5_BEAMS, PEER_BATCH = {'t5-small, greedy': 1, 't5-small, beam 4': 4}, 32
GPT2, GPT2_NEW_TOKENS = 'openai-community/gpt2', 128
GPT2_BATCHES = {'GPT-2, batch of 1': 1, 'GPT-2, batch of 16': 16}
DISTILBERT = 'distilbert/distilbert-base-uncased'
WHISPER, WHISPER_RECORDINGS = 'openai/whisper-tiny', 24


def Folder() -> pathlib.Path:
  return pathlib.Path(sys.argv[1])


def Log(work: str, done: int) -> None:
  with open(sys.argv[2], 'a') as stream:
    print(json.dumps({'work': work, 'seconds': time.monotonic(), 'tokens': done}), file=stream)


def Train(work: str, take_step: Callable[..., object]) -> None:
  """Calls `take_step` with the arrays of each batch. Ids are padded with 0."""
  tokens = 0
  for path in sorted(Folder().glob(f'{work}*.npz')):
    batch = dict(np.load(path))
    tokens += int(batch.pop('tokens'))
    take_step(*(array.astype(np.int64) for array in batch.values()))
    Log(work, tokens)


def Translate(work: str, translate: Callable[[Sequence[str]], object], batch: int) -> None:
  """Counts sentences, which are given in the file's order."""
  lines = [T5_PREFIX + line for line in _Lines()[:T5_LINES]]
  translate(lines[:2])
  Log(work, 0)
  for start in range(0, len(lines), batch):
    translate(lines[start : start + batch])
  Log(work, len(lines))


def Generate(generate: Callable[[Sequence[str]], int]) -> None:
  """`generate` continues prompts, and returns how many tokens it made."""
  prompts = [' '.join(line.split()[:5]) for line in _Lines()]
  generate(prompts[:1])
  for work, rows in GPT2_BATCHES.items():
    Log(work, 0)
    Log(work, generate(prompts[:rows]))


def Transcribe(
  short: Callable[[Sequence[str]], object], long: Callable[[Sequence[str]], object]
) -> None:
  """Counts recordings, which are given by their names. `long` also finds timestamps."""
  paths = json.loads((Folder() / 'recordings.json').read_bytes())
  for work, transcribe, given in (
    ('whisper-tiny, short recordings', short, paths[:WHISPER_RECORDINGS]),
    ('whisper-tiny, six minutes', long, [str(Folder() / 'long.wav')]),
  ):
    transcribe(paths[:1])
    Log(work, 0)
    transcribe(given)
    Log(work, len(given))


def _Lines() -> list[str]:
  return json.loads((Folder() / 'lines.json').read_bytes())
