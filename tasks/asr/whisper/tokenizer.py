"""Whisper's tokenizer: byte-level BPE for text, and after it the tokens that steer the model."""

import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Self

from zoo.core import data, errors, hyperparams

if TYPE_CHECKING:
  import tokenizers

END, START, NO_TIMESTAMPS = '<|endoftext|>', '<|startoftranscript|>', '<|notimestamps|>'
TRANSLATE, TRANSCRIBE = '<|translate|>', '<|transcribe|>'


class WhisperTokenizer(data.HuggingFaceTokenizer):
  """A `tokenizer.json` or, without one, single bytes and English as the only language.

  A text is always plain text, also where it spells a special token or a timestamp.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(bos_token=START, eos_token=END)

  @functools.cached_property
  def languages(self) -> dict[str, int]:
    """The id of each language, by its code."""
    return {self.pieces[i][2:-2]: i for i in range(self.special.bos + 1, self.TokenId(TRANSLATE))}

  @property
  def first_timestamp(self) -> int:
    """The id of the time 0. Each later id is one frame of the encoder later."""
    return self.TokenId(NO_TIMESTAMPS) + 1

  def Encode(self, texts: Sequence[str]) -> list[list[int]]:
    """Whisper writes a space before its first word too."""
    spaced = [f' {text}' if text else '' for text in texts]
    return [each.ids for each in self._plain.encode_batch(spaced)]

  def Decode(self, ids: Sequence[int]) -> str:
    return self.Spell(ids).strip()

  def Spell(self, ids: Sequence[int]) -> str:
    """`Decode`, with the spaces at both ends."""
    return self.backend.decode([int(i) for i in ids if i < self.special.eos])

  def TextBytes(self) -> list[bytes]:
    """The bytes of each id that stands for text."""
    # Byte-level BPE spells a byte that is not printable as one of the characters from U+0100 on.
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = sorted(set(range(0x100)) - set(printable))
    table = dict(enumerate(others, 0x100))
    return [x.translate(table).encode('latin-1') for x in self.pieces[: self.special.eos]]

  @functools.cached_property
  def _plain(self) -> 'tokenizers.Tokenizer':
    plain = errors.ImportExtra('tokenizers', 'pretrained').Tokenizer(self.backend.model)
    plain.pre_tokenizer = self.backend.pre_tokenizer
    return plain

  def _Learn(self, values: Iterable[str]) -> bytes:
    library = errors.ImportExtra('tokenizers', 'pretrained')
    alphabet = sorted(library.pre_tokenizers.ByteLevel.alphabet())
    made = library.Tokenizer(library.models.BPE({x: i for i, x in enumerate(alphabet)}, []))
    made.pre_tokenizer = library.pre_tokenizers.ByteLevel(add_prefix_space=False)
    made.decoder = library.decoders.ByteLevel()
    made.add_special_tokens([END, START, '<|en|>', TRANSLATE, TRANSCRIBE, NO_TIMESTAMPS])
    return made.to_str().encode()
