"""T5's tokenizer: SentencePiece, and the sentinels that stand for spans of text."""

import functools
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Self

from zoo.core import data, errors, hyperparams
from zoo.core.config import checks
from zoo.core.data.tokenizer import SpecialIds
from zoo.core.serving import example_script, standalone_tokenizers

if TYPE_CHECKING:
  from zoo.tasks.t5.graph_tokenizer import WithSentinels

PAD_ID, EOS_ID = 0, 1
_SENTINEL = re.compile(r'▁?<extra_id_(\d+)>')
_MARK = re.compile(r'(<extra_id_\d+>)')


def Sentinels(tokenizer: data.Tokenizer) -> list[int]:
  """The ids of `<extra_id_0>`, `<extra_id_1>` and so on, in any kind of tokenizer."""
  matches = map(_SENTINEL.fullmatch, tokenizer.pieces)
  return [i for _, i in sorted((int(match[1]), i) for i, match in enumerate(matches) if match)]


class T5Tokenizer(data.SentencePiece):
  """T5's SentencePiece tokenizer, with its sentinel tokens.

  Id 0 pads and starts the decoder, and id 1 ends a text. The sentinels count down from the top.
  They are added unless the model has its own, as mT5's does, or `vocab_size` leaves no room.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(model_type='unigram')
    p.Define(
      'num_sentinels',
      100,
      'The number of sentinel tokens, such as <extra_id_0>, that are added to the vocabulary.',
      validator=checks.NON_NEGATIVE_INT,
    )
    return p

  @property
  def content(self) -> bytes:
    if self.params.path and not self.is_ready:
      raise errors.NotFoundError(
        f"There is no {self.params.path}. Put the model's SentencePiece file there, or set "
        'task.codec.tokenizer.path.'
      )
    return super().content

  @functools.cached_property
  def pieces(self) -> list[str]:
    p, own = self.params, self.processor.IdToPiece(list(range(self.processor.GetPieceSize())))
    if _SENTINEL.fullmatch(own[-1]) or len(own) + p.num_sentinels > p.vocab_size:
      return own
    return own + [f'<extra_id_{i}>' for i in reversed(range(p.num_sentinels))]

  @functools.cached_property
  def special(self) -> SpecialIds:
    return super().special._replace(pad=PAD_ID, bos=PAD_ID)

  def Encode(self, texts: Sequence[str]) -> list[list[int]]:
    encoded = super().Encode(texts)
    for i, text in enumerate(texts):
      if self._marks and _MARK.search(text):
        parts = (
          [self._marks[part]] if part in self._marks else self.processor.Encode(part)
          for part in _MARK.split(text)
        )
        encoded[i] = list(itertools.chain.from_iterable(parts))
    return encoded

  def Decode(self, ids: Sequence[int]) -> str:
    """Spells out sentinels and, as Transformers does, leaves out unknown tokens."""
    return _Spelled(self, ids, self._mark_of, super().Decode)

  def InGraph(self) -> 'WithSentinels':
    from zoo.tasks.t5.graph_tokenizer import WithSentinels  # It needs TensorFlow.

    return WithSentinels(self, self._marks)

  def _Standalone(self) -> example_script.Call:
    return _Standalone(self, file_has_sentinels=False)

  @functools.cached_property
  def _mark_of(self) -> dict[int, str]:
    return _Spellings(self)

  @functools.cached_property
  def _marks(self) -> dict[str, int]:
    return {mark: i for i, mark in self._mark_of.items()}

  def _IdsToLearn(self) -> dict[str, int]:
    size = self.params.vocab_size - self.params.num_sentinels
    return {'vocab_size': size, 'pad_id': PAD_ID, 'eos_id': EOS_ID, 'unk_id': 2, 'bos_id': -1}


class T5JsonTokenizer(data.HuggingFaceTokenizer):
  """T5's `tokenizer.json`. It decodes as `T5Tokenizer` does, so outputs keep their sentinels."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(pad_token='<pad>', eos_token='</s>', unk_token='<unk>')

  def Decode(self, ids: Sequence[int]) -> str:
    return _Spelled(self, ids, self._sentinels, super().Decode)

  def _Standalone(self) -> example_script.Call:
    return _Standalone(self, file_has_sentinels=True)

  @functools.cached_property
  def _sentinels(self) -> dict[int, str]:
    return _Spellings(self)


def _Standalone(tokenizer: data.Tokenizer, file_has_sentinels: bool) -> example_script.Call:
  ids = {spelling: i for i, spelling in _Spellings(tokenizer).items()}
  return example_script.Call(
    'zoo.tasks.t5.standalone.SentinelTokenizer',
    standalone_tokenizers.Plain(tokenizer),
    example_script.JsonFile('sentinels.json', ids),
    tokenizer.special.unk,
    file_has_sentinels,
  )


def _Spellings(tokenizer: data.Tokenizer) -> dict[int, str]:
  return {i: tokenizer.pieces[i].removeprefix('▁') for i in Sentinels(tokenizer)}


def _Spelled(
  tokenizer: data.Tokenizer,
  ids: Sequence[int],
  sentinels: Mapping[int, str],
  decode: Callable[[Sequence[int]], str],
) -> str:
  """The sentinels, and between them what `decode` makes of the known ids."""
  kept = [int(i) for i in ids if i < len(tokenizer.pieces) and i != tokenizer.special.unk]
  parts: list[str] = []
  for are_sentinels, run in itertools.groupby(kept, sentinels.__contains__):
    members = list(run)
    parts += [sentinels[i] for i in members] if are_sentinels else [decode(members)]
  return ' '.join(filter(None, parts))
