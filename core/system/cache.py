"""The cache folder: where it is, how large it may grow, and digests of files that it remembers."""

import contextlib
import hashlib
import logging
import math
import os
import pathlib
import shutil
import time
from collections.abc import Callable, Iterable, Iterator

import platformdirs

from zoo.core import errors
from zoo.core.system import files, locks

_log = logging.getLogger(__name__)
_LIMIT_VARIABLE, _DEFAULT_GIGABYTES = 'ZOO_CACHE_LIMIT_GB', 20
# The folders whose entries can be made again without a download.
_TRIMMED = ('examples', 'assets', 'digests', 'graphs', 'engines')


def Directory() -> pathlib.Path:
  """Where downloads and encoded data go. It can be deleted at any time."""
  given = os.environ.get('ZOO_CACHE_DIR') or platformdirs.user_cache_dir('paramzoo')
  return pathlib.Path(given).expanduser()


def _Folder(kind: str) -> pathlib.Path:
  folder = Directory() / kind
  try:
    folder.mkdir(parents=True, exist_ok=True)
  except OSError as error:
    raise errors.BadValueError(
      f'Cannot write to the cache in {Directory()}: {error.strerror}. Set ZOO_CACHE_DIR to a '
      'folder that can be written.'
    ) from None
  return folder


def Remembered(kind: str, key: str, make: Callable[[], bytes]) -> bytes:
  """What `make` gave for this key before, or else gives now. A damaged entry is made again."""
  entry = _Folder(kind) / key
  with contextlib.suppress(OSError):
    checksum, _, content = entry.read_bytes().partition(b'\n')
    if checksum == files.Digest(content).encode():
      _MarkUsed(entry)
      return content
  content = make()
  with files.Writing(entry.parent):
    files.WriteWhole(entry, files.Digest(content).encode() + b'\n' + content)
  return content


def ContentDigest(paths: Iterable[pathlib.Path]) -> str:
  """Of the names and bytes of files, or of folders. They are read only if they were touched."""
  listed = [file for path in paths for file in _FilesIn(path)]

  def Read() -> bytes:
    return files.Digest(*map(_NameAndContent, listed)).encode()

  return Remembered('digests', files.Digest(*map(files.Stamp, listed)), Read).decode()


def _FilesIn(path: pathlib.Path) -> list[pathlib.Path]:
  return sorted(filter(pathlib.Path.is_file, path.rglob('*'))) if path.is_dir() else [path]


def _NameAndContent(path: pathlib.Path) -> bytes:
  if not path.is_file():  # A pipe can be read only once.
    return os.fsencode(files.Stamp(path))
  try:
    with path.open('rb') as stream:
      return os.fsencode(path.resolve()) + hashlib.file_digest(stream, 'sha256').digest()
  except OSError as error:
    raise errors.NotFoundError(f'Cannot read {path}: {error.strerror}.') from None


@contextlib.contextmanager
def Holding(kind: str, key: str) -> Iterator[pathlib.Path]:
  """Yields an entry's folder, which no other process may change, and then trims the cache."""
  limit, folder = _Limit(), _Folder(kind) / key
  with files.Writing(folder), locks.Holding(_LockFile(folder)):
    folder.mkdir(exist_ok=True)
    yield folder
    _MarkUsed(folder)
    _Trim(limit, keep=folder)


def _MarkUsed(entry: pathlib.Path) -> None:
  now = time.time_ns()  # The file system's own clock is too coarse to order quick uses.
  with contextlib.suppress(PermissionError):  # Only its owner may give a time.
    os.utime(entry, ns=(now, now))


def _LockFile(entry: pathlib.Path) -> pathlib.Path:
  # Lock files cannot be removed safely, so entries share a bounded number of them.
  return entry.with_name(f'{entry.name[:2]}.lock')


def _Limit() -> float:
  text = os.environ.get(_LIMIT_VARIABLE) or _DEFAULT_GIGABYTES
  try:
    gigabytes = float(text)
  except ValueError:
    gigabytes = math.nan
  if not gigabytes >= 0:
    raise errors.BadValueError(f'{_LIMIT_VARIABLE} must be a number of gigabytes, not {text!r}.')
  return gigabytes * 1e9


def _Trim(limit: float, keep: pathlib.Path) -> None:
  """Removes the entries used longest ago. A run that has mapped one goes on reading it."""
  entries = []
  for entry in (each for kind in _TRIMMED for each in (Directory() / kind).glob('[!.]*')):
    if entry.suffix != '.lock':
      with contextlib.suppress(FileNotFoundError):  # Another process has just removed it.
        size = sum(file.stat().st_size for file in _FilesIn(entry))
        entries.append((entry.stat().st_mtime_ns, size, entry))
  total = sum(size for _, size, _ in entries)
  for _, size, entry in sorted(entries):
    if total > limit and entry != keep and _Remove(entry):
      total -= size
  if total > limit:
    _log.warning(
      'The data in use takes %.3g GB of the cache, more than %s (%.3g). Raise that, or other data '
      'sets will be encoded again at each start.',
      total / 1e9,
      _LIMIT_VARIABLE,
      limit / 1e9,
    )


def _Remove(entry: pathlib.Path) -> bool:
  """Leaves an entry that is being written."""
  if not entry.is_dir():
    entry.unlink(missing_ok=True)
    return True
  with locks.Holding(_LockFile(entry), timeout=0) as is_held:
    if is_held:
      shutil.rmtree(entry, ignore_errors=True)
  return is_held
