"""What training says of its data as it starts."""

import logging
import zlib

import numpy as np
import pytest
import tensorflow as tf

from zoo.core import data, errors
from zoo.core.data import given
from zoo.core.graph import schema


class Labelled(data.Codec):
  TARGET_FIELDS = ('ids',)

  def __init__(self, params):
    super().__init__(params)
    self.labels = self._CreateAsset('labels', data.LabelSet.Params())
    self.tokenizer = self._CreateAsset('tokenizer', data.Characters.Params())

  def ExampleSchema(self):
    return {'ids': schema.Field(np.int32, [None], time_axis=0)}

  def TokenFields(self):
    return {'ids': self.tokenizer}

  def Prepare(self, training):
    self.labels.Prepare(training, lambda record: record.fields[1:])
    self.tokenizer.Prepare(training, lambda record: [record.fields[0].replace('?', '')])

  def Encode(self, records, purpose):
    ids = self.tokenizer.Encode([each.fields[0] for each in records])
    labels = [self.labels.Id(each.fields[1], each.place) for each in records]
    return [[{'ids': row, 'label': label}] for row, label in zip(ids, labels, strict=True)]

  def SampleRecords(self):
    return [data.Record(('a', 'b'))]


@pytest.fixture
def start(tmp_path, caplog):
  """Loads tables twice, the second time from the cache. Returns the messages and the warnings."""

  def Start(holdout=None, **tables):
    for name, rows in tables.items():
      (tmp_path / f'{name}.csv').write_text('\n'.join(['source,target', *rows, '']))
    said = []
    for _ in range(2):
      p = data.ExampleInput.Params().Set(name='input', data_dir=str(tmp_path), holdout=holdout)
      source = p.Set(corpus=data.Table.Params().Set(files='*.csv')).Instantiate()
      source.UseCodec(Labelled.Params().Instantiate())
      caplog.clear()
      with caplog.at_level(logging.INFO, 'zoo'):
        source.PrepareCodec()
        source.Load(data.Purpose.TRAIN)
      said.append([(x.levelno, x.getMessage().replace(f'{tmp_path}/', '')) for x in caplog.records])
    assert said[0] == said[1]
    return [x for _, x in said[0]], [x for level, x in said[0] if level == logging.WARNING]

  return Start


def test_files_classes_and_what_was_passed_over(start):
  messages, warnings = start(a=['x,yes', '', 'y,no'], b=['z,yes'], c=[])
  assert set(messages) >= {
    'train: Records read: a.csv (2), b.csv (1)',
    'train: Blank rows: 1 (first: a.csv, line 3)',
    'train: Files without rows: c.csv (0)',
    'train: Classes: yes (2), no (1)',
  }
  assert warnings == []


def test_unknown_tokens_in_targets(start):
  [warning] = start(a=['x,yes', 'y??,no'])[1]
  assert 'unknown' in warning and warning.endswith(': 2 (first: a.csv, line 3)')


def test_labels_that_are_equal_as_numbers(start):
  [warning] = start(a=['x,1', 'y,1.0', 'z,1.10'])[1]
  assert "'1' and '1.0'" in warning


def test_a_class_that_is_all_held_out_is_known_and_named(start):
  texts = [f'text {i}' for i in range(100)]
  rare = next(text for text in texts if zlib.crc32(text.encode()) < 0.05 * 2**32)
  rows = [f'{text},{"cancel" if text == rare else len(text) % 2}' for text in texts]
  [warning] = start('exclude', a=rows)[1]
  assert 'cannot be learned' in warning and warning.endswith('cancel (0)')


def test_terminal_escapes_are_spelled_out(start):
  assert r'train: Classes: \x1b[2J (1), no (1)' in start(a=['x,\x1b[2J', 'y,no'])[0]
  assert str(errors.BadValueError('a\x1b]0;b\x07\n\tc')) == 'a\\x1b]0;b\\x07\n\tc'


@pytest.mark.parametrize(
  'inputs',
  [tf.constant(['a', 'é']), [tf.constant('a'), 'é'.encode()], np.array(['a', 'é'], object)],
)
def test_texts_may_be_given_as_tensors_bytes_or_arrays(inputs):
  records = given.Records(inputs, Labelled.Params().Instantiate())
  assert [each.fields for each in records] == [('a',), ('é',)]


@pytest.mark.parametrize('bad', [None, float('nan'), np.float32('nan'), 5, b'\xff', ('a', None)])
def test_an_input_that_is_no_text_is_refused_by_its_number(bad):
  with pytest.raises(errors.BadValueError, match='line 2'):
    given.Records(['a', bad], Labelled.Params().Instantiate())
