"""Input generators in Lingvo's style, and what a trainer asks of any input."""

import contextlib
import glob
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import attrs
import numpy as np
import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams
from zoo.core.config import checks
from zoo.core.graph import schema, seeds, shapes
from zoo.core.nested_map import NestedMap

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
  """The first size of the first feature that has one."""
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

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.name = 'input'
    p.Define('batch_size', 0, 'Rows in a batch.', validator=checks.NON_NEGATIVE_INT)
    p.Define(
      'num_samples', 0, 'Examples in the data set; 0 if unknown.', validator=checks.NON_NEGATIVE_INT
    )
    p.Define('resettable', False, 'Whether Reset starts a pass that ends in OutOfRangeError.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._iterator: Iterator[NestedMap] | None = None
    self._signature: NestedMap | None = None
    self.epoch_seed = 0

  def _InputBatch(self) -> NestedMap | tf.data.Dataset:
    raise NotImplementedError(f'{type(self).__name__} does not implement _InputBatch.')

  def _PreprocessInputBatch(self, batch: NestedMap) -> NestedMap:
    return batch

  def Reset(self) -> None:
    """Starts again from the first batch."""
    self._iterator = None

  def GetPreprocessedInputBatch(self) -> NestedMap:
    """The next batch."""
    if self._iterator is None:
      made = self._InputBatch()
      if isinstance(made, dict):
        return self._PreprocessInputBatch(NestedMap(made))
      self._iterator = iter(made)
    batch = next(self._iterator, None)
    if batch is None:
      raise tf.errors.OutOfRangeError(None, None, f'{self.path} has no more batches.')
    return self._PreprocessInputBatch(NestedMap(batch).Transform(tf.convert_to_tensor))

  def GlobalBatchSize(self) -> int:
    return self.params.batch_size

  def InfeedBatchSize(self) -> int:
    """Equals `GlobalBatchSize`: a batch is built whole, then split among replicas."""
    return self.GlobalBatchSize()

  def UseCodec(self, codec: Any) -> None:
    """Tells the input how its task encodes records."""

  def PrepareCodec(self) -> None:
    """Lets that codec learn from this input."""

  def Check(self, training: bool) -> str:
    """Raises if the data cannot be read, and returns a digest of it, where one can be had."""
    return ''

  def TrainingBatches(
    self, seed: int, position: Sequence[int] | None = None, static_shapes: bool = False
  ) -> Iterator[Batch]:
    """Endless batches, from the start or from the `position` of an earlier one."""
    first_epoch, used = position or (0, 0)
    for epoch in itertools.count(first_epoch):
      self.epoch_seed, count = seeds.Hash(seed, epoch) % 2**31, used
      batches, has_epochs = self._OnePass(seeds.Hash(seed, epoch, used), used)
      features = next(batches, None)
      if features is None and not used:
        raise errors.BadValueError(f'{self.path} gives no batches.')
      while features is not None:
        following, count = next(batches, None), count + 1
        done = epoch + (following is None) if has_epochs else self._EpochsOf(count, features)
        yield Batch(features, [epoch, count], done)
        features = following
      used = 0

  def EvalBatches(self, max_samples: int = 0) -> Iterator[Batch]:
    """Batches until `max_samples` or `num_samples` are reached or, if both are 0, one pass."""
    limit = min(filter(None, (max_samples, self.params.num_samples)), default=0)
    batches, has_epochs = self._OnePass(0, 0)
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
    """Declares fields of a batch by their paths, such as those that have no batch axis."""
    return {}

  def Signature(self, features: NestedMap) -> NestedMap:
    """TensorSpecs that fit every batch, given one."""
    return self._signature or features.Transform(tf.TensorSpec.from_tensor)

  def _EpochsOf(self, count: int, features: NestedMap) -> float | None:
    size = self.params.num_samples
    return count * schema.CountRows(self.BatchSchema(), features) / size if size else None

  def _OnePass(self, seed: int, skipped: int) -> tuple[Iterator[NestedMap], bool]:
    """The batches of one pass, and whether that pass ends."""

    def Build() -> NestedMap | None:
      tf.compat.v1.get_default_graph().seed = seed % 2**31
      made = self._InputBatch()
      return self._PreprocessInputBatch(NestedMap(made)) if isinstance(made, dict) else None

    if self.params.resettable:
      self.Reset()
    # A kernel keeps its random state, so tracing anew is what makes each pass start the same.
    traced = tf.function(Build, autograph=False).get_concrete_function()
    if traced.structured_outputs is None:
      dataset = self._InputBatch().map(lambda batch: self._PreprocessInputBatch(NestedMap(batch)))
      self._signature = dataset.element_spec
      return iter(dataset.skip(skipped)), True
    if _ITERATOR_OPS & {op.type for op in traced.graph.get_operations()}:
      raise errors.NotSupportedError(
        f'{type(self).__name__}._InputBatch makes an iterator, which would start again at every '
        'step. Return the tf.data.Dataset itself.'
      )
    self._signature = traced.structured_outputs.Transform(lambda x: tf.TensorSpec(x.shape, x.dtype))
    ends = self.params.resettable
    return itertools.islice(_UntilOutOfRange(traced), skipped if ends else 0, None), ends


def _UntilOutOfRange(fn: Callable[[], NestedMap]) -> Iterator[NestedMap]:
  with contextlib.suppress(tf.errors.OutOfRangeError):
    while True:
      yield fn()


class BaseInputGeneratorFromFiles(BaseInputGenerator):
  """Batches of the records in files. A subclass overrides `_ProcessRecord`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('file_pattern', '', 'tfrecord:GLOB or text:GLOB; globs are separated by commas.')
    p.Define('file_random_seed', 301, 'Seeds the shuffle, together with the epoch.')
    p.Define(
      'file_buffer_size',
      10000,
      'Records in the shuffle buffer; 1 keeps their order.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'file_parallelism', 16, 'How many files are read at a time.', validator=checks.POSITIVE_INT
    )
    return p

  def _ProcessRecord(self, record: tf.Tensor) -> NestedMap:
    """Maps one record, a string, to the features of one example."""
    raise errors.NotSupportedError(
      f"{type(self).__name__} must define _ProcessRecord(record): Lingvo's compiled input ops are "
      f'left out. See {errors.PORTING_PAGE}.'
    )

  def _InputBatch(self) -> tf.data.Dataset:
    p = self.params
    kind, _, globs = p.file_pattern.partition(':')
    readers = {'tfrecord': tf.data.TFRecordDataset, 'text': tf.data.TextLineDataset}
    if kind not in readers:
      raise errors.BadValueError(
        f'file_pattern must start with tfrecord: or text:, not {p.file_pattern!r}.'
      )
    paths = sorted(path for pattern in globs.split(',') for path in glob.glob(pattern))
    if not paths:
      raise errors.NotFoundError(f'No file matches {globs}.')
    records = tf.data.Dataset.from_tensor_slices(paths).interleave(
      readers[kind], cycle_length=p.file_parallelism
    )
    records = records.shuffle(p.file_buffer_size, p.file_random_seed + self.epoch_seed)
    return self._Batched(records.map(self._ProcessRecord))

  def _Batched(self, examples: tf.data.Dataset) -> tf.data.Dataset:
    return examples.padded_batch(self.params.batch_size, padding_values=_PaddingValues(examples))


def _PaddingValues(examples: tf.data.Dataset) -> NestedMap:
  def Value(key: str, spec: tf.TensorSpec) -> tf.Tensor:
    return (tf.ones if key.endswith('paddings') else tf.zeros)([], spec.dtype)

  return examples.element_spec.TransformWithKey(Value)


class BaseSequenceInputGenerator(BaseInputGeneratorFromFiles):
  """Batches by length. An example's length is its `bucket_key`, or else its longest feature."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Delete('batch_size')
    p.Define(
      'bucket_upper_bound', [2560], 'The longest example of each bucket; longer ones are dropped.'
    )
    p.Define('bucket_batch_limit', [8], 'The rows of each bucket.')
    p.Define(
      'tokenizer',
      None,
      'A tokenizer of zoo.core.data, with its path set.',
      validator=checks.TEMPLATE,
    )
    p.Define(
      'source_max_length',
      None,
      'The length of the sources that StringsToIds makes.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'target_max_length',
      300,
      'The length of the targets that it makes.',
      validator=checks.POSITIVE_INT,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.tokenizer = None if p.tokenizer is None else p.tokenizer.Instantiate()

  def GlobalBatchSize(self) -> int:
    return max(self.params.bucket_batch_limit)

  def StringsToIds(self, strs: tf.Tensor, is_source: bool = False) -> tuple[tf.Tensor, ...]:
    """Maps [B] strings to [B, max length] ids (from the start mark), labels and paddings."""
    p, tokenizer = self.params, self._Tokenizer()
    length = (is_source and p.source_max_length) or p.target_max_length

    def Encode(texts: np.ndarray) -> tuple[np.ndarray, ...]:
      labels = np.full([len(texts), length], tokenizer.special.eos, np.int32)
      paddings = np.ones(labels.shape, np.float32)
      for i, row in enumerate(tokenizer.Encode([text.decode() for text in texts])):
        labels[i, : len(row)], paddings[i, : len(row) + 1] = row[:length], 0
      return np.insert(labels[:, :-1], 0, tokenizer.special.bos, axis=1), labels, paddings

    results = tf.numpy_function(Encode, [strs], [tf.int32, tf.int32, tf.float32], stateful=False)
    return tuple(tf.ensure_shape(each, [None, length]) for each in results)

  def IdsToStrings(self, ids: tf.Tensor, lens: tf.Tensor) -> tf.Tensor:
    """Maps [B, T] ids and [B] lengths to [B] strings."""

    def Decode(rows: np.ndarray, lengths: np.ndarray) -> np.ndarray:
      pairs = zip(rows, lengths, strict=True)
      return np.array([self._Tokenizer().Decode(row[:n]).encode() for row, n in pairs], object)

    return tf.ensure_shape(
      tf.numpy_function(Decode, [ids, lens], tf.string, stateful=False), [None]
    )

  def _Tokenizer(self) -> Any:
    if self.tokenizer is None:
      raise errors.BadValueError(f'{self.path} has no tokenizer. See {errors.PORTING_PAGE}.')
    return self.tokenizer

  def _Batched(self, examples: tf.data.Dataset) -> tf.data.Dataset:
    p = self.params

    def Length(example: NestedMap) -> tf.Tensor:
      if 'bucket_key' in example:
        return tf.cast(example.bucket_key, tf.int32)
      return tf.reduce_max([tf.shape(x)[0] for x in example.Flatten() if x.shape.rank])

    fitting = examples.filter(lambda example: Length(example) <= p.bucket_upper_bound[-1])
    bounds = [bound + 1 for bound in p.bucket_upper_bound]
    return fitting.bucket_by_sequence_length(
      Length, bounds, [*p.bucket_batch_limit, 1], padding_values=_PaddingValues(examples)
    )
