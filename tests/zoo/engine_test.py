"""`engine='ctranslate2'` answers as TensorFlow does, converts once, and then does without it."""

import os
import pathlib
import shutil
import subprocess
import sys

import pytest

import zoo
from zoo import _built_in, model_registry
from zoo.core import errors

TESTS = pathlib.Path(__file__).parents[1]
TEXTS = ['May 5, 2001', '', 'the big dog ran', 'a']


@pytest.fixture
def stored(tmp_path, monkeypatch):
  monkeypatch.chdir(shutil.copytree(TESTS / 'released/format_1', tmp_path / 'stored'))
  shutil.copytree(TESTS / 'zoo/stored_logdirs/format_1', 'mt')


def _Answers(*arguments, **options):
  return zoo.Predictor(*arguments, **options).Predict(TEXTS)


@pytest.mark.parametrize(
  ('name', 'options'),
  [
    ('mt', {'beam_size': 1}),
    ('t5', {'beam_size': 1, 'max_new_tokens': 5}),
    ('lm', {'stop': ['e']}),
    ('lm_lora', {}),
  ],
)
def test_it_gives_the_same_texts(stored, name, options):
  got, want = (_Answers(name, engine=each, **options) for each in ('ctranslate2', 'tensorflow'))
  assert [each[0].text for each in got] == [each[0].text for each in want]
  if 'stop' not in options:
    assert [each[0].score for each in got] == pytest.approx([x[0].score for x in want], abs=1e-3)


def test_only_other_weights_are_converted_again(stored, run_trainer, tmp_path, monkeypatch):
  monkeypatch.setenv('ZOO_CACHE_DIR', str(tmp_path / 'cache'))
  pathlib.Path('in').write_text('a cat\n\n')
  flags = '--logdir=lm', '--mode=predict', '--input=in', '--engine=ctranslate2'

  def Converted(*more):
    lines = run_trainer(*flags, *more).out.splitlines()
    return len(list(tmp_path.glob('cache/engines/*/model.bin'))), lines

  count, (best, blank) = Converted('--beam_size=3')
  assert (count, blank) == (1, '')
  count, (listed, _) = Converted('--beam_size=3', '--n_best=2')
  assert (count, listed.split('\t')[0], listed.count('\t')) == (1, best, 3)
  assert Converted('--quantization=int8')[0] == 2
  zoo.Train(logdir='lm', overrides='train.max_steps:40', data_dir='data')
  assert Converted('--beam_size=3')[0] == 3


def test_it_keeps_the_limits_and_refuses_what_it_cannot_do(stored):
  predictor = zoo.Predictor('mt', engine='ctranslate2')
  with pytest.raises(errors.BadValueError, match='line 2, has .* tokens, but the limit is'):
    predictor(['a', 'a ' * 5000])
  with pytest.raises(errors.NotSupportedError, match='only predicts'):
    predictor.Score([('a', 'b')])
  with pytest.raises(errors.NotSupportedError, match='is for models that generate text'):
    zoo.Predictor('bert_classifier', engine='ctranslate2')
  with pytest.raises(errors.BadValueError, match='needs engine'):
    zoo.Predictor('mt', quantization='int8')


def test_the_index_of_built_in_models_is_the_registry():
  classes = model_registry.GetAllRegisteredClasses().items()
  ours = {key: cls for key, cls in classes if cls.__module__.startswith('zoo.')}
  assert {key: text.partition('\n')[0] for key, text in _built_in.Docstrings().items()} == {
    key: cls.__doc__.partition('\n')[0] for key, cls in ours.items()
  }


def _WithoutTensorFlow(*flags):
  program = 'import sys, zoo.trainer as t; t.Main(); sys.exit("tensorflow" in sys.modules)'
  done = subprocess.run(
    [sys.executable, '-c', program, *flags],
    capture_output=True,
    text=True,
    env=os.environ | {'PYTHONPATH': str(TESTS.parent)},
  )
  assert done.returncode == 0, done.stderr
  return done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
  ('flags', 'told'),
  [
    (['--mode=list_models'], 'mt.demo.Dates'),
    (['--help'], '--logdir'),
    (['--model=mt.demo.Date'], 'Did you mean mt.demo.Dates?'),
    (['--model=mt.demo.Dates', '--lodgir=x'], 'Did you mean: logdir'),
  ],
)
def test_these_commands_do_not_import_tensorflow(flags, told):
  assert told in _WithoutTensorFlow(*flags)


@pytest.mark.slow
@pytest.mark.parametrize('name', ['mt', 't5', 'lm'])
def test_a_converted_model_needs_no_tensorflow(stored, run_trainer, name):
  pathlib.Path('in').write_text('a cat\n')
  flags = f'--logdir={name}', '--mode=predict', '--input=in', '--engine=ctranslate2'
  first = run_trainer(*flags).out
  assert _WithoutTensorFlow(*flags).startswith(first)
