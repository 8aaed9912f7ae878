"""Running a trained task on raw input."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from zoo.core import base_model, data, errors
from zoo.core.codec_task import answering
from zoo.core.codec_task.readout import Prediction
from zoo.core.codec_task.task import CodecTask
from zoo.core.config import overrides
from zoo.core.data.codec import TimeAxes
from zoo.core.graph import specs, step_context, weights
from zoo.core.nested_map import NestedMap
from zoo.core.system import files
from zoo.core.training import devices, inference, shards

_Arrays = TypeVar('_Arrays')
_Result = TypeVar('_Result')


class Engine:
  """The `Answerer` that runs in TensorFlow. It sorts and batches records by length.

  Each function is traced once, for any batch. It is safe to call from several threads.
  """

  def __init__(self, task: base_model.BaseTask) -> None:
    if not isinstance(task, CodecTask):
      raise errors.NotSupportedError(
        f'{type(task).__name__} cannot predict from raw input, since it is not a CodecTask. Use '
        '--job=decoder_once_<Dataset>.'
      )
    task.MergeLora()
    self.task: CodecTask = task
    self.codec: data.Codec = task.codec
    self.readout = task._CreateReadout()
    self._batching = task.params.decode.batching.Instantiate()
    self._batching.UseCodec(self.codec)
    self._traced: dict[str, inference.EvalFunction[Any]] = {}
    self._lock = threading.Lock()

  def With(self, changes: Sequence[overrides.Override]) -> 'Engine':
    """Another engine over the same variables, with overrides of how the task decodes."""
    model = base_model.SingleTaskModel.Params(self.task.params.Copy())
    for each in changes:
      overrides.Apply(model, each.key, each)
    variables = weights.ByName(self.task.vars)
    twin = model.task.Instantiate(variable_factory=lambda spec: variables[spec.name])
    twin.clock = self.task.clock
    return Engine(twin)

  def Predict(
    self, records: Sequence[data.Record], seed: int | None = None
  ) -> list[list[Prediction]]:
    """The predictions for each record, best first. A blank record gets one empty prediction.

    A `seed` takes the place of that of sampling, and another one needs no new trace.
    """
    results = self._Run(records, data.Purpose.PREDICT, self._Decode, self.task.ReadOut, seed)
    found = [self.task.Combine(each) if each else [Prediction('')] for each in results]
    answering.RequireFinite(records, [each[0].score if each else None for each in found])
    return found

  def Score(self, records: Sequence[data.Record]) -> list[float | None]:
    """The log-probability of each record's answer; None for a blank record."""
    results: list[list[float]] = self._Run(
      records, data.Purpose.EVAL, lambda batch: self.task.Score(self.task.theta, batch), list
    )
    scores = [float(sum(each)) if each else None for each in results]
    answering.RequireFinite(records, scores)
    return scores

  def FormatLine(self, predictions: list[Prediction]) -> str:
    return self.task.FormatLine(predictions)

  def Streaming(
    self, listener: Callable[[str], bool | None]
  ) -> contextlib.AbstractContextManager[None] | None:
    return self.task.Streaming(listener)

  def Identity(self) -> str:
    task = self.task
    model = weights.Digest(task.vars.Flatten()), task.params.ToText(), self.codec.Fingerprint()
    return files.Digest(str(task.clock.step), *model)

  def _Decode(self, batch: NestedMap) -> dict[str, tf.Tensor]:
    seeds = batch.pop('sampling_seed', None)
    with step_context.Open(sampling_seed=None if seeds is None else seeds[0]):
      return self.task.Decode(batch)

  def _Run(
    self,
    records: Sequence[data.Record],
    purpose: data.Purpose,
    fn: Callable[[NestedMap], _Arrays],
    read_out: Callable[[_Arrays], list[_Result]],
    seed: int | None = None,
  ) -> list[list[_Result]]:
    """For each record, the results of its examples."""
    codec = self.task.codec
    encoded = answering.Encode(codec, records, purpose)
    owners = [i for i, examples in enumerate(encoded) for _ in examples]
    examples = [example for each in encoded for example in each]
    results: list[list[_Result]] = [[] for _ in records]
    if not examples:
      return results
    axes = {name: axis for name, axis in TimeAxes(codec).items() if name in examples[0]}
    plan = self._batching.Plan(
      np.array(
        [[_Size(example[name], axis) for name, axis in axes.items()] or [1] for example in examples]
      )
    )

    def RunBatch(members: np.ndarray) -> Iterable[tuple[int, _Result]]:
      features = codec.Collate([examples[i] for i in members], None)
      features.example_id = np.array([records[owners[i]].line - 1 for i in members], np.int64)
      name = f'{purpose.value}_streamed' if self.task._is_streaming else purpose.value
      if seed is not None:
        name += '_seeded'
        features.sampling_seed = np.full(len(members), seed, np.int64)
      with self._lock:
        if name not in self._traced:
          self._traced[name] = inference.EvalFunction(
            fn, specs.Signature(codec.BatchSchema(), features), (self.task, name)
          )
      return zip(members, read_out(self._traced[name](features, self.task.clock)), strict=True)

    batches = shards.MapInLanes(
      RunBatch, [each.members for each in plan], min(len(plan), devices.NumLanes())
    )
    for i, result in sorted(itertools.chain.from_iterable(batches), key=lambda pair: pair[0]):
      results[owners[i]].append(result)
    return results


def _Size(value: np.ndarray, axis: int) -> int:
  return np.shape(value)[axis] if axis else len(value)
