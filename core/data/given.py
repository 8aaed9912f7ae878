"""Records from what a program gives: lists, arrays, tensors and the columns of a data frame."""

import math
import numbers
from collections.abc import Iterable, Mapping

import numpy as np
import numpy.typing as npt

from zoo.core import errors
from zoo.core.data import lines, messages
from zoo.core.data.codec import Codec
from zoo.core.data.corpus import Record
from zoo.core.system import deferred


def Records(inputs: Iterable[npt.ArrayLike | messages.Chat], codec: Codec) -> list[Record]:
  """Each input is one field, or a list or a tuple of them, or the messages of a chat."""
  if isinstance(inputs, str):
    raise TypeError('Expected a list of inputs, not one string.')
  if isinstance(inputs, Mapping) or hasattr(inputs, 'columns'):  # Iterating would give the names.
    raise errors.BadValueError(
      f'Expected a list of inputs, not a {type(inputs).__name__}. Give one column, or zip several.'
    )
  if isinstance(inputs, set | frozenset):
    raise errors.BadValueError('Expected a list of inputs, not a set, which has no order.')
  sample = codec.SampleInputs()[0].fields
  texts = len(sample) if all(isinstance(field, str) for field in sample) else 0
  return [
    Record(_Fields(item, codec._is_chat, texts, f'The input, line {number}'), 'The input', number)
    for number, item in enumerate(inputs, 1)
  ]


def _Fields(
  item: npt.ArrayLike | messages.Chat, takes_chats: bool, texts: int, place: str
) -> tuple[npt.ArrayLike, ...]:
  """The fields of one input, of which the first `texts` must be text."""
  item = np.asarray(item)[()] if deferred.IsTensor(item) else item
  if takes_chats and isinstance(item, Mapping):
    raise errors.BadValueError(f'{place}, is one message. Put each chat in a list: [messages].')
  if takes_chats and messages.IsChat(item):
    return messages.Parse(item, f'{place},')
  if texts and messages.IsChat(item):
    raise errors.BadValueError(
      f'{place}, is a chat, but this model has no chat template. Give it a text.'
    )
  is_row = isinstance(item, np.ndarray) and item.ndim == 1 and item.dtype.kind in 'OSU'
  fields = item if is_row or isinstance(item, list | tuple) else [item]
  return tuple(_Field(field, i < texts, place) for i, field in enumerate(fields))  # type: ignore[arg-type]


def _Field(value: npt.ArrayLike | None, is_text: bool, place: str) -> npt.ArrayLike:
  value = np.asarray(value)[()] if deferred.IsTensor(value) else value
  is_nan = isinstance(value, numbers.Real) and math.isnan(value)
  if value is None or is_nan or type(value).__name__ == 'NAType':
    raise errors.BadValueError(f"{place}, is {value}. Remove it, or put '' in its place.")
  if is_text and isinstance(value, numbers.Number | list | tuple | dict):
    raise errors.BadValueError(f'{place}, holds {value!r:.60} where text is expected.')
  if isinstance(value, str) and lines.HasSurrogate(value):
    raise errors.BadValueError(f'{place}, holds half of a surrogate pair, which is not text.')
  if is_text and isinstance(value, bytes):
    try:
      return value.decode()
    except UnicodeDecodeError:
      raise errors.BadValueError(f'{place}, holds bytes that are not UTF-8 text.') from None
  return value
