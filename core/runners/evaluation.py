"""Evaluating and decoding one data set."""

import abc
import functools
import logging
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import ClassVar

import tensorflow as tf

from zoo.core import base_input_generator, base_model, data, errors, metrics
from zoo.core.graph import weights
from zoo.core.nested_map import NestedMap
from zoo.core.nn import freezing
from zoo.core.runners import journal
from zoo.core.runners.run import Run
from zoo.core.system import files, progress, spreadsheet
from zoo.core.training import devices, forward, inference, shards, step, sums
from zoo.core.training.cluster import Cluster
from zoo.core.training.optimizer_state import OptimizerState

_log = logging.getLogger(__name__)
_Pair = tuple[int | str | bytes, str | bytes]
_WITHOUT_A_VALUE = (
  metrics.Samples,
  metrics.Heatmap,
  metrics.Confusion,
  metrics.Predictions,
  metrics.ClassScores,
)


def Describe(scores: Mapping[str, float]) -> str:
  return '  '.join(
    f'{name} {value:.4g}'
    for name, value in sorted(scores.items())
    if not name.startswith('num_samples')
  )


class Job(abc.ABC):
  """Scores a task on a data set, and writes the scores to its own folder of the logdir.

  Attributes:
    not_finite: The metrics that the last pass left out, as they were NaN or infinite.
  """

  KIND: ClassVar[str]
  ACTIVITY: ClassVar[str]

  def __init__(
    self,
    task: base_model.BaseTask,
    source: base_input_generator.BaseInputGenerator,
    dataset: str,
    run: Run,
    cluster: Cluster,
    owner: str,
    lanes: int | None = None,
    state: OptimizerState | None = None,
  ) -> None:
    """Binds the job to a task and to the input of the data set that is named `dataset`.

    `owner` names the job's event files. A trainer also gives the number of parts into which it cuts
    a batch, `lanes`, and the `state` that holds its weights.
    """
    self._lanes, self._state, self._title = lanes, state, dataset
    self.dataset = dataset.lower()
    self.name = f'{self.KIND}_{self.dataset}'
    self.events = journal.Events(run.logdir.path / self.name, owner)
    self._task, self._source, self._run, self._cluster = task, source, run, cluster
    self.not_finite: list[str] = []

  def __call__(self, between_batches: Callable[[], None] = lambda: None) -> dict[str, float]:
    """Scores the task's weights as they are, under the step of its clock."""

    def Batches(max_samples: int) -> Iterator[NestedMap]:
      for batch in self._source.EvalBatches(max_samples):
        between_batches()
        yield batch.features

    with progress.Doing(f'{self.ACTIVITY} {self._title}'):
      scores, summaries = self._Score(Batches)
    self.not_finite = [name for name, score in scores.items() if not math.isfinite(score)]
    scores = {name: score for name, score in scores.items() if name not in self.not_finite}
    if self._cluster.is_chief:
      self._Write(int(self._task.clock.step), scores, summaries)
    return scores

  def RequireFinite(self) -> None:
    if self.not_finite:
      raise errors.BadValueError(
        f'These scores on {self._title} are not finite: {", ".join(self.not_finite)}. Check the '
        'weights, and for a 16-bit fprop_dtype try float32.'
      )

  def _Write(self, step: int, scores: dict[str, float], summaries: list[metrics.Summary]) -> None:
    if self.not_finite:
      _log.warning('At step %d these are not finite: %s.', step, ', '.join(self.not_finite))
    source = self._source
    origin: dict[str, str | list[str]] = {
      'weights': weights.Digest(freezing.Unfrozen(self._task).values()),
      'data': source.Check(training=False),
      'files': source.Files() if isinstance(source, data.ExampleInput) else [],
      'overrides': list(map(str, self._run.experiment.overrides)),
    }
    self._run.logdir.WriteScores(self.name, step, scores, origin)
    self.events.Write(step, summaries)

  @property
  @abc.abstractmethod
  def first_step(self) -> int:
    """Earlier steps are not scored."""

  @abc.abstractmethod
  def MetricNames(self) -> Collection[str]:
    """What it will report."""

  @abc.abstractmethod
  def _Score(
    self, batches: Callable[[int], Iterator[NestedMap]]
  ) -> tuple[dict[str, float], list[metrics.Summary]]:
    """Returns the scores and TensorBoard's summaries."""

  def _Layout(self) -> step.BatchLayout:
    first = next(self._source.EvalBatches(1))
    return step.BatchLayout(self._source.Signature(first.features), self._source.BatchSchema())


class Evaler(Job):
  """Averages `ComputeLoss`'s metrics, on every replica."""

  KIND, ACTIVITY = 'eval', 'Evaluating'

  @property
  def first_step(self) -> int:
    return self._task.params.eval.start_eval_after

  def MetricNames(self) -> Collection[str]:
    return self._step.metric_names

  @functools.cached_property
  def _step(self) -> step.EvalStep:
    return step.EvalStep(self._task, self._cluster, self._Layout(), self._lanes, self._state)

  def _Score(
    self, batches: Callable[[int], Iterator[NestedMap]]
  ) -> tuple[dict[str, float], list[metrics.Summary]]:
    evaluate = self._step
    total: sums.MetricSums = {}
    for features in batches(self._task.params.eval.samples_per_summary):
      total = sums.Add(total, evaluate(features, self._task.clock))
    figures = []
    if total.pop(forward.HAS_FIGURES, None) and self._cluster.is_chief:
      with self._cluster.OnFirstDevice():
        figures = forward.Draw(self._task, next(batches(1)), self._task.clock)
    scores = sums.Means(total) | {'num_samples': total['num_samples_in_batch'][0]}
    scores |= self._task.DeriveScores(scores)
    return scores, [journal.Scalars(scores), *figures]


class Decoder(Job):
  """Runs `Decode` and the task's decoder metrics, on the chief.

  Attributes:
    samples: Some inputs with their outputs, from the last pass.
  """

  KIND, ACTIVITY = 'decoder', 'Decoding'
  samples: Sequence[tuple[str, ...]] = ()
  _has_noted = False
  _warnings: Sequence[str] = ()
  _pairs: Sequence[_Pair] = ()
  _tables: Mapping[str, spreadsheet.Rows] = {}

  @property
  def first_step(self) -> int:
    return self._task.params.eval.start_decoder_after

  def MetricNames(self) -> Collection[str]:
    return [
      name
      for name, metric in self._task.CreateDecoderMetrics().items()
      if not isinstance(metric, _WITHOUT_A_VALUE)
    ]

  def _Write(self, step: int, scores: dict[str, float], summaries: list[metrics.Summary]) -> None:
    super()._Write(step, scores, summaries)
    outputs = self._run.logdir.path / self.name / f'decoder_out_{step:09d}'
    if self._pairs:
      files.WriteWhole(outputs, _PairsAsText(self._pairs))
    for name, rows in self._tables.items():
      path = self._run.logdir.TablePath(self.dataset, name, step)
      files.WriteWhole(path, spreadsheet.BOM + spreadsheet.Csv(rows))
    self._task.DecodeFinalize(base_model.DecodeFinalizeArgs(str(outputs), self._pairs))

  @functools.cached_property
  def _decode(self) -> inference.EvalFunction[dict[str, tf.Tensor]]:
    return inference.EvalFunction(
      self._task.Decode, self._Layout().signature, (self._task, 'decode')
    )

  def _Score(
    self, batches: Callable[[int], Iterator[NestedMap]]
  ) -> tuple[dict[str, float], list[metrics.Summary]]:
    if not self._cluster.is_chief:
      return {}, []
    p = self._task.params.eval
    limit = (
      p.samples_per_summary
      if p.decoder_samples_per_summary is None
      else p.decoder_samples_per_summary
    )
    measured = self._task.CreateDecoderMetrics()
    pairs: list[_Pair] = []
    lanes = devices.NumLanes() if self._task.params.train.split_across_cores else 1
    decode = self._decode

    def Decode(features: NestedMap) -> dict[str, tf.Tensor]:
      with self._cluster.OnFirstDevice():
        return decode(features, self._task.clock)

    for out in shards.MapInLanes(Decode, batches(limit), lanes):
      pairs += self._task.PostProcessDecodeOut(out, measured) or ()
    self._pairs = pairs
    scores = {
      name: float(value) for name, metric in measured.items() if (value := metric.value) is not None
    }
    self._KeepDetails(measured)
    return scores, [metric.Summary(name) for name, metric in measured.items()]

  def _KeepDetails(self, measured: Mapping[str, metrics.BaseMetric]) -> None:
    self._tables = {}
    warnings: list[str] = []
    for name, metric in measured.items():
      if isinstance(metric, metrics.Samples):
        self.samples = metric.rows
      if metric.note and not self._has_noted:
        _log.info('%s: %s', name, metric.note)
      if isinstance(metric, metrics.BaseMetric):
        self._tables |= metric._AsTables(self._Place)
        warnings += filter(None, [metric._Warning()])
    for warning in warnings:
      if warning not in self._warnings:
        _log.warning('%s', warning)
    self._has_noted, self._warnings = True, warnings

  def _Place(self, example_id: int) -> str:
    if not isinstance(self._source, data.ExampleInput):
      return f'example {example_id + 1}'
    place, folder = self._source._Place(example_id), self._run.data_dir
    return place.removeprefix(f'{folder}/') if folder else place


def KindsFor(task: base_model.BaseTask) -> list[type[Job]]:
  """The jobs that can score a task."""
  return [Evaler, Decoder] if task.can_decode else [Evaler]


def _PairsAsText(pairs: Sequence[_Pair]) -> str:
  """One `key<TAB>value` line for each pair. Keys that are numbers are put in order."""
  if all(isinstance(key, int) for key, _ in pairs):
    pairs = sorted(pairs, key=lambda pair: pair[0])

  def Text(x: int | str | bytes) -> str:
    return (x.decode(errors='replace') if isinstance(x, bytes) else str(x)).replace('\n', '\\n')

  return ''.join(f'{Text(key)}\t{Text(value)}\n' for key, value in pairs)
