"""Codecs: how a task's records become examples, and its examples a batch."""

import abc
import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from zoo.core import files, hyperparams
from zoo.core.data import assets, tokenizer
from zoo.core.data.corpus import Record
from zoo.core.graph import structures
from zoo.core.nested_map import NestedMap

# Each field is a list of ints, a 1-D array or a string.
Example = dict[str, Any]


class Purpose(enum.Enum):
  """Training may drop records and evaluation may not. A record to predict has no answer."""

  TRAIN = 'train'
  EVAL = 'eval'
  PREDICT = 'predict'


class Dropped(NamedTuple):
  """Stands for a record that training cannot use."""

  reason: str


class Codec(hyperparams.Configurable):
  """The part of a task that needs no weights. It owns the tokenizers."""

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.assets: list[assets.Asset] = []

  @property
  @abc.abstractmethod
  def length_fields(self) -> tuple[str, ...]:
    """The fields whose lengths decide batching. The first counts as the batch's tokens.

    There are none if all examples have one size.
    """

  @abc.abstractmethod
  def Prepare(self, training: assets.TrainingData) -> None:
    """Prepares each asset from the training records."""

  @abc.abstractmethod
  def Encode(
    self, records: Sequence[Record], purpose: Purpose
  ) -> Sequence[list[Example] | Dropped]:
    """For each record, its examples (usually one). The result is cached, so it is not random."""

  @abc.abstractmethod
  def Collate(self, examples: Sequence[Example], rng: np.random.Generator | None) -> NestedMap:
    """A batch of NumPy arrays. `rng` is for augmentation; it is None outside training."""

  def ParseLine(self, line: str, purpose: Purpose) -> tuple[Any, ...]:
    """The fields of one line of input to `predict` or `score`."""
    return (line,) if purpose is Purpose.PREDICT else tuple(line.split('\t'))

  def TokenFields(self) -> dict[str, tokenizer.Tokenizer]:
    """The tokenizer of each field that holds ids, for `check_data`."""
    return {}

  @abc.abstractmethod
  def SampleRecords(self) -> list[Record]:
    """Made-up records, with which a model is checked when there is no data."""

  def SampleInputs(self) -> list[Record]:
    """Made-up records to predict, on which an export is checked."""
    return [each._replace(fields=each.fields[:-1] or each.fields) for each in self.SampleRecords()]

  def Fingerprint(self) -> str:
    """Changes whenever `Encode` may."""
    return files.Digest(self.Settings(), *(asset.content for asset in self.assets))

  def Settings(self) -> str:
    """The params as text, apart from where files are."""
    p = self.params.Copy()
    for name in ('assets_dir', 'path'):
      structures.SetEverywhere(p, name, '')
    return p.ToText()

  def _CreateAsset(self, name: str, params: hyperparams.Params) -> Any:
    asset = params.Copy().Set(name=name).Instantiate()
    self.assets.append(asset)
    return asset


def Pad(rows: Sequence[Sequence[int]], pad_id: int = 0, left: bool = False) -> NestedMap:
  """int32 `ids` and float32 `paddings`, both [B, T], where T is the longest row and at least 1."""
  lengths = np.array([len(row) for row in rows])
  real = np.arange(max(lengths.max(), 1)) < lengths[:, None]
  real = real[:, ::-1] if left else real
  ids = np.full(real.shape, pad_id, np.int32)
  ids[real] = np.concatenate([np.asarray(row, np.int32) for row in rows])
  return NestedMap(ids=ids, paddings=(~real).astype(np.float32))
