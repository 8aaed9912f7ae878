"""Reading users' files."""

import gzip
import json

import pytest

from zoo.core import data, errors
from zoo.tasks.bert import corpora


def Read(cls, folder, files, split='train', **params):
  for name, text in files.items():
    raw = text.encode()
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
  with pytest.raises(
    errors.BadValueError, match=r'paragraphs\[0\].context must be text.*body, qas'
  ):
    Read(corpora.Squad, tmp_path, {'train.json': text.replace('context', 'body')})
  with pytest.raises(errors.BadValueError, match='not one whole JSON object'):
    Read(corpora.Squad, tmp_path, {'train.json': text[:-5]})
