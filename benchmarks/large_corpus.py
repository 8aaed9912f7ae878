"""Times the preparation of 300,000 and 3 million generated pairs, and a second start.

python benchmarks/large_corpus.py
"""

import glob
import itertools
import os
import pathlib
import random
import resource
import subprocess
import sys
import tempfile
import time

_SIZES = (300_000, 3_000_000)


def _Generate(folder: pathlib.Path, pairs: int) -> None:
  rng = random.Random(0)
  words = [''.join(rng.choices('abcdefghijklmnop', k=rng.randint(2, 8))) for _ in range(30_000)]
  cumulative = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
  stream = rng.choices(words, cum_weights=cumulative, k=5_000_000)
  for split, count in (('train', pairs), ('dev', 10)):
    with (
      (folder / f'{split}.src').open('w') as source,
      (folder / f'{split}.tgt').open('w') as target,
    ):
      for _ in range(count):
        start = rng.randrange(len(stream) - 30)
        line = ' '.join(stream[start : start + rng.randint(5, 25)]) + '\n'
        source.write(line)
        target.write(line.upper())


def _FirstBatch(folder: str) -> None:
  """In a process of its own: the trainer's start, as far as its first batch."""
  from zoo.core.system import process, progress

  process.Tune()
  import tensorflow  # noqa: F401

  start = time.monotonic()
  from zoo import _runs
  from zoo.core.runners import startup
  from zoo.core.training import cluster

  run = _runs.Find('mt.parallel.TransformerTiny', f'{folder}/run', [], folder, to_train=True)
  with progress.ShowMessages():
    inputs, _ = startup.PrepareInputs(run, cluster.Cluster(), is_new=True)
  next(inputs['Train'].TrainingBatches(0))
  peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
  print(
    f'{time.monotonic() - start:.1f} s, {time.process_time():.0f} s of CPU, peak memory {peak:.2f} '
    'GB'
  )


def Main() -> None:
  for pairs in _SIZES:
    with tempfile.TemporaryDirectory() as folder:
      _Generate(pathlib.Path(folder), pairs)
      command = [sys.executable, __file__, folder]
      for start, cache in (
        ('first start', 'a'),
        ('second start', 'a'),
        ('start after a kill', 'b'),
      ):
        environment = os.environ | {'ZOO_CACHE_DIR': f'{folder}/{cache}'}
        if cache == 'b':
          if pairs != _SIZES[0]:
            continue
          with subprocess.Popen(command, env=environment) as victim:
            while not glob.glob(f'{folder}/b/examples/*/summary.json'):
              time.sleep(0.05)
            victim.kill()
        print(f'{pairs:,} pairs, {start}: ', end='', flush=True)
        subprocess.run(command, env=environment, check=True)


if __name__ == '__main__':
  _FirstBatch(sys.argv[1]) if len(sys.argv) > 1 else Main()
