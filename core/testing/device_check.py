"""Trying tiny models on a machine's devices, against its CPU."""

import functools
import logging
import math
import pathlib
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import tensorflow as tf

from zoo.core import errors
from zoo.core.runners import journal, loop
from zoo.core.runners.run import Run
from zoo.core.system import process
from zoo.core.testing import models
from zoo.core.training.cluster import Cluster

_STEPS = 8
_BRIEFLY = (
  f'train.max_steps:{_STEPS};train.max_epochs:None;train.min_steps:None;'
  f'train.summary_interval_steps:1;train.save_interval_steps:{_STEPS // 2};train.average_last:0;'
  'train.save_max_to_keep:2;train.save_interval_epochs:None;train.eval_interval_steps:None;'
  'train.eval_interval_epochs:None;train.split_across_cores:False;train.tf32:False'
)
_FLOAT32_TOLERANCE, _LOW_PRECISION_TOLERANCE = 1e-3, 0.1


class Finding(NamedTuple):
  """The outcome of one check."""

  name: str
  passed: bool
  detail: str


class _Trained(NamedTuple):
  """`figures` has the loss and the gradient's norm at each step, and then Dev's loss."""

  run: Run
  figures: list[float]
  outputs: list[tuple[str, ...]]
  speed: str


def Versions() -> Iterator[str]:
  """The lines that describe the software and the machine."""
  build = tf.sysconfig.get_build_info()
  cuda = ', '.join(
    f'{x} {build[f"{x}_version"]}' for x in ('cuda', 'cudnn') if f'{x}_version' in build
  )
  cuda = cuda or ('with CUDA' if tf.test.is_built_with_cuda() else 'without CUDA')
  yield f'TensorFlow {tf.__version__} ({cuda}), Python {platform.python_version()}'
  yield f'{platform.platform()}, {process.Processor()}'
  if program := shutil.which('nvidia-smi'):
    query = '--query-gpu=index,name,driver_version,memory.total', '--format=csv,noheader'
    done = subprocess.run([program, *query], capture_output=True, text=True)
    yield from (f'nvidia-smi: {x}' for x in (done.stdout + done.stderr).splitlines() if x)


def Findings(families: Mapping[str, models.ModelClass], cluster: Cluster) -> Iterator[Finding]:
  """Checks each model against the CPU, and then the trainer's options on the first of them."""
  with tempfile.TemporaryDirectory() as folder:
    checker, first = _Checker(cluster, pathlib.Path(folder)), next(iter(families.values()))
    checks: dict[str, Callable[[], tuple[bool, str]]] = {
      name: functools.partial(checker.AgainstCpu, model) for name, model in families.items()
    }
    checks['resume'] = functools.partial(checker.Resume, first)
    options = {
      x: (f'task.fprop_dtype:{x}', _LOW_PRECISION_TOLERANCE) for x in ('bfloat16', 'float16')
    }
    if cluster.num_replicas > 1:
      for name in ('shard_optimizer', 'shard_weights'):
        options[name] = f'train.{name}:True', _FLOAT32_TOLERANCE
    checks |= {name: functools.partial(checker.Option, first, *x) for name, x in options.items()}
    for name, check in checks.items():
      logging.disable(logging.WARNING)
      try:
        finding = Finding(name, *check())
      except Exception as error:  # It is the result, and the other checks may yet pass.
        cause = ' '.join(errors.Printable(str(error)).split())
        finding = Finding(name, False, f'{type(error).__name__}: {cause[-600:]}')
      finally:
        logging.disable(logging.NOTSET)
      yield finding


class _Checker:
  """Each check returns whether it passed, and what it saw."""

  def __init__(self, cluster: Cluster, folder: pathlib.Path) -> None:
    self._cluster, self._folder = cluster, folder
    self._OnDevices: Callable[..., _Trained] = functools.cache(
      functools.partial(self._Train, cluster)
    )

  def AgainstCpu(self, model: models.ModelClass) -> tuple[bool, str]:
    got = self._OnDevices(model)
    with tf.device('CPU:0'):  # A micro-batch gets the rows and the dropout of a replica.
      want = self._Train(Cluster(), model, f'train.micro_batches:{self._cluster.num_replicas}')
    gap, are_same = _Gap(got.figures, want.figures), got.outputs == want.outputs
    outputs = f'{"the same" if are_same else "other"} outputs'
    return gap < _FLOAT32_TOLERANCE and are_same, f'{gap:.0e} from the CPU, {outputs}, {got.speed}'

  def Resume(self, model: models.ModelClass) -> tuple[bool, str]:
    run = self._OnDevices(model, 'train.deterministic:True').run
    unbroken = run.logdir.checkpoints.Open(_STEPS)
    digest = unbroken.digest
    for path in unbroken.prefix.parent.glob(f'{unbroken.prefix.name}.*'):
      path.unlink()
    loop.Train(run, self._cluster)
    are_same = run.logdir.checkpoints.Open(_STEPS).digest == digest
    return are_same, f'{"the same" if are_same else "other"} bits, with train.deterministic'

  def Option(self, model: models.ModelClass, override: str, tolerance: float) -> tuple[bool, str]:
    got = self._OnDevices(model, override)
    gap = _Gap(got.figures, self._OnDevices(model).figures)
    return gap < tolerance, f'{gap:.0e} from the plain run, {got.speed}'

  def _Train(self, cluster: Cluster, model: models.ModelClass, override: str = '') -> _Trained:
    logdir = tempfile.mkdtemp(dir=self._folder)
    run = models.SampleRun(model, f'{_BRIEFLY};{override}', logdir, copies=4)
    result = loop.Train(run, cluster)
    rows = journal.MetricsFile(run.logdir.metrics).Rows()
    figures = [row.get(name, math.nan) for row in rows for name in ('loss', 'grad_norm')]
    # The first step builds the kernels.
    seconds, tokens = (rows[-1][name] - rows[0][name] for name in ('seconds', 'tokens'))
    count, unit = (tokens, 'tokens') if tokens else (len(rows) - 1, 'steps')
    speed = f'{count / max(seconds, 1e-3):,.0f} {unit}/s'
    outputs = [row[:2] for row in result.samples]
    return _Trained(run, [*figures, result.scores.get('loss', math.nan)], outputs, speed)


def _Gap(got: list[float], want: list[float]) -> float:
  """The greatest relative difference; infinite if a step was skipped."""
  gaps = [abs(a - b) / max(abs(b), 1e-6) for a, b in zip(got, want, strict=True)]
  return math.inf if any(map(math.isnan, gaps)) else max(gaps)
