"""Locks between processes."""

import contextlib
import fcntl
import functools
import logging
import math
import os
import pathlib
import time
from collections.abc import Iterator
from typing import BinaryIO

_log = logging.getLogger(__name__)
_POLL_SECONDS = 0.05


@contextlib.contextmanager
def Holding(path: pathlib.Path, timeout: float = math.inf) -> Iterator[bool]:
  """Yields whether it got the lock in time. The system frees a lock when its process dies."""
  deadline = time.monotonic() + timeout
  with path.open('ab') as stream:
    while not (is_held := _TryLock(stream)) and time.monotonic() < deadline:
      time.sleep(_POLL_SECONDS)
    yield is_held


def _TryLock(stream: BinaryIO) -> bool:
  try:
    fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
  except BlockingIOError:
    return False
  except OSError:
    _WarnOfNoLocks(os.path.dirname(stream.name))
  return True


@functools.cache
def _WarnOfNoLocks(folder: str) -> None:
  _log.warning('Files in %s cannot be locked. See that only one process writes there.', folder)
