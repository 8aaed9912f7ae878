"""Choosing and naming devices. No GPU runs here: they are mocks, or virtual CPUs."""

import types

import pytest
import tensorflow as tf
from tensorflow.python.framework import config as tf_config

import zoo
from tests import toy
from zoo._commands import checking
from zoo.core import errors
from zoo.core.graph import kernels, stored
from zoo.core.system import process
from zoo.core.testing import device_check, models
from zoo.core.training import cluster, devices, step

BRIEF = 'train.max_steps:1'


@pytest.fixture
def gpus(monkeypatch):
  """Three GPUs, as `tf.config` would show them. The last has a memory limit."""
  every = [tf.config.PhysicalDevice(f'/physical_device:GPU:{i}', 'GPU') for i in range(3)]
  machine = types.SimpleNamespace(visible=every, growing=[])

  def Logical(kind=None):
    names = ['CPU:0'] * (kind is None) + [f'GPU:{i}' for i in range(len(machine.visible))]
    return [tf.config.LogicalDevice(f'/device:{name}', name[:3]) for name in names]

  def Grow(gpu, _):
    if gpu == every[2]:
      raise ValueError('Cannot set memory growth on device when virtual devices configured')
    machine.growing.append(gpu)

  for owner, name, fn in (
    (tf.config, 'list_physical_devices', lambda _: every),
    (tf.config, 'list_logical_devices', Logical),
    (tf.config, 'get_visible_devices', lambda _: machine.visible),
    (tf.config, 'set_visible_devices', lambda some, _: setattr(machine, 'visible', some)),
    (tf.config, 'get_logical_device_configuration', lambda gpu: [1024] * (gpu == every[2])),
    (tf.config.experimental, 'set_memory_growth', Grow),
    (tf.config.experimental, 'get_device_details', lambda _: {'device_name': 'Mock 80GB'}),
  ):
    monkeypatch.setattr(owner, name, fn)
  return machine


@pytest.fixture
def flags(corpus, tmp_path):
  return '--model=tests.toy.Toy', f'--data_dir={corpus}', f'--logdir={tmp_path}'


def test_a_driver_without_a_usable_gpu_is_a_warning_with_the_mend(run_trainer, flags, monkeypatch):
  monkeypatch.setattr(process, 'HasNvidiaDriver', lambda: True)
  monkeypatch.setattr(tf.config, 'list_physical_devices', lambda _: [])
  monkeypatch.delenv('CUDA_VISIBLE_DEVICES', raising=False)
  log = run_trainer(*flags, f'--model_params_override={BRIEF};*hidden.fprop_dtype:bfloat16').err
  assert 'has an NVIDIA driver' in log and 'paramzoo[gpu]' in log
  assert 'Devices: CPU:0 (' in log and 'Precision: bfloat16 and float32. TF32: none' in log
  log = run_trainer(flags[2], '--job=evaler_once_Dev', '--run_locally=cpu').err
  assert 'NVIDIA' not in log and 'Devices: CPU:0' in log
  assert 'paramzoo[gpu]' in run_trainer(flags[2], '--devices=GPU:0', status=1).err


@pytest.mark.parametrize(
  ('names', 'message'),
  [('CPU:0,CPU:1', 'a list of names'), (['0', '1'], 'a list of names'), (['CPU:0'] * 2, 'twice')],
)
def test_each_mistake_in_naming_devices_has_its_message(names, message):
  with pytest.raises(errors.UserError, match=message):
    devices.Choose(names)


def test_a_setting_that_does_nothing_for_training_says_so(run_trainer, flags):
  overrides = (
    'Dev.batching:TokenBuckets;Train.batching:FixedBatches;input.batching.shard_multiplier:4'
  )
  log = run_trainer(*flags, f'--model_params_override={BRIEF};{overrides};*shard_weights:True').err
  assert 'input.batching.shard_multiplier has no effect on training' in log
  assert 'Sharding has no effect with one replica' in log


def test_only_the_chosen_gpus_stay_visible_and_keep_their_numbers_in_the_log(gpus):
  with pytest.raises(errors.UserError, match='no device GPU:3.*GPU:2'):
    devices.Bind(['GPU:3'])
  chosen = devices.Bind(['/gpu:1'])
  assert (chosen, [gpu.name[-1] for gpu in gpus.visible]) == (['GPU:0'], ['1'])
  assert not cluster.Connect(chosen).has_strategy
  task = toy.Toy().Task()
  assert (
    devices.Describe(chosen, task) == 'Devices: GPU:1 (Mock 80GB). Precision: float32. TF32: on.'
  )
  with devices.Arithmetic(task.train.Set(tf32=False, deterministic=True)):
    assert devices.Describe(chosen, task).endswith('TF32: off. Ops are deterministic.')


@pytest.mark.parametrize('job', ['--job=trainer', '--job=decoder_once_Dev', '--mode=predict'])
def test_running_locally_on_the_cpu_hides_the_gpus_in_every_job(gpus, run_trainer, flags, job):
  run_trainer(*flags, job, '--run_locally=cpu', '--model_params_override=task.dim:-1', status=1)
  assert gpus.visible == []


def test_a_gpu_with_a_memory_limit_is_left_as_it_is(gpus):
  assert devices.Choose() == ['GPU:0', 'GPU:1', 'GPU:2']
  assert [gpu.name[-1] for gpu in gpus.growing] == ['0', '1']


def test_tuning_for_a_cpu_stays_off_with_a_gpu(gpus, run_trainer, flags, monkeypatch):
  tuned = []
  monkeypatch.setattr(process, 'HasNvidiaDriver', lambda: True)
  monkeypatch.setattr(process, 'NumCores', lambda: 4)
  monkeypatch.setattr(process, 'KeepFreedMemory', lambda: tuned.append('memory'))
  monkeypatch.setattr(process, 'SetThreadsPerOp', tuned.append)
  broken = *flags, '--model_params_override=task.dim:-1'
  run_trainer(*broken, '--devices=GPU:1', status=1)
  assert tuned == [] and devices.NumLanes() == 1
  run_trainer(*broken, '--run_locally=cpu', status=1)
  assert tuned == ['memory', 1] and devices.NumLanes() == 4


@pytest.mark.parametrize(
  'cores, override, lanes, threads',
  [
    (8, '', 8, [1]),
    (64, '', 8, []),
    (4, 'train.num_lanes:1', 4, []),
    (64, 'train.threads_per_op:16', 8, [16]),
  ],
)
def test_lanes_and_threads_follow_the_cores_or_a_param(
  run_trainer, flags, monkeypatch, cores, override, lanes, threads
):
  chosen = []
  monkeypatch.setattr(process, 'NumCores', lambda: cores)
  monkeypatch.setattr(process, 'SetThreadsPerOp', chosen.append)
  run_trainer(*flags, f'--model_params_override=task.dim:-1;{override}', status=1)
  assert (process.NumLanes(), chosen) == (lanes, threads)


def test_a_run_decodes_on_its_own_device_and_has_its_arithmetic_while_it_lasts(
  corpus, tmp_path, monkeypatch
):
  seen, call = set(), stored.Function.__call__

  def Noting(self, *args):
    result = call(self, *args)
    tf32 = tf.config.experimental.tensor_float_32_execution_enabled()
    seen.add((result['ids'].device[-5:], tf32, tf_config.is_op_determinism_enabled()))
    return result

  monkeypatch.setattr(stored.Function, '__call__', Noting)
  overrides = f"{BRIEF};cluster.devices:['CPU:1'];train.deterministic:True;train.tf32:False"
  zoo.Train(toy.Toy, tmp_path, overrides=overrides, data_dir=corpus)
  assert seen == {('CPU:1', False, True)}
  assert tf.config.experimental.tensor_float_32_execution_enabled()
  assert not tf_config.is_op_determinism_enabled()


def test_dropout_counts_more_elements_than_an_int32_holds(monkeypatch):
  def Counted(count, _):
    raise StopIteration(int(count))

  monkeypatch.setattr(kernels, '_RandomWords', Counted)
  with pytest.raises(StopIteration, match=f'^{512 + 3 * 2**31 // 512}$'):
    kernels.Dropout(tf.zeros([]), 0.5, tf.zeros([2], tf.int64), tf.constant([3, 2**16, 2**15]))


@pytest.mark.slow
def test_check_devices_reports_what_passes_and_what_fails(run_trainer, monkeypatch):
  class Broken(toy.Toy):
    def Task(self):
      return super().Task().Set(dim=-1)

  monkeypatch.setattr(checking, 'FAMILIES', {'toy': toy.Toy, 'broken': Broken})
  monkeypatch.setattr(checking.model_registry, 'GetClass', lambda cls: cls)
  report = run_trainer('--mode=check_devices', '--devices=CPU:0,CPU:1', status=1).out
  verdicts = dict(line.split()[:2] for line in report.splitlines())
  for name in ('toy', 'resume', 'bfloat16', 'float16', 'shard_optimizer', 'shard_weights'):
    assert verdicts[name] == 'ok', report
  assert f'TensorFlow {tf.__version__}' in report and 'tokens/s' in report
  assert report.endswith('Failed: broken.\n')


@pytest.mark.slow
def test_a_device_that_computes_otherwise_fails_the_check(monkeypatch):
  scaled = step._Scaled
  monkeypatch.setattr(
    step, '_Scaled', lambda x, by: scaled(x, by * (1 + tf.distribute.has_strategy() / 100))
  )
  findings = device_check.Findings({'toy': models.Shrunk(toy.Toy)}, cluster.Connect(['CPU:1']))
  assert next(findings)[:2] == ('toy', False)
