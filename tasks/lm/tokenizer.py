"""The subword tokenizers of language models."""

import types
from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

from zoo.core import data, errors, hyperparams
from zoo.core.config import checks

if TYPE_CHECKING:
  import tokenizers

_BYTES = 256


class ByteLevelBpe(data.HuggingFaceTokenizer):
  """GPT-2's scheme, learned from the training data. Line ends and runs of spaces survive it."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Delete('vocab_size').Set(eos_token='<|endoftext|>')
    p.Define(
      'vocab_size',
      8000,
      'The size of the vocabulary to learn, at most. A given file has its own size.',
      validator=checks.That(lambda n: n > _BYTES, f'more than the {_BYTES} bytes'),
    )
    return p

  def _Learn(self, values: Iterable[str]) -> bytes:
    p, library = self.params, errors.ImportExtra('tokenizers', 'pretrained')
    learned = library.Tokenizer(library.models.BPE())
    learned.pre_tokenizer = library.pre_tokenizers.ByteLevel(add_prefix_space=False)
    learned.decoder = library.decoders.ByteLevel()
    marks = filter(None, [p.eos_token, p.bos_token, p.pad_token, p.unk_token])
    trainer = library.trainers.BpeTrainer(
      vocab_size=p.vocab_size,
      min_frequency=2,
      special_tokens=list(dict.fromkeys(marks)),
      initial_alphabet=library.pre_tokenizers.ByteLevel.alphabet(),
      show_progress=False,
    )
    learned.train_from_iterator(values, trainer)
    return learned.to_str().encode()


class PrefixSpaceTokenizer(data.HuggingFaceTokenizer):
  """GPT-2's or Llama's `tokenizer.json`, with another rule for the space before a text."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'prefix_space',
      'first',
      "Where a space is put: 'first' before a text, 'always' after special tokens too, or 'never'.",
      validator=checks.OneOf(('first', 'always', 'never')),
    )
    return p

  def _Load(self, library: types.ModuleType, content: bytes) -> 'tokenizers.Tokenizer':
    backend, where = super()._Load(library, content), self.params.prefix_space
    if isinstance(backend.pre_tokenizer, library.pre_tokenizers.ByteLevel):
      backend.pre_tokenizer = library.pre_tokenizers.ByteLevel(add_prefix_space=where != 'never')
    else:
      backend.normalizer = library.normalizers.Sequence([])
      backend.pre_tokenizer = library.pre_tokenizers.Metaspace(prepend_scheme=where, split=False)
    return backend
