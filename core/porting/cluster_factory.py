"""Lingvo's `cluster_factory`: eval mode, and a view of the step context as a cluster."""

import contextlib
import contextvars
from collections.abc import Iterator

from zoo.core import errors
from zoo.core.graph import step_context

_in_unit_test = contextvars.ContextVar('in_unit_test', default=False)
_is_sequential = contextvars.ContextVar[bool | None]('is_sequential', default=None)


class _Cluster:
  """One device, whose code sees whole batches. Its other attributes are the step context's."""

  num_splits_per_client = total_worker_devices = num_replicas = num_devices_per_split = 1
  num_tpu_hosts = 0

  def __init__(self) -> None:
    self._context = step_context.Current()

  def __getattr__(self, name: str) -> object:
    return getattr(self._context, name)

  @property
  def add_summary(self) -> bool:
    """Whether histograms and pictures are kept, as they are in an evaluation."""
    return self._context.figures is not None

  @property
  def in_unit_test(self) -> bool:
    return _in_unit_test.get()

  @property
  def require_sequential_input_order(self) -> bool:
    chosen = _is_sequential.get()
    return self._context.do_eval if chosen is None else chosen

  def WorkerDeviceInModelSplit(self, device_index: int) -> str:
    return ''


def Current() -> _Cluster:
  """Returns the current cluster: one device, with `do_eval` and `add_summary` as they are now."""
  return _Cluster()


def SetEval(mode: bool) -> step_context.Scope:
  """Returns a context manager within which `layer.do_eval` is `mode`."""
  return step_context.Open(do_eval=mode)


@contextlib.contextmanager
def SetRequireSequentialInputOrder(mode: bool) -> Iterator[None]:
  """Within this context manager, inputs that ask the cluster read in order if `mode` is true."""
  token = _is_sequential.set(mode)
  try:
    yield
  finally:
    _is_sequential.reset(token)


def ForTestingWorker(
  mode: str | None = None,
  job: str | None = None,
  gpus: int | None = None,
  split_size: int | None = None,
  tpus: int | None = None,
  add_summary: bool | None = None,
  cpus: int | None = None,
  do_eval: bool | None = None,
) -> step_context.Scope:
  """Returns `SetEval(do_eval)`, for a test on one device. The other arguments change nothing.

  Raises:
    errors.NotSupportedError: They ask for a TPU, or for more than one device.
  """
  if tpus or max(gpus or 1, cpus or 1, split_size or 1) > 1:
    raise errors.NotSupportedError('A layer sees one device. To train on several, see --devices.')
  return SetEval(bool(do_eval))


@contextlib.contextmanager
def _InUnitTest() -> Iterator[None]:
  token = _in_unit_test.set(True)
  try:
    with SetRequireSequentialInputOrder(True):
      yield
  finally:
    _in_unit_test.reset(token)
