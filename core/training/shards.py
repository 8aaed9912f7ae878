"""Splitting a global batch into shards: one for each replica and micro-batch."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from zoo.core import process
from zoo.core.base_input_generator import CountRows
from zoo.core.graph import seeds
from zoo.core.nested_map import NestedMap

_T = TypeVar('_T')


class Shard(NamedTuple):
  """Some rows of a batch.

  Attributes:
    features: The rows.
    seed: For the step context.
    live: 0 if the batch had too few rows. The shard then repeats one, which counts for nothing.
  """

  features: NestedMap
  seed: Any
  live: Any


def Split(features: NestedMap, count: int, *seed_parts: int) -> list[Shard]:
  rows = CountRows(features)
  edges = [rows * i // count for i in range(count + 1)]

  def Rows(start: int, stop: int) -> NestedMap:
    stop = max(stop, start + 1)
    return features.Transform(
      lambda x: x[start:stop] if count > 1 and x.shape[:1] == (rows,) else x
    )

  return [
    Shard(Rows(start, stop), seeds.Pair(*seed_parts, i), np.float32(stop > start))
    for i, (start, stop) in enumerate(itertools.pairwise(edges))
  ]


def Spec(signature: NestedMap, count: int) -> Shard:
  """The TensorSpecs of one of `count` shards, given those of the batch."""

  def AnyRows(spec: tf.TensorSpec) -> tf.TensorSpec:
    if count == 1 or not spec.shape.rank:
      return spec
    return tf.TensorSpec([None, *spec.shape[1:]], spec.dtype)

  return Shard(signature.Transform(AnyRows), tf.TensorSpec([2], tf.int64), tf.TensorSpec([]))


def NumLanes(train_params: Any, num_replicas: int) -> int:
  """How many shards run side by side on this machine's cores."""
  if (
    not train_params.split_across_cores or num_replicas > 1 or tf.config.get_visible_devices('GPU')
  ):
    return 1
  return process.NumLanes()


def MapInLanes(fn: Callable[[Any], _T], items: Iterable[Any], lanes: int) -> Iterator[_T]:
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
