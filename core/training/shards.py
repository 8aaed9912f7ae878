"""Splitting a global batch into shards: one for each replica and micro-batch."""

import collections
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from typing import NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from zoo.core import hyperparams
from zoo.core.graph import schema, seeds
from zoo.core.nested_map import NestedMap
from zoo.core.system import process
from zoo.core.training import devices

_log = logging.getLogger(__name__)
_Item = TypeVar('_Item')
_T = TypeVar('_T')


class Shard(NamedTuple):
  """Some rows of a batch.

  Attributes:
    features: The rows.
    seed: For the step context.
    live: 0 if the batch had too few rows. The shard then repeats one, which counts for nothing.
  """

  features: NestedMap
  seed: tf.Tensor
  live: tf.Tensor


class Splitter:
  """Cuts batches along their rows. Fields that the schema calls not batched go whole to all."""

  def __init__(self, batch_schema: schema.Schema) -> None:
    self._schema = batch_schema
    self._knows_rows = True

  def Split(self, features: NestedMap, count: int, *seed_parts: int) -> list[Shard]:
    counts = schema.RowCounts(self._schema, features)
    if count > 1 and self._knows_rows and len(set(counts.values())) > 1:
      self._knows_rows = False
      _log.warning(
        'Batches are not split, since their fields differ in their first size: %s. In '
        'BatchSchema(), declare those that have no batch axis as Field(..., batched=False).',
        ', '.join(f'{path} has {size}' for path, size in counts.items()),
      )
    if count == 1 or not (counts and self._knows_rows):
      return [Shard(features, seeds.Pair(*seed_parts, i), np.float32(i == 0)) for i in range(count)]

    def Rows(start: int, stop: int) -> NestedMap:
      part = slice(start, max(stop, start + 1))
      return features.TransformWithKey(lambda path, x: x[part] if path in counts else x)

    edges = [max(counts.values()) * i // count for i in range(count + 1)]
    return [
      Shard(Rows(start, stop), seeds.Pair(*seed_parts, i), np.float32(stop > start))
      for i, (start, stop) in enumerate(itertools.pairwise(edges))
    ]

  def Spec(self, signature: NestedMap, count: int) -> Shard:
    """The TensorSpecs of one of `count` shards, given those of the batch."""
    features = signature if count == 1 else WithAnyRows(self._schema, signature)
    return Shard(features, tf.TensorSpec([2], tf.int64), tf.TensorSpec([]))


def WithAnyRows(batch_schema: schema.Schema, signature: NestedMap) -> NestedMap:
  """The signature, with the batch size left open in each field that has one."""

  def Open(path: str, spec: tf.TensorSpec) -> tf.TensorSpec:
    if not spec.shape.rank or (path in batch_schema and not batch_schema[path].batched):
      return spec
    return tf.TensorSpec([None, *spec.shape[1:]], spec.dtype)

  return signature.TransformWithKey(Open)


def NumLanes(train: hyperparams.Params, num_replicas: int, began_with: int | None = None) -> int:
  """Into how many parts, or lanes, a batch is cut to run side by side on a CPU's cores.

  The number decides dropout's masks and the rounding, so a resumed run keeps what it `began_with`.
  """
  if not train.split_across_cores or num_replicas > 1 or devices.HasGpu():
    return 1
  return train.num_lanes or began_with or process.NumLanes()


def MapInLanes(fn: Callable[[_Item], _T], items: Iterable[_Item], lanes: int) -> Iterator[_T]:
  """`map`, in order, with up to `lanes` calls running at a time."""
  if lanes == 1:
    yield from map(fn, items)
    return
  with futures.ThreadPoolExecutor(lanes) as pool:
    running: collections.deque[futures.Future[_T]] = collections.deque()
    for item in items:
      running.append(pool.submit(fn, item))
      if len(running) > lanes:
        yield running.popleft().result()
    while running:
      yield running.popleft().result()
