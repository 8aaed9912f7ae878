"""Schemas: the type, shape, time axis and padding of each field of an example or a batch."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import attrs
import numpy as np
import numpy.typing as npt

from zoo.core import errors
from zoo.core.nested_map import NestedMap

if TYPE_CHECKING:
  import tensorflow as tf

TEXT = np.dtype('O')


def _AsDtype(dtype: 'npt.DTypeLike | tf.DType') -> np.dtype:
  made = np.dtype(getattr(dtype, 'as_numpy_dtype', dtype))
  return TEXT if made.kind in 'SU' else made


def _AsShape(shape: Sequence[int | None]) -> tuple[int | None, ...]:
  return tuple(shape)


@attrs.frozen
class Field:
  """One field of an example, or of each row of a batch.

  Attributes:
    dtype: A NumPy or TensorFlow type, or `str` for a text.
    shape: Of one example, without the batch axis. None stands for a size that varies.
    time_axis: The axis of `shape` whose size is the example's length; None if there is none. By
      default it is the first axis that varies.
    padding: What fills the varying axes of a shorter example.
    batched: False for a field that belongs to the batch as a whole, such as class weights. It has
      no batch axis, and every shard of the batch gets all of it.
    sample_rate: For a recording, its steps in a second. Its lengths are then reported in seconds.
  """

  dtype: np.dtype = attrs.field(converter=_AsDtype)
  shape: tuple[int | None, ...] = attrs.field(default=(), converter=_AsShape)
  time_axis: int | None = attrs.field(kw_only=True)
  padding: float = attrs.field(default=0, kw_only=True)
  batched: bool = attrs.field(default=True, kw_only=True)
  sample_rate: int | None = attrs.field(default=None, kw_only=True)

  @time_axis.default
  def _FirstVaryingAxis(self) -> int | None:
    return self.shape.index(None) if None in self.shape else None

  def __attrs_post_init__(self) -> None:
    varying = [axis for axis, size in enumerate(self.shape) if size is None]
    if self.time_axis not in (None, *varying):
      raise errors.BadValueError(
        f'time_axis is {self.time_axis}, but no such axis of {list(self.shape)} is None.'
      )


# Fields by name or, in a batch, by path, such as `src.ids`.
Schema = Mapping[str, Field]
PADDINGS = Field(np.float32, [None], padding=1)


def Fits(shape: Sequence[int | None], pattern: Sequence[int | None]) -> bool:
  return len(shape) == len(pattern) and all(
    wanted in (None, size) for size, wanted in zip(shape, pattern, strict=True)
  )


def AsDeclared(value: npt.ArrayLike, field: Field, what: str) -> np.ndarray:
  """One example's value as an array of the field's type and shape, or else an error."""
  try:
    array = np.asarray(value, TEXT if field.dtype == TEXT else None)
  except ValueError:
    raise errors.BadValueError(f'{what} has rows of unequal lengths.') from None
  if array.shape == (0,) and field.shape[:1] == (None,):
    array = np.zeros([size or 0 for size in field.shape], field.dtype)
  if not Fits(array.shape, field.shape):
    raise errors.BadValueError(
      f'{what} has the shape {list(array.shape)}, but its schema says {list(field.shape)}.'
    )
  return Cast(array, field.dtype, what)


def Cast(array: np.ndarray, dtype: np.dtype, what: str) -> np.ndarray:
  """`array` as `dtype`. It may round a float to a narrower float, and changes no other value."""
  if array.dtype == dtype:
    return array
  if array.dtype.kind in 'biuf' and dtype != TEXT:
    with np.errstate(all='ignore'):
      cast = array.astype(dtype)
    if dtype.kind not in 'biu' or np.array_equal(cast, array):
      return cast
  raise errors.BadValueError(
    f'{what} holds {array.dtype} values that do not fit its type, {dtype}. Declare another type in '
    "the codec's schema."
  )


def Stack(arrays: Sequence[np.ndarray], field: Field) -> np.ndarray:
  """The arrays as the rows of one, padded at the end of each varying axis to at least 1."""
  sizes = np.max([each.shape for each in arrays], axis=0, initial=1).astype(int)
  stacked = np.full([len(arrays), *sizes], field.padding, field.dtype)
  for i, array in enumerate(arrays):
    stacked[i, ...][tuple(slice(size) for size in array.shape)] = array[()]
  return stacked


def Complete(schema: Schema, batch: NestedMap) -> dict[str, Field]:
  """A field for each array of a codec's batch: the declared one, or else the default.

  By default a matrix is [batch, time], padded with 1 if its name ends in `paddings` and with 0
  otherwise, and any other array has one shape for each row.
  """
  fields = {}
  for path, array in batch.FlattenItems():
    if path in schema:
      fields[path] = schema[path]
    elif len(array.shape) == 2:
      fields[path] = Field(array.dtype, [None], padding=int(path.endswith('paddings')))
    else:
      fields[path] = Field(array.dtype, array.shape[1:], batched=len(array.shape) > 0)
  return fields


def PadTime(schema: Schema, batch: NestedMap, length: int) -> NestedMap:
  """The batch with each time axis padded to `length`, so that few shapes occur."""
  fields = Complete(schema, batch)

  def Pad(path: str, array: np.ndarray) -> np.ndarray:
    field = fields[path]
    if field.time_axis is None:
      return array
    axis = field.time_axis + 1 if field.batched else field.time_axis
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, max(0, length - array.shape[axis]))
    return np.pad(array, widths, constant_values=field.padding)

  return batch.TransformWithKey(Pad)


def RowCounts(schema: Schema, batch: NestedMap) -> dict[str, int]:
  """The first size of each array of a batch, but for those that are declared not batched."""
  return {
    path: array.shape[0]
    for path, array in batch.FlattenItems()
    if getattr(array, 'shape', ()) != () and (path not in schema or schema[path].batched)
  }


def CountRows(schema: Schema, batch: NestedMap) -> int:
  """The rows of a batch of arrays or eager tensors."""
  return next(iter(RowCounts(schema, batch).values()), 1)
