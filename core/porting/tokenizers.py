"""Lingvo's `tokenizers`: layers that map batches of strings to ids and back, within a graph."""

import abc
import functools
import itertools
import pathlib
import re
import string
from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import numpy as np
import sentencepiece
import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams
from zoo.core.config import checks

__all__ = [
  'AsciiTokenizer',
  'BaseTokenizer',
  'SentencePieceTokenizer',
  'VocabFileTokenizer',
  'WpmTokenizer',
]
_Ids = tuple[tf.Tensor, tf.Tensor, tf.Tensor]
_WORD_START = '▁'


class BaseTokenizer(base_layer.BaseLayer):
  """Lingvo's base of tokenizers. A subclass defines `_StringsToIdsImpl` and `IdsToStrings`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.name = 'tokenizer'
    p.Define('vocab_size', 64, 'The number of ids.', validator=checks.NON_NEGATIVE_INT)
    p.Define('append_eos', True, 'Ends the labels with EOS.')
    p.Define('pad_to_max_length', True, 'Pads to max_length, rather than to the longest row.')
    p.Define('target_unk_id', 0, 'The id of the unknown token.')
    p.Define('target_sos_id', 1, 'The id of BOS.')
    p.Define('target_eos_id', 2, 'The id of EOS.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.sos_id, self.eos_id, self.unk_id = p.target_sos_id, p.target_eos_id, p.target_unk_id

  def StringsToIds(
    self,
    strs: tf.Tensor,
    max_length: int,
    external_append_eos: bool | None = None,
    languages: tf.Tensor | None = None,
  ) -> _Ids:
    """Tokenizes a batch of strings.

    Args:
      strs: The [B] strings.
      max_length: The length T to which rows are cut and, with `pad_to_max_length`, padded.
      external_append_eos: Whether the labels end with EOS; None for `params.append_eos`.
      languages: Passed on to `_StringsToIdsImpl`. The built-in tokenizers ignore it.

    Returns:
      The int32 ids, which start with BOS, the int32 labels and the paddings, each [B, T].
    """
    append_eos = self.params.append_eos if external_append_eos is None else external_append_eos
    return self._StringsToIdsImpl(strs, max_length, append_eos, languages)

  def IdsToStrings(self, ids: tf.Tensor, lens: tf.Tensor) -> tf.Tensor:
    """Maps [B, T] ids and [B] lengths to [B] strings."""
    raise NotImplementedError(f'{type(self).__name__} does not implement IdsToStrings.')

  def _StringsToIdsImpl(
    self, strs: tf.Tensor, max_length: int, append_eos: bool, languages: tf.Tensor | None
  ) -> _Ids:
    """Does the work of `StringsToIds`, whose results it returns. A subclass defines this."""
    raise NotImplementedError(f'{type(self).__name__} does not implement _StringsToIdsImpl.')


class _InPython(BaseTokenizer):
  """A tokenizer that works on one string at a time, in Python."""

  _CUTS_BEFORE_EOS: ClassVar[bool] = False

  @abc.abstractmethod
  def _Marks(self) -> tuple[int, int]:
    """The ids of BOS and EOS. It also reads any file, so that a bad one fails outside the graph."""

  @abc.abstractmethod
  def _Encode(self, text: bytes) -> Sequence[int]: ...

  @abc.abstractmethod
  def _Decode(self, ids: list[int]) -> str: ...

  def _StringsToIdsImpl(
    self, strs: tf.Tensor, max_length: int, append_eos: bool, languages: tf.Tensor | None
  ) -> _Ids:
    (bos, eos), is_fixed = self._Marks(), self.params.pad_to_max_length
    eos_length = 1 if append_eos else 0
    most_tokens = max_length - eos_length if self._CUTS_BEFORE_EOS else max_length

    def Encode(texts: np.ndarray) -> tuple[np.ndarray, ...]:
      rows = [self._Encode(x)[:most_tokens] for x in texts]
      lengths = np.minimum([len(row) + eos_length for row in rows], max_length)
      labels = np.full([len(rows), max_length + 1], eos, np.int32)
      labels[:, 0] = bos
      for padded, row in zip(labels, rows, strict=True):
        padded[1 : 1 + len(row)] = row
      width = max_length if is_fixed else int(lengths.max(initial=0))
      paddings = np.arange(width) >= lengths[:, None]
      return labels[:, :width], labels[:, 1 : width + 1], paddings.astype(np.float32)

    strs = tf.convert_to_tensor(strs, tf.string)
    results = tf.numpy_function(Encode, [strs], [tf.int32, tf.int32, tf.float32], stateful=False)
    shape = [strs.shape.with_rank(1)[0], max_length if is_fixed else None]
    return tuple(tf.ensure_shape(each, shape) for each in results)

  def IdsToStrings(self, ids: tf.Tensor, lens: tf.Tensor) -> tf.Tensor:
    self._Marks()

    def Decode(rows: np.ndarray, lengths: np.ndarray) -> np.ndarray:
      pairs = zip(rows.tolist(), lengths, strict=True)
      return np.array([self._Decode(row[: max(n, 0)]).encode() for row, n in pairs], object)

    texts = tf.numpy_function(Decode, [ids, lens], tf.string, stateful=False)
    return tf.ensure_shape(texts, [None])


class AsciiTokenizer(_InPython):
  """Lower-cased ASCII characters, in a fixed vocabulary of 76."""

  _CUTS_BEFORE_EOS = True
  _TOKENS = (
    *('<unk>', '<s>', '</s>', ' ', '<noise>'),
    *string.ascii_lowercase,
    *".'-:!~`;",
    *string.digits,
    *'"#$%&()*+,/<=>?@[\\]^_{|}',
    *('<epsilon>', '<text_only>', '<sorw>'),
  )
  _IDS = {token.encode(): i for i, token in enumerate(_TOKENS)}
  _ONE_TOKEN = re.compile(b'|'.join([*(x for x in _IDS if len(x) > 1), b'.']), re.DOTALL)

  def _Marks(self) -> tuple[int, int]:
    return 1, 2

  def _Encode(self, text: bytes) -> list[int]:
    return [self._IDS.get(token, 0) for token in self._ONE_TOKEN.findall(text.lower())]

  def _Decode(self, ids: list[int]) -> str:
    return ''.join(self._TOKENS[i if 0 <= i < len(self._TOKENS) else 0] for i in ids)


class _Vocabulary:
  """A file with a token on each line, and perhaps more columns after tabs."""

  def __init__(self, path: str | None, param: str, has_ids: bool) -> None:
    try:
      text = _Read(path, param).decode('utf-8-sig')
    except UnicodeDecodeError as error:
      raise errors.BadValueError(f'{path} must be saved as UTF-8: {error}') from None
    rows = [line.split('\t') for line in text.split('\n')]
    rows = [[cell.rstrip('\r') for cell in row] for row in rows if row not in ([''], ['\r'])]
    without_id = [row[0] for row in rows if len(row) < 2 or not row[1].isdecimal()]
    has_ids = has_ids and len(without_id) < len(rows)
    if has_ids and without_id:
      raise errors.BadValueError(
        f'{path} gives ids in its second column, but none for {without_id[0]!r}. Mend that line, '
        'or set load_token_ids_from_vocab to False to number the tokens by line.'
      )
    self.tokens = {int(row[1]) if has_ids else i: row[0] for i, row in enumerate(rows)}
    self.ids = {token: i for i, token in self.tokens.items()}
    self.bos, self.eos, self.unk = (self._Special(x, path) for x in ('<s>', '</s>', '<unk>'))

  def _Special(self, token: str, path: str | None) -> int:
    found = self.ids.get(token, self.ids.get(token.upper()))
    if found is None:
      raise errors.BadValueError(f'{path} has no line for {token} or {token.upper()}.')
    return found

  def Spell(self, ids: list[int]) -> list[str]:
    return [self.tokens.get(i, self.tokens[self.unk]) for i in ids]


def _Read(path: str | None, param: str) -> bytes:
  if not path:
    raise errors.BadValueError(f"Set the tokenizer's {param}.")
  try:
    return pathlib.Path(path).read_bytes()
  except OSError as error:
    raise errors.NotFoundError(f'Cannot read {param}: {error}') from None


class VocabFileTokenizer(_InPython):
  """Whole tokens, as a vocabulary file lists them."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'token_vocab_filepath',
      None,
      'The vocabulary file, with a token on each line.',
      validator=checks.TEXT,
    )
    p.Define(
      'tokens_delimiter',
      ' ',
      'The bytes that separate tokens, each by itself; empty to make each byte a token.',
    )
    p.Define(
      'load_token_ids_from_vocab',
      True,
      "Takes the ids from the file's second column, if it has whole numbers, rather than from the "
      'line numbers.',
    )
    return p

  @functools.cached_property
  def _vocabulary(self) -> _Vocabulary:
    p = self.params
    return _Vocabulary(p.token_vocab_filepath, 'token_vocab_filepath', p.load_token_ids_from_vocab)

  def _Marks(self) -> tuple[int, int]:
    return self._vocabulary.bos, self._vocabulary.eos

  def _Encode(self, text: bytes) -> list[int]:
    delimiters = re.escape(self.params.tokens_delimiter.encode())
    found = re.findall(b'[^%s]+' % delimiters if delimiters else b'.', text, re.DOTALL)
    tokens = (each.decode(errors='surrogateescape') for each in found)
    return [self._vocabulary.ids.get(token, self._vocabulary.unk) for token in tokens]

  def _Decode(self, ids: list[int]) -> str:
    return self.params.tokens_delimiter.join(self._vocabulary.Spell(ids))


class WpmTokenizer(_InPython):
  """Word pieces: characters are merged, the pair whose result comes first in the file first."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'vocab_filepath',
      None,
      'The vocabulary file, with a word piece on each line.',
      validator=checks.TEXT,
    )
    return p

  @functools.cached_property
  def _vocabulary(self) -> _Vocabulary:
    return _Vocabulary(self.params.vocab_filepath, 'vocab_filepath', has_ids=False)

  def _Marks(self) -> tuple[int, int]:
    return self._vocabulary.bos, self._vocabulary.eos

  def _Encode(self, text: bytes) -> list[int]:
    ids, unk = self._vocabulary.ids, self._vocabulary.unk
    words = (word.decode(errors='replace') for word in text.split())
    return [ids.get(piece, unk) for word in words for piece in _Merged(_WORD_START + word, ids)]

  def _Decode(self, ids: list[int]) -> str:
    return ''.join(self._vocabulary.Spell(ids)).replace(_WORD_START, ' ').strip()


def _Merged(word: str, ids: Mapping[str, int]) -> list[str]:
  pieces = list(word)
  while True:
    pairs = enumerate(itertools.pairwise(pieces))
    known = [(ids[a + b], i) for i, (a, b) in pairs if a + b in ids and a in ids and b in ids]
    if not known:
      return pieces
    _, i = min(known)
    pieces[i : i + 2] = [pieces[i] + pieces[i + 1]]


class SentencePieceTokenizer(_InPython):
  """The pieces of a SentencePiece model."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(vocab_size=0)
    p.Define('spm_model', None, 'The file of the SentencePiece model.', validator=checks.TEXT)
    return p

  @functools.cached_property
  def _model(self) -> sentencepiece.SentencePieceProcessor:
    return sentencepiece.SentencePieceProcessor(
      model_proto=_Read(self.params.spm_model, 'spm_model')
    )

  def _Marks(self) -> tuple[int, int]:
    self._model.vocab_size()
    return self.sos_id, self.eos_id

  def _Encode(self, text: bytes) -> list[int]:
    return self._model.encode(text)

  def _Decode(self, ids: list[int]) -> str:
    return self._model.decode(ids)
