"""The one place where users' text files become lines."""

import gzip
import io
import itertools
import pathlib
import re
import zlib
from collections.abc import Iterator
from typing import BinaryIO, TextIO

from zoo.core import errors
from zoo.core.data import notes

MAX_LINE_LENGTH = 1 << 20
_UTF8_BOM_AS_LATIN = 'ï»¿'
_SURROGATE = re.compile('[\ud800-\udfff]')
_UNREADABLE = re.compile('[\0\udc80-\udcff]')  # NUL, and how Python keeps bytes that do not decode.


def HasSurrogate(text: str) -> bool:
  """Whether it holds half of a surrogate pair, which JSON can spell but UTF-8 cannot."""
  return bool(_SURROGATE.search(text))


def IsEncoding(name: str) -> bool:
  try:
    return isinstance('a'.encode(name), bytes)
  except (LookupError, TypeError):
    return False


def Open(path: pathlib.Path) -> BinaryIO:
  """Opens a file, through gzip if its name ends in `.gz`."""
  try:
    return gzip.open(path) if path.suffix.lower() == '.gz' else path.open('rb')  # type: ignore[return-value]
  except OSError as error:
    raise errors.NotFoundError(f'Cannot read {path}: {error.strerror}.') from None


def Read(path: pathlib.Path, encoding: str = 'utf-8', param: str = '') -> Iterator[str]:
  with Open(path) as stream:
    yield from FromStream(stream, str(path), encoding, param)


def FromStream(
  stream: BinaryIO, name: str, encoding: str = 'utf-8', param: str = ''
) -> Iterator[str]:
  """Lines without a BOM or their LF or CRLF. A CR alone ends lines only in a file that has no LF.

  Args:
    stream: The bytes.
    name: What to call them in a message.
    encoding: As for `open`.
    param: The param or flag that sets the encoding, if there is one.
  """
  text = io.TextIOWrapper(stream, encoding, 'surrogateescape', newline='\n')
  mend = f'Set {param} to its encoding, such as cp1252 or utf-16' if param else 'Save it as UTF-8'
  number = 0
  try:
    for number, line in enumerate(_Split(text, name), 1):
      if len(line) > MAX_LINE_LENGTH:
        raise errors.BadValueError(
          f'{name}, line {number}, is longer than the limit of {MAX_LINE_LENGTH:,} characters.'
        )
      if number == 1 and line.startswith(_UTF8_BOM_AS_LATIN) and encoding != 'utf-8':
        raise errors.BadValueError(f'{name} is marked as UTF-8, but {param} is {encoding}.')
      if unreadable := _UNREADABLE.search(line):
        if unreadable[0] != '\0':
          raise UnicodeError
        raise errors.BadValueError(
          f'{name}, line {number}, holds a NUL character (U+0000). Remove it, unless the file is '
          f'UTF-16. {mend} in that case.'
        )
      yield line.removeprefix('\ufeff')
  except UnicodeError:
    raise errors.BadValueError(
      f'{name}, line {max(number, 1)}, is not {encoding.upper()} text. {mend}, or name it *.gz if '
      'it is gzipped.'
    ) from None
  except (gzip.BadGzipFile, EOFError, zlib.error) as error:
    raise errors.BadValueError(f'{name} is not a whole gzip file: {error}.') from None
  finally:
    if not text.closed:
      text.detach()  # The stream is its caller's to close.


def _Split(text: TextIO, name: str) -> Iterator[str]:
  pieces = iter(lambda: text.readline(MAX_LINE_LENGTH + 2), '')
  first = next(pieces, None)
  if first is None:
    return
  if '\r' in first and not first.endswith('\n'):
    yield from _SplitAtCr(itertools.chain([first], pieces), name)
    return
  for number, piece in enumerate(itertools.chain([first], pieces), 1):
    line = piece.removesuffix('\n').removesuffix('\r')
    if '\r' in line:
      notes.Note(
        'Lines that hold a CR, which does not end them', f'{name}, line {number}', warn=True
      )
    yield line


def _SplitAtCr(pieces: Iterator[str], name: str) -> Iterator[str]:
  rest = ''
  for piece in pieces:
    if piece.endswith('\n'):
      raise errors.BadValueError(f'Some lines of {name} end in CR and others in LF. Use one kind.')
    *whole, rest = (rest + piece).split('\r')
    yield from whole
    if len(rest) > MAX_LINE_LENGTH:
      break
  if rest:
    yield rest
