"""Codecs: how a task's records become examples, and its examples a batch."""

import abc
import enum
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from zoo.core import errors, hyperparams
from zoo.core.config import tree
from zoo.core.data import assets, legacy, tables, tokenizer
from zoo.core.data.corpus import AlignedText, Record
from zoo.core.graph import schema
from zoo.core.nested_map import NestedMap
from zoo.core.system import files

# Each field is a string, a number, or a list or an array of numbers.
Example = dict[str, Any]


class Purpose(enum.Enum):
  """What records are encoded for.

  `TRAIN` may drop records, and `EVAL` may not. With `PREDICT`, a record has no label or target.
  """

  TRAIN = 'train'
  EVAL = 'eval'
  PREDICT = 'predict'


class Dropped(NamedTuple):
  """What `Codec.Encode` gives for a record that training cannot use, with the reason."""

  reason: str


class Codec(hyperparams.Configurable):
  """Turns a task's records into examples, and its examples into batches. It owns the tokenizers.

  A subclass defines `Encode` and `SampleRecords`, and declares its fields in `ExampleSchema`.
  """

  # Those of `TokenFields` that the model learns to write. Unknown tokens in them get a warning.
  TARGET_FIELDS: ClassVar[tuple[str, ...]] = ()

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    legacy.Define(p)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.assets: list[assets.Asset] = []

  def ExampleSchema(self) -> schema.Schema:
    """Returns a `Field` for each field of an example. One that is left out is stored as given."""
    return {}

  def BatchSchema(self) -> schema.Schema:
    """Returns a `Field` for each path of a batch. The default fits the default `Collate`.

    A field that is left out is taken as [batch, time] if it is a matrix, and otherwise as having
    one shape for each row.
    """
    fields = dict(self.ExampleSchema())
    timed = [name for name, field in fields.items() if field.time_axis is not None]
    return {f'{name}_paddings': schema.PADDINGS for name in timed} | fields

  @property
  def length_fields(self) -> tuple[str, ...]:
    """The fields whose lengths decide batching: by default, those that have a time axis.

    The first counts as the batch's tokens. There are none if all examples have one size.
    """
    return tuple(name for name, x in self.ExampleSchema().items() if x.time_axis is not None)

  def Prepare(self, training: assets.TrainingData) -> None:
    """Calls `Prepare` on each asset, with the training data. A codec with assets defines this."""
    if self.assets:
      raise errors.NotSupportedError(
        f'{type(self).__name__} has the asset {self.assets[0].params.name}, so it must define '
        'Prepare.'
      )

  @abc.abstractmethod
  def Encode(
    self, records: Sequence[Record], purpose: Purpose
  ) -> Sequence[list[Example] | Dropped]:
    """Turns records into examples. The result is cached, so it must not be random.

    Args:
      records: Some records of a corpus, or the inputs to predict.
      purpose: What the examples are for.

    Returns:
      For each record, a list of its examples (usually one), or `Dropped`. An example is a dict
      whose values are strings, numbers, or lists or arrays of numbers.
    """

  def Collate(self, examples: Sequence[Example], rng: np.random.Generator | None) -> NestedMap:
    """Turns examples into a batch.

    By default each field is stacked, and padded as `ExampleSchema` says. A field with a time axis
    also gets [B, T] `<name>_paddings`.

    Args:
      examples: The B examples of the batch.
      rng: The source of randomness for augmentation. It is None outside training.

    Returns:
      A map of NumPy arrays.

    Raises:
      errors.BadValueError: A field is not in `ExampleSchema`, or does not fit it.
    """
    fields, batch = self.ExampleSchema(), NestedMap()
    for name in examples[0]:
      if name not in fields:
        raise errors.BadValueError(
          f'{type(self).__name__} must declare {name} in ExampleSchema, or define Collate.'
        )
      field, what = fields[name], f'The field {name} of {type(self).__name__}'
      arrays = [schema.AsDeclared(example[name], field, what) for example in examples]
      batch[name] = schema.Stack(arrays, field) if field.batched else arrays[0]
      if field.time_axis is not None and field.batched:
        real = [np.zeros(each.shape[field.time_axis]) for each in arrays]
        batch[f'{name}_paddings'] = schema.Stack(real, schema.PADDINGS)
    return batch

  def ParseLine(self, line: str, purpose: Purpose) -> tuple[Any, ...]:
    """Returns the fields of a record, given a line of input to `--mode=predict` or `score`.

    By default a line to predict is one text, and a line to score is split at tabs.
    """
    return (line,) if purpose is Purpose.PREDICT else tuple(line.split('\t'))

  def _EncodeForLayers(self, records: Sequence[Record]) -> Sequence[list[Example] | Dropped]:
    """As `Encode` to predict, but without what only the task's head asks of an input."""
    return self.Encode(records, Purpose.PREDICT)

  @property
  def _is_chat(self) -> bool:
    """Whether an input may be a conversation: messages, or turns that alternate."""
    return False

  @property
  def _num_input_columns(self) -> int | None:
    """How many columns of a table make one input; None if that may vary."""
    return len(self.SampleInputs()[0].fields)

  @classmethod
  def _UsualCorpus(cls, is_table: bool) -> hyperparams.Params:
    """What reads a table, or else other files, for a model that was not trained on their like."""
    return tables.Table.Params() if is_table else AlignedText.Params()

  def _Classes(self, record: Record) -> Sequence[str]:
    """The names of the classes in a record's answer, by which a held-out part is stratified."""
    return ()

  def TokenFields(self) -> dict[str, tokenizer.Tokenizer]:
    """Returns the tokenizer of each field that holds token ids, for `check_data`."""
    return {}

  @abc.abstractmethod
  def SampleRecords(self) -> list[Record]:
    """Returns made-up records, with which a model is checked when there is no data."""

  def SampleInputs(self) -> list[Record]:
    """Returns made-up records to predict, on which an export is checked."""
    return [each._replace(fields=each.fields[:-1] or each.fields) for each in self.SampleRecords()]

  def Fingerprint(self) -> str:
    """Returns a digest of the params and the assets. The cache also notices changes to code."""
    return files.Digest(self.Settings(), *(each.content for each in self.assets if each.is_ready))

  def Settings(self) -> str:
    """Returns the params as text, without the paths of files."""
    p = self.params.Copy()
    for name in ('assets_dir', 'path'):
      tree.SetEverywhere(p, name, '')
    return p.ToText()

  def _CreateAsset(self, name: str, params: hyperparams.Params) -> Any:
    """Builds and returns an asset, such as a tokenizer, that the logdir keeps under `name`."""
    asset = params.Copy().Set(name=name).Instantiate()
    self.assets.append(asset)
    return asset


def CheckedEncode(
  codec: Codec, records: Sequence[Record], purpose: Purpose
) -> Sequence[list[Example] | Dropped]:
  """Calls `Encode`, and refuses a result that lacks the list around each record's examples."""
  encoded = list(codec.Encode(records, purpose))
  if any(isinstance(each, dict) for each in encoded):
    raise errors.BadValueError(
      f'{type(codec).__name__}.Encode must return a list of examples for each record, as in '
      '[[example] for example in examples].'
    )
  return encoded


def TimeAxes(codec: Codec) -> dict[str, int]:
  """The axis that gives the length of each of the codec's `length_fields`."""
  fields = codec.ExampleSchema()
  return {
    name: fields[name].time_axis or 0 if name in fields else 0 for name in codec.length_fields
  }


def Pad(rows: Sequence[Sequence[int]], pad_id: int = 0, left: bool = False) -> NestedMap:
  """Pads sequences of ids to one length.

  Args:
    rows: B sequences.
    pad_id: The id to pad with.
    left: Whether the padding goes before each sequence, rather than after it.

  Returns:
    A map of int32 `ids` and float32 `paddings`, both [B, T]. T is the greatest length, and at least
    1.
  """
  lengths = np.array([len(row) for row in rows])
  real = np.arange(max(lengths.max(), 1)) < lengths[:, None]
  real = real[:, ::-1] if left else real
  ids = np.full(real.shape, pad_id, np.int32)
  ids[real] = np.concatenate([np.asarray(row, np.int32) for row in rows])
  return NestedMap(ids=ids, paddings=(~real).astype(np.float32))
