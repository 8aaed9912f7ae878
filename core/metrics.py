"""Metrics that accumulate over the batches of a decoding pass."""

import collections
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import sacrebleu
import tensorflow as tf

from zoo.core.system import lingvo_names, spreadsheet

__getattr__ = lingvo_names.Others(__name__)
Summary = tf.compat.v1.Summary
# What `ComputeLoss` reports: the mean and the weight of each metric.
Metrics = dict[str, tuple[tf.Tensor, tf.Tensor | float]]
_Reference = TypeVar('_Reference')
_Hypothesis = TypeVar('_Hypothesis')
_Tables = dict[str, list[list[spreadsheet.Cell]]]
_CELL_PIXELS, _PICTURE_PIXELS = 12, 1200
_MOST_CLASSES_SHOWN = 2000
_READABLE_TOKENS = 24


class BaseMetric:
  """A result of decoding: a number, something to show in TensorBoard, or both."""

  def Update(self, *args: Any, **kwargs: Any) -> None:
    """Adds the results of an example or a batch. A subclass defines the arguments."""
    raise NotImplementedError(f'{type(self).__name__} does not implement Update.')

  @property
  def value(self) -> float | None:
    """The number for the score file; None if there is none."""
    return None

  @property
  def note(self) -> str:
    """What the log should say once about this metric."""
    return ''

  def Summary(self, name: str) -> tf.compat.v1.Summary:
    """Returns what TensorBoard shows under the tag `name`. By default that is `value`."""
    value = self.value
    return Summary(value=[] if value is None else [Summary.Value(tag=name, simple_value=value)])

  def _Warning(self) -> str:
    """What the log should say whenever it holds."""
    return ''

  def _AsTables(self, place: Callable[[int], str]) -> _Tables:
    """Rows, a header first, for the CSV file of each name. `place` describes an `example_id`."""
    return {}


class AverageMetric(BaseMetric):
  """A weighted mean."""

  def __init__(self) -> None:
    self.total_value = 0.0
    self.total_weight = 0.0

  def Update(self, value: float, weight: float = 1.0) -> None:
    """Adds a value with its weight, which must not be negative."""
    if weight < 0:
      raise ValueError(f'weight must not be negative, but is {weight}.')
    self.total_value += float(value) * float(weight)
    self.total_weight += float(weight)

  @property
  def value(self) -> float:
    return self.total_value / self.total_weight if self.total_weight else 0.0


class CorpusMetric(BaseMetric, Generic[_Reference, _Hypothesis]):
  """A function of all the references and hypotheses together."""

  def __init__(self, fn: Callable[[list[_Reference], list[_Hypothesis]], float]) -> None:
    """Takes `fn`, which maps the list of references and the list of hypotheses to the score."""
    self._fn = fn
    self._references: list[_Reference] = []
    self._hypotheses: list[_Hypothesis] = []

  def Update(self, reference: _Reference, hypothesis: _Hypothesis) -> None:
    """Adds the reference and the hypothesis of one example."""
    self._references.append(reference)
    self._hypotheses.append(hypothesis)

  @property
  def value(self) -> float:
    return float(self._fn(self._references, self._hypotheses)) if self._references else 0.0


class SacreBleuMetric(CorpusMetric):
  """BLEU or chrF from sacreBLEU, from 0 to 100. Its note is the signature."""

  def __init__(self, scorer: sacrebleu.metrics.base.Metric) -> None:
    """Takes a scorer of sacreBLEU, such as `sacrebleu.BLEU()` or `sacrebleu.CHRF()`."""
    super().__init__(
      lambda references, hypotheses: scorer.corpus_score(hypotheses, [references]).score
    )
    self._scorer = scorer

  @property
  def note(self) -> str:
    return f'sacreBLEU signature: {self._scorer.get_signature()}'


class Samples(BaseMetric):
  """The first few examples of a data set with their outputs, shown as text in TensorBoard."""

  def __init__(self, count: int = 5) -> None:
    """Keeps the `count` examples that have the lowest numbers."""
    self._count = count
    self._rows: list[tuple[int, tuple[str, ...]]] = []

  def Update(self, number: int, *texts: str) -> None:
    """Adds the example `number`. `texts` are its input, its output and perhaps its reference."""
    self._rows = sorted([*self._rows, (number, texts)])[: self._count]

  @property
  def rows(self) -> list[tuple[str, ...]]:
    """The texts of each example that is kept, in the order of their numbers."""
    return [texts for _, texts in self._rows]

  def Summary(self, name: str) -> tf.compat.v1.Summary:
    return _Verbatim(name, '\n\n'.join(map('\n'.join, self.rows)))


class Heatmap(BaseMetric):
  """A picture of the last matrix given, in which the greatest value is white."""

  def __init__(self) -> None:
    self._matrix: np.ndarray | None = None
    self._labels: tuple[Sequence[str], Sequence[str]] = (), ()

  def Update(
    self, matrix: np.ndarray, rows: Sequence[str] = (), columns: Sequence[str] = ()
  ) -> None:
    """Replaces the matrix, such as one example's attention weights.

    Args:
      matrix: The [rows, columns] values.
      rows: A token for each row. With these, the run's report shows the matrix too.
      columns: A token for each column. A matrix with more than 24 does not replace an earlier one.
    """
    if self._matrix is None or not rows or len(columns) <= _READABLE_TOKENS:
      self._matrix, self._labels = matrix, (rows, columns)

  def _AsTables(self, place: Callable[[int], str]) -> _Tables:
    rows, columns = self._labels
    if self._matrix is None or not rows:
      return {}
    values = self._matrix.astype(float).round(4).tolist()
    return {
      'attention': [['', *columns], *([x, *row] for x, row in zip(rows, values, strict=True))]
    }

  def Summary(self, name: str) -> tf.compat.v1.Summary:
    return Summary() if self._matrix is None else _Picture(name, self._matrix)


class Confusion(BaseMetric):
  """How often each true class (a row) got each answer (a column), as a picture and as numbers.

  With more than 2,000 classes it counts and shows nothing.
  """

  def __init__(self, names: Sequence[str]) -> None:
    """Takes the names of the classes, in the order of their ids."""
    self._names = names
    size = len(names) if len(names) <= _MOST_CLASSES_SHOWN else 0
    self.counts = np.zeros((size, size), np.int64)

  def Update(self, references: np.ndarray, hypotheses: np.ndarray) -> None:
    """Adds a batch, given the [B] ids of its true classes and of its predicted ones."""
    if self.counts.size:
      np.add.at(self.counts, (references, hypotheses), 1)

  def Summary(self, name: str) -> tf.compat.v1.Summary:
    if not self.counts.size:
      return Summary()
    shares = self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
    width = len(str(self.counts.max()))
    table = '\n'.join(
      ' '.join([*(f'{count:{width}}' for count in row), label])
      for label, row in zip(self._names, self.counts, strict=True)
    )
    summary = _Picture(name, shares)
    summary.MergeFrom(_Verbatim(f'{name}_counts', table))
    return summary


class _Outcome(NamedTuple):
  input: str
  reference: str
  prediction: str
  score: float | None
  measured: float | None
  weight: float


class Predictions(BaseMetric):
  """Every example with its answer, for `predictions-<step>.csv`, the report and `compare`."""

  def __init__(self, measure: str = 'exact_match') -> None:
    """Takes the name of the per-example score. Higher is better, unless it ends in `error`."""
    self._measure = measure
    self._rows: dict[int, _Outcome] = {}

  def Update(
    self,
    example_id: int,
    text: str,
    reference: str,
    prediction: str,
    score: float | None = None,
    measured: float | None = None,
    weight: float = 1.0,
  ) -> None:
    """Adds the row of one example.

    Args:
      example_id: The example's number, from the batch's `example_id`.
      text: The input. If it is empty, the example's file and line are shown.
      reference: The right answer, if there is one.
      prediction: The model's answer.
      score: The model's own score of its answer.
      measured: The per-example score. By default it is 1 if the answer equals the reference, or 0.
      weight: The example's weight in the mean of those scores.
    """
    if measured is None and reference:
      measured = float(reference == prediction)
    self._rows[int(example_id)] = _Outcome(text, reference, prediction, score, measured, weight)

  def _AsTables(self, place: Callable[[int], str]) -> _Tables:
    rows: list[list[spreadsheet.Cell]] = [[*_Outcome._fields[:4], self._measure, 'weight', 'place']]
    for number, (text, reference, prediction, *numbers) in sorted(self._rows.items()):
      shown = [None if x is None else f'{x:.6g}' for x in numbers]
      origin = place(number)
      rows.append([text or origin, reference, prediction, *shown, origin])
    return {'predictions': rows} if self._rows else {}


class ClassScores(BaseMetric):
  """Precision, recall and F1 by class, and confusions, for `classes-` and `confusions-<step>.csv`.

  It warns if the model tells no classes apart.
  """

  def __init__(self) -> None:
    self._pairs = collections.Counter[tuple[str | None, str | None]]()

  def Update(self, pairs: Iterable[tuple[str | None, str | None]]) -> None:
    """Adds (true, predicted) pairs of class names. None marks a miss or a false positive."""
    self._pairs.update(pairs)

  def _Warning(self) -> str:
    wanted, given = ({pair[side] for pair in self._pairs} for side in (0, 1))
    if len(given) != 1 or not wanted - given:
      return ''
    [only] = given
    what = 'no class' if only is None else f'the one class {only!r}'
    return (
      f'The model predicts {what} for every example. If that lasts, train longer, change the '
      'learning rate, or check the labels.'
    )

  def _AsTables(self, place: Callable[[int], str]) -> _Tables:
    wanted, given = collections.Counter[str | None](), collections.Counter[str | None]()
    for (reference, prediction), count in self._pairs.items():
      wanted[reference] += count
      given[prediction] += count
    classes: list[list[spreadsheet.Cell]] = [['class', 'precision', 'recall', 'f1', 'support']]
    for name in sorted(filter(None, wanted.keys() | given.keys())):
      wholes = given[name], wanted[name], (wanted[name] + given[name]) / 2
      shares = [round(self._pairs[name, name] / whole, 6) if whole else 0.0 for whole in wholes]
      classes.append([name, *shares, wanted[name]])
    confusions: list[list[spreadsheet.Cell]] = [['reference', 'prediction', 'count']]
    confusions += [[a, b, count] for (a, b), count in self._pairs.most_common() if a != b]
    return {'classes': classes, 'confusions': confusions} if self._pairs else {}


def _Verbatim(name: str, text: str) -> tf.compat.v1.Summary:
  # Indented lines are a code block, in which TensorBoard reads no Markdown or HTML.
  indented = '\n'.join(f'    {line}' for line in text.splitlines())
  value = Summary.Value(tag=name, tensor=tf.make_tensor_proto(indented))
  value.metadata.plugin_data.plugin_name = 'text'
  return Summary(value=[value])


def _Picture(name: str, matrix: np.ndarray) -> tf.compat.v1.Summary:
  shades = np.nan_to_num(255 * matrix / max(matrix.max(), 1e-9)).astype(np.uint8)
  zoom = np.clip(_PICTURE_PIXELS // max(matrix.shape), 1, _CELL_PIXELS)
  pixels = shades.repeat(zoom, 0).repeat(zoom, 1)
  png = tf.io.encode_png(pixels[..., None]).numpy()
  image = Summary.Image(
    height=pixels.shape[0], width=pixels.shape[1], colorspace=1, encoded_image_string=png
  )
  return Summary(value=[Summary.Value(tag=name, image=image)])
