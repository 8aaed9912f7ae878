"""Input generators in Lingvo's style, and what a trainer asks of any input."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np
import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams
from zoo.core.config import checks, dormant
from zoo.core.graph import schema, seeds, shapes, step_context, streams
from zoo.core.nested_map import NestedMap
from zoo.core.system import lingvo_names

__getattr__ = lingvo_names.Others(__name__)
_ITERATOR_OPS = frozenset({'MakeIterator', 'OneShotIterator'})


@attrs.frozen
class Batch:
  """A batch, with what a trainer needs to know about it.

  Attributes:
    features: What the task gets.
    position: JSON data from which `TrainingBatches` goes on after this batch.
    epoch: The epochs done after this batch; None if the input has no epochs.
    tokens: Its real target tokens; None if they are not counted.
    origins: Returns a record with the file and line of each example, where those are known.
  """

  features: NestedMap
  position: Sequence[int] | None = None
  epoch: float | None = None
  tokens: int | None = None
  origins: Callable[[], list[Any]] = list


def CountRows(features: NestedMap) -> tf.Tensor | int:
  """Returns the batch size: the first dimension of the first feature that is not a scalar."""
  sized = (x for x in features.Flatten() if getattr(x, 'shape', ()) != ())
  first = next(sized, None)
  if first is None:
    return 1
  return len(first) if isinstance(first, np.ndarray) else shapes.GetShape(first, 1)[0]


class BaseInputGenerator(base_layer.BaseLayer):
  """Makes batches. A subclass overrides `_InputBatch`, which returns one of two things.

  * A NestedMap of tensors. As in Lingvo, its ops are built once and evaluated at every step.
    After a resume, random ops draw afresh.
  * A `tf.data.Dataset` of such maps, one pass over which is an epoch. A resume skips the batches
    of the current epoch that were used, so it is exact if the data set is deterministic.

  Attributes:
    epoch_seed: For a data set's shuffle. The data set is built anew for each epoch.
  """

  _map_args: Mapping[str, int] = {'num_parallel_calls': tf.data.AUTOTUNE}  # For `Dataset.map`.

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.name = 'input'
    p.Define(
      'batch_size', 0, 'The number of examples in a batch.', validator=checks.NON_NEGATIVE_INT
    )
    p.Define(
      'num_samples',
      0,
      'The number of examples in the data set; 0 if it is unknown.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define(
      'resettable',
      False,
      'Whether the input is finite: after Reset, it gives one pass and then raises '
      'OutOfRangeError.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._iterator: Iterator[NestedMap] | None = None
    self._signature: NestedMap | None = None
    self._pending: NestedMap | None = None
    self._streams = streams.Streams()
    self.epoch_seed = 0
    self.CreateDatasource()

  def CreateDatasource(self) -> None:
    """Builds `self.datasource` from Lingvo's param `file_datasource`, if that is set."""
    p = self.params
    if dormant.Given(p, 'file_datasource') and p.file_datasource is not None:
      self.CreateChild('datasource', p.file_datasource)
      self.datasource.SetInputGenerator(self)

  def _InputBatch(self) -> NestedMap | tf.data.Dataset:
    """Returns a batch of tensors, or a data set of batches. A subclass defines this."""
    if 'datasource' not in self.children:
      raise NotImplementedError(f'{type(self).__name__} does not implement _InputBatch.')
    return self.datasource.GetNext()

  def _PreprocessInputBatch(self, batch: NestedMap) -> NestedMap:
    """Returns a batch as the task should get it. A subclass may override this to change it."""
    return batch

  def Reset(self, sess: object = None) -> None:
    """Starts again from the first batch. `sess` is Lingvo's, and is ignored."""
    self._iterator, self._streams = None, streams.Streams()

  def GetPreprocessedInputBatch(self) -> NestedMap:
    """Returns the next batch. The trainer's batches pass through an override of this method.

    Raises:
      tf.errors.OutOfRangeError: The data set has no more batches.
    """
    if self._pending is not None:
      return self._PreprocessInputBatch(self._pending)
    if self._iterator is None:
      with self._streams.ForOneBatch():
        made = self._InputBatch()
      if isinstance(made, dict):
        return self._PreprocessInputBatch(NestedMap(made))
      self._iterator = iter(made)
    batch = next(self._iterator, None)
    if batch is None:
      raise tf.errors.OutOfRangeError(None, None, f'{self.path} has no more batches.')
    return self._PreprocessInputBatch(NestedMap(batch).Transform(tf.convert_to_tensor))

  def GlobalBatchSize(self) -> int:
    """Returns the number of examples in a batch, over all replicas."""
    return self.params.batch_size

  def InfeedBatchSize(self) -> int:
    """Returns `GlobalBatchSize()`, since a batch is built whole and then split among replicas."""
    return self.GlobalBatchSize()

  def UseCodec(self, codec: Any) -> None:
    """Receives the task's `data.Codec`. An input that reads raw records overrides this."""

  def PrepareCodec(self) -> None:
    """Lets the task's codec learn its vocabulary from this input. By default it does nothing."""

  def Check(self, training: bool) -> str:
    """Checks that the data can be read, and raises an `errors.UserError` if it cannot.

    Args:
      training: Whether the data is for training, which may drop examples, or for evaluation.

    Returns:
      A digest of the data, or an empty string if there is none to be had.
    """
    return ''

  def TrainingBatches(
    self, seed: int, position: Sequence[int] | None = None, static_shapes: bool = False
  ) -> Iterator[Batch]:
    """Yields batches for training, epoch after epoch, without end.

    Args:
      seed: The run's seed, which decides the shuffling.
      position: The `position` of an earlier `Batch` after which to go on; None for the start.
      static_shapes: Asks for few distinct shapes, as XLA needs. An input may ignore it.

    Raises:
      errors.BadValueError: The input gives no batches.
    """
    first_epoch, used = position or (0, 0)
    for epoch in itertools.count(first_epoch):
      self.epoch_seed, count = seeds.Hash(seed, epoch) % 2**31, used
      batches, has_epochs = self._OnePass(seeds.Hash(seed, epoch, used), used, do_eval=False)
      features = next(batches, None)
      if features is None and not used:
        raise errors.BadValueError(f'{self.path} gives no batches.')
      while features is not None:
        following, count = next(batches, None), count + 1
        whole_epochs = epoch + 1 if following is None else epoch
        done = whole_epochs if has_epochs else self._EpochsOf(count, features)
        yield Batch(features, [epoch, count], done)
        features = following
      used = 0

  def EvalBatches(self, max_samples: int = 0) -> Iterator[Batch]:
    """Yields batches for evaluation: at most one pass over the data.

    Args:
      max_samples: Stops once so many examples were given; 0 for no limit. `num_samples` is a limit
        too.

    Raises:
      errors.BadValueError: The input never ends, and there is no limit.
    """
    limit = min(filter(None, (max_samples, self.params.num_samples)), default=0)
    batches, has_epochs = self._OnePass(0, 0, do_eval=True)
    if not (limit or has_epochs):
      raise errors.BadValueError(
        f'{self.path} never ends: set eval.samples_per_summary, num_samples or resettable.'
      )
    seen = 0
    for features in batches:
      yield Batch(features)
      seen += schema.CountRows(self.BatchSchema(), features)
      if 0 < limit <= seen:
        return

  def BatchSchema(self) -> schema.Schema:
    """Returns a `data.Field` by path for fields that need one, such as any with no batch axis."""
    return {}

  def Signature(self, features: NestedMap) -> NestedMap:
    """Returns a `tf.TensorSpec` for each feature that fits every batch, given one batch."""
    return self._signature or features.Transform(tf.TensorSpec.from_tensor)

  def _EpochsOf(self, count: int, features: NestedMap) -> float | None:
    size = self.params.num_samples
    return count * schema.CountRows(self.BatchSchema(), features) / size if size else None

  def _Preprocessed(self, made: NestedMap) -> NestedMap:
    """What `GetPreprocessedInputBatch` gives when `made` is the next batch."""
    self._pending = NestedMap(made)
    try:
      return self.GetPreprocessedInputBatch()
    finally:
      self._pending = None

  def _OnePass(self, seed: int, skipped: int, do_eval: bool) -> tuple[Iterator[NestedMap], bool]:
    """The batches of one pass, and whether that pass is taken to end."""
    read = streams.Streams(0 if do_eval else self.epoch_seed)

    def Build() -> NestedMap | None:
      tf.compat.v1.get_default_graph().seed = seed % 2**31
      with read.ForOneBatch():
        made = self._InputBatch()
      return self._Preprocessed(NestedMap(made)) if isinstance(made, dict) else None

    if self.params.resettable:
      self.Reset()
    with step_context.Open(do_eval=do_eval):
      # A kernel keeps its random state, so tracing anew is what makes each pass start the same.
      traced = tf.function(Build, autograph=False).get_concrete_function()
      if traced.structured_outputs is None:
        dataset = self._InputBatch().map(self._Preprocessed)
        self._signature = dataset.element_spec
        return iter(dataset.skip(skipped)), True
    if _ITERATOR_OPS & {op.type for op in traced.graph.get_operations()}:
      raise errors.NotSupportedError(
        f'{type(self).__name__}._InputBatch makes an iterator, which would start again at every '
        'step. Return the tf.data.Dataset itself.'
      )
    self._signature = traced.structured_outputs.Transform(lambda x: tf.TensorSpec(x.shape, x.dtype))
    has_order = self.params.resettable or read.is_used
    batches = itertools.islice(_UntilOutOfRange(traced, read), skipped if has_order else 0, None)
    return batches, self.params.resettable or (do_eval and read.is_used)


def _UntilOutOfRange(fn: Callable[[], NestedMap], read: streams.Streams) -> Iterator[NestedMap]:
  """`read` is passed only so that it lives as long as the function that reads from it."""
  with contextlib.suppress(tf.errors.OutOfRangeError):
    while True:
      yield fn()
