"""Lingvo's `datasource`: where an input generator's batches come from."""

import abc
from collections.abc import Callable
from typing import Self

import tensorflow as tf

from zoo.core import base_input_generator, base_layer, errors, hyperparams
from zoo.core.graph import streams
from zoo.core.nested_map import NestedMap
from zoo.core.porting import cluster_factory

__all__ = [
  'CustomTFDatasetTransform',
  'DataSource',
  'SimpleDataSource',
  'TFDatasetBatchBySequenceLength',
  'TFDatasetFnInput',
  'TFDatasetPrefetch',
  'TFDatasetSource',
  'TFDatasetTransform',
]


class DataSource(base_layer.BaseLayer):
  """Where an input generator's batches come from. A subclass defines `GetNext`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(name='datasource')

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._input_generator: base_input_generator.BaseInputGenerator | None = None

  def SetInputGenerator(self, input_generator: base_input_generator.BaseInputGenerator) -> None:
    """Gives this source, and those inside it, the generator whose methods its params name."""
    self._input_generator = input_generator
    for child in self.children.Flatten():
      if isinstance(child, DataSource):
        child.SetInputGenerator(input_generator)

  @abc.abstractmethod
  def GetNext(self) -> NestedMap:
    """Returns the next batch."""

  def _Method(self, name: str) -> Callable[..., tf.data.Dataset]:
    if not hasattr(self._input_generator, name):
      raise errors.BadValueError(f'{self.path} needs an input generator with a method {name}.')
    return getattr(self._input_generator, name)


class SimpleDataSource(DataSource):
  """What the input generator's `_DataSourceFromFilePattern` makes of some files."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'file_pattern', '', 'The files to read: a pattern such as tfrecord:GLOB, or a list of them.'
    )
    p.Define(
      'file_type',
      '',
      'The type of the files, such as tfrecord, if the patterns do not start with it.',
    )
    p.Define('weights', None, 'For each pattern of a list, its share of the examples.')
    return p

  def GetNext(self) -> NestedMap:
    p = self.params
    patterns = [p.file_pattern] if isinstance(p.file_pattern, str) else p.file_pattern
    joined = ','.join(f'{p.file_type}:{each}' if p.file_type else each for each in patterns)
    weights = {} if p.weights is None else {'input_source_weights': p.weights}
    return self._Method('_DataSourceFromFilePattern')(joined, **weights)


class TFDatasetSource(DataSource):
  """The elements of a `tf.data.Dataset`. A subclass defines `GetDataset`."""

  num_hosts, host_id = 1, 0
  _map_args = base_input_generator.BaseInputGenerator._map_args

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._alone = streams.Streams()

  @abc.abstractmethod
  def GetDataset(self) -> tf.data.Dataset:
    """Returns the data set. In a run, its shuffles are seeded, so that a resume is exact."""

  def GetNext(self) -> NestedMap:
    if of_generator := streams.Current():
      return of_generator.Read(self.GetDataset)
    with self._alone.ForOneBatch():
      return self._alone.Read(self.GetDataset)

  def Reset(self, sess: object = None) -> None:
    """Starts again, where it is read outside an input generator."""
    self._alone = streams.Streams()


class TFDatasetFnInput(TFDatasetSource):
  """The data set from a method of the input generator; in training, shuffled and endless."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'load_fn',
      'LoadDataset',
      "The name of the input generator's method that returns the data set.",
    )
    p.Define('kwargs', None, 'The keyword arguments of the method that load_fn names.')
    p.Define(
      'shuffle_buffer_size', None, 'The number of records in the shuffle buffer. Training needs it.'
    )
    return p

  def GetDataset(self) -> tf.data.Dataset:
    p = self.params
    dataset = self._Method(p.load_fn)(**(p.kwargs or {}))
    if not cluster_factory.Current().require_sequential_input_order:
      if not p.shuffle_buffer_size:
        raise errors.BadValueError(f'{self.path} needs shuffle_buffer_size.')
      dataset = dataset.shuffle(p.shuffle_buffer_size)
    return dataset if self.do_eval else dataset.repeat()


class TFDatasetTransform(TFDatasetSource):
  """Another source's data set, changed. A subclass defines `Transform`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('sub', None, 'The params of the TFDatasetSource whose data set is transformed.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChild('sub', self.params.sub)
    if not isinstance(self.sub, TFDatasetSource):
      raise errors.NotSupportedError(f'{self.path}: sub must be a TFDatasetSource.')

  def GetDataset(self) -> tf.data.Dataset:
    return self.Transform(self.sub.GetDataset())

  @abc.abstractmethod
  def Transform(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Returns the changed data set. A subclass defines this."""


class CustomTFDatasetTransform(TFDatasetTransform):
  """Changes a data set by a method of the input generator."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('fn', '', "The name of the input generator's method that transforms the data set.")
    p.Define(
      'kwargs', None, 'The keyword arguments of the method that fn names, after the data set.'
    )
    return p

  def Transform(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
    return self._Method(self.params.fn)(dataset, **(self.params.kwargs or {}))


class TFDatasetPrefetch(TFDatasetTransform):
  """Prepares elements ahead of their use."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('buffer_size', 1, 'The number of elements to prefetch.')
    return p

  def Transform(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
    return dataset.prefetch(self.params.buffer_size)


class TFDatasetBatchBySequenceLength(TFDatasetTransform):
  """Batches by length, which it adds as `bucket_keys`. Three methods of the generator guide it."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'seqlen_fn',
      'GetSequenceLength',
      "The name of the input generator's method that maps an example to its length.",
    )
    p.Define(
      'input_shape_fn',
      '_InputShape',
      "The name of the input generator's method that maps a field's path to its padded shape.",
    )
    p.Define(
      'input_padding_fn',
      '_InputPaddingValue',
      "The name of the input generator's method that maps a field's path and spec to its padding "
      'value.',
    )
    p.Define(
      'bucket_upper_bound', [], 'The greatest length of each bucket. Longer examples are dropped.'
    )
    p.Define('bucket_batch_limit', [], 'The number of examples in a batch, for each bucket.')
    return p

  def Transform(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
    p = self.params
    length, shape = self._Method(p.seqlen_fn), self._Method(p.input_shape_fn)
    dataset = dataset.map(lambda x: NestedMap(x, bucket_keys=length(x)), **self._map_args)
    return ByLength(
      dataset,
      lambda example: example.bucket_keys,
      p.bucket_upper_bound,
      p.bucket_batch_limit,
      padded_shapes=dataset.element_spec.TransformWithKey(
        lambda key, _: tf.TensorShape(shape(key))
      ),
      padding_values=dataset.element_spec.TransformWithKey(self._Method(p.input_padding_fn)),
    )


def ByLength(
  examples: tf.data.Dataset,
  length: Callable[..., tf.Tensor],
  upper_bounds: list[int],
  batch_limits: list[int],
  **padding: NestedMap | tuple[tf.Tensor, ...],
) -> tf.data.Dataset:
  """Padded batches of examples of like length. Those beyond the last bound are dropped."""
  if not upper_bounds or len(upper_bounds) != len(batch_limits):
    raise errors.BadValueError(
      f'bucket_upper_bound has {len(upper_bounds)} items and bucket_batch_limit '
      f'{len(batch_limits)}. Each bucket needs both.'
    )

  def Length(*example: tf.Tensor) -> tf.Tensor:
    return tf.cast(length(*example), tf.int32)

  fitting = examples.filter(lambda *example: Length(*example) <= upper_bounds[-1])
  bounds = [bound + 1 for bound in upper_bounds]
  return fitting.bucket_by_sequence_length(Length, bounds, [*batch_limits, 1], **padding)
