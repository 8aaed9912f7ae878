"""This machine's devices: choosing among them, setting their arithmetic, and naming both."""

import contextlib
import logging
import os
import re
from collections.abc import Iterator, Sequence

import tensorflow as tf
from tensorflow.python.framework import config as tf_config

from zoo.core import errors, hyperparams
from zoo.core.config import tree
from zoo.core.graph.products import HasGpu
from zoo.core.system import process

_log = logging.getLogger(__name__)


def NumLanes() -> int:
  """How many batches to decode side by side. That suits only a CPU."""
  return 1 if HasGpu() else process.NumLanes()


def Bind(devices: Sequence[str]) -> list[str]:
  """Hides every GPU but those of `devices`, and returns the names that the devices then have.

  If several CPUs are named, it splits the CPU into that many virtual devices.
  """
  gpus = {_ShortName(gpu.name): gpu for gpu in tf.config.list_physical_devices('GPU')}
  names = _Names(devices)
  _SplitCpu(sum(name.startswith('CPU') for name in names))
  if not (names and gpus):
    return names
  chosen = [name for name in names if name.startswith('GPU')]
  _RequireAmong(chosen, ['CPU:0', *gpus])
  try:
    tf.config.set_visible_devices([gpus[name] for name in chosen], 'GPU')
  except RuntimeError:  # The caller has already set TensorFlow up.
    return names
  return [f'GPU:{chosen.index(name)}' if name in chosen else name for name in names]


def Choose(devices: Sequence[str] = ()) -> list[str]:
  """The devices, checked and under their short names. By default every GPU, or else the CPU."""
  GrowMemoryOnDemand()
  wanted = _Names(devices)
  present = [_ShortName(device.name) for device in tf.config.list_logical_devices()]
  _RequireAmong(wanted, present)
  return wanted or [name for name in present if name.startswith('GPU')] or ['CPU:0']


def GrowMemoryOnDemand() -> None:
  """Keeps TensorFlow from taking all of a GPU's memory, unless the caller has given it a limit."""
  with contextlib.suppress(RuntimeError):  # The caller has already set TensorFlow up.
    for gpu in tf.config.list_physical_devices('GPU'):
      if not tf.config.get_logical_device_configuration(gpu):
        tf.config.experimental.set_memory_growth(gpu, True)


def WhyNoGpu() -> str:
  """What to do if there is an NVIDIA driver but TensorFlow has no GPU; else empty."""
  if tf.config.list_physical_devices('GPU') or not process.HasNvidiaDriver():
    return ''
  start = 'This machine has an NVIDIA driver, but TensorFlow finds no GPU that it can use.'
  if not tf.test.is_built_with_cuda():
    return f'{start} This build of it has no CUDA: replace it by `pip install "paramzoo[gpu]"`.'
  visible = os.environ.get('CUDA_VISIBLE_DEVICES')
  return (
    f'{start} Install the CUDA libraries by `pip install "paramzoo[gpu]"`, and check that '
    f'nvidia-smi lists a GPU{"" if visible is None else f" among CUDA_VISIBLE_DEVICES={visible}"}. '
    'For its own reason, run: python -c "import tensorflow as tf; '
    'tf.config.list_physical_devices()"'
  )


def WarnIfGpuIsUnusable(asked_for: Sequence[str]) -> None:
  """Says nothing to a user who has chosen the CPU."""
  is_hidden = os.environ.get('CUDA_VISIBLE_DEVICES') in ('', '-1')
  if not (asked_for or is_hidden) and (why := WhyNoGpu()):
    _log.warning('%s\nGoing on with the CPU. --run_locally=cpu leaves out this warning.', why)


def SetTf32(train: hyperparams.Params) -> None:
  if train.tf32 is not None:
    tf.config.experimental.enable_tensor_float_32_execution(train.tf32)


@contextlib.contextmanager
def Arithmetic(train: hyperparams.Params) -> Iterator[None]:
  """Within this context the process follows `train.tf32` and `train.deterministic`."""
  with contextlib.ExitStack() as undo:
    had_tf32 = tf.config.experimental.tensor_float_32_execution_enabled()
    undo.callback(tf.config.experimental.enable_tensor_float_32_execution, had_tf32)
    SetTf32(train)
    if train.deterministic and not tf_config.is_op_determinism_enabled():
      undo.callback(tf_config.disable_op_determinism)
      tf.config.experimental.enable_op_determinism()
    yield


def Describe(devices: Sequence[str], task: hyperparams.Params, num_workers: int = 1) -> str:
  """One line on where and how a task computes."""
  nodes = [node for _, node in tree.Subtrees(task) if 'fprop_dtype' in node]
  types = {task.fprop_dtype or task.dtype, *(x.fprop_dtype for x in nodes if x.fprop_dtype)}
  names = list(map(_ShortName, devices))
  tf32 = 'on' if tf.config.experimental.tensor_float_32_execution_enabled() else 'off'
  if not any(name.startswith('GPU') for name in names):
    tf32 = 'none on a CPU'
  return (
    f'Devices: {", ".join(map(Title, names))}'
    f'{f", on each of {num_workers} workers" if num_workers > 1 else ""}. '
    f'Precision: {" and ".join(sorted(each.name for each in types))}. TF32: {tf32}.'
    f'{" Ops are deterministic." if tf_config.is_op_determinism_enabled() else ""}'
  )


def Title(device: str) -> str:
  """A device with its kind. A GPU has the number that it had before any was hidden."""
  kind, number = _ShortName(device).split(':')
  if kind == 'CPU':
    return f'CPU:{number} ({process.NumCores()} core{"s" * (process.NumCores() > 1)})'
  visible = tf.config.get_visible_devices(kind)
  if len(visible) != len(tf.config.list_logical_devices(kind)):  # The caller has split one.
    return f'{kind}:{number}'
  gpu = visible[int(number)]
  model = tf.config.experimental.get_device_details(gpu).get('device_name', 'unknown')
  return f'{_ShortName(gpu.name)} ({model})'


def _ShortName(device: str) -> str:
  return device.upper().rpartition('DEVICE:')[2].removeprefix('/')


def _Names(devices: Sequence[str]) -> list[str]:
  names = [] if isinstance(devices, str) else list(map(_ShortName, devices))
  if len(names) != len(devices) or not all(re.fullmatch(r'\w+:\d+', name) for name in names):
    raise errors.BadValueError(
      f'Devices are a list of names such as GPU:0 and GPU:1, not {devices!r}.'
    )
  for name in names:
    if names.count(name) > 1:
      raise errors.BadValueError(f'The device {name} is named twice.')
  return names


def _SplitCpu(count: int) -> None:
  if count > 1:
    parts = [tf.config.LogicalDeviceConfiguration()] * count
    with contextlib.suppress(RuntimeError):  # The caller has already set TensorFlow up.
      tf.config.set_logical_device_configuration(tf.config.list_physical_devices('CPU')[0], parts)


def _RequireAmong(wanted: Sequence[str], present: Sequence[str]) -> None:
  for name in wanted:
    if name not in present:
      why = WhyNoGpu() if name.startswith('GPU') else ''
      if name.startswith('GPU') and not process.HasNvidiaDriver():
        why = 'No NVIDIA driver is loaded.'
      raise errors.BadValueError(
        f'There is no device {name}. This machine has: {", ".join(present)}. {why}'.rstrip()
      )
