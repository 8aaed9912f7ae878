"""Tokenizers: text to ids and back."""

import abc
import functools
import io
import logging
import re
import types
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import sentencepiece

from zoo.core import errors, hyperparams
from zoo.core.config import checks, tree
from zoo.core.data import assets, learning, legacy, notes, special_tokens
from zoo.core.data.corpus import Record

if TYPE_CHECKING:
  import tokenizers

_log = logging.getLogger(__name__)
_SENTINEL = re.compile(r'▁?<extra_id_\d+>')
_CHARACTERS_A_TOKEN = 8  # More than ordinary text has.


class SpecialIds(NamedTuple):
  """The ids of the padding, BOS, EOS and unknown tokens. `unk` is -1 if there is none."""

  pad: int
  bos: int
  eos: int
  unk: int


class Tokenizer(assets.Asset):
  """Maps text to ids, without BOS or EOS, and back."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'vocab_size',
      8000,
      'The size of the vocabulary to learn, at most. A given file has its own size.',
      validator=checks.POSITIVE_INT,
    )
    legacy.Define(p)
    return p

  @property
  def vocab_size(self) -> int:
    """The number of ids or, until the vocabulary is learned, its upper bound."""
    return len(self.pieces) if self.is_ready else self.params.vocab_size

  @property
  @abc.abstractmethod
  def pieces(self) -> list[str]:
    """The token of each id."""

  @property
  @abc.abstractmethod
  def special(self) -> SpecialIds:
    """The ids of the special tokens: `pad`, `bos`, `eos` and `unk`, which is -1 if absent."""

  @abc.abstractmethod
  def Encode(self, texts: Sequence[str]) -> list[list[int]]:
    """Returns the token ids of each text, without BOS or EOS."""

  @abc.abstractmethod
  def Decode(self, ids: Sequence[int]) -> str:
    """Returns the text of `ids`, without special tokens and ids beyond the vocabulary."""

  def Quote(self, text: str, is_message: bool = False) -> str:
    """Returns a user's text in the form in which it may go into a prompt or a chat template.

    Args:
      text: The text. Special tokens that it spells out may be escaped, to be read as plain text.
      is_message: Whether it is a message of a chat.
    """
    return text

  def IsFarLonger(self, text: str, limit: int) -> bool:
    """Returns whether a prefix of `text` has over twice `limit` tokens, without encoding all."""
    size = _CHARACTERS_A_TOKEN * limit
    while 2 * size < len(text):
      if len(self.Encode([special_tokens.Templated(text[:size])])[0]) > 2 * limit:
        return True
      size *= 2
    return False

  def TableRows(self, wanted: int | None) -> int:
    """Returns the rows of an embedding table: `wanted` if it is given, or else `vocab_size`.

    Raises:
      errors.BadValueError: The vocabulary has more ids than `wanted`.
    """
    if wanted and self.is_ready and self.vocab_size > wanted:
      raise errors.BadValueError(
        f'{self.description} has {self.vocab_size:,} ids, but the model has only {wanted:,}.'
      )
    return wanted or self.vocab_size

  def AsOutput(self, text: str) -> str:
    """Returns a reference text in the form that `Decode` gives, so the two can be compared."""
    return text

  def Check(self) -> None:
    _log.info('The %s has %s ids.', self.params.name.replace('_', ' '), f'{self.vocab_size:,}')


class SentencePiece(Tokenizer):
  """Subwords of raw text. One that is learned here changes no character of the text."""

  SUFFIX = '.model'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'model_type',
      'bpe',
      'The algorithm that learns the subwords: bpe or unigram.',
      validator=checks.OneOf(('bpe', 'unigram')),
    )
    p.Define(
      'character_coverage',
      1.0,
      'The fraction of the training text whose characters get ids. The rarest become unknown.',
      validator=checks.ABOVE_ZERO_TO_ONE,
    )
    p.Define('split_digits', False, 'Makes each digit a token of its own.')
    p.Define(
      'byte_fallback', False, 'Adds 256 byte tokens, which spell any character that has no id.'
    )
    p.Define(
      'max_training_lines',
      400_000,
      'The most lines to learn from. They are sampled evenly from the training data.',
      validator=checks.POSITIVE_INT,
    )
    return p

  @functools.cached_property
  def processor(self) -> sentencepiece.SentencePieceProcessor:
    """The `SentencePieceProcessor` that holds the model."""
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
    size = learning.LONGEST
    parts = (text[start : start + size] for text in values for start in range(0, len(text), size))
    sample, rare = learning.EvenSample(parts, p.max_training_lines)
    options = self._IdsToLearn()
    if rare and p.character_coverage == 1:
      sample += rare
      options = options | {'required_chars': ''.join(rare)}
    _log.info('Learning subwords from %s lines.', f'{len(sample):,}')

    def Train() -> None:
      sentencepiece.SentencePieceTrainer.Train(
        sentence_iterator=iter(sample),
        model_writer=model,
        model_type=p.model_type,
        hard_vocab_limit=False,
        character_coverage=p.character_coverage,
        split_digits=p.split_digits,
        byte_fallback=p.byte_fallback,
        normalization_rule_name='identity',
        **options,
        num_threads=4,  # The result depends on it, so it must not follow the machine.
        minloglevel=2,
      )

    try:
      learning.Interruptibly(Train)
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


class HuggingFaceTokenizer(Tokenizer):
  """A `tokenizer.json`, read by the `tokenizers` library."""

  SUFFIX = '.json'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('pad_token', '', 'The padding token; empty to pad with eos_token.')
    p.Define(
      'bos_token',
      '',
      "The BOS token, which starts the decoder's input; empty to use the padding token.",
    )
    p.Define('eos_token', '', 'The EOS token, which ends a text.')
    p.Define('unk_token', '', 'The unknown token; empty if there is none.')
    p.Define(
      'split_special_tokens',
      None,
      'How to read a special token that a text spells out: True as plain text, and False as that '
      'token. None reads it as plain text in chat messages, and elsewhere as the token, with a '
      'warning.',
      validator=checks.That(lambda x: isinstance(x, bool), 'True, False or None'),
    )
    return p

  def Prepare(self, training: assets.TrainingData, pick: Callable[[Record], Iterable[str]]) -> None:
    def Parts(record: Record) -> Iterable[str]:
      return (part for text in pick(record) for part in learning.WithShortWords(text))

    learning.Interruptibly(functools.partial(super().Prepare, training, Parts))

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
    """Returns the id of a token, or raises `errors.BadValueError` if there is no such token."""
    found = self.backend.token_to_id(token)
    if found is None:
      raise errors.BadValueError(f'{self.description} has no token {token!r}.')
    return found

  def Encode(self, texts: Sequence[str]) -> list[list[int]]:
    return [each.ids for each in self.Encodings(texts)]

  def Encodings(self, texts: Sequence[str]) -> list['tokenizers.Encoding']:
    """Returns the `tokenizers.Encoding` of each text, with the ids that `Encode` gives.

    Their character offsets hold for a user's text, but not for one that a template made.
    """
    quoted = [x if isinstance(x, special_tokens.Templated) else self.Quote(x) for x in texts]
    if not any(map(self._quoting.IsQuoted, quoted)):
      return self.backend.encode_batch(quoted, add_special_tokens=False)
    swapped = list(map(self._quoting.ForRenamed, quoted))
    return self._renamed.encode_batch(swapped, add_special_tokens=False)

  def Quote(self, text: str, is_message: bool = False) -> str:
    p, found = self.params, self._quoting.spelled.findall(text)
    if not found or p.split_special_tokens is False:
      return text
    place = f'{found[0]} in {text!r:.60}'
    if p.split_special_tokens or (is_message and not p.legacy_reading):
      notes.Note('Special tokens in texts, read as plain text', place, len(found))
      return self._quoting.Quote(text)
    param = tree.Join(tree.PathOf(p), 'split_special_tokens')
    what = f'Special tokens in texts (set {param} to True for plain text, or False if meant)'
    notes.Note(what, place, len(found), warn=True)
    return text

  @functools.cached_property
  def _quoting(self) -> special_tokens.Quoting:
    """Of the special tokens but those that users are to write: a mask token, and sentinels."""
    mask = self.params.mask_token if 'mask_token' in self.params else None
    return special_tokens.Quoting(
      each.content
      for each in self.backend.get_added_tokens_decoder().values()
      if each.special and each.content != mask and not _SENTINEL.fullmatch(each.content)
    )

  @functools.cached_property
  def _renamed(self) -> 'tokenizers.Tokenizer':
    return self._quoting.Renamed(errors.ImportExtra('tokenizers', 'pretrained'), self.backend)

  def Decode(self, ids: Sequence[int]) -> str:
    return self.backend.decode([int(i) for i in ids if i < len(self.pieces)])
