"""Word and character error rates, and the aligned errors behind them."""

import collections
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from zoo.core import errors, hyperparams, metrics
from zoo.core.codec_task import Prediction
from zoo.core.config import checks
from zoo.core.system import spreadsheet

NORMALIZATIONS = {
  'basic': 'NFKC and lower case, with a space for any punctuation but an apostrophe within a word',
  'none': 'none: case and punctuation count',
}
_LOOSE_APOSTROPHE = re.compile(r"(?<!\S)'+|'+(?!\S)")
_GAP = '***'


def Normalize(text: str, normalization: str) -> str:
  """A text as it is scored, by one of `NORMALIZATIONS`. Its words are one space apart."""
  if normalization == 'basic':
    lower = unicodedata.normalize('NFKC', text).lower().replace('’', "'")
    spaced = (' ' if x != "'" and unicodedata.category(x)[0] == 'P' else x for x in lower)
    text = _LOOSE_APOSTROPHE.sub('', ''.join(spaced))
  return ' '.join(text.split())


class Pair(NamedTuple):
  """A token of the reference and the one that was heard for it. A missing one is None."""

  reference: str | None
  hypothesis: str | None

  @property
  def kind(self) -> str:
    """`insertion`, `deletion` or `substitution`; empty if the two agree."""
    if self.reference is None:
      return 'insertion'
    if self.hypothesis is None:
      return 'deletion'
    return '' if self.reference == self.hypothesis else 'substitution'


def Align(reference: Sequence[str], hypothesis: Sequence[str]) -> list[Pair]:
  """Pairs the tokens of two texts with the fewest errors."""
  levenshtein = errors.ImportExtra('rapidfuzz.distance.Levenshtein', 'speech')
  pairs = []
  for _, start, end, heard_start, heard_end in levenshtein.opcodes(reference, hypothesis):
    wanted, heard = reference[start:end], hypothesis[heard_start:heard_end]
    pairs += [
      Pair(wanted[i] if wanted else None, heard[i] if heard else None)
      for i in range(max(len(wanted), len(heard)))
    ]
  return pairs


class _ErrorRate(metrics.BaseMetric):
  """All the errors of a data set over all the tokens of its references. It can exceed 1."""

  def __init__(self, normalization: str) -> None:
    self._normalization = normalization
    self._errors = self._tokens = 0

  def _Count(self, pairs: Sequence[Pair]) -> None:
    self._errors += sum(bool(pair.kind) for pair in pairs)
    self._tokens += sum(pair.reference is not None for pair in pairs)

  @property
  def value(self) -> float:
    return self._errors / max(self._tokens, 1)


class CharacterErrorRate(_ErrorRate):
  """Errors over characters, among which are the spaces between words."""

  def Update(self, reference: str, hypothesis: str) -> None:
    self._Count(Align(*(Normalize(x, self._normalization) for x in (reference, hypothesis))))


class WordErrorRate(_ErrorRate):
  """Errors over words. It also writes `alignments-<step>.csv` and `word_errors-<step>.csv`."""

  def __init__(self, normalization: str) -> None:
    super().__init__(normalization)
    self._wrong: dict[int, list[Pair]] = {}

  def Align(self, reference: str, hypothesis: str) -> list[Pair]:
    """Pairs the normalized words of two texts."""
    return Align(*(Normalize(x, self._normalization).split() for x in (reference, hypothesis)))

  def Update(self, example_id: int, pairs: list[Pair]) -> None:
    """Counts the aligned words of one recording."""
    self._Count(pairs)
    if any(pair.kind for pair in pairs):
      self._wrong[example_id] = pairs

  @property
  def note(self) -> str:
    return f'Error rates are fractions. Normalization: {NORMALIZATIONS[self._normalization]}.'

  def _AsTables(self, place: Callable[[int], str]) -> dict[str, list[list[spreadsheet.Cell]]]:
    aligned: list[list[spreadsheet.Cell]] = [
      ['place', 'words', 'substitutions', 'deletions', 'insertions', 'alignment']
    ]
    commonest = collections.Counter[Pair]()
    for example_id, pairs in sorted(self._wrong.items()):
      kinds = collections.Counter(pair.kind for pair in pairs)
      counts = [kinds[kind] for kind in ('substitution', 'deletion', 'insertion')]
      shown = ' '.join(map(_Shown, pairs))
      aligned.append([place(example_id), len(pairs) - kinds['insertion'], *counts, shown])
      commonest.update(pair for pair in pairs if pair.kind)
    counted: list[list[spreadsheet.Cell]] = [['kind', 'reference', 'prediction', 'count']]
    counted += [[pair.kind, *pair, count] for pair, count in commonest.most_common()]
    return {'alignments': aligned, 'word_errors': counted}


def _Shown(pair: Pair) -> str:
  if pair.kind:
    return f'[{pair.reference or _GAP} → {pair.hypothesis or _GAP}]'
  return str(pair.reference)


def DefineNormalization(decode: hyperparams.Params) -> None:
  """Defines the param of a task's `decode` that `Metrics` takes."""
  decode.Define(
    'normalization',
    'basic',
    'How references and hypotheses are normalized for wer and cer: basic ignores case and '
    'punctuation, and none does not.',
    validator=checks.OneOf(tuple(NORMALIZATIONS)),
  )


def Metrics(normalization: str) -> dict[str, metrics.BaseMetric]:
  """What a recognizer adds to `CreateDecoderMetrics`."""
  return {
    'wer': WordErrorRate(normalization),
    'cer': CharacterErrorRate(normalization),
    'samples': metrics.Samples(),
    'predictions': metrics.Predictions('word_error'),
  }


def UpdateBatch(
  measured: Mapping[str, metrics.BaseMetric],
  decode_out: Mapping[str, np.ndarray],
  best: Sequence[Prediction],
) -> list[tuple[int, str]]:
  """Does a recognizer's `PostProcessDecodeOut`, given the best transcript of each row."""
  measured['num_samples_in_batch'].Update(len(best))
  columns = [decode_out[key].tolist() for key in ('example_id', 'reference', 'file_name')]
  numbered = []
  for each, example_id, reference, file_name in zip(best, *columns, strict=True):
    Update(measured, example_id, reference.decode(), each.text, each.score, file_name.decode())
    numbered.append((example_id + 1, each.text))
  return numbered


def Update(
  measured: Mapping[str, metrics.BaseMetric],
  example_id: int,
  reference: str,
  hypothesis: str,
  score: float | None = None,
  file_name: str = '',
) -> None:
  """Adds one recording's transcript, with the model's own `score` of it, to those of `Metrics`."""
  number, wer = int(example_id), measured['wer']
  assert isinstance(wer, WordErrorRate)
  pairs = wer.Align(reference, hypothesis)
  wer.Update(number, pairs)
  measured['cer'].Update(reference, hypothesis)
  measured['samples'].Update(
    number + 1, file_name or f'recording {number + 1}', hypothesis, reference
  )
  words = max(sum(pair.reference is not None for pair in pairs), 1)
  rate = sum(bool(pair.kind) for pair in pairs) / words
  measured['predictions'].Update(number, file_name, reference, hypothesis, score, rate, words)
