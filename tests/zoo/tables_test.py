"""From a spreadsheet to a model, its scores on any file, its report, and a labelled table."""

import csv
import datetime
import html.parser
import json
import math
import pathlib
import shutil

import numpy as np
import openpyxl
import pytest
import sacrebleu

import zoo
from tests.tasks.bert import sources
from zoo import pretrained, trainer
from zoo.core import errors
from zoo.core.runners.studies import bootstrap, predictions
from zoo.core.system import spreadsheet

STORED = pathlib.Path(__file__).parents[1] / 'released/format_1'
NASTY = '<script>x</script>'
WORDS = {'dull': 'work', '=fun': 'play', NASTY: 'jack'}
TEXTS = ['all work', '=1+1 no play', 'jack, "a"\nboy']


def Write(path, rows, separator=',', encoding='utf-8'):
  with path.open('w', newline='', encoding=encoding) as stream:
    csv.writer(stream, delimiter=separator).writerows(rows)
  return path


def Read(path, separator=','):
  with path.open(newline='', encoding='utf-8-sig') as stream:
    return list(csv.DictReader(stream, delimiter=separator))


@pytest.fixture(scope='module')
def trained(tmp_path_factory):
  folder = tmp_path_factory.mktemp('tickets')
  sources.WriteHuggingFace(folder / 'source', 'bert', 'MaskedLM')
  rows = [
    (i, f'{word} {x}', label) for label, word in WORDS.items() for i, x in enumerate(sources.WORDS)
  ]
  table = Write(folder / 'tickets.csv', [('id', 'Text', 'Category'), *rows], ';', 'utf-8-sig')
  flags = f'--input={table}', '--columns=Text,Category', f'--source={folder}/source'
  more = '--epochs=2', '--batch_size=8', '--learning_rate=1e-3', f'--logdir={folder}/run'
  assert trainer.Main(['--model=bert.finetune.Classifier', *flags, *more]) == 0
  return folder / 'run'


@pytest.fixture(scope='module')
def predictor(trained):
  return zoo.Predictor(trained)


def test_the_short_flags_are_overrides(trained):
  text = (trained / 'control/params.txt').read_text()
  for line in ('train.learning_rate : 0.001', 'train.max_epochs : 2', 'batching.batch_size : 8'):
    assert line in text
  assert [row['support'] for row in Read(trained / 'decoder_dev/classes-00000010.csv')] == ['1'] * 3


def test_a_table_comes_back_with_answers(trained, predictor, run_trainer, tmp_path):
  rows = [('Tickets',), ('TEXT', 'score'), *zip(TEXTS, '123', strict=True), (), ('', '-4')]
  given, written = Write(tmp_path / 'new.csv', rows, ';', 'utf-8-sig'), tmp_path / 'out.csv'
  flags = f'--logdir={trained}', '--mode=predict', '--probabilities'
  run_trainer(*flags, f'--input={given}', f'--output={written}')
  assert written.read_bytes().startswith(b'\xef\xbb\xbfTEXT;score;new_prediction;new_score;')
  found = Read(written, ';')
  assert [row['TEXT'] for row in found] == [TEXTS[0], f"'{TEXTS[1]}", TEXTS[2], '', '']
  assert [row['score'] for row in found] == ['1', '2', '3', '', '-4']
  assert [row['new_prediction'].lstrip("'") for row in found] == [*predictor(TEXTS), '', '']
  shares = [[row[f'new_probability_{x}'] for x in predictor.task.label_names] for row in found[:3]]
  np.testing.assert_allclose(np.array(shares, float), predictor.Array(TEXTS), atol=1e-5)


def test_workbooks_and_json_lines_keep_their_values(trained, predictor, run_trainer, tmp_path):
  book, day = openpyxl.Workbook(), datetime.datetime(2020, 1, 2)
  for row in (['id', 'day', 'Text', 'a', 'b'], [7, day, 'all work', '#N/A', '=A2*2']):
    book.active.append(row)
  book.save(tmp_path / 'new.xlsx')
  (tmp_path / 'new.jsonl').write_text('{"id": [7], "note": "=A1", "body": "no play"}\n')
  flags = f'--logdir={trained}', '--mode=predict'
  run_trainer(*flags, f'--input={tmp_path}/new.xlsx', f'--output={tmp_path}/a.xlsx')
  [_, row] = openpyxl.load_workbook(tmp_path / 'a.xlsx').active.values
  assert row[:6] == (7, day, 'all work', '#N/A', '=A2*2', predictor('all work'))
  flags += f'--input={tmp_path}/new.jsonl', '--columns=body'
  [[best, *_]] = predictor.Predict(['no play'])
  assert json.loads(run_trainer(*flags).out) == {
    'id': [7],
    'note': '=A1',
    'body': 'no play',
    'prediction': best.text,
    'score': pytest.approx(best.score, abs=1e-5),
  }
  run_trainer(*flags, f'--output={tmp_path}/b.xlsx')
  cell = openpyxl.load_workbook(tmp_path / 'b.xlsx').active['B2']
  assert (cell.value, cell.data_type) == ('=A1', 's')


@pytest.mark.parametrize(
  ('name', 'content', 'flags', 'count', 'warns'),
  [
    ('a.txt', 'text\nall work\n', [], 2, False),
    ('a.csv', 'id,body\n1,all work\n', [], 2, True),
    ('a.csv', 'id,Text\n1,all work\n', ['--input_format=lines'], 2, False),
  ],
)
def test_any_other_file_is_lines(
  trained, run_trainer, tmp_path, name, content, flags, count, warns
):
  (tmp_path / name).write_text(content)
  said = run_trainer(f'--logdir={trained}', '--mode=predict', f'--input={tmp_path / name}', *flags)
  assert [line.count('\t') for line in said.out.splitlines()] == [1] * count
  assert ('read as plain lines' in said.err) == warns


def test_a_table_of_one_column_gets_its_formats_separator(trained, run_trainer, tmp_path):
  path = Write(tmp_path / 'a.csv', [['Text'], ['all work']])
  said = run_trainer(f'--logdir={trained}', '--mode=predict', f'--input={path}')
  assert said.out.startswith('Text,prediction,score\nall work,')


def test_a_finished_run_says_that_its_table_has_changed(trained, run_trainer, tmp_path):
  table = shutil.copy(trained.parent / 'tickets.csv', tmp_path)
  flags = f'--logdir={trained}', f'--input={table}'
  assert 'the training data' not in run_trainer(*flags).err
  pathlib.Path(table).write_bytes(pathlib.Path(table).read_bytes().replace(b';dull', b';grey'))
  assert 'the training data' in run_trainer(*flags).err.partition('use a new --logdir')[2]


def test_only_a_plain_number_may_start_with_a_sign():
  cells = ['-1+1', '+1+1', '+49 30 123', '-2-1', '-4', '-3,5', '-1.5e+06', -0.5]
  assert spreadsheet.Csv([cells], ';') == "'-1+1;'+1+1;'+49 30 123;'-2-1;-4;-3,5;-1.5e+06;-0.5\n"


def test_arrays_have_a_row_for_each_input(predictor):
  array, names = predictor.Array(['all work', ' ']), predictor.task.label_names
  by_name = {each.text: each.score for each in predictor.Predict(['all work'])[0]}
  assert array[0].tolist() == pytest.approx([by_name[name] for name in names])
  assert np.isnan(array[1]).all() and predictor.Array([]).shape == (0, 3)


class _Page(html.parser.HTMLParser):
  def __init__(self, text):
    super().__init__()
    self.tags, self.texts = set(), []
    self.feed(text)

  def handle_starttag(self, tag, attrs):
    self.tags.add(tag)

  def handle_data(self, data):
    self.texts.append(data)


def test_a_file_is_scored_under_its_own_name_and_reported(
  trained, predictor, run_trainer, tmp_path
):
  logdir = shutil.copytree(trained, tmp_path / 'run')
  before = {path: path.read_bytes() for path in logdir.glob('*_dev/*')}
  texts = [f'{word} a {x}' for word in WORDS.values() for x in ('boy', 'dull', '?')]
  given, results = predictor(texts), []
  for i, wanted in enumerate((['dull'] * 9, list(WORDS) * 3)):
    (tmp_path / str(i)).mkdir()
    path = Write(tmp_path / str(i) / 'dev.csv', [('a', 'b'), *zip(texts, wanted, strict=True)])
    results.append(zoo.Evaluate(logdir, path, columns=['a', 'b']))
    assert results[-1].scores['accuracy'] == pytest.approx(np.mean(np.array(given) == wanted))
  assert before == {path: path.read_bytes() for path in logdir.glob('*_dev/*')}
  assert len({each.tables['predictions'] for each in results}) == 2
  assert all(path.exists() for each in results for path in each.tables.values())
  rows = spreadsheet.Read(results[1].tables['predictions'])[1:]
  assert [tuple(row[:3]) for row in rows] == list(zip(texts, wanted, given, strict=True))
  assert rows[0][-1].endswith('dev.csv, line 2')
  assert not any(
    x.startswith('=') for row in Read(results[1].tables['classes']) for x in row.values()
  )
  for name, precision, recall, _, support in spreadsheet.Read(results[1].tables['classes'])[1:]:
    right = sum(a == b == name for a, b in zip(wanted, given, strict=True))
    shares = right / max(given.count(name), 1), right / 3, 3
    assert tuple(map(float, (precision, recall, support))) == pytest.approx(shares, abs=1e-5)
  compared = run_trainer('--mode=compare', str(logdir), f'--input={path}', '--metrics=loss').out
  assert f'{results[1].scores["loss"]:.4g}' in compared
  run_trainer(f'--logdir={logdir}', '--mode=report')
  page = _Page((logdir / 'report.html').read_text())
  assert {'svg', 'table'} <= page.tags and 'script' not in page.tags
  assert {NASTY, 'Confusion matrix', 'Worst examples', 'Dev accuracy'} <= set(page.texts)


@pytest.mark.parametrize(
  ('name', 'path'),
  [
    ('lm', 'dev.txt'),
    ('lm', 'dev.jsonl'),
    ('t5', 'dev.txt'),
    ('bert', 'dev.txt'),
    ('image', 'dev'),
    ('exported', 'dev.txt'),
  ],
)
def test_each_family_scores_a_file_as_it_scores_dev(name, path, tmp_path, monkeypatch):
  shutil.copytree(STORED, tmp_path / 'stored')
  monkeypatch.chdir(tmp_path / 'stored')
  found = zoo.Evaluate(name, f'data/{path}', overrides='task.fprop_dtype:float32')
  assert Read(found.tables['predictions'])[0]['input']
  if name == 'exported' or path == 'dev.jsonl':
    assert 0 < found.scores['loss'] < 9
    return
  [line] = [
    x for x in max(pathlib.Path(name).glob('eval_dev/*.txt')).open() if x.startswith('loss')
  ]
  assert found.scores['loss'] == pytest.approx(float(line.split()[1]), rel=1e-4)


@pytest.mark.slow
def test_a_translator_reads_tables_and_shows_its_attention(run_trainer, tmp_path):
  pairs = [(f'{a} {b}', f'{b} {a} {a} {b}') for a in 'abcdef' for b in 'abcdef']
  table = Write(tmp_path / 'pairs.tsv', [('en', 'de'), *pairs], '\t')
  small = (
    '*num_layers:1;*mdl_dim:8;*stack.hidden_dim:8;task.decode.max_new_tokens:5;'
    'train.max_steps:2;task.codec.tokenizer:Characters;input.holdout_fraction:0.2'
  )
  logdir = f'--logdir={tmp_path}/run'
  flags = f'--input={table}', '--columns=en,de', f'--model_params_override={small}'
  run_trainer('--model=mt.parallel.TransformerTiny', logdir, *flags)
  (_, *columns), *rows = spreadsheet.Read(tmp_path / 'run/decoder_dev/attention-00000002.csv')
  assert (
    (len(columns), len(rows)) == (4, 8) and columns[0] == rows[2][0] and columns[2] == rows[0][0]
  )
  np.testing.assert_allclose(np.array([row[1:] for row in rows], float).sum(axis=1), 1, atol=1e-3)
  assert 'Attention' in _Page(run_trainer(logdir, '--mode=report', '--output=-').out).texts
  for side, name in enumerate(('a.src', 'a.tgt')):
    (tmp_path / name).write_text(''.join(f'{pair[side]}\n' for pair in pairs))
  scores = [
    run_trainer(logdir, '--mode=evaluate', f'--input={files}').out
    for files in (table, f'{tmp_path}/a.src,{tmp_path}/a.tgt')
  ]
  assert scores[0] == scores[1] and 'num_samples: 36' in scores[0]


def test_the_bootstrap_agrees_with_the_normal_approximation():
  rng = np.random.default_rng(0)
  a = rng.random(2000) < 0.7
  b = np.where(rng.random(2000) < 0.3, rng.random(2000) < 0.75, a)
  runs = [
    bootstrap.Scored('', [], np.stack([x, np.ones(2000)], 1), lambda s: s[0] / s[1]) for x in (a, b)
  ]
  found, change = bootstrap.Test(runs[:1], runs[1:]), b.astype(float) - a
  error = change.std() / np.sqrt(2000)
  assert found[:3] == pytest.approx(
    change.mean() + np.array([0, -1.96, 1.96]) * error, abs=error / 4
  )
  assert found.p == pytest.approx(math.erfc(abs(change.mean()) / error / np.sqrt(2)), abs=0.03)
  assert bootstrap.Test(runs[:1], runs[:1]) == (0, 0, 0, 1)


def test_the_bootstraps_bleu_is_sacrebleus():
  rows = [
    ['', 'The cat sat on the mat.', 'The cat sat on a mat.'],
    ['', 'Hello there, you.', 'Hello.'],
  ]
  wanted = sacrebleu.corpus_bleu([x[2] for x in rows], [[x[1] for x in rows]]).score
  rows = [predictions.Row(*row[:3], '', '', '', '') for row in rows]
  assert bootstrap._Bleu(bootstrap._BleuCounts(rows, '13a').sum(axis=0)) == pytest.approx(wanted)


def test_a_comparison_fits_the_terminal_and_tests_the_difference(
  trained, run_trainer, tmp_path, monkeypatch
):
  other = shutil.copytree(trained, tmp_path / 'other')
  config = other / 'control/params.json'
  config.write_text(json.dumps(json.loads(config.read_text()) | {'data_dir': 'long ' * 30}))
  monkeypatch.setenv('COLUMNS', '50')
  lines = run_trainer('--mode=compare', str(trained), str(other)).out.splitlines()
  assert max(map(len, lines)) <= 50 and lines[0].startswith('| # | accuracy')
  assert lines[-1] == '2. +0, 95% interval +0 to +0, p = 1.000'


def test_a_logdir_loads_in_eval_mode(trained):
  ids = np.array([[2, 5, 6, 3]], np.int32)
  for eval_mode in (False, True):
    encoder = pretrained.Load(trained, eval_mode=eval_mode).encoder
    a, b = (encoder(ids, np.zeros([1, 4], np.float32)).hidden.numpy() for _ in range(2))
    assert np.array_equal(a, b) == eval_mode


def test_mistakes_are_named(trained, run_trainer, tmp_path):
  lines, source = tmp_path / 'a.txt', trained.parent / 'source'
  lines.write_text('all [MASK]\n')
  assert '\t' in run_trainer(f'--model={source}', '--mode=predict', f'--input={lines}').out
  run, table = f'--logdir={trained}', trained.parent / 'tickets.csv'
  for flags, cause in (
    ([f'--model={source}', f'--logdir={tmp_path}/run'], '--source='),
    ([run, '--mode=evaluate'], 'needs --input'),
    ([run, '--mode=predict', f'--input={lines}', '--probabilities'], 'needs a table'),
    ([run, '--mode=predict', f'--input={table}', '--columns=id,Text'], 'names only the input'),
    ([run, '--mode=predict', f'--input={table}', f'--output={tmp_path}/a.json'], 'Use .csv'),
    ([run, '--mode=compare', f'--input={lines}'], 'has no scores on'),
    ([run, '--mode=predict', '--epochs=3'], '--epochs is for'),
    ([run, '--epoch=3'], 'Did you mean: epochs'),
    ([f'--logdir={tmp_path}/none', '--mode=report'], 'holds no run'),
  ):
    assert cause in run_trainer(*flags, status=1).err
  with pytest.raises(errors.NotSupportedError, match='Arrays are for'):
    zoo.Predictor(source).Array(['all [MASK]'])


def test_one_input_file_serves_a_model_that_reads_one_field(tmp_path, run_trainer):
  (tmp_path / 'book.txt').write_text('all work\n')
  flags = '--mode=find_params', f'--input={tmp_path}/book.txt', 'files'
  assert 'book.txt' in run_trainer('--model=t5.span_corruption.T5Tiny', *flags).out
  refusal = run_trainer('--model=mt.parallel.TransformerTiny', *flags, status=1).err
  assert 'a file for each field' in refusal
