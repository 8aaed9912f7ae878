"""The input of a multi-task model."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Self, cast

import attrs
import numpy as np
import tensorflow as tf

from zoo.core import data, errors, hyperparams, task_scheduler
from zoo.core.base_input_generator import BaseInputGenerator, Batch
from zoo.core.graph import schema, seeds
from zoo.core.nested_map import NestedMap
from zoo.core.system import files
from zoo.core.training import shards


class TaskCodecs(data.Codec):
  """The codecs of a multi-task model's tasks. It encodes nothing itself.

  Attributes:
    by_task: That of each task that has one.
  """

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.by_task: dict[str, data.Codec] = {}

  def Add(self, task_name: str, codec: data.Codec) -> None:
    self.by_task[task_name] = codec
    self.assets += codec.assets

  def Encode(self, records: Sequence[data.Record], purpose: data.Purpose) -> list[data.Dropped]:
    raise NeedsOneTask()

  def SampleRecords(self) -> list[data.Record]:
    return []

  def SampleInputs(self) -> list[data.Record]:
    raise NeedsOneTask()


def NeedsOneTask() -> errors.UserError:
  return errors.BadValueError(
    'A multi-task model predicts and is exported one task at a time. Name it in --model_task_name '
    'or, from Python, use the logdir that zoo.ExtractTask writes.'
  )


class MultiTaskInput(BaseInputGenerator):
  """Gives each step a batch of one task.

  All steps run one graph, so all batches have the same fields: `features.<task>` and the [B] bools
  `is_for.<task>`, for every task. The features of the idle tasks are filler that nothing reads.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Delete('batch_size', 'num_samples', 'resettable')
    p.Define(
      'inputs',
      hyperparams.Params(),
      "A Params that holds, under each task's name, the params of its input.",
    )
    p.Define(
      'data_dir',
      '',
      "The folder that each input's own data_dir is relative to. The trainer sets this.",
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    names = sorted(self.params.inputs.GetKeys())
    self.CreateChildren('inputs', {name: InputOf(self.params, name) for name in names})
    self._scheduler: task_scheduler.TaskScheduler | None = None
    self._codecs: Mapping[str, data.Codec] = {}
    self._shares_vocabulary = False

  def Serve(
    self, codecs: TaskCodecs, scheduler: task_scheduler.TaskScheduler, shares_vocabulary: bool
  ) -> None:
    """Connects the input to the model that it feeds. The model calls this.

    Args:
      codecs: The codec of each task.
      scheduler: What chooses the task of each step.
      shares_vocabulary: Whether the tasks' tokenizers learn from the texts of all tasks.
    """
    self._codecs, self._scheduler = codecs.by_task, scheduler
    self._shares_vocabulary = shares_vocabulary
    for name in self.inputs.keys() & self._codecs.keys():
      self.inputs[name].UseCodec(self._codecs[name])

  def PrepareCodec(self) -> None:
    if self._shares_vocabulary:
      self._PrepareOneVocabulary()
    for source in self.inputs.values():
      source.PrepareCodec()

  def Check(self, training: bool) -> str:
    return files.Digest(*(source.Check(training) for source in self.inputs.values()))

  def TrainingBatches(
    self, seed: int, position: Sequence[int] | None = None, static_shapes: bool = False
  ) -> Iterator[Batch]:
    """Yields for each step a batch of the task that the scheduler chooses.

    A position is the number of steps, and then the position of each task's input.
    """
    assert self._scheduler is not None
    first_step, *saved = position or [0]
    places: dict[str, Sequence[int] | None] = dict.fromkeys(self.inputs)
    places.update(zip(self.inputs, cast(list[Sequence[int]], saved), strict=False))
    streams = {
      name: source.TrainingBatches(seeds.Hash(seed, name) % 2**31, places[name], static_shapes)
      for name, source in self.inputs.items()
    }
    filler, streams = _Peek(streams)
    for step in itertools.count(first_step):
      name = self._scheduler.Sample(step)
      if name not in streams:
        raise errors.BadValueError(f'The scheduler chose {name}, for which Train has no input.')
      batch = next(streams[name])
      places[name] = batch.position
      yield attrs.evolve(
        batch,
        features=self._Features(name, batch.features, filler),
        position=cast(Sequence[int], [step + 1, *places.values()]),
        epoch=None,
      )

  def EvalBatches(self, max_samples: int = 0) -> Iterator[Batch]:
    """Yields the batches of each task in turn, with up to `max_samples` examples for each."""
    filler, streams = _Peek({name: x.EvalBatches(max_samples) for name, x in self.inputs.items()})
    for name, stream in streams.items():
      for batch in stream:
        yield attrs.evolve(batch, features=self._Features(name, batch.features, filler))

  def BatchSchema(self) -> schema.Schema:
    return {
      f'features.{name}.{path}': field
      for name, source in self.inputs.items()
      for path, field in source.BatchSchema().items()
    }

  def Signature(self, features: NestedMap) -> NestedMap:
    own = {name: source.Signature(features.features[name]) for name, source in self.inputs.items()}
    flags = features.is_for.Transform(lambda _: tf.TensorSpec([None], tf.bool))
    return shards.WithAnyRows(self.BatchSchema(), NestedMap(features=NestedMap(own), is_for=flags))

  def _InputBatch(self) -> Iterator[NestedMap]:
    return (batch.features for batch in self.TrainingBatches(self.params.random_seed or 0))

  def _Features(
    self, chosen: str, features: NestedMap, filler: Mapping[str, NestedMap]
  ) -> NestedMap:
    """The filler gets as many rows as the chosen task's batch, so that shards can be cut."""
    rows = schema.CountRows(self.inputs[chosen].BatchSchema(), features)
    batch = NestedMap(features=NestedMap(), is_for=NestedMap())
    for name, source in self.inputs.items():
      is_chosen = name == chosen
      batch.features[name] = features if is_chosen else _Repeated(source, filler[name], rows)
      batch.is_for[name] = np.full(rows, is_chosen)
    return batch

  def _PrepareOneVocabulary(self) -> None:
    """Has every tokenizer learn from the texts of all tasks that have one."""
    tokenizers = {
      name: asset
      for name, codec in self._codecs.items()
      for asset in codec.assets
      if isinstance(asset, data.Tokenizer) and asset.params.name == 'tokenizer'
    }
    sources = [self.inputs.get(name) for name in tokenizers]
    readers = [each for each in sources if isinstance(each, data.ExampleInput)]
    if len(tokenizers) < 2:
      return

    def Records() -> Iterator[data.Record]:
      return itertools.chain.from_iterable(each.Records() for each in readers)

    texts = [corpus.Fingerprint(each.location) for each in readers for corpus in each.corpora]
    for tokenizer in tokenizers.values():
      key = files.Digest(*texts, tokenizer.params.Copy().Set(assets_dir='').ToText())
      tokenizer.Prepare(data.TrainingData(Records, self.params.data_dir, key), _Texts)
    if len({tuple(each.pieces) for each in tokenizers.values()}) > 1:
      raise errors.BadValueError(
        f'The tasks {" and ".join(tokenizers)} have different vocabularies. Give them the same '
        'codec.tokenizer or, if they share no embeddings, set task.share_vocabulary:False.'
      )


def InputOf(params: hyperparams.Params, task_name: str) -> hyperparams.Params:
  """The params of one task's input, given those of a `MultiTaskInput`."""
  own = params.inputs.Get(task_name).Copy()
  if 'data_dir' in own:
    own.data_dir = os.path.join(params.data_dir, own.data_dir) if own.data_dir else params.data_dir
  return own


def _Peek(
  streams: Mapping[str, Iterator[Batch]],
) -> tuple[dict[str, NestedMap], dict[str, Iterator[Batch]]]:
  """The first features of each stream, and the streams with nothing taken out."""
  first = {name: next(stream) for name, stream in streams.items()}
  whole = {name: itertools.chain([first[name]], stream) for name, stream in streams.items()}
  return {name: batch.features for name, batch in first.items()}, dict(whole)


def _Repeated(source: BaseInputGenerator, features: NestedMap, rows: int) -> NestedMap:
  batched = schema.RowCounts(source.BatchSchema(), features)
  return features.TransformWithKey(
    lambda path, x: np.repeat(x[:1], rows, axis=0) if path in batched else x
  )


def _Texts(record: data.Record) -> Iterator[str]:
  """The fields that are texts, and the words of those that are lists of them."""
  for field in record.fields:
    parts = field if isinstance(field, list | tuple) else [field]
    yield from (data.OneLine(part) for part in parts if isinstance(part, str))
