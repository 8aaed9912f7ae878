"""The usual scores of classifiers, taggers and question answering, as fractions.

Each maps all the references and all the hypotheses to one number, and gives 0 where that number
would be undefined.
"""

import collections
import re
import string
from collections.abc import Callable, Collection, Sequence

import numpy as np
import numpy.typing as npt

_Tags = Sequence[str]
_NO_PUNCTUATION = str.maketrans('', '', string.punctuation)
_ARTICLES = re.compile(r'\b(a|an|the)\b')
_TAG = re.compile(r'([BIMESLU])[-_](.+)')
_PREFIXES = frozenset('BIMESLU')


def Accuracy(references: Sequence[int | _Tags], hypotheses: Sequence[int | _Tags]) -> float:
  return float(np.mean([a == b for a, b in zip(references, hypotheses, strict=True)]))


def F1(references: Sequence[int], hypotheses: Sequence[int], num_classes: int) -> float:
  """That of class 1 if there are two classes; else the mean over the classes that occur."""
  wanted, given, right = _Counts(references, hypotheses, num_classes)
  each = 2 * right / np.maximum(wanted + given, 1)
  return float(each[1] if num_classes == 2 else each[wanted + given > 0].mean())


def Matthews(references: Sequence[int], hypotheses: Sequence[int], num_classes: int) -> float:
  """The correlation of the one-hot references with the one-hot hypotheses."""
  wanted, given, right = _Counts(references, hypotheses, num_classes)
  n = len(references)
  spread = np.sqrt((n * n - wanted @ wanted) * (n * n - given @ given))
  return _Ratio(n * right.sum() - wanted @ given, spread)


def _Counts(references: Sequence[int], hypotheses: Sequence[int], size: int) -> list[np.ndarray]:
  """For each class, how often it is wanted, given, and both."""
  wanted, given = np.asarray(references), np.asarray(hypotheses)
  return [
    np.bincount(ids, minlength=size).astype(float)
    for ids in (wanted, given, wanted[wanted == given])
  ]


def MicroPrecision(references: Sequence[_Tags], hypotheses: Sequence[_Tags]) -> float:
  """The share of all given labels that are right. Each item lists the labels of a text."""
  right = sum(len({*a} & {*b}) for a, b in zip(references, hypotheses, strict=True))
  return _Ratio(right, sum(map(len, hypotheses)))


def MicroRecall(references: Sequence[_Tags], hypotheses: Sequence[_Tags]) -> float:
  return MicroPrecision(hypotheses, references)


def MicroF1(references: Sequence[_Tags], hypotheses: Sequence[_Tags]) -> float:
  return _HarmonicMean(MicroPrecision(references, hypotheses), MicroRecall(references, hypotheses))


def Pearson(references: npt.ArrayLike, hypotheses: npt.ArrayLike) -> float:
  a, b = (np.asarray(x, float) - np.asarray(x).mean() for x in (references, hypotheses))
  return _Ratio(a @ b, np.sqrt((a @ a) * (b @ b)))


def Spearman(references: Sequence[float], hypotheses: Sequence[float]) -> float:
  return Pearson(_Ranks(references), _Ranks(hypotheses))


def _Ranks(values: Sequence[float]) -> np.ndarray:
  """Equal values share the mean of their ranks."""
  _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
  return (np.cumsum(counts) - (counts - 1) / 2)[which]


def Entities(tags: Sequence[str]) -> list[tuple[str, int, int]]:
  """The (type, start, stop) of each entity, in IOB1, IOB2, BIOES, BILOU or BMES.

  As in the CoNLL evaluation, an `I-` tag that continues nothing starts an entity. A tag with no
  prefix, such as a part of speech, is an entity of one word.
  """
  found: list[tuple[str, int, int]] = []
  open_type = None
  for i, tag in enumerate(tags):
    match = _TAG.fullmatch(tag)
    prefix, kind = match.groups() if match else (tag, '-') if tag in ('B', 'I') else ('S', tag)
    if prefix in 'IMEL' and kind == open_type:
      found[-1] = (kind, found[-1][1], i + 1)
    elif tag != 'O':
      found.append((kind, i, i + 1))
    open_type = kind if prefix in 'BIM' else None
  return found


def Typed(tags: _Tags, tag_set: Collection[str]) -> _Tags:
  """Gives one type to spans that have none, as in word segmentation."""
  if 'B' in tag_set and {*tag_set} - {'O'} <= _PREFIXES:
    return [tag if tag == 'O' else f'{tag}-span' for tag in tags]
  return tags


def EntityPrecision(references: Sequence[_Tags], hypotheses: Sequence[_Tags]) -> float:
  """The share of given entities whose type and extent are right. Each item is a list of tags."""
  sides = [references, hypotheses]
  seen = {tag for side in sides for tags in side for tag in tags}
  wanted, given = (
    {(i, entity) for i, tags in enumerate(side) for entity in Entities(Typed(tags, seen))}
    for side in sides
  )
  return _Ratio(len(wanted & given), len(given))


def EntityRecall(references: Sequence[_Tags], hypotheses: Sequence[_Tags]) -> float:
  return EntityPrecision(hypotheses, references)


def EntityF1(references: Sequence[_Tags], hypotheses: Sequence[_Tags]) -> float:
  return _HarmonicMean(
    EntityPrecision(references, hypotheses), EntityRecall(references, hypotheses)
  )


def AnswerMatch(references: Sequence[Sequence[str]], hypotheses: Sequence[str]) -> float:
  """SQuAD's exact match. Each reference lists the right answers, and is empty if there is none."""
  return _BestAnswers(lambda wanted, given: wanted == given, references, hypotheses)


def AnswerF1(references: Sequence[Sequence[str]], hypotheses: Sequence[str]) -> float:
  """SQuAD's F1 over words."""

  def Overlap(wanted: list[str], given: list[str]) -> float:
    shared = (collections.Counter(wanted) & collections.Counter(given)).total()
    return 1.0 if wanted == given else _Ratio(2 * shared, len(wanted) + len(given))

  return _BestAnswers(Overlap, references, hypotheses)


def _BestAnswers(
  score: Callable[[list[str], list[str]], float],
  references: Sequence[Sequence[str]],
  hypotheses: Sequence[str],
) -> float:
  best = [
    max(score(_Words(answer), _Words(given)) for answer in answers or [''])
    for answers, given in zip(references, hypotheses, strict=True)
  ]
  return float(np.mean(best))


def _Words(answer: str) -> list[str]:
  return _ARTICLES.sub(' ', answer.lower().translate(_NO_PUNCTUATION)).split()


def _HarmonicMean(a: float, b: float) -> float:
  return _Ratio(2 * a * b, a + b)


def _Ratio(part: float, whole: float) -> float:
  return float(part / whole) if whole else 0.0
