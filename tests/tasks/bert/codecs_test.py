"""How records become examples."""

import json

import numpy as np
import pytest

from tests.tasks.bert import sources
from zoo.core import data, errors
from zoo.core.data import notes
from zoo.core.graph import schema
from zoo.tasks.bert import (
  classification,
  corpora,
  embedding,
  masked_lm,
  question_answering,
  tagging,
  tokenizer,
)

TRAIN, EVAL, PREDICT = data.Purpose
TEXT = 'all work and no play makes jack a dull boy'


@pytest.fixture
def make(tmp_path):
  (tmp_path / 'vocab.txt').write_text('\ufeff' + '\r\n'.join(sources.VOCAB), encoding='utf-8')

  def Make(cls, labels=(), **params):
    p = cls.Params().Set(**params)
    p.tokenizer.path = str(tmp_path / 'vocab.txt')
    if labels:
      p.labels.names = labels
    return p.Instantiate()

  return Make


def Examples(codec, purpose, *fields):
  return codec.Encode([data.Record(fields, 'file', 7)], purpose)[0]


def Spelled(ids):
  return ' '.join(sources.VOCAB[i] for i in ids)


def Learn(texts, size):
  made = tokenizer.WordPiece.Params().Set(name='tokenizer', vocab_size=size).Instantiate()
  made._content = made._Learn(texts)
  return made


def test_a_learned_vocabulary_is_repeatable_and_spells_new_words():
  texts = [TEXT, 'Working players; dullness!'] * 3
  made = Learn(texts, 70)
  assert made.vocab_size == 70 and made.content == Learn(texts[::-1], 70).content
  assert made.Decode(made.Encode(['Jack Dörks'])[0]) == 'jack dorks'
  with pytest.raises(errors.BadValueError, match='vocab_size'):
    Learn(texts, 20)


@pytest.mark.parametrize(
  ('texts', 'wanted'),
  [
    ((TEXT,), '[CLS] all work and no play makes jack [SEP]'),
    ((TEXT, 'boys'), '[CLS] all work and no [SEP] boy ##s [SEP]'),
    (('boy', TEXT), '[CLS] boy [SEP] all work and no play [SEP]'),
    ((TEXT, TEXT), '[CLS] all work and [SEP] all work and [SEP]'),
  ],
)
def test_the_longer_text_is_cut_and_counted(make, texts, wanted):
  with notes.Collecting({}) as noted:
    [example] = Examples(make(classification.RegressorCodec, max_length=9), PREDICT, *texts)
  assert (Spelled(example['ids']), example['truncated']) == (wanted, [1])
  first = wanted.split().index('[SEP]') + 1
  assert example['segment_ids'] == [0] * first + [1] * (9 - first)
  [(what, tally)] = noted.items()
  assert 'task.codec.max_length' in what and tally == notes.Tally(1, 'file, line 7', warn=True)


@pytest.mark.parametrize('purpose', data.Purpose)
@pytest.mark.parametrize(
  'cls',
  [
    classification.ClassifierCodec,
    classification.RegressorCodec,
    embedding.EmbedderCodec,
    masked_lm.MaskingCodec,
    question_answering.QuestionCodec,
    tagging.TaggerCodec,
  ],
)
def test_every_field_is_declared_as_it_is(make, cls, purpose):
  codec = make(cls, ['O', 'X'] if 'labels' in cls.Params() else ())
  records = codec.SampleInputs() if purpose is PREDICT else codec.SampleRecords()
  examples = [each[0] for each in codec.Encode(records, purpose)]
  for name, value in examples[0].items():
    np.testing.assert_equal(schema.AsDeclared(value, codec.ExampleSchema()[name], name), value)
  for path, array in codec.Collate(examples, None).FlattenItems():
    field = codec.BatchSchema()[path]
    assert array.dtype == field.dtype and schema.Fits(array.shape[1:], field.shape)


def test_an_empty_text_is_scored_with_a_warning(make):
  with notes.Collecting({}) as noted:
    assert Examples(make(classification.RegressorCodec), data.Purpose.EVAL, ' ', '1')
  assert [each.place[-6:] for each in noted.values() if each.warn] == ['line 7']


def test_listed_labels_may_be_given_by_number_or_in_another_case(make):
  codec = make(classification.ClassifierCodec, ['BAD', 'GOOD'])
  assert [Examples(codec, TRAIN, 'a', x)[0]['labels'] for x in (' GOOD', 'bad', '1')] == [
    [1],
    [0],
    [1],
  ]
  with pytest.raises(errors.BadValueError, match="line 7, has the label '2'.*BAD, GOOD"):
    Examples(codec, TRAIN, 'a', '2')
  with pytest.raises(errors.BadValueError, match='line 7, has no label'):
    Examples(codec, TRAIN, 'a', '')
  with pytest.raises(errors.BadValueError, match="label '0'"):
    Examples(make(classification.ClassifierCodec, [1, 2]), TRAIN, 'a', '0')


@pytest.mark.parametrize(
  ('text', 'value'), [('3,5', 3.5), (' -0,125', -0.125), ('1234,500', 1234.5), ('1.250', 1.25)]
)
def test_a_score_may_have_a_decimal_comma(make, text, value):
  assert Examples(make(classification.RegressorCodec), TRAIN, 'a', text)[0]['labels'] == [value]


def test_a_comma_that_may_mark_thousands_is_refused(make):
  with pytest.raises(errors.BadValueError, match='line 7.*thousands. Write 1.234 or 1234'):
    Examples(make(classification.RegressorCodec), TRAIN, 'a', '1,234')


@pytest.mark.parametrize('value', ['1.234,5', 'nan', '', '1e99'])
def test_a_score_must_be_a_number(make, value):
  with pytest.raises(errors.BadValueError, match='line 7.*a number'):
    Examples(make(classification.RegressorCodec), TRAIN, 'a', value)


def test_a_long_sentence_is_split_between_words_and_each_word_keeps_its_tag(make):
  codec = make(tagging.TaggerCodec, ['O', 'X'], max_length=8)
  examples = Examples(codec, TRAIN, 'jack plays \u200b no a boys work', 'X O X O O X O')
  assert [Spelled(each['ids']) for each in examples] == [
    '[CLS] jack play ##s [UNK] no a [SEP]',
    '[CLS] boy ##s work [SEP]',
  ]
  batch = codec.Collate(examples, None)
  assert Spelled(batch.ids[batch.word_starts > 0]) == 'jack play [UNK] no a boy work'
  assert batch.labels[batch.word_starts > 0].tolist() == [1, 0, 1, 0, 0, 1, 0]


def test_an_unknown_tag_names_its_own_line(make):
  codec = make(tagging.TaggerCodec, ['O', 'X'])
  record = corpora.VerticalRecord(('a a a', 'O O Y'), 'dev.conll', 10)
  record.word_lines = [10, 12, 13]
  with pytest.raises(errors.BadValueError, match="dev.conll, line 13, has the label 'Y'"):
    codec.Encode([record], EVAL)
  with pytest.raises(errors.BadValueError, match='2 words but 1 tags'):
    Examples(codec, EVAL, 'a a', 'O')


def test_windows_overlap_and_only_those_with_the_whole_answer_point_to_it(make):
  codec = make(question_answering.QuestionCodec, max_length=9)
  answers = json.dumps([[TEXT.index('play'), 'play makes']])
  examples = Examples(codec, TRAIN, 'jack?', TEXT, answers)
  windows = [TEXT[each['char_starts'][4] : each['char_stops'].max()] for each in examples]
  assert windows == ['all work and no', 'and no play makes', 'play makes jack a', 'jack a dull boy']
  pointed = [Spelled(each['ids'][each['first'][0] : each['last'][0] + 1]) for each in examples]
  assert pointed == ['[CLS]', 'play makes', 'play makes', '[CLS]']


def test_a_misplaced_answer_is_dropped_and_a_missing_one_must_be_allowed(make):
  codec = make(question_answering.QuestionCodec)
  assert 'answer_start' in Examples(codec, TRAIN, 'a', TEXT, '[[1, "work"]]').reason
  with pytest.raises(errors.BadValueError, match='allow_no_answer'):
    Examples(codec, TRAIN, 'a', TEXT, '[]')
  allowing = make(question_answering.QuestionCodec, allow_no_answer=True)
  assert Examples(allowing, TRAIN, 'a', TEXT, '[]')[0]['first'] == [0]


def test_lines_are_packed_and_no_token_is_lost(make):
  examples = Examples(make(masked_lm.MaskingCodec, max_length=8), TRAIN, f'a boy\nno\n{TEXT}\njack')
  assert [Spelled(each['text_ids']) for each in examples] == [
    'a boy no',
    'all work and no play makes',
    'jack a dull boy jack',
  ]


def test_masks_have_berts_proportions_and_are_new_only_in_training(make):
  codec = make(masked_lm.MaskingCodec)
  [example] = Examples(codec, TRAIN, f'{TEXT} {TEXT}')
  batch = codec.Collate([example] * 2000, np.random.default_rng(0))
  assert batch.masked_positions.shape == (2000, 3)
  assert set(batch.masked_positions.flat) == set(range(1, 21))
  np.testing.assert_equal(batch.masked_labels, np.array(example['ids'])[batch.masked_positions])
  shown = np.take_along_axis(batch.ids, batch.masked_positions, 1)
  assert shown.min() == 4 and np.mean(shown == 4) == pytest.approx(0.8, abs=0.02)
  assert np.mean(shown == batch.masked_labels) == pytest.approx(0.1 + 0.1 / 13, abs=0.02)
  assert (batch.ids != example['ids']).sum() == (shown != batch.masked_labels).sum()
  np.testing.assert_equal(
    codec.Collate([example] * 2, None).ids[1], codec.Collate([example], None).ids[0]
  )


def test_sentence_pairs_are_swapped_half_of_the_time(make):
  codec = make(masked_lm.MaskingCodec, sentence_pairs=True, random_prob=0, same_prob=1)
  batch = codec.Collate(
    Examples(codec, TRAIN, 'no\nwork\na dull boy') * 400, np.random.default_rng(0)
  )
  assert set(
    zip(map(Spelled, batch.ids), batch.segment_ids.sum(1), batch.swapped, strict=True)
  ) == {
    ('[CLS] no work [SEP] a dull boy [SEP]', 4, 0),
    ('[CLS] a dull boy [SEP] no work [SEP]', 3, 1),
  }
  assert batch.swapped.mean() == pytest.approx(0.5, abs=0.08)


def test_a_text_to_fill_in_needs_a_mask_and_must_fit(make):
  codec = make(masked_lm.MaskingCodec, max_length=8)
  with pytest.raises(errors.BadValueError, match=r'line 7, has no \[MASK\]'):
    Examples(codec, PREDICT, 'a boy')
  with pytest.raises(errors.BadValueError, match='13 tokens, but the limit is 8'):
    Examples(codec, PREDICT, f'{TEXT} [MASK]')
