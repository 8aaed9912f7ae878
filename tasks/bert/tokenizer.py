"""BERT's tokenizers, and the special tokens that they put around a text or a pair."""

import functools
import io
import itertools
import json
import types
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

from zoo.core import data, errors, hyperparams
from zoo.core.config import tree
from zoo.core.data import lines

if TYPE_CHECKING:
  import tokenizers

_WORD_START = '▁'
_INSIDE = '##'


class Framed(NamedTuple):
  """One or two texts with their special tokens. `starts` has the position of each text."""

  ids: list[int]
  segment_ids: list[int]
  starts: list[int]


class BertTokenizer(data.HuggingFaceTokenizer):
  """A `tokenizer.json` whose post-processor says how texts are framed."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('mask_token', '[MASK]', 'The mask token, which stands for a token to predict.')
    p.Define(
      'replaced_parts',
      {},
      "Parts of the tokenizer's JSON, such as its normalizer, that its config overrules.",
    )
    p.Define(
      'fold_case',
      False,
      'Lower-cases text before any other normalization, and leaves accents alone.',
    )
    p.Define(
      'use_segments',
      True,
      'Gives the second text of a pair its own segment id. False gives both texts the segment 0.',
    )
    return p.Set(pad_token='[PAD]', bos_token='[CLS]', eos_token='[SEP]', unk_token='[UNK]')

  def Frame(self, *texts: Sequence[int]) -> Framed:
    """Puts special tokens around the ids of one or two texts, as in `[CLS] a [SEP] b [SEP]`."""
    framed = Framed([], [], [])
    for text, special_id, segment in self._frames[len(texts)]:
      if text is not None:
        framed.starts.append(len(framed.ids))
      ids = [special_id] if text is None else texts[text]
      framed.ids.extend(ids)
      framed.segment_ids.extend([segment if self.params.use_segments else 0] * len(ids))
    return framed

  def NumSpecialTokens(self, num_texts: int) -> int:
    """How many tokens `Frame` adds to that many texts."""
    return len(self._frames[num_texts]) - num_texts

  def _Load(self, library: types.ModuleType, content: bytes) -> 'tokenizers.Tokenizer':
    return self._Adjusted(library, super()._Load(library, content))

  def _Adjusted(
    self, library: types.ModuleType, backend: 'tokenizers.Tokenizer'
  ) -> 'tokenizers.Tokenizer':
    """Applies `replaced_parts` and `fold_case`."""
    p, steps = self.params, library.normalizers
    if p.replaced_parts:
      spec = json.loads(backend.to_str()) | dict(p.replaced_parts)
      backend = super()._Load(library, json.dumps(spec).encode())
    own = backend.normalizer
    if p.fold_case and isinstance(own, steps.BertNormalizer):  # This keeps its form in a graph.
      own.strip_accents = own.lowercase if own.strip_accents is None else own.strip_accents
      own.lowercase = True
    elif p.fold_case:
      backend.normalizer = steps.Sequence([steps.Lowercase(), *([] if own is None else [own])])
    return backend

  @functools.cached_property
  def _frames(self) -> dict[int, list[tuple[int | None, int, int]]]:
    """By number of texts, each place's (text, or None for a special token; id; segment)."""
    frames = {}
    for count in (1, 2):
      sample = self.backend.encode(*['a'] * count)
      places = zip(sample.sequence_ids, sample.ids, sample.type_ids, strict=True)
      frames[count] = [
        place
        for text, run in itertools.groupby(places, lambda place: place[0])
        for place in itertools.islice(run, None if text is None else 1)
      ]
    return frames


class WordPiece(BertTokenizer):
  """BERT's `vocab.txt`, with one piece on each line. It can be learned."""

  SUFFIX = '.txt'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('lowercase', True, 'Lower-cases the text.')
    p.Define(
      'strip_accents', None, 'Whether accents are removed; None to remove them if lowercase is set.'
    )
    p.Define('split_chinese', True, 'Makes each Chinese character a word.')
    return p

  @functools.cached_property
  def pieces(self) -> list[str]:
    return list(lines.FromStream(io.BytesIO(self.content), self.description))

  def _Load(self, library: types.ModuleType, content: bytes) -> 'tokenizers.Tokenizer':
    p = self.params
    ids = {piece: i for i, piece in enumerate(self.pieces)}
    for token in (p.unk_token, p.bos_token, p.eos_token):
      if token not in ids:
        raise errors.BadValueError(
          f"{self.description} has no line {token}, so it is not a vocabulary in BERT's format."
        )
    backend = self._Splitting(library, library.models.WordPiece(ids, unk_token=p.unk_token))
    backend.add_special_tokens([token for token in self._SpecialTokens() if token in ids])
    backend.post_processor = library.processors.BertProcessing(
      (p.eos_token, ids[p.eos_token]), (p.bos_token, ids[p.bos_token])
    )
    backend.decoder = library.decoders.WordPiece()
    return self._Adjusted(library, backend)

  def _Learn(self, values: Iterable[str]) -> bytes:
    # The library's WordPiece trainer breaks ties by chance. Its plain BPE trainer does not, so
    # that one learns from words whose starts are marked, and the marks are then turned around.
    p, library = self.params, errors.ImportExtra('tokenizers', 'pretrained')
    learner = self._Splitting(library, library.models.BPE())
    learner.pre_tokenizer = library.pre_tokenizers.Sequence(
      [learner.pre_tokenizer, library.pre_tokenizers.Metaspace(_WORD_START)]
    )
    learner.train_from_iterator(
      values, library.trainers.BpeTrainer(vocab_size=p.vocab_size, show_progress=False)
    )
    ranks = learner.get_vocab()
    learned = sorted(ranks.keys() - {_WORD_START}, key=ranks.__getitem__)
    letters = [form + each for each in learned if len(each) == 1 for form in ('', _INSIDE)]
    needed = [*self._SpecialTokens(), *letters]
    if len(needed) > p.vocab_size:
      raise errors.BadValueError(
        f"The text's characters alone need {len(needed):,} ids. Raise {tree.PathOf(p)}.vocab_size."
      )
    merged = [each[1:] if each[0] == _WORD_START else _INSIDE + each for each in learned]
    pieces = list(dict.fromkeys([*needed, *merged]))[: p.vocab_size]
    return ''.join(f'{piece}\n' for piece in pieces).encode()

  def _SpecialTokens(self) -> list[str]:
    p = self.params
    return [p.pad_token, p.unk_token, p.bos_token, p.eos_token, p.mask_token]

  def _Splitting(
    self, library: types.ModuleType, model: 'tokenizers.models.Model'
  ) -> 'tokenizers.Tokenizer':
    """A tokenizer that cleans text and splits it into words as BERT does."""
    p, backend = self.params, library.Tokenizer(model)
    backend.normalizer = library.normalizers.BertNormalizer(
      lowercase=p.lowercase, strip_accents=p.strip_accents, handle_chinese_chars=p.split_chinese
    )
    backend.pre_tokenizer = library.pre_tokenizers.BertPreTokenizer()
    return backend
