"""The devices and machines of a run, under `tf.distribute`."""

import contextlib
import itertools
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from zoo.core import errors
from zoo.core.graph import seeds
from zoo.core.training import devices as devices_lib

_log = logging.getLogger(__name__)
_T = TypeVar('_T')


class Cluster:
  """A strategy, with the little that a trainer needs to know about its workers."""

  def __init__(self, strategy: tf.distribute.Strategy | None = None) -> None:
    self.strategy = strategy or tf.distribute.get_strategy()
    self.has_strategy = strategy is not None or tf.distribute.has_strategy()
    self.num_replicas = self.strategy.num_replicas_in_sync
    self.num_local = len(self.strategy.extended.worker_devices) if strategy else 1
    self.num_workers = self.num_replicas // self.num_local
    self.worker = 0
    if self.num_workers > 1:
      ids = self.strategy.experimental_distribute_values_from_function(
        lambda context: context.replica_id_in_sync_group
      )
      self.worker = self.strategy.experimental_local_results(ids)[0] // self.num_local
    self._gather = tf.function(self._Gather, [tf.TensorSpec([None], tf.float64)], autograph=False)

  @property
  def is_chief(self) -> bool:
    return self.worker == 0

  @property
  def local_replicas(self) -> range:
    return range(self.worker * self.num_local, (self.worker + 1) * self.num_local)

  @property
  def devices(self) -> Sequence[str]:
    """The devices of this worker's replicas."""
    if not self.has_strategy:
      return devices_lib.Choose()[:1]
    return self.strategy.extended.worker_devices

  def Device(self, replica: int) -> str:
    """The device of one of this worker's replicas."""
    return self.devices[replica % self.num_local]

  def OnFirstDevice(self) -> contextlib.AbstractContextManager[None]:
    """For work that is not split. TensorFlow would put it on its first GPU, chosen or not."""
    return tf.device(self.devices[0]) if self.has_strategy else contextlib.nullcontext()

  def Replica(self) -> int:
    """The number of the replica whose graph is being traced."""
    return int(tf.get_static_value(tf.distribute.get_replica_context().replica_id_in_sync_group))

  def OnReplicas(self, fn: Callable[..., _T], *args: Any) -> _T:
    """Calls `fn` on each replica. With several, each tensor of the result is a `PerReplica`."""
    return self.strategy.run(tf.autograph.experimental.do_not_convert(lambda *a: fn(*a)), args)

  def FirstLocal(self, result: _T) -> _T:
    """This worker's first replica's part of what `OnReplicas` returned."""
    return self.strategy.experimental_local_results(result)[0]

  def Gather(self, *values: float) -> np.ndarray:
    """Every worker's values, as [workers, values]. It waits for all of them."""
    own = np.array(values, np.float64)
    return own[None] if self.num_workers == 1 else self._gather(own).numpy()[:: self.num_local]

  def FromChief(self, value: float = 0) -> float:
    """The chief's value. It waits for all workers."""
    return float(self.Gather(value)[0, 0])

  def AddUp(self, array: np.ndarray) -> np.ndarray:
    """The sum of every worker's array. It waits for all of them."""
    if self.num_workers == 1:
      return array

    def Own(context: tf.distribute.experimental.ValueContext) -> tf.Tensor:
      replica = context.replica_id_in_sync_group
      with tf.device(self.Device(replica)):
        return tf.identity(array if replica == self.local_replicas[0] else np.zeros_like(array))

    parts = self.strategy.experimental_distribute_values_from_function(Own)
    return self.strategy.reduce('sum', parts, axis=None).numpy()

  def RequireAgreement(self, what: str, text: str) -> None:
    """Raises on every worker unless all of them give the same text."""
    digests = self.Gather(seeds.Hash(text) % 2**52)[:, 0]
    if differing := [str(worker) for worker, digest in enumerate(digests) if digest != digests[0]]:
      raise errors.BadValueError(
        f"The workers' {what} differ: that of worker {', '.join(differing)} is not the chief's. "
        'Give all of them the same.'
      )

  @contextlib.contextmanager
  def Watching(self) -> Iterator[None]:
    """Turns the failure of another worker into a message that says what to do."""
    try:
      yield
    except tf.errors.OpError as error:
      if self.num_workers == 1 or not re.search('collective|cluster|worker', error.message, re.I):
        raise
      raise errors.UserError(
        f'Another worker has failed or cannot be reached ({type(error).__name__}). '
        'Its log gives the cause. Start all workers again to resume.'
      ) from None

  def _Gather(self, values: tf.Tensor) -> tf.Tensor:
    def OnReplica() -> tf.Tensor:
      context = tf.distribute.get_replica_context()
      mine = tf.range(self.num_replicas)[:, None] == context.replica_id_in_sync_group
      return context.all_reduce('sum', tf.where(mine, values, tf.zeros([], tf.float64)))

    return self.strategy.experimental_local_results(self.strategy.run(OnReplica))[0]


def Connect(devices: Sequence[str] = ()) -> Cluster:
  """Joins the workers that TF_CONFIG or Slurm describes, or else uses this machine alone.

  Args:
    devices: Such as `GPU:0`. By default every visible GPU, or the CPU.
  """
  resolver = _Resolver()
  if resolver is not None:
    if devices:
      raise errors.BadValueError('With several workers, choose devices by CUDA_VISIBLE_DEVICES.')
    devices_lib.GrowMemoryOnDemand()
    addresses = itertools.chain.from_iterable(resolver.cluster_spec().as_dict().values())
    _log.info('Waiting until all workers have started: %s.', ', '.join(addresses))
    return Cluster(tf.distribute.MultiWorkerMirroredStrategy(resolver))
  wanted = devices_lib.Choose(devices)
  if wanted == devices_lib.Choose()[:1]:
    return Cluster()
  on_cpu = any(name.startswith('CPU') for name in wanted)
  reducer = tf.distribute.ReductionToOneDevice() if on_cpu else None
  return Cluster(tf.distribute.MirroredStrategy(wanted, reducer))


def SlurmGpu(environment: Mapping[str, str], num_gpus: int) -> int | None:
  """The GPU of this process, if Slurm runs one process for each GPU of the node."""
  tasks_here = int(re.split(r'\D', environment.get('SLURM_STEP_TASKS_PER_NODE', '1'))[0])
  return int(environment['SLURM_LOCALID']) % num_gpus if num_gpus > 1 and tasks_here > 1 else None


def _Resolver() -> tf.distribute.cluster_resolver.ClusterResolver | None:
  if os.environ.get('TF_CONFIG'):
    try:
      resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
      spec = resolver.cluster_spec()
      spec.task_address(resolver.task_type, resolver.task_id)
    except (ValueError, TypeError, AttributeError) as error:
      raise errors.BadValueError(
        f'TF_CONFIG does not describe a cluster and a task in it: {error}'
      ) from None
    return resolver if sum(map(spec.num_tasks, spec.jobs)) > 1 else None
  if int(os.environ.get('SLURM_STEP_NUM_TASKS', '1')) == 1:
    return None
  gpus = tf.config.list_physical_devices('GPU')
  if (own := SlurmGpu(os.environ, len(gpus))) is not None:
    tf.config.set_visible_devices(gpus[own], 'GPU')
  port = 20000 + int(os.environ.get('SLURM_JOB_ID', '0')) % 1000 * 10
  slurm = tf.distribute.cluster_resolver.SlurmClusterResolver(
    port_base=port, gpus_per_node=0, gpus_per_task=0, auto_set_gpu=False
  )
  spec = slurm.cluster_spec()
  task_type, task_id = slurm.get_task_info()
  accelerators = {'GPU': len(tf.config.get_visible_devices('GPU'))}
  return tf.distribute.cluster_resolver.SimpleClusterResolver(
    spec, task_type=task_type, task_id=task_id, num_accelerators=accelerators, rpc_layer='grpc'
  )
