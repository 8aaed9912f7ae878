"""Flax's msgpack checkpoints, and T5X's folders, which keep large arrays in TensorStore."""

import contextlib
import functools
import pathlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
import tensorflow as tf

from zoo.core import errors

if TYPE_CHECKING:
  import msgpack

_MAP_MARKERS = frozenset([*range(0x81, 0x90), 0xDE, 0xDF])  # 0x80, the empty map, starts pickles.
_ARRAY_CODES = (1, 3)  # The msgpack extensions for an array and for a NumPy scalar.
_ZARR_FIELDS = ('chunks', 'compressor', 'shape')


class _Array(NamedTuple):
  shape: tuple[int, ...]
  read: Callable[[], np.ndarray]


def IsCheckpoint(path: pathlib.Path) -> bool:
  """Whether `path` is a file that starts as a checkpoint does."""
  if not path.is_file():
    return False
  with path.open('rb') as stream:
    return _IsMapNext(stream)


class Reader:
  """Reads a checkpoint of Flax or T5X, one array at a time.

  An array's name is its keys joined by `/`, without a leading `optimizer/`.

  Attributes:
    shapes: The shape of each array, by name.
  """

  def __init__(self, path: pathlib.Path) -> None:
    """Opens a msgpack file, or a folder that has one named `checkpoint`."""
    self._msgpack = errors.ImportExtra('msgpack', 'pretrained')
    self.path = path / 'checkpoint' if path.is_dir() else path
    with self._Reading(self.path), self.path.open('rb') as stream, self.path.open('rb') as ahead:
      tree = self._Tree(self._msgpack.Unpacker(stream, max_buffer_size=0), ahead)
      self._arrays = dict(self._Leaves(tree.get('optimizer', tree), ''))
    self.shapes = {name: array.shape for name, array in self._arrays.items()}

  def Get(self, name: str) -> np.ndarray:
    """Returns the array of that name, or raises `errors.BadValueError` if it is damaged."""
    array = self._arrays[name]
    with self._Reading(f'{name} in {self.path}'):
      return array.read().reshape(array.shape)

  def _Tree(self, unpacker: 'msgpack.Unpacker', ahead: BinaryIO) -> Any:
    """The next value, with the place of each array instead of its content."""
    start = ahead.seek(unpacker.tell())
    if _IsMapNext(ahead):
      size = unpacker.read_map_header()
      return {unpacker.unpack(): self._Tree(unpacker, ahead) for _ in range(size)}
    value = unpacker.unpack()
    if not (isinstance(value, self._msgpack.ExtType) and value.code in _ARRAY_CODES):
      return value
    read = functools.partial(self._ReadInline, start, unpacker.tell())
    return _Array(self._Decode(value).shape, read)

  def _Leaves(self, node: Any, name: str) -> Iterator[tuple[str, _Array]]:
    match node:
      case _Array():
        yield name, node
      case int() | float():
        yield name, _Array((), lambda: np.asarray(node))
      case {'driver': _, 'metadata': {'shape': shape}}:
        yield name, _Array(tuple(shape), functools.partial(self._ReadZarr, node))
      case {'__msgpack_chunked_array__': _, 'shape': shape, 'chunks': chunks}:
        parts = list(chunks.values())
        yield name, _Array(tuple(shape.values()), lambda: np.hstack([x.read() for x in parts]))
      case dict():
        for key, child in node.items():
          yield from self._Leaves(child, f'{name}/{key}' if name else key)

  def _ReadInline(self, start: int, end: int) -> np.ndarray:
    with self.path.open('rb') as stream:
      stream.seek(start)
      return self._Decode(self._msgpack.unpackb(stream.read(end - start)))

  def _Decode(self, extension: 'msgpack.ExtType') -> np.ndarray:
    shape, dtype, content = self._msgpack.unpackb(extension.data)
    return np.frombuffer(content, tf.as_dtype(dtype).as_numpy_dtype).reshape(shape)

  def _ReadZarr(self, saved: dict[str, Any]) -> np.ndarray:
    tensorstore = errors.ImportExtra('tensorstore', 'pretrained')
    # The saved spec may name any store on any host. Only its last folder name is trusted.
    name = pathlib.PurePosixPath(saved.get('path') or saved['kvstore']['path']).name
    folder = self.path.parent.absolute() / name
    spec = {
      'driver': 'zarr',
      'kvstore': {'driver': 'file', 'path': f'{folder}/'},
      'fill_missing_data_reads': False,  # Else a lost chunk reads as zeros.
    }
    if not (folder / '.zarray').exists():  # Copies often leave out hidden files.
      metadata = {field: saved['metadata'][field] for field in _ZARR_FIELDS}
      spec |= {'dtype': saved['dtype'], 'metadata': metadata}
    array = tensorstore.open(spec, open=True, read=True, assume_metadata='metadata' in spec)
    return array.result().read().result()

  @contextlib.contextmanager
  def _Reading(self, what: str | pathlib.Path) -> Iterator[None]:
    malformed = (ValueError, TypeError, KeyError, AttributeError, RecursionError, OSError)
    try:
      yield
    except (self._msgpack.UnpackException, *malformed) as error:
      cause = str(error).partition(' [')[0][:200] or type(error).__name__
      raise errors.BadValueError(
        f'{what} is cut short or damaged ({cause}). Copy it again.'
      ) from None


def _IsMapNext(stream: BinaryIO) -> bool:
  return not _MAP_MARKERS.isdisjoint(stream.read(1))
