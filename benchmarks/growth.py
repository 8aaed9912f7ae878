"""Checks that time and memory grow no faster than the work.

python benchmarks/growth.py
"""

import itertools
import os
import pathlib
import subprocess
import sys
import tempfile
import time

from zoo.core.system import process

_TRAINER = (sys.executable, '-m', 'zoo.trainer')
_STEPS = (200, 1000, 2000)


def _Training(logdir: pathlib.Path) -> None:
  overrides = f'train.max_steps:{_STEPS[-1] + 100};train.eval_interval_steps:0'
  flags = '--model=mt.demo.Dates', f'--logdir={logdir}', f'--model_params_override={overrides}'
  log = logdir / 'train/metrics.jsonl'
  with subprocess.Popen([*_TRAINER, *flags], stdout=subprocess.DEVNULL) as child:
    for step in _STEPS:
      while child.poll() is None and not (log.exists() and f'"step": {step},' in log.read_text()):
        time.sleep(0.2)
      pages = int(pathlib.Path(f'/proc/{child.pid}/statm').read_text().split()[1])
      print(f'training, step {step:,}: {pages * os.sysconf("SC_PAGE_SIZE") / 2**20:,.0f} MB')


def _Predicting(logdir: pathlib.Path) -> None:
  for count in (5_000, 50_000):
    dates = itertools.product(range(1000, 9999), range(1, 29))
    lines = (f'{day} May {year}\n' for year, day in itertools.islice(dates, count))
    (logdir / 'input').write_text(''.join(lines))
    flags = f'--logdir={logdir}', '--mode=predict', '--beam_size=1', f'--input={logdir}/input'
    child = subprocess.Popen([*_TRAINER, *flags], stdout=subprocess.DEVNULL)
    print(f'predicting {count:,} lines: {os.wait4(child.pid, 0)[2].ru_maxrss / 2**10:,.0f} MB')


def _Generating() -> None:
  process.Tune()
  import zoo

  for limit in (50, 500):
    gpt2 = zoo.Predictor('openai-community/gpt2', max_new_tokens=limit)
    gpt2('Once')
    start = time.monotonic()
    count = len(gpt2.task.codec.tokenizer.Encode([gpt2('Once upon a time')])[0])
    print(f'GPT-2, {count} tokens: {1000 * (time.monotonic() - start) / count:.1f} ms each')


if __name__ == '__main__':
  with tempfile.TemporaryDirectory() as folder:
    _Training(pathlib.Path(folder))
    _Predicting(pathlib.Path(folder))
  _Generating()
