import functools
import gzip
import hashlib
import json
import threading
from http import server

import pytest

from zoo.core import data, errors

PAIRS = [('a "b', 'x, y'), ('größe', '한국어 ㅋㅋ')]


def _Read(params, folder, split='train'):
  records = params.Instantiate().Records(data.Location(split, str(folder)))
  return [tuple(map(data.OneLine, record.fields)) for record in records]


def _Write(folder, **files):
  for name, content in files.items():
    (folder / name.replace('_', '.')).write_bytes(
      content.encode() if isinstance(content, str) else content
    )


@pytest.mark.parametrize(
  'save',
  [
    lambda text: text,
    lambda text: '\ufeff' + text,
    lambda text: text.replace('\n', '\r\n'),
    lambda text: text.replace('\n', '\r'),
    lambda text: text.rstrip('\n'),
    lambda text: '\n' + text.replace('\n', '\n \n'),
    lambda text: text.replace(' ', '\r', 1).replace(' ', '\u2028'),
  ],
)
def test_aligned_files_as_people_save_them(tmp_path, save):
  source, target = (save(''.join(f'{pair[i]}\n' for pair in PAIRS)) for i in (0, 1))
  _Write(tmp_path, train_src=source, train_tgt_gz=gzip.compress(target.encode()))
  assert _Read(data.AlignedText.Params(), tmp_path) == PAIRS


def test_lists_globs_numbered_fields_and_tags(tmp_path):
  _Write(tmp_path, a_en='1\n', b_en='2\n', a_de='3\n', b_de='4\n', a_0='5\n', a_1='6\n')
  assert _Read(data.AlignedText.Params().Set(files=['*.en', ['a.de', 'b.de']]), tmp_path) == [
    ('1', '3'),
    ('2', '4'),
  ]
  assert _Read(data.AlignedText.Params().Set(files=['a.en', 'a.{n}'], tag='<BT>'), tmp_path) == [
    ('<BT> 1', '5', '6')
  ]


@pytest.mark.parametrize(
  ('source', 'message'),
  [
    ('a\nb\nc\n', r'train.src has 3 lines but .*train.tgt has 2'),
    ('a\n\nb\n', 'has 3 lines'),
    (b'a\n\xe9\n', 'train.src, line 2, is not UTF-8'),
    ('a\nb\n'.encode('utf-16-le'), 'line 1, holds a NUL.*UTF-16. Set encoding'),
    ('a\nb\n'.encode('utf-16'), 'line 1, is not UTF-8 text. Set encoding'),
    ('a\n' + 'b' * 2**21, 'line 2, is longer than'),
  ],
  ids=range(6),
)
def test_bad_aligned_files_name_the_cause(tmp_path, source, message):
  _Write(tmp_path, train_src=source, train_tgt='x\ny\n')
  with pytest.raises(errors.UserError, match=message):
    _Read(data.AlignedText.Params(), tmp_path)


@pytest.mark.parametrize(
  'files',
  [
    {'train_csv': 'source,target\n"a ""b","x, y"\ngröße,한국어 ㅋㅋ\n'},
    {
      'train_csv': '\ufeffMy data\r\n\r\nid;Target;SOURCE \r\n'
      '1;x, y;"a\r\n""b"\r\n;;\r\n2;한국어 ㅋㅋ;größe'
    },
    {'train_tsv': 'source\ttarget\na "b\tx, y\n\ngröße\t한국어 ㅋㅋ\n'},
  ],
)
def test_tables_as_people_save_them(tmp_path, files):
  _Write(tmp_path, **files)
  assert _Read(data.Table.Params(), tmp_path) == PAIRS


def test_a_tsv_with_a_quoted_header_follows_csvs_rules(tmp_path):
  _Write(tmp_path, train_tsv='"source"\t"target"\n"a"\t"b ""c"""\n')
  assert _Read(data.Table.Params(), tmp_path) == [('a', 'b "c"')]


def test_a_glob_keeps_the_splits_apart(tmp_path):
  _Write(tmp_path, train_en='1\n', more_en='2\n', dev_en='3\n', test_en='4\n')
  p = data.AlignedText.Params().Set(files=['*.en'])
  assert [_Read(p, tmp_path, split) for split in ('train', 'dev')] == [[('2',), ('1',)], [('3',)]]


def test_a_corpus_that_names_no_files_is_told_by_its_records():
  rows = ['a']

  class Own(data.Corpus):
    def _Read(self, location):
      return (data.Record((row,)) for row in rows)

  corpus, location = Own.Params().Instantiate(), data.Location('train')
  before = corpus.Fingerprint(location)
  rows.append('b')
  assert corpus.Fingerprint(location) != before


def test_a_table_without_a_header(tmp_path):
  _Write(tmp_path, train_tsv='"a\tb\tc\n')
  assert _Read(data.Table.Params().Set(columns=[2, 0]), tmp_path) == [('c', '"a')]


@pytest.mark.parametrize(
  ('content', 'message'),
  [
    ('en,de\na,b\n', "no columns named 'source'. Its columns are: en, de"),
    ('Pairs, 2024;;\nid;en;de\n1;a, b, c, d;e\n', 'Its columns are: id, en, de'),
    ('source,target\na,b,c\n', 'line 2, has 3 cells'),
    ('source,target\na,b\n"c,d\n', 'line 3, is not valid CSV'),
    ('source,target,target\n', "2 columns named 'target'"),
  ],
)
def test_bad_tables_name_the_cause(tmp_path, content, message):
  _Write(tmp_path, train_csv=content)
  with pytest.raises(errors.UserError, match=message):
    _Read(data.Table.Params(), tmp_path)


def test_a_missing_file_is_reported_with_those_that_are_there(tmp_path):
  _Write(tmp_path, english_txt='a', german_txt='b')
  with pytest.raises(errors.UserError, match='holds: english.txt, german.txt.* name them in files'):
    _Read(data.AlignedText.Params(), tmp_path)


def test_json_lines(tmp_path):
  rows = ''.join(json.dumps({'t': {'en': a, 'de': b}}) + '\r\n\n' for a, b in PAIRS)
  _Write(tmp_path, train_jsonl=rows, dev_jsonl=rows + '[1]\n')
  p = data.JsonLines.Params().Set(columns=['t.en', 't.de'])
  assert _Read(p, tmp_path) == PAIRS
  with pytest.raises(errors.UserError, match='line 5, is not a JSON object'):
    _Read(p, tmp_path, 'dev')


def test_a_download_is_checked_and_cached(tmp_path, monkeypatch):
  monkeypatch.setenv('no_proxy', '127.0.0.1')
  content = gzip.compress(b'hello\n')
  _Write(tmp_path, train_en_gz=content)
  handler = functools.partial(server.SimpleHTTPRequestHandler, directory=tmp_path)
  with server.HTTPServer(('127.0.0.1', 0), handler) as web:
    threading.Thread(target=web.serve_forever, daemon=True).start()
    download = data.Download.Params().Set(
      name='test', base_url=f'http://127.0.0.1:{web.server_port}/', sha256={'train.en.gz': '0' * 64}
    )
    p = data.AlignedText.Params().Set(files=['{split}.en'], download=download)
    with pytest.raises(errors.UserError, match='(?s)does not match.*--data_dir'):
      _Read(p, '')
    download.sha256['train.en.gz'] = hashlib.sha256(content).hexdigest()
    assert _Read(p, '') == [('hello',)]
    web.shutdown()
  assert _Read(p, '') == [('hello',)]
