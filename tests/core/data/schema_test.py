"""What a codec declares, and what the store, batching and the cache make of it."""

import importlib
import os
import sys
import tracemalloc

import numpy as np
import pytest

from tests import toy
from zoo.core import data, errors
from zoo.core.data import chunks
from zoo.core.graph import schema, specs
from zoo.core.seq2seq.codec import Seq2SeqCodec
from zoo.core.system import cache

TRAIN = data.Purpose.TRAIN


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
  monkeypatch.setenv('ZOO_CACHE_DIR', str(tmp_path / 'cache'))


class Numbers(data.Corpus):
  @classmethod
  def Params(cls):
    p = super().Params()
    p.Define('count', 4, 'How many records.')
    p.Define('size', 0, 'The bytes in the second field of each.')
    return p

  def _Read(self, location):
    for i in range(1, self.params.count + 1):
      yield data.Record((str(i), bytes(self.params.size)), 'numbers', i)


def _Input(encode, fields=None, corpus=None, **options):
  class Given(data.Codec):
    def ExampleSchema(self):
      return fields or {}

    def Encode(self, records, purpose):
      return [[encode(int(each.fields[0]))] for each in records]

    def SampleRecords(self):
      return []

  p = data.ExampleInput.Params().Set(corpus=corpus or Numbers.Params(), **options)
  source = p.Instantiate()
  source.UseCodec(Given.Params().Instantiate())
  return source


def _Stored(source):
  (store,) = source.Load(TRAIN).stores
  return [store[i] for i in range(len(store))]


@pytest.mark.parametrize(
  'make, dtype',
  [
    (lambda n: [0.9, 1.5 * n], np.float32),
    (lambda n: [1, 2] if n == 1 else [0.5], np.float32),
    (lambda n: list(range(n - 1)), np.int32),
    (lambda n: [2**40, n], np.int64),
    (lambda n: np.arange(6.0).reshape(3, 2) * n, np.float64),
    (lambda n: [[n, 0.5]] * n, np.float32),
    (lambda n: np.full([2, n], n, np.uint8), np.uint8),
    (lambda n: n / 4, np.float32),
  ],
)
def test_an_undeclared_field_comes_back_as_it_was_given(make, dtype):
  for n, example in enumerate(_Stored(_Input(lambda n: {'x': make(n)})), 1):
    assert (example['x'].dtype, example['x'].shape) == (dtype, np.shape(make(n)))
    np.testing.assert_allclose(example['x'], make(n), rtol=1e-6)


@pytest.mark.parametrize(
  'encode, fields, message',
  [
    (lambda n: {'x': [n / 2]}, {'x': data.Field(np.int32, [None])}, 'x of Given holds float64'),
    (lambda n: {'x': [300]}, {'x': data.Field(np.uint8, [1])}, 'do not fit its type, uint8'),
    (lambda n: {'x': np.ones([n, 3])}, {'x': data.Field(float, [None, 2])}, r'shape \[1, 3\]'),
    (lambda n: {'x': [[1], [1, 2]]}, {}, 'ragged'),
    (lambda n: {'x': ['a', 'b']}, {}, 'one string or numbers'),
    (lambda n: {'x': [1]} if n < 3 else {'y': [1]}, {}, r"line 3, .*\['y'\], but .*\['x'\]"),
  ],
)
def test_a_value_that_does_not_fit_is_refused_by_name(encode, fields, message):
  with pytest.raises(errors.BadValueError, match=message):
    _Stored(_Input(encode, fields))


def test_floats_after_a_chunk_of_whole_numbers_are_not_rounded(monkeypatch):
  monkeypatch.setattr(chunks, 'MAX_RECORDS', 2)
  with pytest.raises(errors.BadValueError, match='x of Given holds float32.*schema'):
    _Stored(_Input(lambda n: {'x': [n if n < 3 else 0.5]}))


def test_the_declared_axis_is_batched_padded_and_left_open():
  fields = {
    'mel': data.Field(np.float32, [2, None], padding=-9),
    'speaker': data.Field(np.float32, [3]),
    'name': data.Field(str),
  }
  source = _Input(
    lambda n: {'mel': np.full([2, n], n), 'speaker': [n] * 3, 'name': f'n{n}'},
    fields,
    batching=data.Buckets.Params().Set(bucket_upper_bound=[3], bucket_batch_limit=[8]),
  )
  batch = next(source.TrainingBatches(0))
  assert batch.tokens == 6  # The fourth is too long.
  assert batch.features.mel[:, 0].tolist() == [[1, -9, -9], [2, 2, -9], [3, 3, 3]]
  assert batch.features.mel_paddings.tolist() == [[0, 1, 1], [0, 0, 1], [0, 0, 0]]
  assert batch.features.name.tolist() == ['n1', 'n2', 'n3']
  shapes = source.Signature(batch.features).Transform(lambda spec: tuple(spec.shape))
  assert shapes == {
    'mel': (None, 2, None),
    'mel_paddings': (None, None),
    'speaker': (None, 3),
    'name': (None,),
  }
  padded = schema.PadTime(source.BatchSchema(), batch.features, 5)
  assert padded.mel[2].tolist() == [[3, 3, 3, -9, -9]] * 2 and padded.speaker.shape == (3, 3)
  assert padded.mel_paddings[2].tolist() == [0, 0, 0, 1, 1]
  assert source.GlobalBatchSize() == source.InfeedBatchSize() == 8


@pytest.mark.parametrize('large', ['records', 'examples'])
def test_memory_is_bounded_in_bytes(large, monkeypatch):
  monkeypatch.setattr(chunks, 'MAX_BYTES', 2**20)
  size = 100_000
  corpus = Numbers.Params().Set(count=400, size=size if large == 'records' else 0)
  source = _Input(lambda n: {'x': np.zeros(1 if large == 'records' else size, 'uint8')}, {}, corpus)
  tracemalloc.start()
  try:
    source.Load(TRAIN)
    assert tracemalloc.get_traced_memory()[1] < 400 * size / 4
  finally:
    tracemalloc.stop()


USERS_CODE = {
  'helpers': 'def Scale(n):\n  return n * 10\n',
  'late': 'SHIFT = 0\n',
  'family': """
import helpers
from zoo.core import data

OFFSETS = {'all': 0}
RATE = 0.1

class Rows(data.Corpus):
  def _Stamps(self, location):
    return []

  def _Read(self, location):
    yield data.Record(('1',))

class Codec(data.Codec):
  def Encode(self, records, purpose):
    import late
    return [[{'x': [self._Value(each) + late.SHIFT]}] for each in records]

  def _Value(self, record):
    return helpers.Scale(int(record.fields[0])) + OFFSETS['all']

  def SampleRecords(self):
    return []
""",
}


@pytest.mark.parametrize(
  'old, new, value, stores',
  [
    ("Record(('1',))", "Record(('2',))", 20, 2),
    ('(each) + late', '(each) + 1 + late', 11, 2),
    ('n * 10', 'n * 11', 11, 2),
    ("{'all': 0}", "{'all': 5}", 15, 2),
    ('SHIFT = 0', 'SHIFT = 7', 17, 2),
    ('RATE = 0.1', '# A remark.\nRATE = 0.2', 10, 1),
  ],
)
def test_the_cache_follows_the_code_that_decides_it(tmp_path, monkeypatch, old, new, value, stores):
  monkeypatch.syspath_prepend(tmp_path)
  monkeypatch.setattr(sys, 'dont_write_bytecode', True)

  def Run(edit):
    for name, text in USERS_CODE.items():
      (tmp_path / f'{name}.py').write_text(edit(text))
      sys.modules.pop(name, None)
    importlib.invalidate_caches()
    family = importlib.import_module('family')
    source = data.ExampleInput.Params().Set(corpus=family.Rows.Params()).Instantiate()
    source.UseCodec(family.Codec.Params().Instantiate())
    return _Stored(source)[0]['x'][0]

  assert [Run(str), Run(str), Run(lambda text: text.replace(old, new))] == [10, 10, value]
  assert len(_Stores()) == stores


def _Stores():
  return sorted(cache.Directory().glob('examples/*/'))


def _Pairs(folder, **options):
  (folder / 'letters').write_text('\n'.join('abcdefABCDEF'))
  tokenizer = data.Characters.Params().Set(path=str(folder / 'letters'))
  source = data.ExampleInput.Params().Set(data_dir=str(folder), **options).Instantiate()
  source.UseCodec(Seq2SeqCodec.Params().Set(tokenizer=tokenizer).Instantiate())
  return source


def test_a_corpus_that_was_second_in_a_mix_is_still_held_out_from_when_first(tmp_path):
  folder = toy.WriteCorpus(tmp_path / 'data', train=200)
  a, b = (data.AlignedText.Params().Set(files=[f'{x}.src', f'{x}.tgt']) for x in ('dev', 'train'))
  _Pairs(folder, corpus=[a, b], holdout='exclude', holdout_fraction=0.3).Load(TRAIN)
  train, dev = (
    {
      tuple(x['source'])
      for x in _Stored(_Pairs(folder, corpus=b, holdout=part, holdout_fraction=0.3))
    }
    for part in ('exclude', 'only')
  )
  assert len(dev) > 30 and train.isdisjoint(dev)


def test_only_the_content_of_a_file_makes_a_new_store(tmp_path):
  folder = toy.WriteCorpus(tmp_path / 'data')
  source, first = folder / 'train.src', _Pairs(folder).Check(training=True)
  source.chmod(0o600)
  os.utime(source)
  assert _Pairs(folder).Check(training=True) == first and len(_Stores()) == 1
  stat = source.stat()
  source.write_text(source.read_text().replace('a', 'b'))
  os.utime(source, ns=(stat.st_atime_ns, stat.st_mtime_ns))
  assert _Pairs(folder).Check(training=True) != first


def test_a_damaged_store_is_made_again(tmp_path):
  folder = toy.WriteCorpus(tmp_path / 'data')
  wanted = [each['source'].tolist() for each in _Stored(_Pairs(folder))]
  assert [each['source'].tolist() for each in _Stored(_Pairs(folder))] == wanted
  values = _Stores()[0] / 'source.values'
  values.write_bytes(bytes(values.stat().st_size))
  assert [each['source'].tolist() for each in _Stored(_Pairs(folder))] == wanted


def test_the_stores_used_longest_ago_go_when_the_cache_is_full(monkeypatch):
  monkeypatch.setenv('ZOO_CACHE_LIMIT_GB', '0.001')

  def Use(count):
    source = _Input(
      lambda n: {'x': np.ones(100_000, np.uint8)}, {}, Numbers.Params().Set(count=count)
    )
    return source.Load(TRAIN).stores[0]

  evicted, *_ = map(Use, (2, 3, 4, 3, 5))
  sizes = sorted((each / 'x.values').stat().st_size for each in _Stores())
  assert sizes == [300_000, 500_000]
  assert evicted[1]['x'].sum() == 100_000  # A run that has it open goes on.
  monkeypatch.setenv('ZOO_CACHE_LIMIT_GB', 'lots')
  with pytest.raises(errors.BadValueError, match='ZOO_CACHE_LIMIT_GB'):
    Use(2)


def test_an_undeclared_varying_matrix_is_refused_by_name():
  batches = [schema.NestedMap(x=np.zeros([2, n, 3], np.float32)) for n in (4, 5)]
  with pytest.raises(errors.BadValueError, match=r'x is float32 \(2, 5, 3\).*BatchSchema'):
    specs.AsTensors(batches[1], specs.Signature({}, batches[0]))


def test_examples_that_are_not_in_a_list_for_each_record_are_refused():
  class Flat(data.Codec):
    def Encode(self, records, purpose):
      return [{'x': 1} for _ in records]

    def SampleRecords(self):
      return [data.Record(('a',))]

  codec = Flat.Params().Instantiate()
  with pytest.raises(errors.BadValueError, match='Flat.Encode must return a list of examples'):
    next(chunks.Encoded(codec.SampleRecords(), codec, TRAIN))
