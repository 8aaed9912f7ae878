"""Evaluating and decoding one data set."""

import abc
import collections
import functools
import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from zoo.core import base_input_generator, files, metrics, process
from zoo.core.graph import step_context
from zoo.core.nested_map import NestedMap
from zoo.core.runners import journal
from zoo.core.runners.logdir import Logdir
from zoo.core.training import shards, step
from zoo.core.training.cluster import Cluster

_log = logging.getLogger(__name__)


def InEvalMode(fn: Callable[[NestedMap], Any], signature: NestedMap) -> Callable[[NestedMap], Any]:
  """Traces `fn` once, in eval mode. The result maps arrays to arrays and is safe across threads."""

  def Run(features: NestedMap) -> Any:
    with step_context.Open(do_eval=True, seed=tf.zeros([2], tf.int64), draws=collections.Counter()):
      return fn(features.DeepCopy())

  traced = tf.function(Run, autograph=False).get_concrete_function(signature)

  def Call(features: NestedMap) -> Any:
    results = traced(
      tf.nest.map_structure(
        lambda x, spec: tf.convert_to_tensor(x, spec.dtype), features, signature
      )
    )
    return tf.nest.map_structure(lambda x: x.numpy() if tf.is_tensor(x) else x, results)

  return Call


def Describe(scores: Mapping[str, float]) -> str:
  return '  '.join(
    f'{name} {value:.4g}'
    for name, value in sorted(scores.items())
    if not name.startswith('num_samples')
  )


class Job(abc.ABC):
  """Scores a task on a data set, and writes the scores to its own folder of the logdir."""

  KIND: ClassVar[str]

  def __init__(
    self, task: Any, source: Any, dataset: str, logdir: Logdir, cluster: Cluster, owner: str
  ) -> None:
    self.name = f'{self.KIND}_{dataset.lower()}'
    self.events = journal.Events(logdir.path / self.name, owner)
    self._task, self._source, self._logdir, self._cluster = task, source, logdir, cluster

  def __call__(
    self, step_number: int, between_batches: Callable[[], None] = lambda: None
  ) -> dict[str, float]:
    def Batches(max_samples: int) -> Iterator[NestedMap]:
      for batch in self._source.EvalBatches(max_samples):
        between_batches()
        yield batch.features

    scores, summaries = self._Score(step_number, Batches)
    if self._cluster.is_chief:
      self._logdir.WriteScores(self.name, step_number, scores)
      self.events.Write(step_number, summaries)
    return scores

  @property
  @abc.abstractmethod
  def first_step(self) -> int:
    """Earlier steps are not scored."""

  @abc.abstractmethod
  def MetricNames(self) -> Collection[str]:
    """What it will report."""

  @abc.abstractmethod
  def _Score(
    self, step_number: int, batches: Callable[[int], Iterator[NestedMap]]
  ) -> tuple[dict[str, float], list[Any]]:
    """Returns the scores and TensorBoard's summaries."""


class Evaler(Job):
  """Averages `ComputeLoss`'s metrics, on every replica."""

  KIND = 'eval'

  @property
  def first_step(self) -> int:
    return self._task.params.eval.start_eval_after

  def MetricNames(self) -> Collection[str]:
    return self._step.metric_names

  @functools.cached_property
  def _step(self) -> step.EvalStep:
    first = next(self._source.EvalBatches(1))
    return step.EvalStep(self._task, self._cluster, self._source.Signature(first.features))

  def _Score(
    self, step_number: int, batches: Callable[[int], Iterator[NestedMap]]
  ) -> tuple[dict[str, float], list[Any]]:
    evaluate = self._step
    sums: dict[str, list[float]] = {}
    for features in batches(self._task.params.eval.samples_per_summary):
      rows = int(base_input_generator.CountRows(features))
      sums = step.AddSums(
        sums, evaluate(features, step_number) | {'num_samples_in_batch': np.array([rows, 1])}
      )
    scores = step.Means(sums) | {'num_samples': sums['num_samples_in_batch'][0]}
    scores |= self._task.DeriveScores(scores)
    return scores, [journal.Scalars(scores)]


class Decoder(Job):
  """Runs `Decode` and the task's decoder metrics, on the chief.

  Attributes:
    samples: Some inputs with their outputs, from the last pass.
  """

  KIND = 'decoder'
  samples: Sequence[tuple[str, ...]] = ()
  _has_noted = False

  @property
  def first_step(self) -> int:
    return self._task.params.eval.start_decoder_after

  def MetricNames(self) -> Collection[str]:
    return [
      name
      for name, metric in self._task.CreateDecoderMetrics().items()
      if not isinstance(metric, metrics.Samples | metrics.Heatmap | metrics.Confusion)
    ]

  @functools.cached_property
  def _decode(self) -> Callable[[NestedMap], Any]:
    first = next(self._source.EvalBatches(1))
    return InEvalMode(self._task.Decode, self._source.Signature(first.features))

  def _Score(
    self, step_number: int, batches: Callable[[int], Iterator[NestedMap]]
  ) -> tuple[dict[str, float], list[Any]]:
    if not self._cluster.is_chief:
      return {}, []
    p = self._task.params.eval
    limit = (
      p.samples_per_summary
      if p.decoder_samples_per_summary is None
      else p.decoder_samples_per_summary
    )
    measured = self._task.CreateDecoderMetrics()
    pairs: list[tuple[Any, Any]] = []
    lanes = process.NumLanes() if self._task.params.train.split_across_cores else 1
    for out in shards.MapInLanes(self._decode, batches(limit), lanes):
      pairs += self._task.PostProcessDecodeOut(out, measured) or ()
    if pairs:
      files.WriteWhole(
        self._logdir.path / self.name / f'decoder_out_{step_number:09d}', _PairsAsText(pairs)
      )
    scores = {
      name: float(value) for name, metric in measured.items() if (value := metric.value) is not None
    }
    for name, metric in measured.items():
      if isinstance(metric, metrics.Samples):
        self.samples = metric.rows
      if metric.note and not self._has_noted:
        _log.info('%s: %s', name, metric.note)
    self._has_noted = True
    return scores, [metric.Summary(name) for name, metric in measured.items()]


def _PairsAsText(pairs: list[tuple[Any, Any]]) -> str:
  """One `key<TAB>value` line for each pair. Keys that are numbers are put in order."""
  if all(isinstance(key, int) for key, _ in pairs):
    pairs = sorted(pairs, key=lambda pair: pair[0])

  def Text(x: Any) -> str:
    return (x.decode(errors='replace') if isinstance(x, bytes) else str(x)).replace('\n', '\\n')

  return ''.join(f'{Text(key)}\t{Text(value)}\n' for key, value in pairs)
