"""T5's pretraining task: spans of raw text are cut out, and the decoder writes them."""

import functools
import zlib
from collections.abc import Sequence
from typing import Self

import numpy as np

from zoo.core import data, errors, hyperparams
from zoo.core.config import checks
from zoo.core.nested_map import NestedMap
from zoo.core.seq2seq.codec import Seq2SeqCodec
from zoo.tasks.t5 import tokenizer as tokenizer_lib


class SpanCorruptionCodec(Seq2SeqCodec):
  """Encodes text for T5's pretraining, which fills in spans that were cut out.

  A record is one text. Consecutive texts are joined, and cut into windows of equal length. `a b c d
  e f` may become the source `a <extra_id_0> d e <extra_id_1>` and the target `<extra_id_0> b c
  <extra_id_1> f`. Training draws new spans each time, and evaluation always the same. To predict or
  score, spell the sentinels out.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(tokenizer=tokenizer_lib.T5Tokenizer.Params())
    p.Define(
      'window',
      568,
      'The number of tokens of text in an example. 568 gives sources of 512 tokens.',
      validator=checks.That(lambda n: isinstance(n, int) and n > 1, 'a whole number above 1'),
    )
    p.Define(
      'noise_density',
      0.15,
      'The fraction of the tokens that are cut out.',
      validator=checks.BELOW_ONE,
    )
    p.Define(
      'mean_span_length',
      3.0,
      'The mean length of a span that is cut out, in tokens.',
      validator=checks.POSITIVE,
    )
    return p

  def Prepare(self, training: data.TrainingData) -> None:
    self.source_tokenizer.Prepare(training, lambda record: map(data.OneLine, record.fields))

  def ParseLine(self, line: str, purpose: data.Purpose) -> tuple[str, ...]:
    if purpose is data.Purpose.EVAL and line.strip() and '\t' not in line:
      raise errors.BadValueError(f'To be scored, {line!r:.60} needs a tab and then its target.')
    return super().ParseLine(line, purpose)

  def Encode(
    self, records: Sequence[data.Record], purpose: data.Purpose
  ) -> list[list[data.Example] | data.Dropped]:
    if purpose is data.Purpose.PREDICT or any(len(record.fields) > 1 for record in records):
      return super().Encode(records, purpose)
    texts = self.source_tokenizer.Encode([data.OneLine(record.fields[0]) for record in records])
    tokens, ends = np.concatenate([[], *texts]).astype(np.int32), np.cumsum(list(map(len, texts)))
    results: list[list[data.Example]] = [[] for _ in records]
    for start in range(0, len(tokens) - 1, self.params.window):  # One token cannot be split.
      window = tokens[start : start + self.params.window]
      example = self.Corrupt(window, np.random.default_rng(zlib.crc32(window.tobytes())))
      if purpose is data.Purpose.TRAIN:
        example['window'] = window
      else:
        decode = self.source_tokenizer.Decode
        example |= {
          'source_text': decode(example['source']),
          'reference': decode(example['target']),
        }
      results[np.searchsorted(ends, start, side='right')].append(example)
    return list(results)

  def Collate(self, examples: Sequence[data.Example], rng: np.random.Generator | None) -> NestedMap:
    if rng is not None and 'window' in examples[0]:
      examples = [self.Corrupt(example['window'], rng) for example in examples]
    return super().Collate(examples, rng)

  def Corrupt(self, tokens: np.ndarray, rng: np.random.Generator) -> data.Example:
    """A `source` and a `target`, whose lengths depend only on the number of tokens."""
    p = self.params
    cut = int(np.clip(round(len(tokens) * p.noise_density), 1, len(tokens) - 1))
    spans = int(np.clip(round(cut / p.mean_span_length), 1, min(cut, len(tokens) - cut)))
    if spans > len(self._sentinels):
      raise errors.BadValueError(
        f'A window needs {spans} sentinels, but {self.source_tokenizer.description} has '
        f'{len(self._sentinels)}. Lower task.codec.window, or give the tokenizer more.'
      )
    lengths = np.column_stack([_Parts(total, spans, rng) for total in (len(tokens) - cut, cut)])
    pieces = np.split(tokens, np.cumsum(lengths)[:-1])
    source, target = [], []
    for sentinel, kept, hidden in zip(self._sentinels, pieces[::2], pieces[1::2], strict=False):
      source += [*kept.tolist(), sentinel]
      target += [sentinel, *hidden.tolist()]
    eos = self.source_tokenizer.special.eos
    return {'source': [*source, eos], 'target': [*target, eos]}

  def SampleRecords(self) -> list[data.Record]:
    texts = ' '.join(record.fields[0] for record in super().SampleRecords())
    return [
      data.Record((texts * (1 + self.params.window // 32),), 'sample', i + 1) for i in range(4)
    ]

  @functools.cached_property
  def _sentinels(self) -> list[int]:
    return tokenizer_lib.Sentinels(self.source_tokenizer)


def _Parts(total: int, count: int, rng: np.random.Generator) -> np.ndarray:
  """`count` lengths above 0 that add up to `total`. Every such list is as likely."""
  cuts = np.sort(rng.choice(total - 1, count - 1, replace=False)) + 1
  return np.diff([0, *cuts, total])
