"""Which part of `standalone/` does a tokenizer's work in the example of a LiteRT export."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from zoo.core import data, errors
from zoo.core.serving.example_script import Call, File, JsonFile

_PARTS = 'zoo.core.serving.standalone'


@runtime_checkable
class _HasStandaloneForm(Protocol):
  def _Standalone(self) -> Call: ...


def Of(tokenizer: data.Tokenizer) -> Call:
  """The tokenizer in the example. A class may supply its own as the method `_Standalone`."""
  if isinstance(tokenizer, _HasStandaloneForm):
    return tokenizer._Standalone()
  return Plain(tokenizer)


def Plain(tokenizer: data.Tokenizer) -> Call:
  """What the tokenizer's file alone does, in the example."""
  p = tokenizer.params
  if isinstance(tokenizer, data.SentencePiece):
    file = File(p.name + tokenizer.SUFFIX, tokenizer.content)
    return Call(f'{_PARTS}.sentencepiece_tokenizer.SentencePieceTokenizer', file)
  if isinstance(tokenizer, data.HuggingFaceTokenizer):
    if p.split_special_tokens:
      raise errors.NotSupportedError('The example of an export cannot follow split_special_tokens.')
    file = File(f'{p.name}.json', tokenizer.backend.to_str().encode())
    return Call(f'{_PARTS}.json_tokenizer.JsonTokenizer', file)
  if isinstance(tokenizer, data.Characters | data.VocabularyFile):
    special = tokenizer.special
    joiner = None if isinstance(tokenizer, data.Characters) else p.joiner
    silent = sorted(set(special) - {special.unk})
    return Listed(p.name, tokenizer.pieces, special.unk, silent, joiner)
  raise errors.NotSupportedError(
    f'A {type(tokenizer).__name__} cannot run outside this package, so a LiteRT export would have '
    'no way to read its input.'
  )


def Listed(
  name: str, tokens: Sequence[str], unknown: int, silent: list[int], joiner: str | None
) -> Call:
  file = JsonFile(f'{name}.json', tokens)
  return Call(f'{_PARTS}.list_tokenizer.ListTokenizer', file, unknown, silent, joiner)
