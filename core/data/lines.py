"""The one place where users' text files become lines."""

import gzip
import pathlib
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from zoo.core import errors

MAX_LINE_BYTES = 1 << 20


def Open(path: pathlib.Path) -> BinaryIO:
  """Opens a file, through gzip if its name ends in `.gz`."""
  try:
    return gzip.open(path) if path.suffix.lower() == '.gz' else path.open('rb')  # type: ignore[return-value]
  except OSError as error:
    raise errors.NotFoundError(f'Cannot read {path}: {error.strerror}.') from None


def Read(path: pathlib.Path) -> Iterator[str]:
  with Open(path) as stream:
    yield from FromStream(stream, str(path))


def FromStream(stream: BinaryIO, name: str) -> Iterator[str]:
  """UTF-8 lines without a BOM or their LF or CRLF. Only LF ends a line."""
  try:
    for number, raw in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES + 1), b''), 1):
      if len(raw) > MAX_LINE_BYTES:
        raise errors.BadValueError(
          f'{name}, line {number}, is longer than the limit of {MAX_LINE_BYTES:,} bytes. Lines '
          'must end in LF or CRLF.'
        )
      if number == 1 and raw.endswith(b'\r') and raw.count(b'\r') > 1:
        raise errors.BadValueError(f'The lines of {name} end in CR alone. Save it with LF or CRLF.')
      try:
        line = raw.decode('utf-8')
      except UnicodeDecodeError:
        line = None
      if line is None or '\0' in line:
        raise errors.BadValueError(
          f'{name}, line {number}, is not UTF-8 text. Save it as UTF-8, or name it *.gz if it is '
          'gzipped.'
        )
      yield line.removeprefix('\ufeff').removesuffix('\n').removesuffix('\r')
  except (gzip.BadGzipFile, EOFError, zlib.error) as error:
    raise errors.BadValueError(f'{name} is not a whole gzip file: {error}.') from None
