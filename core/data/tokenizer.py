"""Tokenizers: text to ids and back."""

import abc
import functools
import io
import logging
import types
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import sentencepiece

from zoo.core import errors, hyperparams
from zoo.core.config import checks, tree
from zoo.core.data import assets

if TYPE_CHECKING:
  import tokenizers

_log = logging.getLogger(__name__)
_LEARNED_CHARACTERS = 1000  # SentencePiece's trainer silently skips a line of over 4,192 bytes.


class SpecialIds(NamedTuple):
  """`bos` starts the decoder. `unk` is -1 where there is none."""

  pad: int
  bos: int
  eos: int
  unk: int


class Tokenizer(assets.Asset):
  """Maps text to ids, without start or end marks, and back."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'vocab_size',
      8000,
      'The most ids to learn. A given file decides for itself.',
      validator=checks.POSITIVE_INT,
    )
    return p

  @property
  def vocab_size(self) -> int:
    """The number of ids or, until it is learned, the upper bound."""
    return len(self.pieces) if self.is_ready else self.params.vocab_size

  @property
  @abc.abstractmethod
  def pieces(self) -> list[str]:
    """The token of each id."""

  @property
  @abc.abstractmethod
  def special(self) -> SpecialIds:
    """The ids that stand for no text."""

  @abc.abstractmethod
  def Encode(self, texts: Sequence[str]) -> list[list[int]]:
    """The ids of each text."""

  @abc.abstractmethod
  def Decode(self, ids: Sequence[int]) -> str:
    """The text of `ids`, without marks and without ids beyond the vocabulary."""

  def TableRows(self, wanted: int | None) -> int:
    """The rows of a model's table of tokens: `wanted`, if that is given and is enough."""
    if wanted and self.is_ready and self.vocab_size > wanted:
      raise errors.BadValueError(
        f'{self.description} has {self.vocab_size:,} ids, but the model has only {wanted:,}.'
      )
    return wanted or self.vocab_size

  def AsOutput(self, text: str) -> str:
    """A text of the data in the form that `Decode` gives, so that the two can be compared."""
    return text

  def Check(self) -> None:
    _log.info('The %s has %s ids.', self.params.name.replace('_', ' '), f'{self.vocab_size:,}')


class SentencePiece(Tokenizer):
  """Subwords of raw text. One that is learned here changes no character of the text."""

  SUFFIX = '.model'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('model_type', 'bpe', 'bpe or unigram.', validator=checks.OneOf(('bpe', 'unigram')))
    p.Define(
      'character_coverage',
      1.0,
      'The share of the text whose characters get ids.',
      validator=checks.ABOVE_ZERO_TO_ONE,
    )
    p.Define('split_digits', False, 'Makes each digit a token of its own.')
    p.Define('byte_fallback', False, 'Spends 256 ids to spell any other character.')
    p.Define(
      'max_training_lines',
      400_000,
      'It learns from an even sample of this many at most.',
      validator=checks.POSITIVE_INT,
    )
    return p

  @functools.cached_property
  def processor(self) -> sentencepiece.SentencePieceProcessor:
    processor = sentencepiece.SentencePieceProcessor()
    try:
      processor.LoadFromSerializedProto(self.content)
    except RuntimeError:
      raise errors.BadValueError(f'{self.description} is not a SentencePiece model.') from None
    return processor

  @functools.cached_property
  def pieces(self) -> list[str]:
    return self.processor.IdToPiece(list(range(self.processor.GetPieceSize())))

  @functools.cached_property
  def special(self) -> SpecialIds:
    model = self.processor
    if model.eos_id() < 0:
      raise errors.BadValueError(f'{self.description} has no end-of-sentence id.')
    pad = model.pad_id() if model.pad_id() >= 0 else model.eos_id()
    return SpecialIds(
      pad, model.bos_id() if model.bos_id() >= 0 else pad, model.eos_id(), model.unk_id()
    )

  def Encode(self, texts: Sequence[str]) -> list[list[int]]:
    return self.processor.Encode(list(texts)) if texts else []

  def Decode(self, ids: Sequence[int]) -> str:
    return self.processor.Decode([int(i) for i in ids if i < len(self.pieces)])

  def _Learn(self, values: Iterable[str]) -> bytes:
    p, model = self.params, io.BytesIO()
    size = _LEARNED_CHARACTERS
    parts = (text[start : start + size] for text in values for start in range(0, len(text), size))
    sample = _EvenSample(parts, p.max_training_lines)
    _log.info('Learning subwords from %s lines.', f'{len(sample):,}')
    try:
      sentencepiece.SentencePieceTrainer.Train(
        sentence_iterator=iter(sample),
        model_writer=model,
        model_type=p.model_type,
        hard_vocab_limit=False,
        character_coverage=p.character_coverage,
        split_digits=p.split_digits,
        byte_fallback=p.byte_fallback,
        normalization_rule_name='identity',
        **self._IdsToLearn(),
        num_threads=4,  # The result depends on it, so it must not follow the machine.
        minloglevel=2,
      )
    except (RuntimeError, ValueError) as error:
      raise errors.BadValueError(
        f'Cannot learn {p.vocab_size:,} subwords: '
        f'{str(error).rpartition("] ")[2] or "the text is empty."} The params are under '
        f'{tree.PathOf(p)}.'
      ) from None
    return model.getvalue()

  def _IdsToLearn(self) -> dict[str, Any]:
    """How many ids there are, and which are special."""
    return {
      'vocab_size': self.params.vocab_size,
      'pad_id': 0,
      'bos_id': 1,
      'eos_id': 2,
      'unk_id': 3,
    }


def _EvenSample(texts: Iterable[str], limit: int) -> list[str]:
  """Every k-th text, in one pass. k is odd, so both sides of alternating pairs are kept."""
  sample, stride = [], 1
  for i, text in enumerate(texts):
    if i % stride == 0:
      sample.append(text)
      if len(sample) > limit:
        sample, stride = sample[::3], stride * 3
  return sample


class HuggingFaceTokenizer(Tokenizer):
  """A `tokenizer.json`, read by the `tokenizers` library."""

  SUFFIX = '.json'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('pad_token', '', 'Empty to pad with eos_token.')
    p.Define('bos_token', '', 'Empty to start with the padding token.')
    p.Define('eos_token', '', 'The token that ends a text.')
    p.Define('unk_token', '', 'Empty if there is none.')
    return p

  @functools.cached_property
  def backend(self) -> Any:
    """The `tokenizers.Tokenizer`, with its padding and truncation off."""
    backend = self._Load(errors.ImportExtra('tokenizers', 'pretrained'), self.content)
    backend.no_padding()
    backend.no_truncation()
    return backend

  def _Load(self, library: types.ModuleType, content: bytes) -> 'tokenizers.Tokenizer':
    try:
      return library.Tokenizer.from_buffer(content)
    except Exception as error:  # The library raises nothing more specific.
      raise errors.BadValueError(f'{self.description} is not a tokenizer.json: {error}') from None

  @functools.cached_property
  def pieces(self) -> list[str]:
    by_id = {i: token for token, i in self.backend.get_vocab().items()}
    return [by_id.get(i, f'<unused_{i}>') for i in range(max(by_id) + 1)]

  @functools.cached_property
  def special(self) -> SpecialIds:
    p = self.params
    pad = p.pad_token or p.eos_token
    unk = self.TokenId(p.unk_token) if p.unk_token else -1
    return SpecialIds(*map(self.TokenId, (pad, p.bos_token or pad, p.eos_token)), unk)  # type: ignore[call-arg]

  def TokenId(self, token: str) -> int:
    found = self.backend.token_to_id(token)
    if found is None:
      raise errors.BadValueError(f'{self.description} has no token {token!r}.')
    return found

  def Encode(self, texts: Sequence[str]) -> list[list[int]]:
    return [each.ids for each in self.backend.encode_batch(list(texts), add_special_tokens=False)]

  def Decode(self, ids: Sequence[int]) -> str:
    return self.backend.decode([int(i) for i in ids if i < len(self.pieces)])
