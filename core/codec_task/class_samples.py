"""The vectors of a sample of Train that shows every class, from which a new head can start."""

from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from zoo.core import base_model, data
from zoo.core.nested_map import NestedMap
from zoo.core.training import devices, inference, shards

Embed = Callable[[NestedMap], tf.Tensor]
_EXAMPLES_A_CLASS = 32
_LEAST_EXAMPLES = 512


def Encode(
  task: base_model.BaseTask, source: data.ExampleInput, embed: Embed, field: str
) -> tuple[np.ndarray, np.ndarray]:
  """Returns the [N, D] vectors of the sample, and the `labels` of its batches.

  Args:
    task: The model, which runs in eval mode.
    source: Train.
    embed: Maps a batch to [B, D] vectors. A task must always give the same function.
    field: The field of an example that lists the ids of its classes.
  """
  batches = list(source._BatchesOf(np.array(list(_Sample(source, field)))))
  encode = inference.EvalFunction(
    lambda batch: tf.cast(embed(batch), tf.float32),
    source.Signature(batches[0]),
    (task, 'class_samples'),
  )
  vectors = shards.MapInLanes(lambda x: encode(x, task.clock), batches, devices.NumLanes())
  return np.concatenate(list(vectors)), np.concatenate([batch.labels for batch in batches])


def _Sample(source: data.ExampleInput, field: str) -> Iterator[int]:
  """The numbers of some examples at random, and of enough more to show each class."""
  examples, seen = source.Load(data.Purpose.TRAIN), dict[int, int]()
  numbers = np.random.default_rng(0).permutation(len(examples.lengths))
  for i, (store, index) in enumerate(examples.Locate(numbers)):
    classes = store[index][field].tolist()
    if i < _LEAST_EXAMPLES or any(seen.get(each, 0) < _EXAMPLES_A_CLASS for each in classes):
      seen |= {each: seen.get(each, 0) + 1 for each in classes}
      yield numbers[i]
