"""The tokenizers of BART and of Marian, which give the ids that Transformers gives."""

import functools
import json
import re
import types
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NoReturn, Self

from zoo.core import data, errors, hyperparams
from zoo.core.data.tokenizer import SpecialIds
from zoo.core.serving import example_script, standalone_tokenizers

if TYPE_CHECKING:
  import tokenizers

BOS, EOS, PAD, UNK, MASK = '<s>', '</s>', '<pad>', '<unk>', '<mask>'
_SPECIAL = re.compile(f'({EOS}|{PAD}|{UNK})')
_LANGUAGE_TAG = re.compile(r'>>.*?<<', re.DOTALL)
_SPACED = (' .', ' ?', ' !', ' ,', " ' ", " n't", " 'm", " 's", " 've", " 're")


class BartTokenizer(data.HuggingFaceTokenizer):
  """BART's byte-level BPE, from a `tokenizer.json`.

  An added token whose id is `vocab_size` or more is read as plain text, since the model has no row
  for it. That is so of `<mask>` in bart-large-cnn.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(pad_token=PAD, bos_token=EOS, eos_token=EOS, unk_token=UNK)
    p.Define('add_prefix_space', False, 'Puts a space before a text that starts with none.')
    return p.Set(vocab_size=50265)

  def _Load(self, library: types.ModuleType, content: bytes) -> 'tokenizers.Tokenizer':
    p, spec = self.params, json.loads(super()._Load(library, content).to_str())
    steps = [
      (spec[name] or {}).get('type') for name in ('normalizer', 'pre_tokenizer', 'model', 'decoder')
    ]
    if steps != [None, 'ByteLevel', 'BPE', 'ByteLevel']:
      raise errors.NotSupportedError(
        f"{self.description} is not BART's kind of tokenizer, a byte-level BPE with no normalizer."
      )
    spec['pre_tokenizer']['add_prefix_space'] = p.add_prefix_space
    for token in [each for each in spec['added_tokens'] if each['id'] >= p.vocab_size]:
      spec['added_tokens'].remove(token)
      spec['model']['vocab'].pop(token['content'], None)
    return super()._Load(library, json.dumps(spec).encode())


class TokenIds(data.Asset):
  """A `vocab.json`, which gives the id of each token."""

  SUFFIX = '.json'

  @functools.cached_property
  def ids(self) -> dict[str, int]:
    try:
      ids = json.loads(self.content)
    except ValueError as error:
      raise errors.BadValueError(f'{self.description} is not valid JSON: {error}.') from None
    if not isinstance(ids, dict) or not all(type(i) is int and i >= 0 for i in ids.values()):
      raise errors.BadValueError(f'{self.description} does not map tokens to ids.')
    return ids

  def Id(self, token: str) -> int:
    if token not in self.ids:
      raise errors.BadValueError(f'{self.description} has no token {token!r}.')
    return self.ids[token]


class MarianTokenizer(data.SentencePiece):
  """One side of a Marian model: SentencePiece splits the text, and a `vocab.json` gives the ids.

  A language tag such as `>>fra<<` at the very start of a text is one token.
  """

  SUFFIX = '.spm'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'vocabulary',
      TokenIds.Params(),
      'The params of the asset that gives the id of each token: a vocab.json.',
    )
    p.Define('bos_token', PAD, "The BOS token, which starts the decoder's input.")
    p.Define('clean_up_spaces', False, 'Drops the spaces before punctuation and English clitics.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    ids = p.vocabulary.Copy().Set(name=f'{p.name}_vocabulary', assets_dir=p.assets_dir)
    self.vocabulary: TokenIds = ids.Instantiate()

  @property
  def is_ready(self) -> bool:
    return super().is_ready and self.vocabulary.is_ready

  @functools.cached_property
  def pieces(self) -> list[str]:
    by_id = {i: token for token, i in self.vocabulary.ids.items()}
    return [by_id.get(i, f'<unused_{i}>') for i in range(max(by_id, default=0) + 1)]

  @functools.cached_property
  def special(self) -> SpecialIds:
    return SpecialIds(*map(self.vocabulary.Id, (PAD, self.params.bos_token, EOS, UNK)))

  def Prepare(
    self, training: data.TrainingData, pick: Callable[[data.Record], Iterable[str]]
  ) -> None:
    self.vocabulary.Prepare(training, pick)
    super().Prepare(training, pick)

  def Encode(self, texts: Sequence[str]) -> list[list[int]]:
    ids, unknown = self.vocabulary.ids, self.special.unk
    return [[ids.get(token, unknown) for token in self._Tokens(text)] for text in texts]

  def Decode(self, ids: Sequence[int]) -> str:
    tokens = [self.pieces[i] for i in ids if i < len(self.pieces)]
    kept = [token for token in tokens if token not in (EOS, PAD, UNK)]
    # SentencePiece passes on a piece of the other side as it is, with its sign for a space.
    text = self.processor.DecodePieces(kept).replace('▁', ' ').strip() if kept else ''
    if self.params.clean_up_spaces:
      for spaced in _SPACED:
        text = text.replace(spaced, spaced.strip())
    return text

  def InGraph(self) -> NoReturn:
    from zoo.core.serving import graph_text  # It needs TensorFlow.

    raise graph_text.NoGraphFormError('a MarianTokenizer has no exact form in a graph')

  def _Standalone(self) -> example_script.Call:
    return example_script.Call(
      'zoo.tasks.bart.standalone.MarianTokenizer',
      standalone_tokenizers.Plain(self),
      example_script.JsonFile(f'{self.vocabulary.params.name}.json', self.vocabulary.ids),
      self.params.clean_up_spaces,
    )

  def _Tokens(self, text: str) -> list[str]:
    tokens = []
    for part in _SPECIAL.split(text):
      if part in (EOS, PAD, UNK):
        tokens.append(part)
        continue
      if tag := _LANGUAGE_TAG.match(part):
        if tag[0] not in self.vocabulary.ids:
          data.Note("Language tags that are not in the model's vocab.json", tag[0], warn=True)
        tokens.append(tag[0])
        part = part[tag.end() :]
      tokens += self.processor.EncodeAsPieces(part)
    return tokens
