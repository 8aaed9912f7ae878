"""Operations on batches of strings and of ids, in a graph."""

import sys
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np
import tensorflow as tf

from zoo.core import errors
from zoo.core.nested_map import NestedMap

# What `str.isspace` accepts, in the syntax of RE2.
_SPACE = r'[\t-\r\x{1c}-\x{1f}\x{85}\p{Z}]'
_Value = TypeVar('_Value', int, str)
_FENCE = b'\xff'  # No UTF-8 text holds this byte.


class NoGraphFormError(Exception):
  """A tokenizer, or a way to prepare text, that a graph cannot follow exactly."""


def TensorFlowText() -> types.ModuleType:
  return errors.ImportExtra('tensorflow_text', 'export')


def OneLine(text: tf.Tensor) -> tf.Tensor:
  """As `data.OneLine`."""
  return tf.strings.regex_replace(tf.strings.regex_replace(text, f'{_SPACE}+', ' '), '^ | $', '')


def IsBlank(text: tf.Tensor) -> tf.Tensor:
  return tf.strings.regex_full_match(text, f'{_SPACE}*')


def AnyOf(strings: Iterable[str]) -> str:
  """A regex for the longest of these that matches."""
  spelled = (''.join(rf'\x{{{ord(c):x}}}' for c in each) for each in strings)
  return f'(?:{"|".join(sorted(spelled, key=lambda each: (-each.count("{"), each)))})'


def Repeated(ids: Sequence[int], like: tf.RaggedTensor) -> tf.RaggedTensor:
  """The same ids for each row of `like`."""
  rows = like.nrows()
  return tf.RaggedTensor.from_row_lengths(
    tf.tile(tf.constant(ids, tf.int32), [rows]), tf.fill([rows], np.int64(len(ids)))
  )


def Pad(rows: tf.RaggedTensor, pad_id: int = 0, left: bool = False) -> NestedMap:
  """As `data.Pad`."""
  rows = tf.reverse(rows, [1]) if left else rows
  batch = NestedMap(
    ids=rows.to_tensor(pad_id), paddings=tf.zeros_like(rows, tf.float32).to_tensor(1.0)
  )
  return batch.Transform(lambda x: tf.reverse(x, [1])) if left else batch


def Limited(rows: tf.RaggedTensor, limit: int) -> tf.RaggedTensor:
  """`rows`, having checked that none is longer than `limit`."""
  message = f'An input is longer than the limit of {limit} tokens.'
  fits = tf.debugging.Assert(tf.reduce_all(rows.row_lengths() <= limit), [message])
  with tf.control_dependencies([fits]):
    return rows.with_values(tf.identity(rows.values))


def Without(rows: tf.RaggedTensor, ids: Iterable[int]) -> tf.RaggedTensor:
  listed = tf.constant(list(ids), tf.int32)
  kept = tf.reduce_all(rows.values[:, None] != listed, axis=1)
  return tf.ragged.boolean_mask(rows, rows.with_values(kept))


def Table(mapping: Mapping[str, _Value], default: _Value) -> tf.lookup.StaticHashTable:
  pairs = tf.lookup.KeyValueTensorInitializer(list(mapping), list(mapping.values()))
  return tf.lookup.StaticHashTable(pairs, default)


def EveryCharacter() -> Iterable[str]:
  return map(chr, (*range(0xD800), *range(0xE000, sys.maxunicode + 1)))


class Marks(tf.Module):
  """Tokens such as `[SEP]`, which a text may spell out, and which no tokenizer then splits."""

  def __init__(self, ids: Mapping[str, int]) -> None:
    super().__init__()
    self._pattern = AnyOf(ids)
    self._ids = Table(ids, -1) if ids else None

  def Encode(
    self, text: tf.Tensor, encode: Callable[[tf.Tensor], tf.RaggedTensor]
  ) -> tf.RaggedTensor:
    """The special tokens' ids, and between them what `encode` makes of the rest."""
    if self._ids is None:
      return encode(text)
    fenced = tf.strings.regex_replace(text, self._pattern, tf.constant(_FENCE + rb'\0' + _FENCE))
    parts = tf.strings.split(fenced, _FENCE)
    marks = self._ids.lookup(parts.values)
    plain = encode(tf.where(marks < 0, parts.values, ''))
    own = tf.RaggedTensor.from_row_lengths(marks[marks >= 0], tf.cast(marks >= 0, tf.int64))
    return parts.with_values(tf.concat([plain, own], axis=1)).merge_dims(1, 2)
