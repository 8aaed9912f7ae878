"""Lingvo's `generic_input`, on `tf.data`."""

import glob
import inspect
import re
from collections.abc import Callable, Sequence

import tensorflow as tf

from zoo.core import errors
from zoo.core.graph import step_context, streams
from zoo.core.nested_map import NestedMap
from zoo.core.porting import datasource, py_utils

__all__ = ['GenericInput']
_Features = NestedMap | list[tf.Tensor]
_READERS = {
  'tfrecord': tf.data.TFRecordDataset,
  'tfrecord_gzip': lambda path: tf.data.TFRecordDataset(path, 'GZIP'),
  'text': tf.data.TextLineDataset,
}
_ONLY_FOR_SPEED = frozenset({'file_buffer_size_in_seconds', 'flush_every_n', 'num_threads'})
_OFF = {'bucket_adjust_every_n': 0, 'num_input_replicas': 1, 'input_replica_id': 0}


def Records(file_pattern: str, parallelism: int) -> tf.data.Dataset:
  """The records of `type:GLOB,GLOB`, taken in turn from so many files at a time."""
  kind, _, globs = file_pattern.partition(':')
  if kind not in _READERS:
    raise errors.BadValueError(
      f'file_pattern must start with tfrecord:, tfrecord_gzip: or text:, not {file_pattern!r}.'
    )
  patterns = [each.removeprefix(f'{kind}:') for each in globs.split(',')]
  paths = sorted(
    path
    for each in patterns
    for path in glob.glob(each) or glob.glob(py_utils.ShardedFilePatternToGlob(each))
  )
  if not paths:
    raise errors.NotFoundError(f'No file matches {globs}.')
  return tf.data.Dataset.from_tensor_slices(paths).interleave(_READERS[kind], parallelism)


def GenericInput(
  processor: Callable[..., tuple[_Features, tf.Tensor]],
  *,
  file_pattern: str,
  bucket_upper_bound: list[int],
  bucket_batch_limit: list[int],
  file_random_seed: int = 301,
  file_buffer_size: int = 10000,
  file_parallelism: int = 16,
  require_sequential_order: bool = False,
  repeat_count: int = -1,
  input_source_weights: Sequence[float] = (),
  dynamic_padding_dimensions: Sequence[int] = (),
  dynamic_padding_constants: Sequence[int] = (),
  **others: float,
) -> tuple[_Features, tf.Tensor]:
  """Returns the next batch of an input generator's records, and its [B] bucket keys.

  Args:
    processor: Maps `(record)` or `(source_id, record)` to an example's tensors and its length.
    file_pattern: `tfrecord:GLOB`, `tfrecord_gzip:GLOB` or `text:GLOB`; several with commas.
    bucket_upper_bound: The longest example of each bucket; longer ones are dropped.
    bucket_batch_limit: The rows of each bucket.
    file_random_seed: Seeds the shuffle, together with the run's seed.
    file_buffer_size: Records in the shuffle buffer.
    file_parallelism: How many files are read at a time.
    require_sequential_order: Reads one file after another, without a shuffle.
    repeat_count: The number of passes; -1 for one in eval mode, and otherwise no end.
    input_source_weights: For each pattern, its share of the examples.
    dynamic_padding_dimensions: Unused: any axis whose size varies is padded.
    dynamic_padding_constants: The padding of each tensor, as `Flatten` orders them; by default 0.
    **others: Lingvo's options that only tune its reader.
  """
  for name, value in others.items():
    if name not in _ONLY_FOR_SPEED and _OFF.get(name, ()) != value:
      raise errors.NotSupportedError(f'GenericInput does not take {name}={value!r}.')
  passes = 1 if repeat_count < 0 and step_context.Current().do_eval else repeat_count
  patterns = re.split(r',(?=\w+:)', file_pattern) if input_source_weights else [file_pattern]
  if input_source_weights and len(patterns) != len(input_source_weights):
    raise errors.BadValueError(f'{file_pattern} needs {len(input_source_weights)} patterns.')
  takes_source = len(inspect.signature(processor).parameters) > 1

  def Process(source_id: tf.Tensor, record: tf.Tensor) -> tuple[NestedMap, tf.Tensor]:
    features, key = processor(source_id, record) if takes_source else processor(record)
    return _AsMap(features), tf.cast(key, tf.int32)

  def Source(source_id: int, pattern: str) -> tf.data.Dataset:
    records = Records(pattern, 1 if require_sequential_order else file_parallelism)
    if not require_sequential_order:
      records = records.shuffle(file_buffer_size, file_random_seed)
    return records.repeat(passes).map(lambda record: (source_id, record))

  def Batches() -> tf.data.Dataset:
    sources = [Source(*each) for each in enumerate(patterns)]
    shares = [float(each) for each in input_source_weights] or None
    examples = tf.data.Dataset.sample_from_datasets(sources, shares).map(Process, tf.data.AUTOTUNE)
    specs = examples.element_spec[0]
    constants = dynamic_padding_constants or [0] * len(specs.Flatten())
    values = specs.Pack(map(_Padding, specs.Flatten(), constants))
    return datasource.ByLength(
      examples,
      lambda _, key: key,
      bucket_upper_bound,
      bucket_batch_limit,
      padding_values=(values, 0),
    )

  features, keys = (streams.Current() or streams.Streams()).Read(Batches)
  return _FromMap(features), keys


def _Padding(spec: tf.TensorSpec, constant: int) -> tf.Tensor:
  return tf.constant('') if spec.dtype == tf.string else tf.cast(constant, spec.dtype)


def _AsMap(features: _Features | tf.Tensor) -> NestedMap | tf.Tensor:
  """`tf.data` has no lists, so a list travels as a map whose keys keep its order."""
  if isinstance(features, dict):
    return NestedMap({key: _AsMap(x) for key, x in features.items()})
  if isinstance(features, list | tuple):
    return NestedMap({f'_item{i:06d}': _AsMap(x) for i, x in enumerate(features)})
  return features


def _FromMap(features: NestedMap | tf.Tensor) -> _Features | tf.Tensor:
  if not isinstance(features, dict):
    return features
  if '_item000000' in features:
    return [_FromMap(features[key]) for key in sorted(features)]
  return NestedMap({key: _FromMap(x) for key, x in features.items()})
