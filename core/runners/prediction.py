"""Running a trained task on raw input."""

import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from zoo.core import data, errors, process
from zoo.core.codec_task import CodecTask, Prediction
from zoo.core.data import example_input
from zoo.core.nested_map import NestedMap
from zoo.core.runners import evaluation
from zoo.core.training import shards


class Engine:
  """Sorts and batches records by length, and returns results in their order.

  Each function is traced once, for any batch. It is safe to call from several threads.
  """

  def __init__(self, task: CodecTask) -> None:
    if not isinstance(task, CodecTask):
      raise errors.NotSupportedError(
        f'{type(task).__name__} cannot predict from raw input, since it is not a CodecTask. Use '
        '--job=decoder_once_<Dataset>.'
      )
    task.MergeLora()
    self.task = task
    self._batching = task.params.decode.batching.Instantiate()
    self._traced: dict[data.Purpose, Callable[[NestedMap], Any]] = {}
    self._lock = threading.Lock()

  def Predict(self, records: Sequence[data.Record]) -> list[list[Prediction]]:
    """The predictions for each record, best first. A blank record gets one empty prediction."""
    results = self._Run(records, data.Purpose.PREDICT, self.task.Decode, self.task.ReadOut)
    return [self.task.Combine(each) if each else [Prediction('')] for each in results]

  def Score(self, records: Sequence[data.Record]) -> list[float | None]:
    """The log-probability of each record's answer; None for a blank record."""
    results = self._Run(
      records, data.Purpose.EVAL, lambda batch: self.task.Score(self.task.theta, batch), list
    )
    return [float(sum(each)) if each else None for each in results]

  def _Run(
    self,
    records: Sequence[data.Record],
    purpose: data.Purpose,
    fn: Callable[[NestedMap], Any],
    read_out: Callable[[Any], list[Any]],
  ) -> list[list[Any]]:
    """For each record, the results of its examples."""
    codec = self.task.codec
    filled = [i for i, record in enumerate(records) if not record.is_blank]
    encoded = codec.Encode([records[i] for i in filled], purpose) if filled else []
    owners = [i for i, examples in zip(filled, encoded, strict=True) for _ in examples]
    examples = [example for each in encoded for example in each]
    results: list[list[Any]] = [[] for _ in records]
    if not examples:
      return results
    fields = [name for name in codec.length_fields if name in examples[0]]
    plan = self._batching.Plan(
      np.array([[len(example[name]) for name in fields] or [1] for example in examples])
    )

    def RunBatch(members: np.ndarray) -> Iterable[tuple[int, Any]]:
      features = codec.Collate([examples[i] for i in members], None)
      features.example_id = np.array([records[owners[i]].line - 1 for i in members], np.int64)
      with self._lock:
        if purpose not in self._traced:
          self._traced[purpose] = evaluation.InEvalMode(
            fn, features.Transform(example_input.OpenSpec)
          )
      return zip(members, read_out(self._traced[purpose](features)), strict=True)

    batches = shards.MapInLanes(
      RunBatch, [each.members for each in plan], min(len(plan), process.NumLanes())
    )
    for i, result in sorted(itertools.chain.from_iterable(batches), key=lambda pair: pair[0]):
      results[owners[i]].append(result)
    return results
