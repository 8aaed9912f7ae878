"""The one way in which a mode writes the file that a user names."""

import contextlib
import gzip
import itertools
import logging
import os
import pathlib
import re
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from typing import BinaryIO, cast

from zoo.core import errors
from zoo.core.system import files

_log = logging.getLogger(__name__)
_OPEN_FILE = re.compile(r'/dev/(std\w+|fd/\d+)|/proc/\w+/fd/\d+')
_LONGEST_STEM = 200  # In bytes. It leaves room for a suffix in a name of 255.


class Output:
  """A file, a pipe, a device or, for `-` or no name, standard output. `*.gz` is compressed.

  A file is written as `<name>.<key>.partial`, and takes the old one's place when it is whole. A
  link is followed.
  """

  def __init__(self, name: str | None, flag: str = '--output') -> None:
    self._shown = f'{flag}={name}' if name else 'Standard output'
    self.path = pathlib.Path(name).expanduser() if name and name != '-' else None
    if self.path and (self.path.is_dir() or str(name).endswith('/')):
      raise errors.BadValueError(f'{self._shown} is a folder. Name a file.')

  def Spare(self, inputs: Iterable[pathlib.Path | int]) -> None:
    """Refuses to be one of these files or descriptors, or a file in one of these folders."""
    own = _Status(self.path or 1)
    if own is None or not stat.S_ISREG(own.st_mode):
      return
    for each in inputs:
      is_inside = (
        isinstance(each, pathlib.Path)
        and self.path is not None
        and each.resolve() in self.path.resolve().parents
      )
      if is_inside or ((other := _Status(each)) and os.path.samestat(own, other)):
        raise errors.BadValueError(
          f'{self._shown} is also an input, and would be lost. Write to another file.'
        )

  def Write(self, content: bytes) -> None:
    with self.Open() as (stream, _):
      stream.write(content)

  @contextlib.contextmanager
  def Open(self, key: str = '') -> Iterator[tuple[BinaryIO, int]]:
    """Yields a stream, and how many lines it has from an unfinished write with the same `key`."""
    if self.path is None:
      yield sys.stdout.buffer, 0
      return
    with files.Writing(self.path):
      if _OPEN_FILE.fullmatch(str(self.path)) or (self.path.exists() and not self.path.is_file()):
        with self.path.open('ab') as raw, self._Compressing(raw) as stream:
          yield stream, 0
        return
      target = pathlib.Path(os.path.realpath(self.path))
      stem = os.fsdecode(os.fsencode(target.name)[:_LONGEST_STEM])
      partial = target.with_name(f'{stem}.{key[:12] or os.getpid()}.partial')
      target.parent.mkdir(parents=True, exist_ok=True)
      done = _KeepWholeLines(partial) if key else 0
      try:
        with partial.open('ab' if done else 'wb') as stream:
          yield stream, done
        self._MoveIntoPlace(partial, target)
      finally:
        if partial.exists() and not partial.stat().st_size:
          partial.unlink()
        elif partial.exists():
          _log.info('What was written so far is in %s.', partial)

  def _Compressing(self, stream: BinaryIO) -> contextlib.AbstractContextManager[BinaryIO]:
    if self._is_compressed:
      return cast(BinaryIO, gzip.GzipFile('', 'wb', fileobj=stream, mtime=0))
    return contextlib.nullcontext(stream)

  @property
  def _is_compressed(self) -> bool:
    return self.path is not None and self.path.suffix.lower() == '.gz'

  def _MoveIntoPlace(self, partial: pathlib.Path, target: pathlib.Path) -> None:
    whole = partial.with_suffix('.gz') if self._is_compressed else partial
    if self._is_compressed:
      with partial.open('rb') as plain, whole.open('wb') as raw, self._Compressing(raw) as stream:
        shutil.copyfileobj(plain, stream)
    files.Sync(whole)
    if target.exists():
      shutil.copymode(target, whole)
    whole.replace(target)
    partial.unlink(missing_ok=True)


def _Status(file: pathlib.Path | int) -> os.stat_result | None:
  try:
    return os.stat(file)
  except OSError:
    return None


def _KeepWholeLines(partial: pathlib.Path) -> int:
  if not partial.exists():
    return 0
  count = size = 0
  with partial.open('rb') as stream:
    for line in itertools.takewhile(lambda line: line.endswith(b'\n'), stream):
      count, size = count + 1, size + len(line)
  os.truncate(partial, size)
  _log.info('Going on after line %d of %s.', count, partial)
  return count
