"""Times the training of `mt.multi30k.TransformerSmall` beside the peers that are installed.

  python benchmarks/speed.py MULTI30K [--opennmt=PYTHON] [--torch=PYTHON] [--rounds=3]

Each peer runs in an environment of its own, on the batches that our input makes. Ours is the whole
trainer, input included. The contestants take turns, and the table gives their medians.
"""

import argparse
import collections
import importlib.metadata
import itertools
import json
import os
import pathlib
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

import numpy as np

_MODEL = 'mt.multi30k.TransformerSmall'
_WARM_UP, _STEPS = 4, 24
_PEERS = pathlib.Path(__file__).with_name('peers')
_NO_DEV = f'task.eval.start_eval_after:{_STEPS + 1};task.eval.start_decoder_after:{_STEPS + 1}'
_OUR_ALLOCATOR = {
  'MALLOC_MMAP_MAX_': '0',
  'MALLOC_TRIM_THRESHOLD_': str(2**40),
  'MALLOC_ARENA_MAX': '1',
}


class Timing(NamedTuple):
  tokens_per_second: float
  first_step_seconds: float
  peak_gigabytes: float
  other_load_cores: float


def _BusySeconds() -> float:
  user, nice, system = map(int, pathlib.Path('/proc/stat').read_text().split()[1:4])
  return (user + nice + system) / os.sysconf('SC_CLK_TCK')


def _Time(command: list[str], log: pathlib.Path, environment: dict[str, str]) -> Timing:
  """Runs a command that appends `seconds` and `tokens` so far to `log` after each step."""
  start, busy = time.monotonic(), _BusySeconds()
  process = subprocess.Popen(
    command, env=os.environ | environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
  )
  while not log.exists():
    if process.poll() is not None:
      sys.exit(f'This failed: {shlex.join(command)}')
    time.sleep(0.05)
  first_step = time.monotonic() - start
  usage = os.wait4(process.pid, 0)[2]
  others = (_BusySeconds() - busy - usage.ru_utime - usage.ru_stime) / (time.monotonic() - start)
  rows = [json.loads(line) for line in log.read_text().splitlines()]
  first, last = rows[_WARM_UP - 1], rows[_STEPS - 1]
  rate = (last['tokens'] - first['tokens']) / (last['seconds'] - first['seconds'])
  return Timing(rate, first_step, usage.ru_maxrss / 2**20, others)


def _WriteBatches(data_dir: str, folder: str) -> None:
  """In a process of its own. It also fills the cache, as an earlier run would have."""
  from zoo import _runs
  from zoo.core.runners import startup
  from zoo.core.training import cluster

  run = _runs.Find(_MODEL, f'{folder}/prepared', [], data_dir, to_train=True)
  batches = startup.PrepareInputs(run, cluster.Cluster(), is_new=True)[0]['Train'].TrainingBatches(
    0
  )
  for i, batch in enumerate(itertools.islice(batches, _STEPS)):
    source, target = batch.features.src, batch.features.tgt
    np.savez(
      f'{folder}/batch{i:03}.npz',
      source=source.ids,
      target=target.ids * (target.paddings == 0),
      labels=target.labels,
    )


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('data_dir')
  parser.add_argument('--opennmt', help='a Python that has OpenNMT-tf')
  parser.add_argument('--torch', help='a Python that has PyTorch')
  parser.add_argument('--rounds', type=int, default=3)
  parser.add_argument('--write_batches', help=argparse.SUPPRESS)
  args = parser.parse_args()
  if args.write_batches:
    return _WriteBatches(args.data_dir, args.write_batches)
  peers = [
    ('OpenNMT-tf', args.opennmt, 'opennmt_tf.py', {}),
    ('OpenNMT-tf, our allocator', args.opennmt, 'opennmt_tf.py', _OUR_ALLOCATOR),
    ('PyTorch, our allocator', args.torch, 'pytorch.py', _OUR_ALLOCATOR),
  ]
  timings = collections.defaultdict(list)
  with tempfile.TemporaryDirectory() as folder:
    subprocess.run(
      [sys.executable, __file__, args.data_dir, f'--write_batches={folder}'],
      check=True,
      stderr=subprocess.DEVNULL,
    )
    for turn in range(args.rounds):
      logdir = pathlib.Path(folder, f'run{turn}')
      overrides = f'train.max_steps:{_STEPS};train.summary_interval_steps:1;{_NO_DEV}'
      flags = [
        f'--model={_MODEL}',
        f'--data_dir={args.data_dir}',
        f'--logdir={logdir}',
        f'--model_params_override={overrides}',
      ]
      timings['paramzoo'].append(
        _Time([sys.executable, '-m', 'zoo.trainer', *flags], logdir / 'train/metrics.jsonl', {})
      )
      for i, (name, python, driver, environment) in enumerate(peers):
        if python:
          log = logdir / f'peer{i}.jsonl'
          timings[name].append(
            _Time([python, '-B', str(_PEERS / driver), folder, str(log)], log, environment)
          )
  _Print(
    {
      name: Timing(*map(statistics.median, zip(*each, strict=True)))
      for name, each in timings.items()
    }
  )


def _Print(timings: dict[str, Timing]) -> None:
  processor = re.search(r'model name\s*: (.*)', pathlib.Path('/proc/cpuinfo').read_text())
  print(
    f'{len(os.sched_getaffinity(0))} cores of {processor[1] if processor else "a processor"}, '
    'TensorFlow',
    importlib.metadata.version('tensorflow'),
  )
  print(
    '| | Real target tokens/s | Ours is | First step | Peak memory | Other load '
    '|\n|---|---|---|---|---|---|'
  )
  for name, (rate, first_step, peak, others) in timings.items():
    ratio = timings['paramzoo'].tokens_per_second / rate
    print(
      f'| {name} | {rate:,.0f} | {ratio:.2f}× | {first_step:.1f} s | {peak:.2f} GB | {others:.2f} '
      'cores |'
    )


if __name__ == '__main__':
  Main()
