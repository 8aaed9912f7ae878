"""Scoring a retriever: each query is ranked against all the distinct passages of a data set."""

import collections
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from zoo.core import metrics
from zoo.core.system import spreadsheet

_QUERIES_AT_A_TIME = 256


class Ranked(NamedTuple):
  """How one query fared.

  Attributes:
    example_id: That of its first pair.
    query: Its text.
    wanted: The passage of its own that ranks highest.
    best: The passage that ranks first.
    cosine: Of the query and `best`.
    ranks: Those of all its own passages, rising from 1. Any other passage wins a tie.
  """

  example_id: int
  query: str
  wanted: str
  best: str
  cosine: float
  ranks: np.ndarray

  @property
  def reciprocal_rank(self) -> float:
    return 1 / float(self.ranks[0])

  def Recall(self, k: int) -> float:
    """The share of its own passages that are among the first `k`."""
    return float((self.ranks <= k).mean())


class Rankings(metrics.Predictions):
  """Gathers pairs with their vectors. As a table, it has each query with the first passage."""

  def __init__(self) -> None:
    super().__init__('reciprocal_rank')
    self._queries: dict[str, np.ndarray] = {}
    self._passages: dict[str, np.ndarray] = {}
    self._pairs: dict[str, dict[int, str]] = collections.defaultdict(dict)

  def Add(
    self,
    example_id: int,
    query: str,
    passage: str,
    query_vector: np.ndarray,
    passage_vector: np.ndarray,
  ) -> None:
    """Adds a pair, whose vectors have length 1. All must be added before `ranked` is read."""
    self._queries[query], self._passages[passage] = query_vector, passage_vector
    self._pairs[query][example_id] = passage

  @functools.cached_property
  def ranked(self) -> list[Ranked]:
    """One result for each distinct query."""
    passages, results = list(self._passages), []
    columns = {passage: i for i, passage in enumerate(passages)}
    for query, cosines in zip(self._queries, self._Cosines(), strict=True):
      pairs = self._pairs[query]
      own = sorted({columns[each] for each in pairs.values()}, key=lambda i: -cosines[i])
      others = np.delete(cosines, own)
      ranks = np.array([n + (others >= cosines[i]).sum() for n, i in enumerate(own, 1)])
      wanted, best = passages[own[0]], passages[cosines.argmax()]
      results.append(Ranked(min(pairs), query, wanted, best, float(cosines.max()), ranks))
    return results

  def _Cosines(self) -> Iterator[np.ndarray]:
    """Yields each query's cosines with all the passages. A NaN counts as the lowest."""
    queries, passages = (np.array(list(x.values())) for x in (self._queries, self._passages))
    for start in range(0, len(queries), _QUERIES_AT_A_TIME):
      yield from np.nan_to_num(queries[start : start + _QUERIES_AT_A_TIME] @ passages.T, nan=-1)

  def _AsTables(self, place: Callable[[int], str]) -> dict[str, list[list[spreadsheet.Cell]]]:
    for x in self.ranked:
      self.Update(x.example_id, x.query, x.wanted, x.best, x.cosine, x.reciprocal_rank)
    return super()._AsTables(place)


class MeanOverQueries(metrics.BaseMetric):
  """The mean of a measure of each query in some `Rankings`."""

  def __init__(self, rankings: Rankings, measure: Callable[[Ranked], float]) -> None:
    self._rankings, self._measure = rankings, measure

  @property
  def value(self) -> float:
    ranked = self._rankings.ranked
    return sum(map(self._measure, ranked)) / max(len(ranked), 1)
