"""Readers of tensors. `checkpoints.bundle.Reader` is the one for TensorFlow's format."""

import pathlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np

from zoo.core import errors
from zoo.core.importing import adapters
from zoo.core.importing.source import Source

if TYPE_CHECKING:
  import safetensors


class TensorReader(Protocol):
  """Knows every shape at once, and reads one tensor at a time."""

  shapes: dict[str, tuple[int, ...]]

  def Get(self, name: str) -> np.ndarray: ...


class Safetensors:
  """Reads `model.safetensors`, or the shards that its index names, one tensor at a time.

  Attributes:
    shapes: The shape of each tensor, by name.
  """

  def __init__(self, source: Source) -> None:
    """Opens the weights of `source`. If that is an adapter, it opens those of its base too.

    Raises:
      errors.NotSupportedError: There are no safetensors. Pickled weights are never loaded.
      errors.BadValueError: A file is damaged.
    """
    self._library = errors.ImportExtra('safetensors', 'pretrained')
    self._files: dict[str, pathlib.Path] = {}
    self.shapes: dict[str, tuple[int, ...]] = {}
    for path in _Shards(source):
      with self._Open(path) as tensors:
        for name in tensors.keys():  # noqa: SIM118
          self._files[name], self.shapes[name] = path, tuple(tensors.get_slice(name).get_shape())
    self._adapter = adapters.Adapter({}, {})
    if source.base is not None:
      self._adapter = adapters.Fitted(adapters.Read(source), self.shapes, source)
      self.shapes |= {name: x.shape for name, x in self._adapter.whole.items()}

  def Get(self, name: str) -> np.ndarray:
    """Returns the tensor of that name, with any adapter added into it."""
    whole, change = self._adapter.whole.get(name), self._adapter.factors.get(name)
    value = self._Stored(name) if whole is None else whole
    if change is None or value.dtype.kind in 'biu':  # Loading refuses quantized weights.
      return value
    return value.astype(np.float32) + change.left @ change.right

  def _Stored(self, name: str) -> np.ndarray:
    # Opening the file anew each time keeps its mapped pages from adding up in memory.
    with self._Open(self._files[name]) as tensors:
      return tensors.get_tensor(name)

  def _Open(self, path: pathlib.Path) -> 'safetensors.safe_open':
    try:
      return self._library.safe_open(path, framework='numpy')
    except self._library.SafetensorError as error:
      raise errors.BadValueError(f'{path} is cut short or is not safetensors: {error}.') from None


def TiedTable(reader: TensorReader, names: Sequence[str]) -> tuple[str, list[str]]:
  """The first name under which a tied table is saved, and the others that hold the same values."""
  table, *others = [name for name in names if name in reader.shapes] or names[:1]
  return table, [name for name in others if np.array_equal(reader.Get(name), reader.Get(table))]


def HasOwnHead(source: Source, head: str, embeddings: Sequence[str]) -> bool:
  """Whether the output layer differs from the embeddings. Transformers then unties the two."""
  if source.LacksTensor(head):
    return False
  try:
    reader = Safetensors(source)
  except errors.UserError:  # Params need no weights. Loading them will report this.
    return False
  if head not in reader.shapes:
    return False
  table, copies = TiedTable(reader, [*embeddings, head])
  return head not in (table, *copies)


def _Shards(source: Source) -> list[pathlib.Path]:
  if whole := source.Find('model.safetensors'):
    return [whole]
  names = sorted(set(source.Json('model.safetensors.index.json').get('weight_map', {}).values()))
  if not names:
    raise errors.NotSupportedError(
      f'{source.name} has no model.safetensors. Pickled weights, such as pytorch_model.bin, are '
      'never loaded: save them as safetensors first.'
    )
  if any(pathlib.PurePath(name).name != name for name in names):
    raise errors.BadValueError(f'The index of {source.name} names files outside its folder.')
  return [source.Require(name) for name in names]
