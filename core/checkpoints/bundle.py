"""One checkpoint: TensorFlow's index and data files, with our state as one more tensor."""

import abc
import contextlib
import json
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any, Self, TypeAlias

import numpy as np
import tensorflow as tf

from zoo.core import errors
from zoo.core.system import files
from zoo.core.system.json_value import Json

FORMAT_VERSION = 1
_STEP, _STATE, _VERSION = 'global_step', 'paramzoo/state', 'paramzoo/format_version'
# What TensorFlow raises for a file that is cut short, altered or missing.
_READ_ERRORS = (tf.errors.OpError, IndexError, ValueError, RuntimeError)

# How much of the scattered tensors is collected, and written to one data file, at a time.
_COLLECTED_BYTES = 1 << 27


class Scattered(abc.ABC):
  """A tensor that is not in one place. It is read and written as a variable is."""

  shape: tf.TensorShape
  dtype: tf.DType

  @abc.abstractmethod
  def numpy(self) -> np.ndarray:
    """Its whole value. Every worker that has a part must ask at the same time."""

  @abc.abstractmethod
  def assign(self, value: np.ndarray) -> None:
    """Keeps this worker's parts of a whole value."""


Stored: TypeAlias = tf.Variable | Scattered
Tensors = Mapping[str, Stored | np.ndarray]


class DamagedError(errors.UserError):
  """A checkpoint that cannot be read whole."""


def Write(prefix: pathlib.Path, step: int, tensors: Tensors, state: Mapping[str, Json]) -> None:
  """Writes `<prefix>.index` and `<prefix>.data-*`. `state` is JSON data."""
  encoded = np.frombuffer(json.dumps(state, sort_keys=True).encode(), np.uint8)
  everything = {
    **tensors,
    _STEP: np.int64(step),
    _STATE: encoded,
    _VERSION: np.int64(FORMAT_VERSION),
  }
  groups, whole = _Groups(everything), _ForTensorFlow(prefix)
  parts = [whole] if len(groups) == 1 else [f'{whole}_part{i}' for i in range(len(groups))]
  for part, group in zip(parts, groups, strict=True):
    values = [x.numpy() if isinstance(x, Scattered) else x for x in group.values()]
    with _Writing(prefix):
      tf.raw_ops.SaveV2(
        prefix=part,
        tensor_names=list(group),
        shape_and_slices=[''] * len(group),
        tensors=list(map(tf.convert_to_tensor, values)),
      )
    del values
  if len(parts) > 1:
    with _Writing(prefix):
      tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=parts, destination_prefix=whole, delete_old_dirs=False
      )


def Contribute(tensors: Tensors) -> None:
  """What the other workers call while one calls `Write`."""
  for each in tensors.values():
    if isinstance(each, Scattered):
      each.numpy()


def _Groups(tensors: Tensors) -> list[Tensors]:
  """The tensors of each data file, in order."""
  groups: list[dict[str, Stored | np.ndarray]] = [{}]
  collected = 0
  for name, each in tensors.items():
    if collected >= _COLLECTED_BYTES and groups[-1]:
      groups, collected = [*groups, {}], 0
    groups[-1][name] = each
    if isinstance(each, Scattered):
      collected += each.shape.num_elements() * each.dtype.size
  return list(groups)


@contextlib.contextmanager
def _Writing(prefix: pathlib.Path) -> Iterator[None]:
  try:
    with tf.device('CPU:0'):
      yield
  except tf.errors.OpError as error:
    raise files.AsOsError(error.message, prefix) from None


def _ForTensorFlow(prefix: pathlib.Path) -> str:
  return str(files.ForTensorFlow(prefix.parent) / prefix.name)


class Reader:
  """Reads a TensorFlow checkpoint one tensor at a time, and checks each against its checksum.

  Attributes:
    shapes: By name, the shape of each tensor except the step and the trainer's state.
  """

  def __init__(self, prefix: pathlib.Path) -> None:
    """Opens the checkpoint whose files are `<prefix>.index` and `<prefix>.data-*`.

    Raises:
      errors.UserError: It is missing or damaged, or a later version of paramzoo wrote it.
    """
    self.prefix = prefix
    with self._Reading():
      self._reader = tf.compat.v1.train.NewCheckpointReader(_ForTensorFlow(prefix))
      listed = self._reader.get_variable_to_shape_map()
    self._names = set(listed)
    self.shapes = {
      name: tuple(listed[name]) for name in sorted(self._names - {_STEP, _STATE, _VERSION})
    }
    if _VERSION in self._names and (version := int(self.Get(_VERSION))) > FORMAT_VERSION:
      raise errors.NotSupportedError(
        f'{prefix} has format version {version}, but this paramzoo reads up to {FORMAT_VERSION}. '
        'Upgrade paramzoo.'
      )

  def Get(self, name: str) -> np.ndarray:
    """Returns the tensor of that name."""
    with self._Reading():
      return np.asarray(self._reader.get_tensor(name))

  @property
  def step(self) -> int:
    """The global step at which the checkpoint was written."""
    return int(self.Get(_STEP))

  @property
  def state(self) -> dict[str, Any]:
    """The trainer's state, as JSON data. It is empty if another program wrote the checkpoint."""
    with self._Reading():
      return dict(json.loads(self.Get(_STATE).tobytes())) if _STATE in self._names else {}

  @property
  def digest(self) -> str:
    """A digest of all the tensors, from the checksums that the index holds."""
    return files.Digest(pathlib.Path(f'{self.prefix}.index').read_bytes())

  def Verified(self) -> Self:
    """Reads every tensor, to check that none is damaged, and returns this reader."""
    for name in self._names | {_STEP}:
      self.Get(name)
    return self

  @contextlib.contextmanager
  def _Reading(self) -> Iterator[None]:
    try:
      yield
    except errors.UserError:
      raise
    except _READ_ERRORS as error:
      cause = str(getattr(error, 'message', error)).partition('\n')[0][:160]
      raise DamagedError(f'{self.prefix} is damaged or incomplete ({cause})') from None
