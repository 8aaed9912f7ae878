"""Lingvo's input generators for records in files, and for arrays in a checkpoint."""

import functools
from typing import Self

import tensorflow as tf

from zoo.core import base_layer, data, errors, hyperparams
from zoo.core.base_input_generator import BaseInputGenerator
from zoo.core.config import checks, dormant
from zoo.core.graph import shapes, streams
from zoo.core.nested_map import NestedMap
from zoo.core.porting import cluster_factory, datasource, generic_input, tokenizers

__all__ = [
  'DEFAULT_TOKENIZER_KEY',
  'BaseInputGeneratorFromFiles',
  'BaseSequenceInputGenerator',
  'BaseTinyDatasetInput',
]
DEFAULT_TOKENIZER_KEY = 'default'


class BaseInputGeneratorFromFiles(BaseInputGenerator):
  """Batches of the records in files.

  A subclass overrides `_ProcessRecord` or, as in Lingvo, `_DataSourceFromFilePattern`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'file_pattern',
      '',
      'The files to read, as tfrecord:GLOB or text:GLOB. Commas separate several globs.',
    )
    p.Define('file_random_seed', 301, 'The seed of the shuffle, together with the epoch.')
    p.Define(
      'file_buffer_size',
      10000,
      'The number of records in the shuffle buffer; 1 keeps their order.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'file_parallelism', 16, 'How many files are read at a time.', validator=checks.POSITIVE_INT
    )
    return p

  def CreateDatasource(self) -> None:
    p = self.params
    is_lingvos = base_layer.Overrides(
      self, BaseInputGeneratorFromFiles, '_DataSourceFromFilePattern'
    )
    if is_lingvos and p.file_datasource is None:
      source = datasource.SimpleDataSource.Params().Set(file_pattern=p.file_pattern)
      if not isinstance(p.file_pattern, str) and not all(
        isinstance(x, str) for x in p.file_pattern
      ):
        if not p.use_within_batch_mixing:
          raise errors.NotSupportedError('Patterns with weights need use_within_batch_mixing.')
        source.file_pattern, source.weights = map(list, zip(*p.file_pattern, strict=True))
      p.file_datasource = source
    super().CreateDatasource()

  def CommonInputOpArgs(self) -> dict[str, int | list[int]]:
    """Returns the keyword arguments of `GenericInput` that the params decide."""
    p = self.params
    return {
      'file_random_seed': p.file_random_seed,
      'file_buffer_size': p.file_buffer_size,
      'file_parallelism': p.file_parallelism,
      'require_sequential_order': cluster_factory.Current().require_sequential_input_order,
      'repeat_count': p.repeat_count,
      **self._InputOpBucketingArgs(),
    }

  def _InputOpBucketingArgs(self) -> dict[str, list[int]]:
    """Returns the `bucket_upper_bound` and the `bucket_batch_limit` for `GenericInput`."""
    return {
      'bucket_upper_bound': [tf.int32.max - 1],
      'bucket_batch_limit': [self.InfeedBatchSize()],
    }

  def _ProcessRecord(self, record: tf.Tensor) -> NestedMap:
    """Maps one record, a string, to the features of one example."""
    raise errors.NotSupportedError(
      f'{type(self).__name__} must define _ProcessRecord(record) or _DataSourceFromFilePattern. '
      f'See {errors.PORTING_PAGE}.'
    )

  def _DataSourceFromFilePattern(self, file_pattern: str, **extra: list[float]) -> NestedMap:
    """Returns the next batch of the files that a pattern names, usually from `GenericInput`."""
    raise NotImplementedError(f'{type(self).__name__} has no _DataSourceFromFilePattern.')

  def _BuildDataSource(self) -> NestedMap:
    """Returns the next batch of `self.datasource`."""
    return self.datasource.GetNext()

  def _InputBatch(self) -> NestedMap | tf.data.Dataset:
    if 'datasource' in self.children:
      return self._BuildDataSource()
    p = self.params
    records = generic_input.Records(p.file_pattern, p.file_parallelism)
    records = records.shuffle(p.file_buffer_size, p.file_random_seed + self.epoch_seed)
    return self._Batched(records.map(self._ProcessRecord))

  def _Batched(self, examples: tf.data.Dataset) -> tf.data.Dataset:
    """Groups a data set of examples into padded batches."""
    return examples.padded_batch(self.params.batch_size, padding_values=_PaddingValues(examples))


def _PaddingValues(examples: tf.data.Dataset) -> NestedMap:
  def Value(key: str, spec: tf.TensorSpec) -> tf.Tensor:
    return (tf.ones if key.endswith('paddings') else tf.zeros)([], spec.dtype)

  return examples.element_spec.TransformWithKey(Value)


class _OfOurs(tokenizers._InPython):
  """A tokenizer of `zoo.core.data` behind Lingvo's interface."""

  def __init__(self, params: hyperparams.Params, ours: data.Tokenizer) -> None:
    super().__init__(params)
    self._ours = ours

  def _Marks(self) -> tuple[int, int]:
    return self._ours.special.bos, self._ours.special.eos

  def _Encode(self, text: bytes) -> list[int]:
    return list(self._ours.Encode([text.decode()])[0])

  def _Decode(self, ids: list[int]) -> str:
    return self._ours.Decode(ids)


class BaseSequenceInputGenerator(BaseInputGeneratorFromFiles):
  """Batches by length. An example's length is its `bucket_key`, or else its longest feature."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Delete('batch_size')
    p.Define(
      'bucket_upper_bound',
      [2560],
      'The greatest length of each bucket. Longer examples are dropped.',
    )
    p.Define('bucket_batch_limit', [8], 'The number of examples in a batch, for each bucket.')
    p.Define(
      'tokenizer',
      None,
      'The params of a tokenizer: one of zoo.core.tokenizers, or one of zoo.core.data with its '
      'path set.',
      validator=checks.TEMPLATE,
    )
    p.Define(
      'source_max_length',
      None,
      'The length of the sources that StringsToIds makes; None for target_max_length.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'target_max_length',
      300,
      'The length of the targets that StringsToIds makes.',
      validator=checks.POSITIVE_INT,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.tokenizer_dict = {}
    further = p.tokenizer_dict if dormant.Given(p, 'tokenizer_dict') else {}
    for key, each in {DEFAULT_TOKENIZER_KEY: p.tokenizer, **further}.items():
      if base_layer.IsLayerParams(each):
        self.CreateChild(f'tokenizer_{key}', each.Copy().Set(name=f'tokenizer_{key}'))
        self.tokenizer_dict[key] = self.children[f'tokenizer_{key}']
      elif each is not None:
        self.tokenizer_dict[key] = each.Instantiate()
    self.tokenizer = self.tokenizer_dict.get(DEFAULT_TOKENIZER_KEY)

  @functools.cached_property
  def infeed_bucket_batch_limit(self) -> list[int]:
    """The batch size of each bucket: `params.bucket_batch_limit`."""
    return list(self.params.bucket_batch_limit)

  def GlobalBatchSize(self) -> int:
    """Returns the most examples that a batch can have."""
    return max(self.params.bucket_batch_limit)

  def StringsToIds(
    self,
    strs: tf.Tensor,
    is_source: bool = False,
    external_max_length: int | None = None,
    external_append_eos: bool | None = None,
    key: str | None = None,
  ) -> tuple[tf.Tensor, ...]:
    """Tokenizes a batch of strings.

    Args:
      strs: The [B] strings.
      is_source: Whether T is `source_max_length`, rather than `target_max_length`.
      external_max_length: A T to use in place of either.
      external_append_eos: Whether the labels end with EOS; None for the tokenizer's `append_eos`.
      key: A key of `tokenizer_dict`; None for `tokenizer`.

    Returns:
      The ids, which start with BOS, the labels and the paddings, each [B, T].
    """
    p = self.params
    length = external_max_length or (is_source and p.source_max_length) or p.target_max_length
    return self._Tokenizer(key).StringsToIds(strs, length, external_append_eos)

  def IdsToStrings(self, ids: tf.Tensor, lens: tf.Tensor, key: str | None = None) -> tf.Tensor:
    """Maps [B, T] ids and [B] lengths to [B] strings."""
    return self._Tokenizer(key).IdsToStrings(ids, lens)

  def _Tokenizer(self, key: str | None) -> tokenizers.BaseTokenizer:
    found = self.tokenizer if key in (None, DEFAULT_TOKENIZER_KEY) else self.tokenizer_dict.get(key)
    if found is None:
      raise errors.BadValueError(f'{self.path} has no tokenizer. See {errors.PORTING_PAGE}.')
    return _OfOurs(_OfOurs.Params(), found) if isinstance(found, data.Tokenizer) else found

  def _InputOpBucketingArgs(self) -> dict[str, list[int]]:
    return {
      'bucket_upper_bound': self.params.bucket_upper_bound,
      'bucket_batch_limit': self.infeed_bucket_batch_limit,
    }

  def _Batched(self, examples: tf.data.Dataset) -> tf.data.Dataset:
    p = self.params

    def Length(example: NestedMap) -> tf.Tensor:
      if 'bucket_key' in example:
        return example.bucket_key
      return tf.reduce_max([tf.shape(x)[0] for x in example.Flatten() if x.shape.rank])

    values = _PaddingValues(examples)
    return datasource.ByLength(
      examples, Length, p.bucket_upper_bound, p.bucket_batch_limit, padding_values=values
    )


class BaseTinyDatasetInput(BaseInputGenerator):
  """Batches of two arrays that a TensorFlow checkpoint holds, such as pictures and their labels.

  A batch has float32 `raw`, `data` (after `_Preprocess`), `label` and `weight`, and `sample_ids`.
  The last of a pass is filled up with rows whose weight is 0.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'ckpt', None, "The checkpoint's path prefix, without .index or .data.", validator=checks.TEXT
    )
    p.Define('data', 'x_train', 'The name of the tensor of examples in the checkpoint.')
    p.Define('data_dtype', tf.uint8, 'The type of the examples in the checkpoint.')
    p.Define('data_shape', (0, 0, 0), 'The shape of one example.')
    p.Define('label', 'y_train', 'The name of the tensor of labels in the checkpoint.')
    p.Define('label_dtype', tf.uint8, 'The type of the labels in the checkpoint.')
    p.Define('repeat', True, 'Repeats the data without end, shuffled anew for each pass.')
    return p

  def _Preprocess(self, raw: tf.Tensor) -> tf.Tensor:
    """Maps a batch's float32 `raw` examples to its `data`. By default they are unchanged."""
    return raw

  def _InputBatch(self) -> NestedMap:
    p = self.params
    ids, raw, label = (streams.Current() or streams.Streams()).Read(self._Batches)

    def Filled(x: tf.Tensor, *shape: int) -> tf.Tensor:
      rows = tf.reshape(tf.cast(x, tf.float32), [-1, *shape])
      return shapes.PadOrTrimTo(rows, [p.batch_size, *shape])

    batch = NestedMap(raw=Filled(raw, *p.data_shape), label=Filled(label))
    batch.update(data=self._Preprocess(batch.raw), weight=Filled(tf.ones_like(ids)))
    return NestedMap(batch, sample_ids=shapes.PadOrTrimTo(ids, [p.batch_size]))

  def _Batches(self) -> tf.data.Dataset:
    p = self.params
    examples, labels = self._arrays
    ids = tf.data.Dataset.range(p.num_samples, output_type=tf.int32)
    if p.repeat:
      ids = ids.shuffle(p.num_samples, p.random_seed).repeat()
    return ids.batch(p.batch_size).map(lambda i: (i, tf.gather(examples, i), tf.gather(labels, i)))

  @functools.cached_property
  def _arrays(self) -> list[tf.Tensor]:
    p = self.params
    try:
      reader = tf.train.load_checkpoint(p.ckpt or '')
      arrays = [reader.get_tensor(name) for name in (p.data, p.label)]
    except (ValueError, tf.errors.OpError) as error:
      raise errors.NotFoundError(
        f'Cannot read {p.data} and {p.label} from the checkpoint {p.ckpt!r}: {error}'
      ) from None
    if not 0 < p.num_samples <= min(map(len, arrays)):
      raise errors.BadValueError(
        f'num_samples is {p.num_samples:,}, but {p.ckpt} has {min(map(len, arrays)):,} examples.'
      )
    with tf.init_scope():
      return [tf.constant(each) for each in arrays]
