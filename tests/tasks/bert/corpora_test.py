"""Reading users' files."""

import contextlib
import gzip
import json

import openpyxl
import pytest

from zoo.core import data, errors
from zoo.core.data import notes
from zoo.tasks.bert import corpora


def Read(cls, folder, files, split='train', **params):
  for name, text in files.items():
    raw = text.encode(params.get('encoding', 'utf-8'))
    (folder / name).write_bytes(gzip.compress(raw) if name.endswith('.gz') else raw)
  corpus = cls.Params().Set(**params).Instantiate()
  return [(each.fields, each.line) for each in corpus.Records(data.Location(split, str(folder)))]


@pytest.mark.parametrize(
  ('name', 'text'),
  [
    ('train.tsv', 'label\tsentence\n1\tgood, "fun"\n'),
    ('train.csv', '\ufeffSentence;Label\r\n"good, ""fun""";1\r\n'),
    ('train.jsonl.gz', '\n{"sentence": "good, \\"fun\\"", "label": 1}\n'),
  ],
)
def test_each_kind_of_table_is_found_and_a_missing_column_names_the_others(tmp_path, name, text):
  assert Read(corpora.AnyTable, tmp_path, {name: text}) == [(('good, "fun"', '1'), 2)]
  with pytest.raises(errors.BadValueError, match="(?i)'text'. Its columns are: .*sentence"):
    Read(corpora.AnyTable, tmp_path, {}, columns=['text', 'label'])


def test_a_workbook_json_in_another_encoding_and_a_table_without_rows(tmp_path):
  book = openpyxl.Workbook()
  for row in (['Sentence', 'Label'], ['café', 1]):
    book.active.append(row)
  book.save(tmp_path / 'train.xlsx')
  assert Read(corpora.AnyTable, tmp_path, {}) == [(('café', '1'), 2)]
  files = {'dev.jsonl': '{"sentence": "café", "label": 1}'}
  assert Read(corpora.AnyTable, tmp_path, files, 'dev', encoding='cp1252') == [(('café', '1'), 1)]
  files = {'test.csv': 'sentence,label\n'}
  with notes.Collecting({}) as noted, contextlib.suppress(errors.UserError):
    Read(corpora.AnyTable, tmp_path, files, 'test')
  assert any('without rows' in what for what in noted)


def test_conll(tmp_path):
  text = (
    '\ufeff-DOCSTART- -X- O\r\n\r\nEU NNP B-ORG\r\n#  SYM O \r\n \r\n\r\n'
    '# sent_id = 2\r\n#tag\tX\tO\r\nNew York\tNNP\tB-LOC'
  )
  assert Read(corpora.Conll, tmp_path, {'train.txt': text}) == [
    (('EU #', 'B-ORG O'), 3),
    (('#tag New\xa0York', 'O B-LOC'), 8),
  ]
  assert Read(corpora.Conll, tmp_path, {}, tag_column=1)[0][0] == ('EU #', 'NNP SYM')


@pytest.mark.parametrize('text', ['\nb\n', 'a X O\nb O\n', '\na O\rb O\r'])
def test_conll_names_a_line_whose_columns_are_wrong(tmp_path, text):
  with pytest.raises(errors.BadValueError, match='train.conll, line 2'):
    Read(corpora.Conll, tmp_path, {'train.conll': text})


def Conllu(*rows):
  return ''.join('\t'.join([i, word, '_', tag, *'______']) + '\n' for i, word, tag in rows)


FRENCH = '# newdoc\n# text = du # chat\n' + Conllu(
  ('1-2', 'du', '_'), ('1', 'de', 'ADP'), ('2', 'le', 'DET'), ('2.1', 'x', '_'), ('3', '#', 'SYM')
)


@pytest.mark.parametrize('columns', [{}, {'word_column': 1, 'tag_column': 3}])
def test_conllu_gives_only_words(tmp_path, columns):
  with notes.Collecting({}) as noted:
    found = Read(corpora.Conll, tmp_path, {'fr_gsd-ud-train.conllu': FRENCH}, **columns)
  assert found == [(('de le #', 'ADP DET SYM'), 4)]
  assert [tally.count for tally in noted.values() if not tally.warn] == [2, 2]
  assert any(tally.warn for tally in noted.values()) == (not columns)


@pytest.mark.parametrize(
  ('text', 'words', 'skipped'),
  [
    ('word tag\na O\nb B-X\n', ['a b'], 1),
    ('Wort\tEtikett\n\na\tO\nb\tB-X\n\nWort\tEtikett\nc\tO\n', ['a b', 'c'], 2),
    ('token pos\na DT\nb NN\n', ['a b'], 1),
    ('id token ner\n1 a O\n2 b B-X\n', ['a b'], 1),
    ('""""\tO\n"a"\tO\n"\tO\n', ['" "a" "'], 1),
    ('"word"\t"tag"\n"a"\t"O"\n', ['a'], 2),
    ('Word NN\na DT\n', ['Word a'], 0),
    ('label B-X\n3-4 O\n', ['label 3-4'], 0),
    ('# O\n1 O\n\n#tag B-X\n\n#a=b O\n', ['# 1', '#tag', '#a=b'], 0),
    ('# #\n5 CD\n', ['# 5'], 0),
    ('# first\na O\n# a remark here\nb O\n\n# the end', ['a b'], 3),
    ('# id 7f\tdomain=en\na _ _ O\n\n# text = O\nb _ _ O\n', ['a', 'b'], 2),
    ('#begin document (x);\na O\nb O\n#end document\n', ['a b'], 2),
  ],
)
def test_conll_tells_words_from_headers_and_comments(tmp_path, text, words, skipped):
  with notes.Collecting({}) as noted:
    found = Read(corpora.Conll, tmp_path, {'train.conll': text})
  assert [fields[0] for fields, _ in found] == words
  assert sum(tally.count for tally in noted.values() if ', line' in tally.place) == skipped


def test_legacy_reading_keeps_headers_ranges_and_its_file_names(tmp_path):
  def Words(text, **params):
    return Read(corpora.Conll, tmp_path, {'train.conll': text}, legacy_reading=True, **params)

  assert Words('word tag\na O\n') == [(('word a', 'tag O'), 1)]
  assert Words(FRENCH.removeprefix('# newdoc\n'), word_column=1)[0][0][0] == 'du de le x #'
  (tmp_path / 'dev.conllu').write_text(FRENCH)
  for legacy in (True, False):
    corpus = corpora.Conll.Params().Set(legacy_reading=legacy).Instantiate()
    assert corpus.IsAbsent(data.Location('dev', str(tmp_path))) == legacy


@pytest.mark.parametrize('encoding', ['cp1252', 'utf-16'])
@pytest.mark.parametrize(
  ('cls', 'text'),
  [
    (corpora.Conll, 'Zoë O'),
    (corpora.Paragraphs, 'Zoë'),
    (
      corpora.Squad,
      '{"data": [{"paragraphs": [{"context": "", "qas": [{"question": "Zoë", "answers": []}]}]}]}',
    ),
  ],
)
def test_another_encoding_is_a_param_that_the_error_names(tmp_path, cls, text, encoding):
  name = 'train.json' if cls is corpora.Squad else 'train.txt'
  [(fields, _)] = Read(cls, tmp_path, {name: text}, encoding=encoding)
  assert fields[0] == 'Zoë'
  if encoding == 'cp1252':
    with pytest.raises(errors.BadValueError, match='not UTF-8 text. Set encoding'):
      Read(cls, tmp_path, {})


def test_a_suffix_chooses_the_reader_in_any_case(tmp_path):
  (tmp_path / 'A.JSONL').write_text('{"sentence": "good", "label": 1}')
  corpus = corpora.AnyTable.Params().Set(files='A.JSONL').Instantiate()
  assert [x.fields for x in corpus.Records(data.Location('train', str(tmp_path)))] == [
    ('good', '1')
  ]


def test_paragraphs(tmp_path):
  found = Read(corpora.Paragraphs, tmp_path, {'book.txt': 'a\nb\nc\n\n\nd\n'}, max_lines=2)
  assert found == [(('a\nb',), 1), (('c',), 3), (('d',), 6)]
  files = {'train.txt': 'x', 'dev.txt': 'y'}
  assert Read(corpora.Paragraphs, tmp_path, files, 'dev') == [(('y',), 1)]


def test_squad(tmp_path):
  question = {'question': 'Who?', 'answers': [{'answer_start': 3, 'text': 'Zoë'}]}
  text = json.dumps({'data': [{'paragraphs': [{'context': 'Is Zoë', 'qas': [question]}]}]})
  found = Read(corpora.Squad, tmp_path, {'train.json.gz': f'\ufeff{text}'})
  assert found == [(('Who?', 'Is Zoë', '[[3, "Zoë"]]'), 1)]
  for start in ('3.0', '"3"'):
    assert Read(corpora.Squad, tmp_path, {'train.json': text.replace('3', start)}) == found
  with pytest.raises(
    errors.BadValueError, match=r'paragraphs\[0\].context must be text.*body, qas'
  ):
    Read(corpora.Squad, tmp_path, {'train.json': text.replace('context', 'body')})
  with pytest.raises(errors.BadValueError, match='not one whole JSON object'):
    Read(corpora.Squad, tmp_path, {'train.json': text[:-5]})
