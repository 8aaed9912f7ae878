"""Pretraining: restoring hidden tokens and, optionally, telling the order of two texts."""

import functools
import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import attrs
import numpy as np
import tensorflow as tf

from zoo.core import base_model, codec_task, data, errors, hyperparams, metrics
from zoo.core.codec_task import Prediction
from zoo.core.config import checks
from zoo.core.graph import schema
from zoo.core.nested_map import NestedMap
from zoo.tasks.bert import codec, corpora, heads
from zoo.tasks.bert.task import BertTask

_MASK = '[MASK]'  # Serves in a text to predict, whatever the model's own token is.
_TOP = 5


class MaskingCodec(codec.BertCodec):
  """Encodes text for masked language modelling.

  A record is one text, whose lines are packed into examples. No token is left out. Masks are drawn
  for each batch, and so anew in each epoch. In evaluation they depend on the example alone. A batch
  has [B, M] `masked_{positions,labels,weights}` and, for sentence pairs, [B] `swapped`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'mask_prob',
      0.15,
      'The fraction of tokens that are chosen for prediction.',
      validator=checks.ABOVE_ZERO_TO_ONE,
    )
    p.Define(
      'random_prob',
      0.1,
      'The fraction of the chosen tokens that are replaced by a random token, rather than by the '
      'mask token.',
      validator=checks.FRACTION,
    )
    p.Define(
      'same_prob',
      0.1,
      'The fraction of the chosen tokens that are left unchanged, rather than replaced by the '
      'mask token.',
      validator=checks.FRACTION,
    )
    p.Define(
      'sentence_pairs',
      False,
      'Adds sentence-order prediction: each example is split in two, and half of the time the '
      'parts are swapped.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if self.params.random_prob + self.params.same_prob > 1:
      raise errors.BadValueError('task.codec.random_prob and same_prob add up to more than 1.')

  def ExampleSchema(self) -> schema.Schema:
    sequences = ['ids', 'segment_ids', 'text_ids', 'masked_positions']
    return {**dict.fromkeys(sequences, codec.PER_TOKEN), 'middle': codec.INTEGER}

  def BatchSchema(self) -> schema.Schema:
    sequences = ['ids', 'segment_ids', 'masked_positions', 'masked_labels']
    return {
      **dict.fromkeys(sequences, codec.PER_TOKEN),
      'paddings': schema.PADDINGS,
      'masked_weights': data.Field(np.float32, [None]),
      'swapped': data.Field(np.int32),
    }

  def Collate(self, examples: Sequence[data.Example], rng: np.random.Generator | None) -> NestedMap:
    rows = [each if 'masked_positions' in each else self._Masked(each, rng) for each in examples]
    batch = data.Pad([row['ids'] for row in rows], self.tokenizer.special.pad)
    batch.segment_ids = data.Pad([row['segment_ids'] for row in rows]).ids
    positions = data.Pad([row['masked_positions'] for row in rows])
    batch.update(masked_positions=positions.ids, masked_weights=1 - positions.paddings)
    if 'masked_labels' in rows[0]:
      batch.masked_labels = data.Pad([row['masked_labels'] for row in rows]).ids
    if 'swapped' in rows[0]:
      batch.swapped = np.array([row['swapped'] for row in rows], np.int32)
    return batch

  def Encode(
    self, records: Sequence[data.Record], purpose: data.Purpose
  ) -> list[list[data.Example] | data.Dropped]:
    return [self._Examples(record, purpose) for record in records]

  def _EncodeForLayers(self, records: Sequence[data.Record]) -> list[list[data.Example]]:
    """A text or a pair, which needs no mask token."""
    examples: list[data.Example] = []
    for record in records:
      names = ['text'] if len(record.fields) < 2 else ['first text', 'second text']
      examples.append(self._Fitted(*codec.Fields(record, names)) | {'masked_positions': []})
      self._NoteIfCut(record, examples[-1:])
    return [[each] for each in examples]

  @classmethod
  def _UsualCorpus(cls, is_table: bool) -> hyperparams.Params:
    return corpora.Paragraphs.Params()

  def SampleRecords(self) -> list[data.Record]:
    texts = [
      'A dog runs.\nIt is [MASK].',
      'Two birds sit on a [MASK].',
      'Good [MASK]!',
      '[MASK] we?',
    ]
    return codec.Samples(*((text,) for text in texts))

  def _Texts(self, record: data.Record) -> Iterable[str]:
    return record.fields

  def _Examples(self, record: data.Record, purpose: data.Purpose) -> list[data.Example]:
    [text] = codec.Fields(record, ['text'])
    if purpose is data.Purpose.PREDICT:
      return [self._ToFill(text, record.place)]
    count = 2 if self.params.sentence_pairs else 1
    first, *rest = text.split('\n')
    lines = self.tokenizer.Encode([first, *(f' {line}' for line in rest)])
    examples = []
    for run in _Packed(lines, self._Room(count)):
      ids = list(itertools.chain.from_iterable(run))
      breaks = list(itertools.accumulate(map(len, run[:-1]))) or [len(ids) // 2]
      middle = min(breaks, key=lambda place: abs(2 * place - len(ids)))
      framed = self.tokenizer.Frame(*([ids] if count == 1 else [ids[:middle], ids[middle:]]))
      # The framed ids give the length to batch by.
      examples.append({'ids': framed.ids, 'text_ids': ids, 'middle': [middle]})
    if not examples:
      data.Note('Texts that have no tokens', record.place)
    return examples

  def _ToFill(self, text: str, place: str) -> data.Example:
    own = self.tokenizer.params.mask_token
    framed = self.tokenizer.Frame(*self.tokenizer.Encode([text.strip().replace(_MASK, own)]))
    positions = [i for i, token in enumerate(framed.ids) if token == self._mask_id]
    if not positions:
      raise errors.BadValueError(f'{place}, has no {_MASK} to fill in.')
    if len(framed.ids) > self.params.max_length:
      raise errors.BadValueError(
        f'{place}, has {len(framed.ids):,} tokens, but the limit is {self.params.max_length:,} '
        '(task.codec.max_length). Shorten it.'
      )
    return {'ids': framed.ids, 'segment_ids': framed.segment_ids, 'masked_positions': positions}

  def _Masked(self, example: data.Example, rng: np.random.Generator | None) -> data.Example:
    p, text = self.params, np.asarray(example['text_ids'], np.int32)
    rng = rng or np.random.default_rng(zlib.crc32(text.tobytes()))
    row: data.Example = {}
    parts = [text]
    if p.sentence_pairs:
      row['swapped'] = rng.random() < 0.5
      parts = np.split(text, example['middle'])
      if row['swapped']:
        parts.reverse()
    framed = self.tokenizer.Frame(*(part.tolist() for part in parts))
    places = [
      start + i for start, part in zip(framed.starts, parts, strict=True) for i in range(len(part))
    ]
    positions = np.sort(rng.choice(places, max(1, round(p.mask_prob * len(places))), replace=False))
    ids = np.array(framed.ids)
    labels, draws = ids[positions], rng.random(len(positions))
    ids[positions] = np.select(
      [draws < p.same_prob, draws < p.same_prob + p.random_prob],
      [labels, rng.choice(self._ordinary_ids, len(positions))],
      self._mask_id,
    )
    return row | {
      'ids': ids,
      'segment_ids': framed.segment_ids,
      'masked_positions': positions,
      'masked_labels': labels,
    }

  @functools.cached_property
  def _mask_id(self) -> int:
    return self.tokenizer.TokenId(self.tokenizer.params.mask_token)

  @functools.cached_property
  def _ordinary_ids(self) -> np.ndarray:
    special_ids = [*self.tokenizer.special, self._mask_id]
    return np.setdiff1d(np.arange(self.tokenizer.vocab_size), special_ids)


def _Packed(lines: Iterable[list[int]], room: int) -> Iterator[list[list[int]]]:
  """Runs of lines with at most `room` tokens. Only a line that is longer than that is split."""
  run: list[list[int]] = []
  for line in lines:
    for start in range(0, len(line), room):
      part = line[start : start + room]
      if sum(map(len, run)) + len(part) > room:
        yield run
        run = []
      run.append(part)
  if run:
    yield run


@attrs.frozen
class _MaskReadout(codec_task.Readout):
  """Gives the tokens that fill the masks."""

  tokenizer: data.HuggingFaceTokenizer

  def Rows(self, decode_out: dict[str, np.ndarray]) -> list[list[Prediction]]:
    """The five likeliest tokens for one mask. For several, the likeliest for each, together."""
    results = []
    columns = (decode_out[name] for name in ('ids', 'probabilities', 'masked_weights'))
    for ids, probabilities, weight in zip(*columns, strict=True):
      count = int(weight.sum())
      results.append(
        [
          Prediction(
            ' '.join(_Spelling(self.tokenizer, token) for token in ids[:count, rank]),
            float(probabilities[:count, rank].prod()),
          )
          for rank in range(_TOP if count == 1 else 1)
        ]
      )
    return results


def _Spelling(tokenizer: data.HuggingFaceTokenizer, token: int) -> str:
  return tokenizer.backend.decode([token], skip_special_tokens=False).strip()


class MaskedLm(BertTask):
  """A masked language model. `log_pplx` is its loss on the masked tokens alone."""

  LOSS_IS_MEAN_OVER_ROWS = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(codec=MaskingCodec.Params())
    p.Define('head', heads.MaskedLmHead.Params(), 'The template of the output layer.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    dim, vocab_size = self.encoder.dim, self.encoder.params.vocab_size
    self.CreateChild('head', self.params.head.Copy().Set(input_dim=dim, output_dim=vocab_size))
    if self.uses_pooler:
      self.CreateChild('pair_head', heads.LinearHead.Params().Set(input_dim=dim, output_dim=2))

  @property
  def uses_pooler(self) -> bool:
    return self.params.codec.sentence_pairs

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """[B, M, V] `logits`, at every position if the batch names none, and [B, 2] `pair_logits`."""
    encoded = self.Encode(theta, input_batch)
    hidden = encoded.hidden
    if 'masked_positions' in input_batch:
      hidden = tf.gather(hidden, input_batch.masked_positions, batch_dims=1)
    predictions = NestedMap(logits=self.head.FProp(theta.head, hidden, theta.encoder.token_emb.wm))
    if self.uses_pooler:
      predictions.pair_logits = self.pair_head.FProp(theta.pair_head, encoded.pooled)
    return predictions

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, tf.Tensor]]:
    weight = input_batch.masked_weights
    reported = heads.ClassMetrics(predictions.logits, input_batch.masked_labels, weight)
    loss, total = reported['log_pplx'] = reported['loss']
    if self.uses_pooler:
      # A row weighs as much in both losses, so that their sum is the same however rows are shared.
      pair = heads.ClassMetrics(
        predictions.pair_logits, input_batch.swapped, tf.reduce_sum(weight, axis=1)
      )
      reported |= {f'pair_{name}': metric for name, metric in pair.items()}
      reported['loss'] = (loss + pair['loss'][0], total)
    return reported, {}

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """The likeliest `ids` for each mask and their `probabilities`, both [B, M, 5]."""
    probabilities = tf.nn.softmax(self.ComputePredictions(theta, input_batch).logits)
    top = tf.math.top_k(probabilities, _TOP)
    carried = {'masked_weights', 'masked_labels', 'example_id'} & input_batch.keys()
    out = {'ids': top.indices, 'probabilities': top.values} | {x: input_batch[x] for x in carried}
    if 'masked_labels' in input_batch:
      out['input_ids'] = tf.where(input_batch.paddings > 0, -1, input_batch.ids)
    return out

  def _CreateReadout(self) -> codec_task.Readout:
    return _MaskReadout(self.codec.tokenizer)

  def CreateDecoderMetrics(self) -> dict[str, metrics.BaseMetric]:
    means = {name: metrics.AverageMetric() for name in ('num_samples_in_batch', 'top_5_accuracy')}
    return {**means, 'predictions': metrics.Predictions('accuracy')}

  def PostProcessDecodeOut(
    self, decode_out_dict: dict[str, np.ndarray], decode_metrics_dict: dict[str, metrics.BaseMetric]
  ) -> list[tuple[int, str]]:
    out, measured = decode_out_dict, decode_metrics_dict
    found = (out['ids'] == out['masked_labels'][..., None]).any(axis=2)[out['masked_weights'] > 0]
    measured['num_samples_in_batch'].Update(len(out['ids']))
    measured['top_5_accuracy'].Update(found.mean(), found.size)
    if 'predictions' in measured and 'example_id' in out:
      self._ListPredictions(out, measured['predictions'])
    return []

  def _ListPredictions(self, out: dict[str, np.ndarray], table: metrics.BaseMetric) -> None:
    tokenizer = self.codec.tokenizer
    for i, is_masked in enumerate(out['masked_weights'] > 0):
      ids, wanted = out['input_ids'][i], out['masked_labels'][i, is_masked]
      given, probabilities = (out[name][i, is_masked, 0] for name in ('ids', 'probabilities'))
      if len(wanted):
        text = tokenizer.backend.decode(ids[ids >= 0].tolist(), skip_special_tokens=False)
        answers = [' '.join(_Spelling(tokenizer, x) for x in each) for each in (wanted, given)]
        right = (wanted == given).mean()
        table.Update(out['example_id'][i], text, *answers, probabilities.prod(), right, len(wanted))
