"""One checkpoint: TensorFlow's index and data files, with our state as one more tensor."""

import contextlib
import json
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
import tensorflow as tf

from zoo.core import errors
from zoo.core.system import files
from zoo.core.system.json_value import Json

FORMAT_VERSION = 1
_STEP, _STATE, _VERSION = 'global_step', 'paramzoo/state', 'paramzoo/format_version'
# What TensorFlow raises for a file that is cut short, altered or missing.
_READ_ERRORS = (tf.errors.OpError, IndexError, ValueError, RuntimeError)

Tensors = Mapping[str, tf.Variable | np.ndarray]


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
  try:
    with tf.device('CPU:0'):
      tf.raw_ops.SaveV2(
        prefix=_ForTensorFlow(prefix),
        tensor_names=list(everything),
        shape_and_slices=[''] * len(everything),
        tensors=[tf.convert_to_tensor(each) for each in everything.values()],
      )
  except tf.errors.OpError as error:
    raise files.AsOsError(error.message, prefix) from None


def _ForTensorFlow(prefix: pathlib.Path) -> str:
  return str(files.ForTensorFlow(prefix.parent) / prefix.name)


class Reader:
  """Reads one tensor at a time, and checks each against its checksum.

  Attributes:
    shapes: Of each tensor but the step and our state.
  """

  def __init__(self, prefix: pathlib.Path) -> None:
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
    with self._Reading():
      return np.asarray(self._reader.get_tensor(name))

  @property
  def step(self) -> int:
    return int(self.Get(_STEP))

  @property
  def state(self) -> dict[str, Any]:
    """Empty for a checkpoint that another program wrote."""
    with self._Reading():
      return dict(json.loads(self.Get(_STATE).tobytes())) if _STATE in self._names else {}

  @property
  def digest(self) -> str:
    """Identifies its tensors, whose checksums the index holds."""
    return files.Digest(pathlib.Path(f'{self.prefix}.index').read_bytes())

  def Verified(self) -> Self:
    """Returns itself, having read every tensor."""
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
