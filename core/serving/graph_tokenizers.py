"""Tokenizers as graphs. Each maps [B] strings to [B, (T)] int32 ids, and most map them back."""

import json
from typing import Protocol, runtime_checkable

import tensorflow as tf

from zoo.core import data
from zoo.core.serving import graph_text

_BERT_PIPELINE = {
  'normalizer': 'BertNormalizer',
  'pre_tokenizer': 'BertPreTokenizer',
  'model': 'WordPiece',
}
_MOST_BYTES_A_CHARACTER = 4


class GraphTokenizer(tf.Module):
  """A tokenizer within a graph."""

  def Encode(self, text: tf.Tensor) -> tf.RaggedTensor:
    raise NotImplementedError

  def Decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
    raise NotImplementedError


@runtime_checkable
class _HasGraphForm(Protocol):
  def InGraph(self) -> GraphTokenizer: ...


def Of(tokenizer: data.Tokenizer, decodes: bool = True) -> GraphTokenizer:
  """The graph form of a tokenizer. A class may supply its own as the method `InGraph`."""
  if isinstance(tokenizer, _HasGraphForm):
    return tokenizer.InGraph()
  if isinstance(tokenizer, data.SentencePiece):
    return SentencePiece(tokenizer)
  if isinstance(tokenizer, data.Characters | data.VocabularyFile):
    return TokenList(tokenizer)
  if isinstance(tokenizer, data.HuggingFaceTokenizer) and not decodes:
    return WordPiece(tokenizer)
  raise graph_text.NoGraphFormError(f'this {type(tokenizer).__name__} has no exact form in a graph')


class SentencePiece(GraphTokenizer):
  """The same library, as an op."""

  def __init__(self, tokenizer: data.SentencePiece) -> None:
    super().__init__()
    self._model = graph_text.TensorFlowText().SentencepieceTokenizer(tokenizer.content)
    self._size = tokenizer.processor.GetPieceSize()

  def Encode(self, text: tf.Tensor) -> tf.RaggedTensor:
    return self._model.tokenize(text)

  def Decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
    return self._model.detokenize(tf.ragged.boolean_mask(ids, ids < self._size))


class TokenList(GraphTokenizer):
  """Characters, or words that are already split. It needs only TensorFlow's own ops."""

  def __init__(self, tokenizer: data.Characters | data.VocabularyFile) -> None:
    super().__init__()
    special, self._pieces = tokenizer.special, tuple(tokenizer.pieces)
    ids = {piece: i for i, piece in enumerate(self._pieces) if i not in special}
    self._ids = graph_text.Table(ids, special.unk)
    self._silent = tuple(sorted(set(special) - {special.unk}))
    self._joiner = None if isinstance(tokenizer, data.Characters) else tokenizer.params.joiner

  def Encode(self, text: tf.Tensor) -> tf.RaggedTensor:
    if self._joiner is None:
      tokens = tf.strings.unicode_split(text, 'UTF-8')
    else:
      tokens = tf.strings.split(graph_text.OneLine(text))
    return tokens.with_values(self._ids.lookup(tokens.values))

  def Decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
    ids = graph_text.Without(tf.ragged.boolean_mask(ids, ids < len(self._pieces)), self._silent)
    tokens = tf.gather(tf.constant(list(self._pieces)), ids)
    text = tf.strings.reduce_join(tokens, axis=1, separator='' if self._joiner is None else ' ')
    if not self._joiner:
      return text
    return tf.strings.regex_replace(text, f'{graph_text.AnyOf([self._joiner])}( |$)', '')


class WordPiece(GraphTokenizer):
  """BERT's tokenizer, for encoding.

  TensorFlow Text cleans and splits text a little differently from the `tokenizers` library. That
  works one character at a time, so here it is asked what it makes of every character there is.
  """

  def __init__(self, tokenizer: data.HuggingFaceTokenizer) -> None:
    super().__init__()
    if tokenizer.params.split_special_tokens:
      raise graph_text.NoGraphFormError('a graph cannot follow split_special_tokens')
    backend = tokenizer.backend
    spec, added = json.loads(backend.to_str()), backend.get_added_tokens_decoder()
    if any((spec[part] or {}).get('type') != kind for part, kind in _BERT_PIPELINE.items()) or any(
      token.normalized or token.single_word for token in added.values()
    ):
      raise graph_text.NoGraphFormError(
        f'this {spec["model"]["type"]} tokenizer has no exact form in a graph'
      )
    model = backend.model
    self._marks = graph_text.Marks({token.content: i for i, token in added.items()})
    self._changes = graph_text.Table(_Changes(tokenizer), '\0')
    self._longest, self._unknown = model.max_input_chars_per_word, model.unk_token
    ids = backend.get_vocab(with_added_tokens=False)
    self._ids = tuple(ids.values())
    self._model = graph_text.TensorFlowText().FastWordpieceTokenizer(
      list(ids),
      suffix_indicator=model.continuing_subword_prefix,
      max_bytes_per_word=self._longest * _MOST_BYTES_A_CHARACTER,
      token_out_type=tf.int32,
      unknown_token=self._unknown,
      no_pretokenization=True,
    )

  def Encode(self, text: tf.Tensor) -> tf.RaggedTensor:
    return self._marks.Encode(text, self._EncodePlain)

  def _EncodePlain(self, text: tf.Tensor) -> tf.RaggedTensor:
    characters = tf.strings.unicode_split(text, 'UTF-8')
    changed = self._changes.lookup(characters.values)
    changed = characters.with_values(tf.where(changed == '\0', characters.values, changed))
    words = tf.strings.split(tf.strings.reduce_join(changed, axis=1))
    fits = tf.strings.length(words.values, 'UTF8_CHAR') <= self._longest
    pieces = self._model.tokenize(tf.where(fits, words.values, self._unknown))
    ids = tf.gather(tf.constant(list(self._ids)), pieces)
    return words.with_values(ids).merge_dims(1, 2)


def _Changes(tokenizer: data.HuggingFaceTokenizer) -> dict[str, str]:
  """What each character that changes becomes, with spaces wherever it breaks a word."""
  backend = tokenizer.backend
  normalize, split = backend.normalizer.normalize_str, backend.pre_tokenizer.pre_tokenize_str
  changes = {}
  for character in graph_text.EveryCharacter():
    between_letters = split(f'a{normalize(character)}a')
    result = ' '.join(word for word, _ in between_letters)[1:-1]
    if result != character:
      changes[character] = result
  return changes
