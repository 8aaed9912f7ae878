"""The characters that a wav2vec 2.0 writes."""

import functools
import json
from collections.abc import Iterable, Sequence
from typing import Self

import tensorflow as tf

from zoo.core import data, errors, hyperparams
from zoo.core.data.tokenizer import SpecialIds
from zoo.core.serving import example_script, graph_tokenizers, standalone_tokenizers


class CtcCharacters(data.Tokenizer):
  """A `vocab.json` of Transformers or, without one, the characters of the training transcripts.

  A recognizer's blank is its last class, so here the blank has no id, and the ids after it are one
  less than in the file. A letter that the file has only in the other case counts as that.
  """

  SUFFIX = '.json'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(vocab_size=31)
    p.Define('added_tokens', [], 'Further tokens, whose classes come after those of the file.')
    p.Define('blank_token', '<pad>', "The token that is CTC's blank.")
    p.Define(
      'unk_token',
      '<unk>',
      'The unknown token, which stands for any character that is not in the vocabulary.',
    )
    p.Define('space_token', '|', 'The token that stands for the space between words.')
    p.Define('lower_case', False, 'Writes lower case, whatever case the file has.')
    return p

  @functools.cached_property
  def classes(self) -> list[str]:
    """The tokens in the order that Transformers has them, the blank included."""
    p = self.params
    try:
      ids = json.loads(self.content)
      tokens = {i: token for token, i in ids.items()}
      classes = [*(tokens[i] for i in range(len(ids))), *p.added_tokens]
    except (AttributeError, KeyError, TypeError, ValueError):
      raise errors.BadValueError(
        f'{self.description} must be a JSON object that numbers its tokens from 0.'
      ) from None
    for token in (p.blank_token, p.unk_token):
      if token not in classes:
        raise errors.BadValueError(f'{self.description} has no token {token!r}.')
    return classes

  @functools.cached_property
  def pieces(self) -> list[str]:
    return [token for token in self.classes if token != self.params.blank_token]

  @functools.cached_property
  def special(self) -> SpecialIds:
    """CTC reads neither BOS nor EOS, so the id of the unknown token serves for all."""
    return SpecialIds(*[self.pieces.index(self.params.unk_token)] * 4)

  def Encode(self, texts: Sequence[str]) -> list[list[int]]:
    return [[self._ids.get(x, self.special.unk) for x in ' '.join(text.split())] for text in texts]

  def Decode(self, ids: Sequence[int]) -> str:
    return ''.join(self._spellings[i] for i in ids).strip()

  def InGraph(self) -> graph_tokenizers.GraphTokenizer:
    return _Speller(self._spellings)

  def _Standalone(self) -> example_script.Call:
    return standalone_tokenizers.Listed(
      self.params.name, self._spellings, self.special.unk, [], None
    )

  @functools.cached_property
  def _spellings(self) -> list[str]:
    p = self.params
    spelled = [' ' if token == p.space_token else token for token in self.pieces]
    return [each.lower() for each in spelled] if p.lower_case else spelled

  @functools.cached_property
  def _ids(self) -> dict[str, int]:
    ids = {spelling: i for i, spelling in enumerate(self._spellings)}
    return {spelling.swapcase(): i for spelling, i in ids.items()} | ids

  def _Learn(self, values: Iterable[str]) -> bytes:
    p = self.params
    seen = {x for text in values for x in text if not x.isspace()} - {p.space_token}
    tokens = [p.unk_token, p.space_token, *sorted(seen), p.blank_token]
    return json.dumps({token: i for i, token in enumerate(tokens)}).encode()


class _Speller(graph_tokenizers.GraphTokenizer):
  """`Decode` within a graph."""

  def __init__(self, spellings: Sequence[str]) -> None:
    super().__init__()
    self._spellings = tuple(spellings)

  def Decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
    spelled = tf.gather(tf.constant(list(self._spellings)), ids)
    return tf.strings.strip(tf.strings.reduce_join(spelled, axis=1))
