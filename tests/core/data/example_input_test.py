import collections
import itertools
import pathlib

import numpy as np
import pytest

from tests import toy
from zoo.core import data, errors
from zoo.core.data import chunks, given, messages, order, store
from zoo.core.seq2seq.codec import Seq2SeqCodec


def _Input(folder, **options):
  codec = Seq2SeqCodec.Params().Set(tokenizer=data.Characters.Params()).Instantiate()
  p = data.ExampleInput.Params().Set(data_dir=str(folder), **options)
  source = p.Instantiate()
  source.UseCodec(codec)
  source.PrepareCodec()
  return source


def _Lines(batch):
  return [(pathlib.Path(record.source).name, record.line) for record in batch.origins()]


def _Epochs(source, count):
  epochs = [[]]
  for batch in source.TrainingBatches(seed=1):
    epochs[-1] += _Lines(batch)
    if batch.epoch == len(epochs):
      if len(epochs) == count:
        return epochs
      epochs.append([])


def test_thumt_buckets():
  p = data.TokenBuckets.Params().Set(batch_size=100, max_length=40, mantissa_bits=2)
  bounds = [8, 10, 12, 14, 16, 20, 24, 28, 32, 40]
  assert p.Instantiate().Buckets() == [(bound, 100 // bound) for bound in bounds]
  p.Set(shard_multiplier=2, length_multiplier=3, batch_size=30)
  assert p.Instantiate().Buckets()[::9] == [(24, 6), (120, 2)]
  assert {rows for _, rows in p.Set(constant_rows=True).Instantiate().Buckets()} == {60}


def test_a_plan_drops_nothing_and_stays_inside_the_budget():
  lengths = np.random.default_rng(0).integers(1, 70, (500, 2))
  plan = data.TokenBuckets.Params().Set(batch_size=128, max_length=64).Instantiate().Plan(lengths)
  assert sorted(np.concatenate([each.members for each in plan])) == list(range(500))
  assert max(len(each.members) * lengths[each.members].max() for each in plan) <= 128


@pytest.mark.parametrize('size', [1, 2, 5, 16, 17, 1000])
def test_a_keyed_permutation_is_one(size):
  assert sorted(order.Permute(np.arange(size), size, 'key')) == list(range(size))


def test_a_permutation_is_unbiased():
  firsts = [order.Permute(np.arange(1), 10, key)[0] for key in range(2000)]
  assert np.abs(np.bincount(firsts) - 200).max() < 55


@pytest.mark.parametrize(
  'batching',
  [
    data.TokenBuckets.Params().Set(batch_size=40),
    data.Buckets.Params().Set(bucket_upper_bound=[4, 20], bucket_batch_limit=[5, 3]),
  ],
)
def test_every_example_appears_once_an_epoch(tmp_path, batching):
  first, second = _Epochs(_Input(toy.WriteCorpus(tmp_path), window=25, batching=batching), 2)
  assert sorted(first) == sorted(second) == [('train.src', line) for line in range(1, 61)]
  assert first != second


def test_any_position_resumes_the_same_batches(tmp_path):
  source = _Input(
    toy.WriteCorpus(tmp_path), window=25, batching=data.FixedBatches.Params().Set(batch_size=9)
  )
  batches = list(itertools.islice(source.TrainingBatches(1), 20))
  for before, after in itertools.pairwise(batches):
    assert _Lines(next(source.TrainingBatches(1, before.position))) == _Lines(after)
  assert next(source.TrainingBatches(1, [10**7, 30])).epoch > 10**7


def test_another_batch_size_goes_on_from_the_same_place(tmp_path):
  def Batches(size, position):
    batching = data.FixedBatches.Params().Set(batch_size=size)
    return _Input(toy.WriteCorpus(tmp_path), batching=batching).TrainingBatches(1, position)

  *_, last = itertools.islice(Batches(10, None), 3)
  assert next(Batches(2, last.position)).epoch == pytest.approx(32 / 60)


def test_corpora_mix_by_weight(tmp_path):
  small = data.AlignedText.Params().Set(files=['dev.src', 'dev.tgt'], weight=3.0)
  source = _Input(
    toy.WriteCorpus(tmp_path, train=70, dev=10), corpus=[data.AlignedText.Params(), small]
  )
  counts = collections.Counter(itertools.chain(*_Epochs(source, 7)))
  assert {(name, count) for (name, _), count in counts.items()} == {
    ('train.src', 2),
    ('dev.src', 42),
  }


def test_training_drops_and_counts_what_evaluation_keeps(tmp_path):
  (tmp_path / 'train.src').write_text('a\n\nb\n' + 'c' * 50 + '\n')
  (tmp_path / 'train.tgt').write_text('A\nX\nB\nC\n')
  source = _Input(tmp_path, batching=data.TokenBuckets.Params().Set(max_length=10))
  assert source.Load(data.Purpose.TRAIN).dropped == {
    'with an empty side': 1,
    'longer than 10 tokens': 1,
  }
  assert sorted(_Epochs(source, 1)[0]) == [('train.src', 1), ('train.src', 3)]
  assert sum(len(_Lines(batch)) for batch in source.EvalBatches()) == 4


def test_the_held_out_part_is_stable_and_apart(tmp_path):
  def Parts(count):
    toy.WriteCorpus(tmp_path, train=count)
    return [
      {record.fields for record in _Input(tmp_path, holdout=part, holdout_fraction=0.2).Records()}
      for part in ('only', 'exclude')
    ]

  (held, rest), (more_held, _) = Parts(500), Parts(600)
  assert not held & rest and held <= more_held
  assert len(held) / len(held | rest) == pytest.approx(0.2, abs=0.06)


def test_preparation_goes_on_after_a_crash(tmp_path, monkeypatch):
  monkeypatch.setattr(chunks, 'MAX_RECORDS', 16)
  source = _Input(toy.WriteCorpus(tmp_path))
  append, calls = store._AppendColumn, itertools.count()

  def AppendThenCrash(*args):
    append(*args)
    if next(calls) == 7:
      raise KeyboardInterrupt

  monkeypatch.setattr(store, '_AppendColumn', AppendThenCrash)
  with pytest.raises(KeyboardInterrupt):
    source.Load(data.Purpose.TRAIN)
  (examples,) = source.Load(data.Purpose.TRAIN).stores
  texts = [
    source.codec.source_tokenizer.Decode(examples[i]['source']) for i in range(len(examples))
  ]
  assert texts == (tmp_path / 'train.src').read_text().split()
  assert next(calls) == 8 + 2 * 3


class _Placed(data.Corpus):
  """Records whose first field starts with the data folder, as the path of a recording does."""

  def _Read(self, location):
    return (data.Record((f'{location.data_dir}/{i}', 'x'), 'list', i + 1) for i in range(40))

  def _WithoutPlace(self, record, location):
    return record._replace(fields=(record.fields[0].removeprefix(location.data_dir), 'x'))


def test_a_stratified_holdout_is_the_same_in_any_folder(tmp_path):
  options = {'holdout': 'only', 'holdout_by_class': True, 'holdout_fraction': 0.25}
  inputs = (_Input(tmp_path / name, corpus=_Placed.Params(), **options) for name in 'ab')
  first, second = ([each.line for each in source.Records()] for source in inputs)
  assert len(first) == 10 and first == second


def test_a_tagged_message_keeps_its_role():
  class Chat(data.Corpus):
    def _Read(self, location):
      yield data.Record((messages.New('user', 'Hi'), messages.New('assistant', 'Hello')))

  (record,) = Chat.Params().Set(tag='<BT>').Instantiate().Records(data.Location('train'))
  assert [(x.role, x) for x in record.fields] == [('user', '<BT> Hi'), ('assistant', 'Hello')]


def test_a_chat_is_refused_by_a_codec_of_texts():
  with pytest.raises(errors.BadValueError, match='line 2, is a chat'):
    given.Records(['Hi', [{'role': 'user', 'content': 'Hi'}]], Seq2SeqCodec.Params().Instantiate())
