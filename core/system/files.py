"""Writing files so that a crash leaves either the old content or the new."""

import atexit
import contextlib
import errno
import functools
import hashlib
import os
import pathlib
import re
import tempfile
from collections.abc import Iterator

from zoo.core import errors

# TensorFlow takes some paths as globs, and none that is not UTF-8.
_CONFUSES_TENSORFLOW = re.compile('[*?[\\\\\udc80-\udcff]')


def InDataDirOrElsewhere(name: str, data_dir: str) -> pathlib.Path:
  """A user's file: that in the data folder, unless only the working directory has one."""
  path = pathlib.Path(name).expanduser()
  return path if path.exists() and not (data_dir / path).exists() else data_dir / path


def Sync(path: pathlib.Path) -> None:
  """Waits until a file, or the list of a folder's entries, is on the disk."""
  descriptor = os.open(path, os.O_RDONLY)
  try:
    os.fsync(descriptor)
  finally:
    os.close(descriptor)


def WriteWhole(path: pathlib.Path, content: str | bytes) -> None:
  """Writes under a temporary name, syncs, and renames into place."""
  path.parent.mkdir(parents=True, exist_ok=True)
  temporary = path.with_name(f'.{path.name}.{os.getpid()}.tmp')
  try:
    temporary.write_bytes(_Bytes(content))
    Sync(temporary)
    temporary.replace(path)
  finally:
    temporary.unlink(missing_ok=True)
  Sync(path.parent)


@contextlib.contextmanager
def Writing(folder: pathlib.Path) -> Iterator[None]:
  """Turns a full or read-only disk into a message that says so."""
  try:
    yield
  except OSError as error:
    if error.errno in (errno.ENOTDIR, errno.EEXIST):
      raise errors.UserError(
        f'Cannot write to {error.filename or folder}: a file stands where a folder is needed. '
        'Choose another path.'
      ) from None
    if error.errno not in (
      errno.ENOSPC,
      errno.EDQUOT,
      errno.EFBIG,
      errno.EROFS,
      errno.EACCES,
      errno.EPERM,
    ):
      raise
    raise errors.UserError(
      f'Cannot write to {error.filename or folder}: {error.strerror}. Nothing that was saved is '
      'lost. Free some space or mend the permissions, then run the same command again.'
    ) from None


def ForTensorFlow(folder: pathlib.Path) -> pathlib.Path:
  """A name for a folder that TensorFlow reads as it is: its own, or else that of a link to it."""
  if not _CONFUSES_TENSORFLOW.search(str(folder)):
    return folder
  link = pathlib.Path(_Links().name, Digest(str(folder.absolute())))
  link.parent.mkdir(mode=0o700, exist_ok=True)  # A long run may outlive its temporary files.
  with contextlib.suppress(FileExistsError):
    link.symlink_to(folder.absolute())
  return link


@functools.cache
def _Links() -> tempfile.TemporaryDirectory[str]:
  links = tempfile.TemporaryDirectory(prefix='paramzoo-')
  atexit.register(links.cleanup)
  return links


def AsOsError(message: str, path: pathlib.Path) -> OSError:
  """The system's error that a message of TensorFlow's tells of."""
  told = [number for number in errno.errorcode if f'; {os.strerror(number)}' in message]
  number = max(told, key=lambda number: len(os.strerror(number)), default=errno.EIO)
  return OSError(number, os.strerror(number) if told else message.partition(' [Op:')[0], str(path))


def Stamp(path: pathlib.Path) -> str:
  """Changes whenever the file does, and costs nothing to read."""
  stat = path.stat()
  return f'{path.resolve()} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}'


def Digest(*parts: str | bytes) -> str:
  digest = hashlib.sha256()
  for part in parts:
    digest.update(hashlib.sha256(_Bytes(part)).digest())
  return digest.hexdigest()[:32]


def _Bytes(content: str | bytes) -> bytes:
  """Text may quote a path, which need not be UTF-8."""
  return content.encode(errors='surrogateescape') if isinstance(content, str) else content
