"""The trainer as real processes: killed, interrupted, followed, and on two workers."""

import contextlib
import json
import os
import pty
import re
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

from tests import toy

pytestmark = pytest.mark.slow

STEPS = 400
LONG = (
  f'train.max_steps:{STEPS};train.summary_interval_steps:1;train.save_interval_steps:25;'
  'train.eval_interval_steps:40;train.ema_decay:0.9;train.save_max_to_keep:2'
)


def _Flags(corpus, logdir, overrides=LONG):
  return (
    '--model=tests.toy.Toy',
    f'--data_dir={corpus}',
    f'--logdir={logdir}',
    f'--model_params_override={overrides}',
  )


def _Finish(*processes):
  outputs = [process.communicate(timeout=600) for process in processes]
  assert [process.returncode for process in processes] == [0] * len(processes), outputs
  return outputs[0]


def _Logged(logdir):
  path = logdir / 'train/metrics.jsonl'
  return path.read_text().count('\n') if path.exists() else 0


def test_a_run_that_is_killed_again_and_again_ends_on_the_same_bits(corpus, tmp_path):
  unbroken, broken = tmp_path / 'unbroken', tmp_path / 'broken'
  reference = toy.Start(*_Flags(corpus, unbroken))
  # An epoch is 9 steps, so the first two kills lie on either side of an epoch's end.
  moments = [
    (signal.SIGKILL, lambda: _Logged(broken) >= 8),
    (signal.SIGTERM, lambda: _Logged(broken) >= 45),
    (signal.SIGKILL, lambda: _Logged(broken) > 100 and (broken / 'train/.saving').exists()),
    (signal.SIGINT, lambda: _Logged(broken) >= 240),
  ]
  for number, moment in moments:
    process = toy.Start(*_Flags(corpus, broken))
    toy.WaitFor(moment, process)
    process.send_signal(number)
    _, log = process.communicate(timeout=120)
    if number != signal.SIGKILL:
      assert process.returncode == 128 + number
      assert f'saved at step {_Logged(broken)}. To go on, run: ' in log
  _Finish(toy.Start(f'--logdir={broken}'), reference)
  toy.AssertSameBits(toy.Tensors(broken), toy.Tensors(unbroken))
  assert toy.Rows(broken) == toy.Rows(unbroken)
  assert [event.step for event in toy.Events(broken / 'train')] == list(range(1, STEPS + 1))
  assert [event.step for event in toy.Events(broken / 'eval_dev')] == list(range(40, STEPS + 1, 40))


def test_a_second_ctrl_c_exits_at_once():
  script = (
    'import signal\nfrom zoo.core.runners import interrupts\nwith interrupts.StopRequest():\n'
    + '  signal.raise_signal(signal.SIGINT)\n  print(1, flush=True)\n' * 2
  )
  done = subprocess.run([sys.executable, '-c', script], capture_output=True, text=True)
  assert (done.returncode, done.stdout) == (-signal.SIGINT, '1\n')


def test_an_evaler_follows_a_trainer_and_ends_with_it(corpus, tmp_path):
  flags = _Flags(
    corpus,
    tmp_path,
    'train.max_epochs:80;train.save_interval_steps:10;train.save_max_to_keep:1;train.eval_interval_steps:0',
  )
  follower = toy.Start(*flags, '--job=evaler_Train')
  assert any('Waiting for a checkpoint' in line for line in iter(follower.stderr.readline, ''))
  printed, _ = _Finish(follower, toy.Start(*flags))
  steps = re.findall(r'step (\d+)', printed)
  assert len(steps) > 1 and steps[-1] == '720'


def test_predict_answers_a_terminal_line_by_line(corpus, tmp_path):
  _Finish(toy.Start(*_Flags(corpus, tmp_path, 'train.max_steps:100')))
  keyboard, terminal = pty.openpty()
  process = toy.Start(f'--logdir={tmp_path}', '--mode=predict', stdin=terminal)
  for word in ('bad', 'face'):
    os.write(keyboard, f'{word}\n'.encode())
    assert process.stdout.readline() == f'{word.upper()}\n'
  os.write(keyboard, b'\x04')
  _Finish(process)


def _Workers(*flags_of_each):
  """Starts a cluster, but for the workers whose flags are None."""
  with contextlib.ExitStack() as stack:
    ports = [
      stack.enter_context(socket.create_server(('127.0.0.1', 0))).getsockname()[1]
      for _ in flags_of_each
    ]
  workers = [f'127.0.0.1:{port}' for port in ports]
  return [
    toy.Start(
      *flags,
      env={
        'TF_CONFIG': json.dumps(
          {'cluster': {'worker': workers}, 'task': {'type': 'worker', 'index': i}}
        ),
        'no_proxy': '127.0.0.1',
      },
    )
    for i, flags in enumerate(flags_of_each)
    if flags
  ]


@pytest.mark.parametrize('rule', ['train.optimizer:SGD;train.learning_rate:0.5', ''])
def test_two_workers_equal_one_replica(corpus, tmp_path, rule):
  import zoo

  overrides = (
    'task.dropout_prob:0.0;train.max_steps:20;input.batching.batch_size:59;'
    f'Dev.batching.batch_size:5;{rule}'
  )
  workers = _Workers(*[_Flags(corpus, tmp_path / 'two', overrides)] * 2)
  one = zoo.Train(toy.Toy, tmp_path / 'one', overrides=overrides, data_dir=corpus)
  assert 'num_samples: 11' in _Finish(*workers)[0]
  assert toy.Rows(tmp_path / 'two') == [
    pytest.approx(row, abs=1e-3) for row in toy.Rows(one.logdir)
  ]
  for name, want in toy.Tensors(one.logdir).items():
    if rule and name.endswith('/var'):
      np.testing.assert_allclose(toy.Tensors(tmp_path / 'two')[name], want, atol=1e-5, rtol=0)


def test_a_worker_that_is_alone_says_what_it_waits_for_and_obeys_ctrl_c(corpus, tmp_path):
  (worker,) = _Workers(_Flags(corpus, tmp_path), None)
  assert any('Waiting until all workers have started: 127.0.0.1' in x for x in worker.stderr)
  time.sleep(1)
  worker.send_signal(signal.SIGINT)
  worker.communicate(timeout=30)
  assert worker.returncode == -signal.SIGINT


def test_workers_that_do_not_share_a_logdir_are_refused(corpus, tmp_path):
  for worker in _Workers(_Flags(corpus, tmp_path / 'a'), _Flags(corpus, tmp_path / 'b')):
    assert 'shared file system' in worker.communicate(timeout=200)[1]


def test_naming_two_cpus_makes_virtual_devices_to_shard_over(corpus, tmp_path):
  flags = _Flags(corpus, tmp_path, 'train.max_steps:2;train.shard_weights:True')
  log = toy.Start(*flags, '--devices=CPU:0,CPU:1').communicate(timeout=200)[1]
  assert 'sharded over 2 replicas' in log and 'WARNING' not in log, log
  assert toy.Rows(tmp_path)[-1]['step'] == 2


def test_workers_whose_configs_differ_are_refused(corpus, tmp_path):
  for worker in _Workers(
    _Flags(corpus, tmp_path, 'task.dim:4'), _Flags(corpus, tmp_path, 'task.dim:5')
  ):
    assert "workers' configs differ" in worker.communicate(timeout=200)[1]
    assert worker.returncode


def test_translation_on_two_workers_survives_a_kill_and_a_signal(tmp_path):
  folder = toy.WriteCorpus(tmp_path / 'data', train=400)
  overrides = (
    'task.codec.tokenizer.vocab_size:40;'
    '*num_layers:1;*mdl_dim:16;input.batching.batch_size:64;train.max_steps:150;'
    'train.summary_interval_steps:1;train.save_interval_steps:10'
  )

  def Start(name):
    return _Workers(
      *[('--model=mt.parallel.TransformerTiny', *_Flags(folder, tmp_path / name, overrides)[1:])]
      * 2
    )

  chief, other = Start('broken')
  toy.WaitFor(lambda: _Logged(tmp_path / 'broken') > 15, chief)
  other.kill()
  log = chief.communicate(timeout=120)[1]
  assert chief.returncode and 'Traceback' not in log, log

  chief, other = Start('broken')
  toy.WaitFor(lambda: _Logged(tmp_path / 'broken') > 45, chief)
  other.terminate()
  stops = [
    re.search(r'saved at step \d+', worker.communicate(timeout=120)[1])[0]
    for worker in (chief, other)
  ]
  assert stops[0] == stops[1]

  _Finish(*Start('broken'))
  _Finish(*Start('unbroken'))
  toy.AssertSameBits(toy.Tensors(tmp_path / 'broken'), toy.Tensors(tmp_path / 'unbroken'))


def test_workers_that_share_their_state_agree_on_saving_by_time_and_resume_alone(corpus, tmp_path):
  import zoo

  overrides = (
    'task.dropout_prob:0.0;train.ema_decay:0.9;train.max_steps:60;train.eval_interval_steps:20;'
    'train.save_interval_steps:None;train.save_interval_seconds:0.2;train.shard_weights:True'
  )
  chief, other = _Workers(*[_Flags(corpus, tmp_path / 'two', overrides)] * 2)
  one = zoo.Train(toy.Toy, tmp_path / 'one', overrides=overrides, data_dir=corpus)
  toy.WaitFor(lambda: _Logged(tmp_path / 'two') >= 10, chief)
  for worker in (chief, other):
    worker.kill()
    worker.communicate()
  steps = {int(path.stem[5:]) for path in tmp_path.glob('two/train/ckpt-*.index')}
  assert steps - {20} and max(steps) < 60
  assert zoo.Train(logdir=tmp_path / 'two').scores == pytest.approx(one.scores, abs=1e-4)
  assert toy.Rows(tmp_path / 'two') == [pytest.approx(x, abs=1e-4) for x in toy.Rows(one.logdir)]
