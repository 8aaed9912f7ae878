"""`--mode=check_data`: what a model will make of its data."""

import itertools
import math
import tempfile
from collections.abc import Iterable, Sequence

import numpy as np
import numpy.typing as npt

from zoo.core import data, errors
from zoo.core.data import account, example_input, notes, order
from zoo.core.data.codec import Purpose
from zoo.core.runners.logdir import Logdir
from zoo.core.runners.run import Run
from zoo.core.system import progress

_BAR_WIDTH = 40
_LISTED = 5
_ODD_RATIO = 2.5
_STRETCH = 200  # Misaligned files show as stretches whose lengths no longer correlate.


@progress.Doing('Reading the data')
def Report(run: Run) -> str:
  """Writes nothing to the logdir, and uses its tokenizers if it has been trained."""
  with tempfile.TemporaryDirectory() as scratch:
    if not run.logdir.checkpoints.Steps():
      run = Run(run.experiment, Logdir(scratch), run.data_dir)
    outline = run.Outline()
    train = run.Input(outline, 'Train')
    if not isinstance(train, data.ExampleInput):
      raise errors.NotSupportedError(
        f'check_data reads an ExampleInput, not a {type(train).__name__}.'
      )
    train.PrepareCodec()
    lines = _Describe('Train', train, Purpose.TRAIN)
    lines += _PaddingWaste(train) if train.codec.length_fields else []
    inputs, whole = _Hashes(train.Records())
    lines.append(f'  duplicates: {len(whole) - len(np.unique(whole)):,}')
    dev = run.Input(outline, 'Dev') if 'Dev' in run.experiment.datasets else None
    if isinstance(dev, data.ExampleInput):
      leaked = list(itertools.compress(dev.Records(), np.isin(_Hashes(dev.Records())[0], inputs)))
      lines += [
        *_Describe('Dev', dev, Purpose.EVAL),
        f'  also in Train: {len(leaked):,}{_Places(leaked)}',
      ]
    run.SayWhatIsUnread()
  return '\n'.join([*lines, ''])


def _Describe(name: str, source: data.ExampleInput, purpose: Purpose) -> list[str]:
  examples, fields = source.Load(purpose), source.codec.length_fields
  lengths = examples.lengths
  lines = [f'{name}: {len(lengths):,} {"pairs" if len(fields) > 1 else "examples"}']
  dropped = [f'{count:,} {reason}' for reason, count in examples.dropped.items()]
  lines += [f'  dropped: {each}' for each in dropped or ['0']]
  lines += [f'  {notes.Line(*item)}' for item in account.Of(examples.stores).items()]
  for field, tokenizer in source.codec.TokenFields().items():
    values = [each.Values(field) for each in examples.stores]
    unknown = sum(np.count_nonzero(each == tokenizer.special.unk) for each in values)
    lines.append(
      f'  {field}: {sum(map(len, values)):,} tokens, {unknown / sum(map(len, values)):.3%} unknown'
    )
  if not fields:
    return lines
  schema = source.codec.ExampleSchema()
  rates = [schema[field].sample_rate if field in schema else None for field in fields]
  timed = [i for i, rate in enumerate(rates) if rate]
  lengths = lengths / [rate or 1 for rate in rates]
  if timed:
    seconds = lengths[:, timed[0]]
    lines += [f'  audio: {seconds.sum() / 60:,.1f} minutes', *_Histogram(seconds, 'seconds')]
  else:
    lines += _Histogram(lengths.max(axis=1), 'tokens')
  return lines + (_Alignment(examples, lengths) if len(fields) > 1 else [])


def _Histogram(lengths: np.ndarray, unit: str) -> list[str]:
  counts = np.bincount(np.ceil(np.log2(np.maximum(lengths, 1))).astype(int))
  return [f'  length histogram, in {unit}:'] + [
    f'    up to {2**i:<6} {count:10,} {"#" * math.ceil(_BAR_WIDTH * count / counts.max())}'
    for i, count in enumerate(counts)
    if count
  ]


def _Alignment(examples: example_input.Examples, lengths: np.ndarray) -> list[str]:
  def Origins(numbers: np.ndarray) -> list[data.Record]:
    return [store.Origin(i) for store, i in examples.Locate(numbers[:_LISTED])]

  logs = np.log(lengths[:, :2] + 2.0)
  ratios = logs[:, 0] - logs[:, 1]
  odd = np.flatnonzero(np.abs(ratios - np.median(ratios)) > math.log(_ODD_RATIO))
  lines = [
    f'  length ratio: median {math.exp(np.median(ratios)):.2f}; {len(odd):,} are over {_ODD_RATIO} '
    f'times off{_Places(Origins(odd))}'
  ]
  stretches = logs[: len(logs) // _STRETCH * _STRETCH].reshape(-1, _STRETCH, 2)
  centered = stretches - stretches.mean(axis=1, keepdims=True)
  spread = centered.std(axis=1).prod(axis=1)
  weak = np.flatnonzero((centered.prod(axis=2).mean(axis=1) < 0.25 * spread) & (spread > 1e-6))
  if len(weak):
    lines.append(
      f'  possible misalignment: in {len(weak):,} of {len(stretches):,} stretches of {_STRETCH}, '
      f'lengths do not correlate{_Places(Origins(weak[:1] * _STRETCH))}'
    )
  return lines


def _PaddingWaste(source: data.ExampleInput) -> list[str]:
  lengths = source.Load(Purpose.TRAIN).lengths
  window = np.arange(min(len(lengths), source.params.window))
  lengths = lengths[order.Permute(window, len(lengths))]
  plan = [lengths[each.members, 0] for each in source._TrainingPlan(lengths)]
  slots, tokens, batches = sum(map(source.batching.Slots, plan)), lengths[:, 0].sum(), len(plan)
  return [
    f'  padding waste: {1 - tokens / slots:.1%} of the target batch, which has '
    f'{tokens // batches:,} real tokens'
  ]


def _Hashes(records: Iterable[data.Record]) -> tuple[np.ndarray, np.ndarray]:
  """Of each record's first field, and of all its fields."""

  def Key(field: npt.ArrayLike) -> str | bytes:
    return data.OneLine(field) if isinstance(field, str) else np.asarray(field).tobytes()

  keys = (tuple(map(Key, record.fields)) for record in records)
  both = np.fromiter(((hash(key[0]), hash(key)) for key in keys), np.dtype((np.int64, 2)))
  return both[:, 0], both[:, 1]


def _Places(records: Sequence[data.Record]) -> str:
  return f' (see {"; ".join(record.place for record in records[:_LISTED])})' if records else ''
