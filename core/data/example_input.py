"""The input of built-in models: corpora, encoded once and read by index."""

import collections
import functools
import itertools
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import attrs
import numpy as np

from zoo.core import errors, hyperparams
from zoo.core.base_input_generator import BaseInputGenerator, Batch
from zoo.core.config import checks, code_digest
from zoo.core.data import account, holdout, legacy, notes, order, store
from zoo.core.data.assets import TrainingData
from zoo.core.data.batching import Planned, TokenBuckets
from zoo.core.data.codec import Codec, Purpose, TimeAxes
from zoo.core.data.corpus import AlignedText, Location, Record
from zoo.core.graph import schema, seeds, specs
from zoo.core.nested_map import NestedMap
from zoo.core.system import files

_log = logging.getLogger(__name__)
_HOLDOUT_PARAMS = ('holdout_fraction', 'holdout_max', 'holdout_by_class')


class Examples:
  """The examples of several stores under one numbering, less those that are too long."""

  def __init__(
    self, stores: list[store.Store], time_axes: Mapping[str, int], max_length: float
  ) -> None:
    self.stores = stores
    lengths = [each.Lengths(time_axes) for each in stores]
    kept = [np.flatnonzero(each.max(axis=1) <= max_length) for each in lengths]
    self.sizes = [len(each) for each in kept]
    self.lengths = np.concatenate([each[rows] for each, rows in zip(lengths, kept, strict=True)])
    self._kept, self._ends = np.concatenate(kept), np.cumsum(self.sizes)
    self.dropped = sum(
      (collections.Counter(each.summary.dropped) for each in stores), collections.Counter[str]()
    )
    if too_long := sum(map(len, stores)) - len(self._kept):
      self.dropped[f'longer than {max_length} tokens'] = too_long

  def Locate(self, numbers: np.ndarray) -> Iterator[tuple[store.Store, int]]:
    which = np.searchsorted(self._ends, numbers, side='right')
    return zip((self.stores[i] for i in which), self._kept[numbers], strict=True)


class ExampleInput(BaseInputGenerator):
  """The input of built-in models: corpora that are encoded once into the cache, then batched.

  The order of the batches depends only on the seed, so a run resumes at once at any point. An epoch
  is a permutation of the examples, cut into windows. Each window is grouped into batches, which are
  then shuffled. A position is the epoch and how many of its examples are used.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Delete('batch_size', 'num_samples', 'resettable')
    p.Define('corpus', AlignedText.Params(), 'The params of a corpus, or a list of them to mix.')
    p.Define(
      'split', 'train', 'The name of the split, which takes the place of {split} in file names.'
    )
    p.Define('data_dir', '', 'The folder of the data files. The trainer sets it from --data_dir.')
    p.Define('batching', TokenBuckets.Params(), 'How examples are grouped into batches.')
    p.Define(
      'window',
      65536,
      'How many examples are sorted by length at a time.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'random_batches_below',
      0,
      'With fewer examples than this, batches are drawn at random rather than by length.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define(
      'holdout',
      None,
      "Whether to 'exclude' the held-out records or to read 'only' those. The trainer sets it if "
      'Dev has no files.',
      validator=checks.OneOf(('exclude', 'only')),
    )
    p.Define(
      'holdout_fraction',
      0.05,
      'The fraction of the first corpus that is held out as Dev, if Dev has no files.',
      validator=checks.ABOVE_ZERO_TO_ONE,
    )
    p.Define(
      'holdout_max',
      2000,
      'The most distinct inputs that are held out as Dev.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'holdout_by_class',
      False,
      'Stratifies the held-out part, taking holdout_fraction of each class.',
    )
    legacy.Define(p)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    listed = p.corpus if isinstance(p.corpus, list | tuple) else [p.corpus]
    self.corpora = [each.Instantiate() for each in listed]
    self.location = Location(p.split, p.data_dir)
    self.batching = p.batching.Instantiate()
    self._codec: Codec | None = None
    self._examples: dict[Purpose, Examples] = {}

  def UseCodec(self, codec: Codec) -> None:
    self._codec = codec
    self.batching.UseCodec(codec)

  @property
  def codec(self) -> Codec:
    """The task's codec. An input has one only if `task.CreateInput` built it."""
    if self._codec is None:
      raise errors.BadValueError(
        f'{type(self).__name__} feeds a CodecTask: build it with task.CreateInput.'
      )
    return self._codec

  def GlobalBatchSize(self) -> int:
    """Returns the most examples that a batch can have."""
    return max(rows for _, rows in self.batching.Buckets())

  def Records(self) -> Iterator[Record]:
    """Yields the records of each corpus in turn, as far as `params.holdout` lets them through."""
    return itertools.chain.from_iterable(map(self._RecordsOf, range(len(self.corpora))))

  def ReadsSameAs(self, other: 'ExampleInput') -> bool:
    """Returns whether the first corpora of the two inputs have the same records."""
    if other.corpora[0].IsAbsent(other.location):
      return False
    return len({each.corpora[0].Fingerprint(each.location) for each in (self, other)}) == 1

  def PrepareCodec(self) -> None:
    """Makes the codec's assets from this input's records."""
    key = files.Digest(self.codec.Settings(), *map(self._Key, range(len(self.corpora))))
    self.codec.Prepare(TrainingData(self.Records, self.params.data_dir, key, self._HeldOut))

  def Load(self, purpose: Purpose) -> Examples:
    """Returns the examples for a purpose, encoding them into the cache the first time.

    Raises:
      errors.BadValueError: A corpus has no usable examples.
    """
    if purpose not in self._examples:
      p = self.params
      stores = [
        store.Open(self._Key(i), functools.partial(self._RecordsOf, i), self.codec, purpose)
        for i in range(len(self.corpora))
      ]
      max_length = self.batching.max_length if purpose is Purpose.TRAIN else math.inf
      examples = Examples(stores, TimeAxes(self.codec), max_length)
      dropped = ', '.join(f'{count:,} {reason}' for reason, count in examples.dropped.items())
      if p.holdout == 'only' and not stores[0].summary.records:
        raise errors.BadValueError(
          f'The held-out part of the {p.split} data has no usable examples, as there are so few. '
          'Add Dev files, or raise input.holdout_fraction.'
        )
      noted = account.Of(stores)
      if not all(examples.sizes):
        what = 'The held-out part of the' if p.holdout == 'only' else 'The'
        causes = ''.join(f'\n{notes.Line(*each)}' for each in noted.items() if each[1].warn)
        raise errors.BadValueError(
          f'{what} {p.split} data has no usable examples. Dropped: {dropped or "none"}.{causes}'
        )
      if purpose is Purpose.TRAIN:
        notes.Log(noted | account.UnusedClasses(self.codec, noted), f'{p.split}: ')
        _log.info(
          'Training on %s examples. Dropped: %s.', f'{sum(examples.sizes):,}', dropped or 'none'
        )
      else:
        notes.Log(noted, 'held out: ' if p.holdout == 'only' else f'{p.split}: ')
      self._examples[purpose] = examples
    return self._examples[purpose]

  def Check(self, training: bool) -> str:
    stores = self.Load(Purpose.TRAIN if training else Purpose.EVAL).stores
    return files.Digest(*(each.summary.digest for each in stores))

  def Files(self) -> list[str]:
    """Returns the names of the files that the examples for evaluation come from."""
    return list(account.RecordsByFile(self.Load(Purpose.EVAL).stores))

  def TrainingBatches(
    self, seed: int, position: Sequence[int] | None = None, static_shapes: bool = False
  ) -> Iterator[Batch]:
    examples, width = self.Load(Purpose.TRAIN), self.params.window
    mixture = order.Mixture(examples.sizes, [each.params.weight for each in self.corpora], seed)
    first_epoch, used = position or (0, 0)
    for epoch in itertools.count(first_epoch):
      for window in range(used // width, math.ceil(mixture.epoch_size / width)):
        start = window * width
        numbers = mixture.Stretch(epoch, start, min(start + width, mixture.epoch_size))
        plan = self._TrainingPlan(examples.lengths[numbers])
        plan = [
          plan[i] for i in order.Permute(np.arange(len(plan)), len(plan), seed, epoch, window)
        ]
        done = start + np.cumsum([len(each.members) for each in plan])
        for i in range(np.searchsorted(done, used, side='right'), len(plan)):
          rng = np.random.default_rng(seeds.Hash(seed, epoch, window, i))
          batch = self._Batch(examples, numbers, plan[i], rng, static_shapes)
          yield attrs.evolve(
            batch,
            position=[epoch, int(done[i])],
            epoch=epoch + float(done[i]) / mixture.epoch_size,
          )
      used = 0

  def _TrainingPlan(self, lengths: np.ndarray) -> list[Planned]:
    """Where length follows the class, batches of similar lengths would each hold one class."""
    is_small = len(self.Load(Purpose.TRAIN).lengths) < self.params.random_batches_below
    return self.batching._PlanInOrder(lengths) if is_small else self.batching.Plan(lengths)

  def _EpochSize(self) -> tuple[float, int, float]:
    """The steps, examples and tokens of an epoch, as judged from one window."""
    examples = self.Load(Purpose.TRAIN)
    mixture = order.Mixture(examples.sizes, [each.params.weight for each in self.corpora], 0)
    size = mixture.epoch_size
    lengths = examples.lengths[mixture.Stretch(0, 0, min(self.params.window, size))]
    windows = size / len(lengths)
    return windows * len(self._TrainingPlan(lengths)), size, windows * float(lengths[:, 0].sum())

  def _BatchesOf(self, numbers: np.ndarray) -> Iterator[NestedMap]:
    """Some of the training examples, as they are and batched by length."""
    examples = self.Load(Purpose.TRAIN)
    for planned in self.batching.Plan(examples.lengths[numbers]):
      yield self._Batch(examples, numbers, planned, None, False).features

  def _Place(self, example_id: int) -> str:
    """Where an example for evaluation is from."""
    [(where, index)] = self.Load(Purpose.EVAL).Locate(np.array([example_id]))
    return where.Origin(index).place

  def EvalBatches(self, max_samples: int = 0) -> Iterator[Batch]:
    examples = self.Load(Purpose.EVAL)
    numbers = np.arange(len(examples.lengths))[: max_samples or None]
    for planned in self.batching.Plan(examples.lengths[numbers]):
      batch = self._Batch(examples, numbers, planned, None, False)
      batch.features.example_id = numbers[planned.members]
      yield batch

  def BatchSchema(self) -> schema.Schema:
    return self.codec.BatchSchema()

  def Signature(self, features: NestedMap) -> NestedMap:
    return specs.Signature(self.BatchSchema(), features)

  def _InputBatch(self) -> Iterator[NestedMap]:
    return (batch.features for batch in self.TrainingBatches(self.params.random_seed or 0))

  def _Batch(
    self,
    examples: Examples,
    numbers: np.ndarray,
    planned: Planned,
    rng: np.random.Generator | None,
    static_shapes: bool,
  ) -> Batch:
    numbers = numbers[planned.members]
    located = list(examples.Locate(numbers))
    features = self.codec.Collate([each[i] for each, i in located], rng)
    if static_shapes and self.codec.length_fields:
      features = schema.PadTime(self.BatchSchema(), features, planned.bound)
    tokens = int(examples.lengths[numbers, 0].sum()) if self.codec.length_fields else None
    return Batch(features, tokens=tokens, origins=lambda: [each.Origin(i) for each, i in located])

  def _Key(self, index: int) -> str:
    """All that decides the records of one corpus, and the code that reads and encodes them."""
    p, corpus = self.params, self.corpora[index]
    held = [p.holdout, *map(p.Get, _HOLDOUT_PARAMS)] if p.holdout and index == 0 else None
    code = [
      code_digest.Of(each) for each in (p.Copy().Set(corpus=corpus.params), self.codec.params)
    ]
    return repr((corpus.Fingerprint(self.location), self.location.split, held, code))

  def _RecordsOf(self, index: int) -> Iterator[Record]:
    if self.params.holdout is None or index > 0:
      return self.corpora[index].Records(self.location)
    return self._PartOfFirstCorpus(held_out=self.params.holdout == 'only')

  def _HeldOut(self) -> Iterator[Record]:
    return self._PartOfFirstCorpus(held_out=True) if self.params.holdout == 'exclude' else iter(())

  def _PartOfFirstCorpus(self, held_out: bool) -> Iterator[Record]:
    p, corpus = self.params, self.corpora[0]
    read = functools.partial(corpus.Records, self.location)
    portable = functools.partial(corpus._WithoutPlace, location=self.location)
    if p.holdout_by_class:
      with notes.Collecting({}):
        is_held = holdout.Stratified(
          map(portable, read()), self.codec._Classes, p.holdout_fraction, p.holdout_max
        )
    else:
      is_held = holdout.ByHash(p.holdout_fraction, p.holdout_max)
    for record in read():
      if is_held(portable(record)) == held_out:
        yield record
      elif not held_out:
        notes.Note('Records held out for Dev')


def ShareRecords(a: ExampleInput, b: ExampleInput) -> bool:
  """Whether any corpus of one input gives the same records as one of the other."""

  def Fingerprints(source: ExampleInput) -> set[str]:
    present = [each for each in source.corpora if not each.IsAbsent(source.location)]
    return {each.Fingerprint(source.location) for each in present}

  return not Fingerprints(a).isdisjoint(Fingerprints(b))


def HoldOutIfNeeded(
  train: hyperparams.Params, dev: hyperparams.Params, may_be_absent: bool
) -> bool:
  """If Dev has no files of its own, changes both params so that part of Train serves as Dev."""
  if not (issubclass(train.cls, ExampleInput) and issubclass(dev.cls, ExampleInput)):
    return False
  train_input, dev_input = train.Instantiate(), dev.Instantiate()
  if train_input.corpora[0].IsAbsent(train_input.location):
    return False
  is_absent = may_be_absent and dev_input.corpora[0].IsAbsent(dev_input.location)
  if not (is_absent or dev_input.ReadsSameAs(train_input)):
    return False
  hyperparams.CopyFieldsSubsetTo(train, dev, ['split', *_HOLDOUT_PARAMS])
  dev.Set(corpus=train_input.corpora[0].params, holdout='only')
  train.holdout = 'exclude'
  return True
