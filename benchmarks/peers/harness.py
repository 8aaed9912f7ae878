"""What the peers' drivers share: the reference work's sizes, and the log that `speed.py` reads."""

import json
import pathlib
import sys
import time
from collections.abc import Callable

import numpy as np

VOCAB, WIDTH, HIDDEN, HEADS, LAYERS = 8000, 256, 1024, 4, 3
DROPOUT, SMOOTHING, RATE = 0.1, 0.1, 5e-4


def Drive(take_step: Callable[[np.ndarray, np.ndarray, np.ndarray], float]) -> None:
  """Calls `take_step(source, target, labels)`, which are padded with 0, on each batch."""
  folder, log = map(pathlib.Path, sys.argv[1:])
  tokens = 0
  for path in sorted(folder.glob('batch*.npz')):
    source, target, labels = (
      np.load(path)[name].astype(np.int64) for name in ('source', 'target', 'labels')
    )
    loss = take_step(source, target, labels)
    tokens += np.count_nonzero(labels)
    with log.open('a') as stream:
      print(
        json.dumps({'seconds': time.monotonic(), 'tokens': int(tokens), 'loss': loss}), file=stream
      )
