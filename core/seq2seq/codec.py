"""Pairs of texts as batches for an encoder-decoder."""

import functools
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from zoo.core import data, errors, hyperparams
from zoo.core.config import checks
from zoo.core.nested_map import NestedMap


class Seq2SeqCodec(data.Codec):
  """Encodes pairs of texts for an encoder-decoder.

  A record is a source, any further sources in the target's vocabulary, and a target. A batch has
  `src.{ids,paddings}`, a list `extra_src` of the same, and, where there are targets,
  `tgt.{ids,labels,paddings,weights}`. Sources and labels end in EOS, and `tgt.ids` start with BOS.
  """

  TARGET_FIELDS = ('target',)

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'tokenizer',
      data.SentencePiece.Params(),
      'The tokenizer of the source, and of the target too unless target_tokenizer is set.',
    )
    p.Define(
      'target_tokenizer',
      None,
      'The tokenizer of the target; None for a joint vocabulary.',
      validator=checks.TEMPLATE,
    )
    p.Define('prefix', '', 'Text to put before each source, with a space.')
    p.Define(
      'num_sources',
      None,
      'How many sources a record has; None for as many as Train has.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'max_tokens',
      1024,
      'The most tokens in a text to evaluate or predict. A longer one is refused.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'cut_sources',
      False,
      'Truncates a source of more than max_tokens tokens, rather than refusing it.',
    )
    p.Define('first_token', '', "A token that starts every source and target, such as BART's <s>.")
    p.Define(
      'keep_white_space',
      False,
      'Keeps runs of spaces, tabs and line ends, in inputs and outputs, rather than making each '
      'one space.',
    )
    p.Define(
      'subword_split_prob',
      0.0,
      'Subword sampling: in training, the chance that a token is split into two shorter ones.',
      validator=checks.BELOW_ONE,
    )
    p.Define(
      'swap_sides', False, "Swaps each pair's source and target, to train the reverse direction."
    )
    p.num_sources = 1
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if p.swap_sides and p.num_sources != 1:
      raise errors.BadValueError('task.codec.swap_sides is for records with one source.')
    self._sampler = functools.cache(data.SubwordSampler)
    self.source_tokenizer = self.target_tokenizer = self._CreateAsset('tokenizer', p.tokenizer)
    if p.target_tokenizer is not None:
      own = p.target_tokenizer.Copy().Set(assets_dir=p.tokenizer.assets_dir)
      self.target_tokenizer = self._CreateAsset('target_tokenizer', own)
    if p.num_sources is None:
      self._count = self._CreateAsset(
        'num_sources', data.Count.Params().Set(assets_dir=p.tokenizer.assets_dir)
      )

  @property
  def num_sources(self) -> int:
    """The number of sources. If the data decides it, it is 2 until the data is seen."""
    return self.params.num_sources or self._count.value or 2

  @property
  def length_fields(self) -> tuple[str, ...]:
    return ('target', *self._SourceFields())

  def TokenFields(self) -> dict[str, data.Tokenizer]:
    return dict.fromkeys([*self._SourceFields(), 'target'], self.target_tokenizer) | {
      'source': self.source_tokenizer
    }

  def FirstIds(self, tokenizer: data.Tokenizer) -> list[int]:
    """Returns the ids that go before those of each text: that of `first_token`, or none."""
    token = self.params.first_token
    if token and token not in tokenizer.pieces:
      raise errors.BadValueError(
        f'task.codec.first_token is {token!r}, but {tokenizer.description} has no such token.'
      )
    return [tokenizer.pieces.index(token)] if token else []

  def Tidy(self, text: str) -> str:
    """Returns a text with each run of white space as one space, unless `keep_white_space`."""
    return text if self.params.keep_white_space else data.OneLine(text)

  def OutputText(self, ids: Sequence[int]) -> str:
    """Returns the text of an output's token ids."""
    return self.Tidy(self.target_tokenizer.Decode(ids))

  def Prepare(self, training: data.TrainingData) -> None:
    if self.params.num_sources is None:
      self._count.Prepare(training, lambda record: [len(record.fields) - 1])

    def Texts(fields: slice, record: data.Record) -> list[str]:
      texts = self._Texts(record, self.num_sources + 1)
      return texts[fields] if all(texts) else []

    joint = self.target_tokenizer is self.source_tokenizer
    self.source_tokenizer.Prepare(training, functools.partial(Texts, slice(None if joint else 1)))
    if not joint:
      self.target_tokenizer.Prepare(training, functools.partial(Texts, slice(1, None)))

  def ParseLine(self, line: str, purpose: data.Purpose) -> tuple[str, ...]:
    is_one_text = purpose is data.Purpose.PREDICT and self.num_sources == 1
    return (line,) if is_one_text else tuple(line.split('\t'))

  def Encode(
    self, records: Sequence[data.Record], purpose: data.Purpose
  ) -> list[list[data.Example] | data.Dropped]:
    tokenizers = self.TokenFields()
    if purpose is data.Purpose.PREDICT:
      del tokenizers['target']
    rows = [self._Texts(record, len(tokenizers)) for record in records]
    if purpose is not data.Purpose.TRAIN and not self.params.cut_sources:
      self._RefuseHugeSources(records, rows)
    columns = [
      self._Ids(tokenizer, texts)
      for tokenizer, texts in zip(tokenizers.values(), zip(*rows, strict=True), strict=True)
    ]
    results: list[list[data.Example] | data.Dropped] = []
    for record, texts, *ids in zip(records, rows, *columns, strict=True):
      example = dict(zip(tokenizers, ids, strict=True))
      if self.params.cut_sources:
        example |= {name: self._Cut(example[name], record) for name in self._SourceFields()}
      if purpose is data.Purpose.TRAIN:
        results.append(self._ForTraining(example, texts))
        continue
      self._RequireFit(example, record)
      if purpose is data.Purpose.EVAL:
        example |= {'source_text': texts[0], 'reference': self.target_tokenizer.AsOutput(texts[-1])}
      results.append([example])
    return results

  def Collate(self, examples: Sequence[data.Example], rng: np.random.Generator | None) -> NestedMap:
    padded = {
      name: data.Pad(
        [self._Sampled(x[name], tokenizer, rng) for x in examples], tokenizer.special.pad
      )
      for name, tokenizer in self.TokenFields().items()
      if name in examples[0]
    }
    batch = NestedMap(
      src=padded['source'], extra_src=[padded[name] for name in self._SourceFields()[1:]]
    )
    if 'target' in padded:
      labels, paddings = padded['target'].ids, padded['target'].paddings
      ids = np.insert(labels[:, :-1], 0, self.target_tokenizer.special.bos, axis=1)
      batch.tgt = NestedMap(ids=ids, labels=labels, paddings=paddings, weights=1 - paddings)
    for name in {'source_text', 'reference'} & examples[0].keys():
      batch[name] = np.array([each[name] for each in examples], object)
    return batch

  def SampleRecords(self) -> list[data.Record]:
    texts = [
      'A dog runs.',
      'Two small birds sit on a wall.',
      'Hello!',
      'The children play by the river.',
    ]
    return [
      data.Record((text,) * self.num_sources + (text[::-1],), 'sample', i + 1)
      for i, text in enumerate(texts)
    ]

  def _Ids(self, tokenizer: data.Tokenizer, texts: Sequence[str]) -> list[list[int]]:
    first = self.FirstIds(tokenizer)
    return [[*first, *ids, tokenizer.special.eos] for ids in tokenizer.Encode(texts)]

  def _ForTraining(
    self, example: data.Example, texts: Sequence[str]
  ) -> list[data.Example] | data.Dropped:
    return [example] if all(texts) else data.Dropped('with an empty side')

  def _Sampled(
    self, ids: Sequence[int], tokenizer: data.Tokenizer, rng: np.random.Generator | None
  ) -> Sequence[int]:
    """In training, another way to split the text, unless that is too long for the model."""
    p = self.params
    if rng is None or not p.subword_split_prob:
      return ids
    sampled = self._sampler(tokenizer).Sample(ids, p.subword_split_prob, rng)
    return sampled if len(sampled) <= p.max_tokens else ids

  def _Cut(self, ids: list[int], record: data.Record) -> list[int]:
    """At most `max_tokens` of the ids, of which the last is still EOS."""
    limit = self.params.max_tokens
    if len(ids) <= limit:
      return ids
    data.Note(f'Sources cut to {limit:,} tokens', record.place)
    return [*ids[: limit - 1], ids[-1]]

  def _RefuseHugeSources(self, records: Sequence[data.Record], rows: list[list[str]]) -> None:
    """Spares the time and memory of encoding all of a source that is far too long."""
    limit = self.params.max_tokens
    for record, texts in zip(records, rows, strict=True):
      if self.source_tokenizer.IsFarLonger(texts[0], limit):
        raise self._TooLong(record, 'source', f'over {2 * limit:,}')

  def _RequireFit(self, ids: Mapping[str, Sequence[int]], record: data.Record) -> None:
    longest = max(ids, key=lambda name: len(ids[name]))
    if len(ids[longest]) > self.params.max_tokens:
      raise self._TooLong(record, longest, f'{len(ids[longest]):,}')

  def _TooLong(self, record: data.Record, field: str, count: str) -> errors.BadValueError:
    cut = '' if field == 'target' else ' task.codec.cut_sources:True cuts it to fit.'
    return errors.BadValueError(
      f'{record.place}, has {count} tokens, but the limit is {self.params.max_tokens:,}. Split it, '
      f'or raise task.codec.max_tokens.{cut}'
    )

  def _SourceFields(self) -> list[str]:
    return ['source', *(f'source_{i}' for i in range(1, self.num_sources))]

  def _Texts(self, record: data.Record, count: int) -> list[str]:
    if len(record.fields) != count:
      what = '1 source' if self.num_sources == 1 else f'{self.num_sources} sources'
      what += ' and a target' if count > self.num_sources else ''
      raise errors.BadValueError(
        f'{record.place}, has {len(record.fields)} fields, but needs {count}: {what}. On one line, '
        'tabs separate them.'
      )
    texts = [self.Tidy(field) if field.strip() else '' for field in record.fields]
    if self.params.swap_sides:
      texts.reverse()
    if self.params.prefix and texts[0]:
      texts[0] = f'{self.params.prefix.strip()} {texts[0]}'
    return texts
