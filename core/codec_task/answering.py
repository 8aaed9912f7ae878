"""What every engine offers, and the parts that they share. None of it needs TensorFlow."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Protocol

from zoo.core import data, errors
from zoo.core.codec_task.readout import Prediction, Readout
from zoo.core.data import notes, uncached
from zoo.core.graph import schema


class Answerer(Protocol):
  """A trained model that answers records."""

  @property
  def codec(self) -> data.Codec: ...

  @property
  def readout(self) -> Readout: ...

  def Predict(self, records: Sequence[data.Record]) -> list[list[Prediction]]:
    """The predictions for each record, best first. A blank record gets one empty prediction."""

  def Score(self, records: Sequence[data.Record]) -> list[float | None]:
    """The log-probability of each record's answer; None for a blank record."""

  def FormatLine(self, predictions: list[Prediction]) -> str:
    """What `--mode=predict` writes for one input."""

  def Streaming(
    self, listener: Callable[[str], bool | None]
  ) -> contextlib.AbstractContextManager[None] | None:
    """As for a `CodecTask`."""

  def Identity(self) -> str:
    """A digest of all that decides its answers."""


def Encode(
  codec: data.Codec, records: Sequence[data.Record], purpose: data.Purpose
) -> list[list[data.Example]]:
  """The examples of each record. The codec's warnings are logged."""
  with notes.Collecting({}) as noted:
    encoded = uncached.Encode(codec, records, purpose)
  notes.Log({what: tally for what, tally in noted.items() if tally.warn})
  fields = codec.ExampleSchema()
  for record, examples in zip(records, encoded, strict=True):
    for name, value in (item for example in examples for item in example.items()):
      if name in fields:
        schema.AsDeclared(value, fields[name], f'{record.place}: The field {name}')
  return encoded


def RequireFinite(records: Sequence[data.Record], scores: Sequence[float | None]) -> None:
  for record, score in zip(records, scores, strict=True):
    if score is not None and not math.isfinite(score):
      raise errors.BadValueError(
        f'{record.place}, gets a score of {score}, so the answer means nothing. Check the input '
        'and the weights. If fprop_dtype is float16 or bfloat16, try float32.'
      )
