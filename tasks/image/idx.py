"""IDX, the format of MNIST: two zero bytes, a type, a rank, the sizes and then the values."""

import gzip
import math
import pathlib
import struct
import zlib
from collections.abc import Iterator

import numpy as np

from zoo.core import errors
from zoo.core.data import lines

MAX_ITEM_BYTES = 1 << 26
_UNSIGNED_BYTES = b'\0\0\x08'
_MAX_RANK = 4


def Read(path: pathlib.Path) -> Iterator[np.ndarray]:
  """The items along the first axis, one at a time. Only unsigned bytes are read."""
  with lines.Open(path) as stream:

    def Take(size: int, what: str) -> bytes:
      if len(content := stream.read(size)) < size:
        raise errors.BadValueError(f'{path} is cut short, in {what}. Fetch it again.')
      return content

    try:
      kind, rank = Take(3, 'its header'), Take(1, 'its header')[0]
      if kind != _UNSIGNED_BYTES or not 0 < rank <= _MAX_RANK:
        raise errors.BadValueError(
          f'{path} is not an IDX file of unsigned bytes. If it is gzipped, name it *.gz.'
        )
      count, *shape = struct.unpack(f'>{rank}I', Take(4 * rank, 'its header'))
      if not 0 < (size := math.prod(shape)) <= MAX_ITEM_BYTES:
        raise errors.BadValueError(
          f'{path} has items of {size:,} bytes, but they may have 1 to {MAX_ITEM_BYTES:,}.'
        )
      for number in range(1, count + 1):
        yield np.frombuffer(Take(size, f'item {number} of {count}'), np.uint8).reshape(shape)
      if stream.read(1):
        raise errors.BadValueError(f'{path} holds more than the {count} items of its header.')
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
      raise errors.BadValueError(f'{path} is not a whole gzip file: {error}.') from None
