"""One field of many examples, as the two flat arrays that a store keeps."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from zoo.core import errors
from zoo.core.graph import schema

TEXT = 'text'


class Column(NamedTuple):
  """The examples' values end to end, and their int32 [examples, rank] shapes."""

  values: np.ndarray
  shapes: np.ndarray
  is_text: bool = False

  @property
  def kind(self) -> str:
    return TEXT if self.is_text else self.values.dtype.name


def Flatten(values: Sequence[npt.ArrayLike], field: schema.Field | None, what: str) -> Column:
  """Checks the values against their field. With none, lists become int32 or float32."""
  if all(isinstance(each, str) for each in values) and (not field or field.dtype == schema.TEXT):
    encoded = [str(each).encode() for each in values]
    return Column(np.frombuffer(b''.join(encoded), np.uint8), _Lengths(encoded), is_text=True)
  if field is None and (ids := _AsLists(values)) is not None:
    return ids
  try:
    arrays = [schema.AsDeclared(x, field, what) if field else _AsArray(x) for x in values]
    shapes = np.array([each.shape for each in arrays], np.int32)
    flat = np.concatenate([each.ravel() for each in arrays if each.size] or [arrays[0].ravel()])
  except errors.UserError:
    raise
  except ValueError:
    raise errors.BadValueError(f'{what} has ragged rows, or is not of one rank.') from None
  if flat.dtype.kind in 'OSU':
    raise errors.BadValueError(f'{what} must be one string or numbers, not {values[0]!r:.60}.')
  return Column(flat, shapes)


def _AsLists(values: Sequence[npt.ArrayLike]) -> Column | None:
  """The quick way for what most fields are: flat lists of numbers."""
  lists = [each for each in values if isinstance(each, list)]
  if len(lists) < len(values):
    return None
  try:
    flat = _AsArray(list(itertools.chain.from_iterable(lists)))
  except ValueError:
    return None
  return Column(flat, _Lengths(lists)) if flat.ndim == 1 and flat.dtype.kind in 'if' else None


def _AsArray(value: npt.ArrayLike) -> np.ndarray:
  array = np.asarray(value)
  if isinstance(value, np.ndarray | np.generic) or array.dtype.kind not in 'biuf':
    return array
  if array.dtype.kind == 'f' and array.size:
    return array.astype(np.float32)
  narrow = array.astype(np.int32)
  return narrow if np.array_equal(narrow, array) else array


def _Lengths(rows: Sequence[bytes | list[float]]) -> np.ndarray:
  return np.fromiter(map(len, rows), np.int32)[:, None]
