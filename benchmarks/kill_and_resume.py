"""Kills a trainer at random moments, and checks that it ends on the bits of an unbroken run.

python benchmarks/kill_and_resume.py [--kills=50]
"""

import argparse
import json
import pathlib
import random
import signal
import subprocess
import sys
import tempfile
import time

_SAVE_INTERVAL = 10
_SMALL = (
  '*mdl_dim:32;task.codec.tokenizer.vocab_size:64;input.batching.batch_size:256;'
  'Train.corpus.size:2000;Dev.corpus.size:40'
)


def _Start(logdir: pathlib.Path, steps: int) -> subprocess.Popen[bytes]:
  overrides = (
    f'{_SMALL};train.max_steps:{steps};train.save_interval_steps:{_SAVE_INTERVAL};'
    'train.summary_interval_steps:1;train.ema_decay:0.9'
  )
  flags = ['--model=mt.demo.Dates', f'--logdir={logdir}', f'--model_params_override={overrides}']
  return subprocess.Popen(
    [sys.executable, '-m', 'zoo.trainer', *flags],
    stdout=subprocess.DEVNULL,
    stderr=subprocess.DEVNULL,
  )


def _Rows(logdir: pathlib.Path) -> list[dict[str, float]]:
  path = logdir / 'train/metrics.jsonl'
  lines = path.read_text().splitlines(True) if path.exists() else []
  return [json.loads(line) | {'seconds': 0} for line in lines if line.endswith('\n')]


def _Saved(logdir: pathlib.Path) -> int:
  return max((int(path.stem[5:]) for path in logdir.glob('train/ckpt-*.index')), default=0)


def _KillOnce(logdir: pathlib.Path, steps: int, rng: random.Random) -> int:
  """Returns how many steps were lost."""
  target = len(_Rows(logdir)) + rng.randint(1, 2 * _SAVE_INTERVAL)
  inside_a_save = rng.random() < 0.3
  process = _Start(logdir, steps)
  while len(_Rows(logdir)) < target or (inside_a_save and not (logdir / 'train/.saving').exists()):
    if process.poll() is not None:
      sys.exit(f'The trainer ended by itself, with status {process.returncode}.')
    time.sleep(0.002 if len(_Rows(logdir)) >= target else 0.05)
  time.sleep(rng.uniform(0, 0.02))
  process.send_signal(rng.choice([signal.SIGKILL] * 3 + [signal.SIGTERM]))
  process.wait()
  return len(_Rows(logdir)) - _Saved(logdir)


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('--kills', type=int, default=50)
  kills, rng = parser.parse_args().kills, random.Random(0)
  steps = 3 * _SAVE_INTERVAL * kills
  with tempfile.TemporaryDirectory() as folder:
    unbroken, broken = pathlib.Path(folder, 'unbroken'), pathlib.Path(folder, 'broken')
    lost = [_KillOnce(broken, steps, rng) for _ in range(kills)]
    if any(_Start(logdir, steps).wait() for logdir in (unbroken, broken)):
      sys.exit('The trainer failed.')
    name = f'train/ckpt-{steps:08d}.data-00000-of-00001'
    same_bits = (unbroken / name).read_bytes() == (broken / name).read_bytes()
    same_log = _Rows(unbroken) == _Rows(broken)
  print(f'{kills} kills. Most steps lost: {max(lost)}, of {_SAVE_INTERVAL} between saves.')
  print(f'Identical checkpoint: {same_bits}. Identical metrics.jsonl: {same_log}.')
  sys.exit(not (same_bits and same_log and max(lost) <= _SAVE_INTERVAL))


if __name__ == '__main__':
  Main()
