"""Readouts: from the arrays that decoding gives to predictions and lines of text."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, overload

import attrs
import numpy as np

from zoo.core import errors
from zoo.core.system.json_value import Json

_MANY_LABELS = 1000


@attrs.frozen
class Prediction:
  """One answer.

  Attributes:
    text: The output, or the name of a label.
    score: A log-probability for generated text; a probability for a label.
    value: Anything else that the task has to give, such as an embedding or a list of tags.
  """

  text: str
  score: float | None = None
  value: Any = None


class Readout:
  """The part of predicting that comes after the model. It needs no weights and no graph."""

  def Rows(self, decode_out: dict[str, np.ndarray]) -> list[Any]:
    """Turns one batch's decoded arrays into results. A subclass defines this.

    Args:
      decode_out: The results of the task's `Decode`, as NumPy arrays.

    Returns:
      A result for each row. Unless `Combine` is overridden, each is a list of `Prediction`, best
      first.
    """
    raise errors.NotSupportedError(
      'This task cannot predict until it defines ReadOut, or a Readout in _CreateReadout.'
    )

  def Combine(self, results: list[Any]) -> list[Prediction]:
    """Returns a record's predictions, best first, given the result of each of its examples.

    By default a record has one example, whose result is returned.
    """
    return results[0]

  def FormatLine(self, predictions: list[Prediction]) -> str:
    """Returns what `--mode=predict` writes for one input: the best text, a tab and any score."""
    best = predictions[0]
    return best.text if best.score is None else f'{best.text}\t{best.score:.4f}'

  def _NumListed(self) -> int:
    """How many of an input's predictions get columns in a table."""
    return 1

  def _FileFormat(self, suffix: str) -> Callable[[Prediction], str] | None:
    """What writes one answer as a whole file with that suffix, such as `.srt`; None for lines."""
    return None

  def _ClassNames(self) -> Sequence[str]:
    """The classes whose probabilities `_Numbers` gives, if that is what it gives."""
    return ()

  def _Numbers(self, predictions: Sequence[Prediction]) -> np.ndarray:
    """The answer to one input as an array, whose shape is the same for every input."""
    raise errors.NotSupportedError(
      'Arrays are for embedders, regressors and classifiers. For this model, call Predict.'
    )

  def _Json(self, best: Prediction) -> Json:
    """The answer for a row of JSON Lines or a workbook."""
    return best.text


class _Ranking(Sequence[Prediction]):
  """The labels of one row, the likeliest first. Each is made only when it is asked for."""

  def __init__(self, names: Sequence[str], probabilities: np.ndarray) -> None:
    self._names, self._probabilities = names, probabilities

  def __len__(self) -> int:
    return len(self._probabilities)

  @overload
  def __getitem__(self, index: int) -> Prediction: ...
  @overload
  def __getitem__(self, index: slice) -> list[Prediction]: ...
  def __getitem__(self, index: int | slice) -> Prediction | list[Prediction]:
    if isinstance(index, slice):
      return list(map(self._Label, self._order[index].tolist()))
    return self._Label(int(self._order[index] if index else self._probabilities.argmax()))

  @functools.cached_property
  def _order(self) -> np.ndarray:
    return np.argsort(-self._probabilities, kind='stable')

  def _Label(self, i: int) -> Prediction:
    return Prediction(self._names[i], float(self._probabilities[i]), i)


@attrs.frozen
class LabelReadout(Readout):
  """Gives every label, the likeliest first. Each one's value is its id."""

  names: Sequence[str]

  def Rows(self, decode_out: dict[str, np.ndarray]) -> list[Sequence[Prediction]]:
    rows = decode_out['probabilities']
    if len(self.names) > _MANY_LABELS:
      return [_Ranking(self.names, row) for row in rows]
    return [list(_Ranking(self.names, row)) for row in rows]

  def _ClassNames(self) -> Sequence[str]:
    return self.names

  def _Numbers(self, predictions: Sequence[Prediction]) -> np.ndarray:
    return np.array([each.score for each in sorted(predictions, key=lambda each: each.value)])


class VectorReadout(Readout):
  """Gives each row of `embeddings` as a value, and as numbers with spaces between them."""

  def Rows(self, decode_out: dict[str, np.ndarray]) -> list[list[Prediction]]:
    return [
      [Prediction(' '.join(f'{x:.6g}' for x in np.atleast_1d(value)), value=value)]
      for value in decode_out['embeddings']
    ]

  def _Numbers(self, predictions: Sequence[Prediction]) -> np.ndarray:
    return predictions[0].value

  def _Json(self, best: Prediction) -> Json:
    return [float(each) for each in best.text.split()]


@attrs.frozen
class TextReadout(Readout):
  """Gives the text of each hypothesis of a search. A line lists `n_best`, with their scores."""

  ids_to_text: Callable[[Sequence[int]], str]
  n_best: int

  def Rows(self, decode_out: dict[str, np.ndarray]) -> list[list[Prediction]]:
    rows = zip(decode_out['ids'], decode_out['lengths'], decode_out['scores'], strict=True)
    return [
      [
        Prediction(self.ids_to_text(ids[:length]), float(score))
        for i, (ids, length, score) in enumerate(zip(*row, strict=True))
        if i == 0 or score > -math.inf
      ]
      for row in rows
    ]

  def FormatLine(self, predictions: list[Prediction]) -> str:
    best = predictions[: self.n_best]
    return '\t'.join(f'{each.text}\t{each.score:.4f}' for each in best) or predictions[0].text

  def _NumListed(self) -> int:
    return max(self.n_best, 1)
