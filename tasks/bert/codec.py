"""What the codecs of BERT's tasks share: framing, the length limit and padding."""

import abc
from collections.abc import Iterable, Sequence
from typing import ClassVar, Self

import numpy as np

from zoo.core import data, errors, hyperparams
from zoo.core.config import checks
from zoo.core.graph import schema
from zoo.core.nested_map import NestedMap
from zoo.tasks.bert import tokenizer

_SHORTEST_LIMIT = 8

# The kinds of field. An example holds a number as a list of one, and a batch as a [B] vector.
PER_TOKEN = data.Field(np.int32, [None])
INTEGER = data.Field(np.int32, [1])
FLOAT = data.Field(np.float32, [1])
TEXT = data.Field(str)


class BertCodec(data.Codec):
  """The base of the codecs of BERT's family.

  A batch has [B, T] `ids`, `paddings` and `segment_ids`, and the examples' other fields. A record
  may become several examples. Outside training each has `window` (its number in the record),
  `num_windows` and `line`; for evaluation also `text` and `reference`.
  """

  # The param that decides what is cut.
  LIMIT_PARAM: ClassVar[str] = 'max_length'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'tokenizer',
      tokenizer.WordPiece.Params(),
      'The params of the tokenizer. For a pretrained model, the importer sets them.',
    )
    p.Define(
      'max_length',
      512,
      'The most tokens in an example, special tokens included.',
      validator=checks.That(
        lambda x: isinstance(x, int) and x >= _SHORTEST_LIMIT, f'{_SHORTEST_LIMIT} or more'
      ),
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    own = self.params.tokenizer
    if self.params.legacy_reading:
      own = own.Copy().Set(replaced_parts={}, fold_case=False, use_segments=True)
    self.tokenizer: tokenizer.BertTokenizer = self._CreateAsset('tokenizer', own)

  def ExampleSchema(self) -> schema.Schema:
    return {
      **dict.fromkeys(['ids', 'segment_ids'], PER_TOKEN),
      **dict.fromkeys(['truncated', 'window', 'num_windows', 'line'], INTEGER),
      **dict.fromkeys(['text', 'reference'], TEXT),
    }

  def BatchSchema(self) -> schema.Schema:
    return {'paddings': schema.PADDINGS} | {
      name: data.Field(field.dtype) if field.shape == (1,) else field
      for name, field in self.ExampleSchema().items()
    }

  @property
  def length_fields(self) -> tuple[str, ...]:
    return ('ids',)

  def TokenFields(self) -> dict[str, data.Tokenizer]:
    return dict.fromkeys(self.length_fields, self.tokenizer)

  def Prepare(self, training: data.TrainingData) -> None:
    self.tokenizer.Prepare(training, self._Texts)

  def Encode(
    self, records: Sequence[data.Record], purpose: data.Purpose
  ) -> list[list[data.Example] | data.Dropped]:
    results = [self._Examples(record, purpose) for record in records]
    for record, examples in zip(records, results, strict=True):
      if isinstance(examples, data.Dropped):
        continue
      self._NoteIfCut(record, examples)
      for i, example in enumerate(examples if purpose is not data.Purpose.TRAIN else ()):
        example |= {'window': [i], 'num_windows': [len(examples)], 'line': [record.line]}
        if purpose is data.Purpose.EVAL:
          text = ' | '.join(map(data.OneLine, record.fields[:-1] or record.fields))
          example |= {'text': text, 'reference': record.fields[-1]}
    return results

  def Collate(self, examples: Sequence[data.Example], rng: np.random.Generator | None) -> NestedMap:
    batch = data.Pad([each['ids'] for each in examples], self.tokenizer.special.pad)
    per_token = {name for name, field in self.ExampleSchema().items() if field == PER_TOKEN}
    for name in sorted(examples[0].keys() - set(self.length_fields)):
      column = [each[name] for each in examples]
      if name in per_token:
        batch[name] = data.Pad(column).ids
      elif isinstance(column[0], str):
        batch[name] = np.array(column, object)
      else:
        values = np.concatenate(column)
        batch[name] = values.astype(np.int32 if values.dtype.kind == 'i' else np.float32)
    return batch

  @abc.abstractmethod
  def _Examples(
    self, record: data.Record, purpose: data.Purpose
  ) -> list[data.Example] | data.Dropped:
    """The examples of one record."""

  def _NoteIfCut(self, record: data.Record, examples: Sequence[data.Example]) -> None:
    if any(each.get('truncated') == [1] for each in examples):
      what = f'Records that were too long, and were cut (see task.codec.{self.LIMIT_PARAM})'
      data.Note(what, record.place, warn=True)

  def _Texts(self, record: data.Record) -> Iterable[str]:
    """What a tokenizer learns from."""
    return record.fields[:-1]

  def _Prepared(self, text: str) -> str:
    """Returns what `_Fitted` gives the tokenizer for a text."""
    return text.strip()

  def _Room(self, num_texts: int) -> int:
    """How many tokens the texts of an example may have together."""
    return self.params.max_length - self.tokenizer.NumSpecialTokens(num_texts)

  def _Fitted(self, *texts: str) -> data.Example:
    """One or two texts as an example. While they are too long, the longer loses its last token."""
    return self._FittedAsGiven(*map(self._Prepared, texts))

  def _FittedAsGiven(self, *texts: str) -> data.Example:
    rows = self.tokenizer.Encode(texts)
    room = self._Room(len(rows))
    kept = [rows[0][: max(room - sum(map(len, rows[1:])), (room + 1) // 2)]]
    kept += [row[: room - len(kept[0])] for row in rows[1:]]
    framed = self.tokenizer.Frame(*kept)
    return {'ids': framed.ids, 'segment_ids': framed.segment_ids, 'truncated': [int(kept != rows)]}


def Fields(record: data.Record, names: Sequence[str]) -> tuple[str, ...]:
  """The fields of a record, which must have one for each of `names`."""
  count = len(record.fields)
  if count != len(names):
    raise errors.BadValueError(
      f'{record.place}, has {count} {"field" if count == 1 else "fields"}, but needs {len(names)}: '
      f'{", ".join(names)}. On one line, tabs separate them. For a table, --columns names them.'
    )
  return record.fields


def Samples(*rows: tuple[str, ...]) -> list[data.Record]:
  return [data.Record(row, 'sample', i) for i, row in enumerate(rows, 1)]
