"""Tables as Excel, pandas and Python write them."""

import csv
import datetime

import openpyxl
import pytest

from zoo.core import data, errors
from zoo.core.data import notes

ROWS = [('He said "wow" twice', 'a, b'), ('größe', '1')]


def _Read(folder, params=None, **settings):
  """The fields of each record, and what was noted."""
  corpus = (params or data.Table.Params()).Set(**settings).Instantiate()
  with notes.Collecting({}) as noted:
    records = [each.fields for each in corpus.Records(data.Location('train', str(folder)))]
  return records, noted


def _Warnings(noted):
  return [notes.Line(what, tally) for what, tally in noted.items() if tally.warn]


def _Save(path, rows, encoding='utf-8', **dialect):
  with path.open('w', newline='', encoding=encoding) as stream:
    csv.writer(stream, **dialect).writerows([('source', 'target'), *rows])


def test_quotes_in_a_tsv_stay_text_with_a_warning_that_names_the_option(tmp_path):
  _Save(tmp_path / 'train.tsv', ROWS, dialect='excel-tab')
  records, noted = _Read(tmp_path)
  assert records[0][0] == '"He said ""wow"" twice"'
  [warning] = _Warnings(noted)
  assert 'quotes:True' in warning and 'line 2' in warning
  assert _Read(tmp_path, quotes=True) == (ROWS, {})
  assert _Read(tmp_path, quotes=False) == (records, {})


@pytest.mark.parametrize('cell', ['two\nlines', 'a\ttab'])
def test_a_tsv_that_only_csvs_rules_can_read_is_read_by_them(tmp_path, cell):
  _Save(tmp_path / 'train.tsv', [*ROWS, (cell, 'x')], dialect='excel-tab')
  assert _Read(tmp_path)[0] == [*ROWS, (cell, 'x')]


def test_a_row_unlike_the_first_gets_a_warning(tmp_path):
  (tmp_path / 'train.csv').write_text('source,target,note\nfine,1\ngood, really,1\n')
  [warning] = _Warnings(_Read(tmp_path)[1])
  assert 'line 3' in warning and "stray or missing ','" in warning


def test_an_open_quote_that_swallows_rows_gets_a_warning_and_a_cell_of_two_lines_none(tmp_path):
  (tmp_path / 'train.csv').write_text('source,target\n"big,1\nbad,0\n5 inch",1\n')
  [warning] = _Warnings(_Read(tmp_path)[1])
  assert 'quote left open' in warning and 'line 2' in warning
  _Save(tmp_path / 'train.csv', [('two\nlines', '1')])
  assert _Warnings(_Read(tmp_path)[1]) == []


@pytest.mark.parametrize('second', ['Source,Target\nb,2', '\ufefftarget,source\n2,b'])
def test_joined_files_repeat_their_header(tmp_path, second):
  (tmp_path / 'train.csv').write_text(f'A title\nsource,target\na,1\n,\n{second}\n')
  records, noted = _Read(tmp_path)
  assert records == [('a', '1'), ('b', '2')]
  counts = {what: tally.count for what, tally in noted.items()}
  assert counts == {'Lines above the header': 1, 'Blank rows': 1, 'Further headers': 1}
  assert len(_Read(tmp_path, legacy_reading=True)[0]) == 3


def test_a_cell_may_be_as_long_as_a_line(tmp_path):
  _Save(tmp_path / 'train.csv', [('x' * 200_000, '1')])
  assert _Read(tmp_path)[0] == [('x' * 200_000, '1')]


@pytest.mark.parametrize('encoding', ['utf-16', 'cp1252'])
def test_another_encoding_is_a_param_that_the_error_names(tmp_path, encoding):
  _Save(tmp_path / 'train.csv', ROWS, encoding, delimiter=';')
  with pytest.raises(errors.BadValueError, match='Set encoding to'):
    _Read(tmp_path)
  assert _Read(tmp_path, encoding=encoding)[0] == ROWS


def test_names_in_another_letter_case(tmp_path):
  _Save(tmp_path / 'Train.CSV', ROWS)
  (tmp_path / 'train.JSONL').write_text('{"source": "a", "target": "b"}\n')
  assert _Read(tmp_path)[0] == ROWS
  assert _Read(tmp_path, columns=[0, 1])[0][1:] == ROWS
  assert _Read(tmp_path, data.JsonLines.Params())[0] == [('a', 'b')]


def test_a_separator_for_a_file_without_a_header(tmp_path):
  (tmp_path / 'train.csv').write_text('a;3,5\n')
  assert _Read(tmp_path, columns=[0, 1], separator=';')[0] == [('a', '3,5')]


def test_a_missing_column_lists_a_workbooks_header_rather_than_its_title(tmp_path):
  book = openpyxl.Workbook()
  for row in [('A title',), (), ('id', 'text'), (1, 'a')]:
    book.active.append(row)
  book.save(tmp_path / 'train.xlsx')
  with pytest.raises(errors.BadValueError, match='Its columns are: id, text'):
    _Read(tmp_path)


def test_a_workbook(tmp_path):
  book = openpyxl.Workbook()
  day = datetime.datetime(2020, 2, 29)
  for row in [('A title',), (), ('Target', 'source', 'note'), (1.0, 'a\nb'), (), (2.5, day, 'x')]:
    book.active.append(row)
  book.create_sheet('Empty')
  book.save(tmp_path / 'train.xlsx')
  assert _Read(tmp_path)[0] == [('a\nb', '1'), ('2020-02-29', '2.5')]
  for row in [('source', 'target'), ('c', 'd')]:
    book['Empty'].append(row)
  book.save(tmp_path / 'train.xlsx')
  with pytest.raises(
    errors.BadValueError, match=r'sheets Sheet, Empty\. Name one of them in sheet'
  ):
    _Read(tmp_path)
  assert _Read(tmp_path, sheet='Empty')[0] == [('c', 'd')]
  (tmp_path / 'train.xlsx').write_text('source,target\n')
  with pytest.raises(errors.BadValueError, match='not a whole Excel workbook'):
    _Read(tmp_path)


def test_a_glob_warns_of_files_named_like_dev_data_and_counts_those_it_leaves_out(tmp_path):
  for name in ('interval', 'val', 'valid', 'test_set', 'dev'):
    _Save(tmp_path / f'{name}.csv', [(name, '1')])
  records, noted = _Read(tmp_path, files='*.csv')
  assert [source for source, _ in records] == ['interval', 'test_set', 'val', 'valid']
  [warning] = _Warnings(noted)
  assert warning.endswith('exclude names them: test_set.csv (1), val.csv (1), valid.csv (1)')
  records, noted = _Read(tmp_path, files='*.csv', exclude=['val*', 'test_set.csv'])
  assert records == [('interval', '1')]
  assert [tally.count for tally in noted.values()] == [4]


@pytest.mark.parametrize(
  'sources, targets',
  [('{}.src', '{}.tgt'), ('en/{}.en', 'de/{}.de'), ('{}.de-en.src', '{}.de-en.tgt.gz')],
)
def test_globs_pair_files_by_name(tmp_path, sources, targets):
  import gzip

  for name in ('train', 'train.synth', 'train.10', 'train.2'):
    for pattern in (sources, targets):
      path = tmp_path / pattern.format(name)
      path.parent.mkdir(exist_ok=True)
      content = f'{name}\n'.encode()
      path.write_bytes(gzip.compress(content) if path.suffix == '.gz' else content)
  files = [sources.format('*'), targets.format('*')]
  records, noted = _Read(tmp_path, data.AlignedText.Params(), files=files)
  assert len(records) == 4 and all(source == target for source, target in records)
  assert _Warnings(noted) == []


def test_a_stored_run_keeps_its_pairs_and_names_that_differ_get_a_warning(tmp_path):
  for name in ('train.src', 'train.synth.src', 'train.tgt', 'train.synth.tgt'):
    (tmp_path / name).write_text(name)
  p = data.AlignedText.Params().Set(files=['*.src', '*.tgt'])
  records, noted = _Read(tmp_path, p.Copy(), legacy_reading=True)
  assert records[0] == ('train.src', 'train.synth.tgt')
  assert 'paired in sorted order' in _Warnings(noted)[0]
  (tmp_path / 'train.tgt').rename(tmp_path / 'other.tgt')
  assert 'paired in sorted order' in _Warnings(_Read(tmp_path, p)[1])[0]


@pytest.mark.parametrize(('cell', 'told'), [('#N/A', 'the error #N/A'), ('=A2', 'a formula')])
def test_a_cell_without_a_value_is_refused_only_in_a_column_that_is_read(tmp_path, cell, told):
  book = openpyxl.Workbook()
  for row in [('source', 'target', 'other'), ('a_x000D_b', 'c', cell)]:
    book.active.append(row)
  book.save(tmp_path / 'train.xlsx')
  assert _Read(tmp_path)[0] == [('a\rb', 'c')]
  with pytest.raises(errors.BadValueError, match=f'line 2, has {told}'):
    _Read(tmp_path, columns=['source', 'other'])


def test_nan_in_json_is_a_missing_value(tmp_path):
  (tmp_path / 'train.jsonl').write_text('{"source": "a", "target": NaN}')
  assert _Read(tmp_path, data.JsonLines.Params())[0] == [('a', '')]


def test_a_file_that_is_marked_as_utf8_is_not_read_in_another_encoding(tmp_path):
  _Save(tmp_path / 'train.csv', ROWS, 'utf-8-sig', delimiter='\t')
  assert _Read(tmp_path, separator=r'\t', quotes=True)[0] == ROWS
  with pytest.raises(errors.BadValueError, match='marked as UTF-8, but encoding is cp1252'):
    _Read(tmp_path, encoding='cp1252')


def test_the_last_suffix_tells_a_workbook(tmp_path):
  _Save(tmp_path / 'sheet.xlsx.csv', ROWS)
  assert _Read(tmp_path, files='sheet.xlsx.csv')[0] == ROWS
