"""One checkpoint: TensorFlow's index and data files, with our state as one more tensor."""

import contextlib
import errno
import json
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
import tensorflow as tf

from zoo.core import errors

FORMAT_VERSION = 1
_STEP, _STATE, _VERSION = 'global_step', 'paramzoo/state', 'paramzoo/format_version'
# What TensorFlow raises for a file that is cut short, altered or missing.
_READ_ERRORS = (tf.errors.OpError, IndexError, ValueError, RuntimeError)


class DamagedError(errors.UserError):
  """A checkpoint that cannot be read whole."""


def Write(
  prefix: pathlib.Path, step: int, tensors: Mapping[str, Any], state: Mapping[str, Any]
) -> None:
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
        prefix=str(prefix),
        tensor_names=list(everything),
        shape_and_slices=[''] * len(everything),
        tensors=[tf.convert_to_tensor(each) for each in everything.values()],
      )
  except tf.errors.OpError as error:
    cause = error.message.partition(' [Op:')[0].rpartition('; ')[2]
    raise OSError(errno.ENOSPC, cause, str(prefix)) from None


class Reader:
  """Reads one tensor at a time, and checks each against its checksum.

  Attributes:
    shapes: Of each tensor but the step and our state.
  """

  def __init__(self, prefix: pathlib.Path) -> None:
    self.prefix = prefix
    with self._Reading():
      self._reader = tf.compat.v1.train.NewCheckpointReader(str(prefix))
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
