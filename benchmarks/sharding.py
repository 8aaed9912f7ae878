"""Trains 100M parameters under Adam on 4 workers on loopback, with and without sharded state.

python benchmarks/sharding.py FOLDER

It compares the losses, the bytes of each worker's variables between steps, and its peak memory
with what `inspect_model` predicts. Each run is killed once it has saved step 10. That with
sharded weights is then resumed from step 8. It needs about 16 GB of memory and 6 GB of disk.
"""

import contextlib
import gc
import json
import os
import pathlib
import random
import re
import shutil
import socket
import subprocess
import sys
import time

STEPS, RESUMED_FROM, WORKERS = 10, 8, 4
MODEL = (
  'task.codec.tokenizer:Characters;task.vocab_size:8192;task.codec.row_length:16;'
  'task.*.num_layers:3;task.*.mdl_dim:1536;task.*stack.hidden_dim:6144;task.*.*_dropout_prob:0.0;'
  'train.optimizer:Adam;train.learning_rate:1e-5;train.lr_schedule:Constant;train.max_epochs:None;'
  'train.min_steps:None;input.batching.batch_size:64;train.summary_interval_steps:1;'
  'task.eval.samples_per_summary:4;task.decode.max_new_tokens:2;train.save_max_to_keep:3;'
  f'train.max_steps:100;train.save_interval_steps:{RESUMED_FROM};train.eval_interval_steps:{STEPS}'
)
SETTINGS = {
  'plain': '',
  'train.shard_optimizer': 'train.shard_optimizer:True',
  'train.shard_weights': 'train.shard_weights:True',
}


def _Work(report, *flags):
  """One worker: the trainer, which notes the bytes of all variables after its second step."""
  from zoo import trainer
  from zoo.core.system import loading, process

  process.Tune()
  tf, step = loading.Import('tensorflow'), loading.Import('zoo.core.training.step')
  take = step.TrainStep.__call__

  def Noting(self, features, clock, scale):
    if clock.step == 2:
      found = [x for x in gc.get_objects() if issubclass(type(x), tf.Variable)]
      parts = {id(x.handle): x for each in found for x in getattr(each, 'values', [each])}
      held = sum(int(tf.size(x.value())) * x.dtype.size for x in parts.values())
      pathlib.Path(report).write_text(str(held))
    return take(self, features, clock, scale)

  step.TrainStep.__call__ = Noting
  sys.exit(trainer.Main(flags))


def _Flags(folder, logdir, overrides):
  return [
    '--model=lm.text.Gpt2Small',
    f'--data_dir={folder / "data"}',
    f'--logdir={logdir}',
    f'--model_params_override={MODEL};{overrides}',
  ]


def _Last(logdir):
  """The last checkpoint's index, which has a checksum of each tensor."""
  return logdir / f'train/ckpt-{STEPS:08d}.index'


def _Train(folder, logdir, overrides, count=WORKERS):
  """Kills the workers after STEPS. Returns the most bytes held between steps, and at a peak."""
  with contextlib.ExitStack() as stack:
    servers = [stack.enter_context(socket.create_server(('127.0.0.1', 0))) for _ in range(count)]
    cluster = {'worker': [f'127.0.0.1:{each.getsockname()[1]}' for each in servers]}
  reports, workers = [folder / f'held_{i}' for i in range(count)], []
  for i, report in enumerate(reports):
    config = json.dumps({'cluster': cluster, 'task': {'type': 'worker', 'index': i}})
    command = [sys.executable, __file__, 'work', report, *_Flags(folder, logdir, overrides)]
    with open(folder / f'log_{i}', 'w') as log:
      environment = os.environ | {'TF_CONFIG': config, 'no_proxy': '127.0.0.1'}
      workers.append(subprocess.Popen(command, env=environment, stdout=log, stderr=log))
  peak = 0
  while not _Last(logdir).exists() and all(each.poll() is None for each in workers):
    for each in workers:
      status = pathlib.Path(f'/proc/{each.pid}/status').read_text()
      peak = max([peak, *(1024 * int(x) for x in re.findall(r'VmHWM:\s*(\d+)', status))])
    time.sleep(0.1)
  for each in workers:
    each.kill()
    each.wait()
  if not _Last(logdir).exists():
    sys.exit(f'A worker failed. Its log is in {folder}.')
  return max(int(each.read_text()) for each in reports), peak


def _Losses(logdir):
  path = logdir / 'train/metrics.jsonl'
  rows = path.read_text().split('\n')[:-1] if path.exists() else []
  return [json.loads(row)['loss'] for row in rows]


def _Gap(logdir, want):
  return max(abs(a - b) for a, b in zip(_Losses(logdir)[:STEPS], want, strict=True))


def _Predicted(folder):
  """By setting, the MB between steps and at a CPU worker's peak."""
  flags = *_Flags(folder, folder / 'none', '')[::3], '--mode=inspect_model'
  text = subprocess.check_output([sys.executable, '-m', 'zoo.trainer', *flags], text=True)
  rows = [line.replace(',', '').split() for line in text.splitlines()]
  print(text.splitlines()[-1])
  return {x[0]: (float(x[2]), float(x[4])) for x in rows if x[1:2] in (['2+'], [str(WORKERS)])}


def Main(folder):
  (folder / 'data').mkdir(parents=True)
  for split in ('train', 'dev'):
    words = random.Random(split).choices(['red', 'fox', 'sees', 'a', 'blue', 'dog'], k=2000)
    (folder / f'data/{split}.txt').write_text(' '.join(words))
  predicted, logdir, plain = _Predicted(folder), folder / 'run', None
  print('setting                 loss gap  held, MB  predicted  peak, MB  predicted')
  for name, setting in SETTINGS.items():
    shutil.rmtree(logdir, ignore_errors=True)
    held, peak = _Train(folder, logdir, setting)
    plain = plain or _Losses(logdir)
    figures = held / 1e6, predicted[name][0], peak / 1e6, predicted[name][1]
    print(f'{name:22} {_Gap(logdir, plain):9.1e}', *(f'{x:9.0f} ' for x in figures), flush=True)

  unbroken = _Last(logdir).read_bytes()
  for count in (WORKERS, 2):
    for path in logdir.glob(f'train/{_Last(logdir).stem}.*'):
      path.unlink()
    _Train(folder, logdir, setting, count)
    gap, same = _Gap(logdir, plain), _Last(logdir).read_bytes() == unbroken
    print(f'Resumed on {count} workers: loss gap {gap:.1e}, same bits: {same}', flush=True)


if __name__ == '__main__':
  _Work(*sys.argv[2:]) if sys.argv[1] == 'work' else Main(pathlib.Path(sys.argv[1]).resolve())
