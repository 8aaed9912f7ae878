"""What every export promises, and the command line."""

import json

import pytest
import tensorflow as tf

from tests.core.exporting import tiny
from zoo import trainer
from zoo.core import errors
from zoo.core.exporting import checking, export, folder


@pytest.fixture
def task(tmp_path_factory):
  return tiny.Build(tiny.Gpt2(), tmp_path_factory.mktemp('model'))


def Writes(name, outputs=('a',)):
  def Write(task, path, samples):
    (path / name).write_text('weights')
    return [checking.Agreement('Texts', ['a'], outputs)]

  return Write


def Names(path):
  return sorted(each.name for each in path.iterdir())


def test_an_export_replaces_an_empty_folder_or_an_earlier_export(task, tmp_path):
  (tmp_path / 'out').mkdir()
  for name in ('first', 'second'):
    export.Export(task, Writes(name), tmp_path / 'out', step=3)
    assert (Names(tmp_path), Names(tmp_path / 'out')) == (['out'], [name, folder.MANIFEST])
  manifest = json.loads((tmp_path / 'out' / folder.MANIFEST).read_text())
  assert (manifest['step'], manifest['files']) == (3, ['second'])


def test_the_files_of_an_export_are_as_readable_as_any_new_file(task, tmp_path):
  def Write(task, path, samples):
    (path / 'weights').touch(0o600)
    return []

  export.Export(task, Write, tmp_path / 'out')
  (tmp_path / 'plain').touch()
  assert (tmp_path / 'out/weights').stat().st_mode == (tmp_path / 'plain').stat().st_mode


@pytest.mark.parametrize('was_export', [False, True])
def test_a_users_files_are_never_overwritten(task, tmp_path, was_export):
  if was_export:
    export.Export(task, Writes('model'), tmp_path)
  (tmp_path / 'notes.txt').write_text('mine')
  with pytest.raises(errors.BadValueError, match='holds notes.txt, which no export wrote'):
    export.Export(task, Writes('model'), tmp_path)
  with pytest.raises(errors.BadValueError, match='is a file'):
    export.Export(task, Writes('model'), tmp_path / 'notes.txt')
  assert (tmp_path / 'notes.txt').read_text() == 'mine'


def test_an_export_that_fails_its_check_leaves_the_earlier_one(task, tmp_path):
  export.Export(task, Writes('good'), tmp_path / 'out')
  with pytest.raises(errors.NotSupportedError, match="0 of 1 .* 'b' in place of 'a'"):
    export.Export(task, Writes('bad', ['b']), tmp_path / 'out')
  assert (Names(tmp_path), Names(tmp_path / 'out')) == (['out'], ['good', folder.MANIFEST])


@pytest.mark.parametrize(
  ('exported', 'passes'), [([1.0, 2.0005], True), ([1, 2.1], False), ([1, float('nan')], False)]
)
def test_numbers_must_be_close(exported, passes):
  assert checking.Closeness('x', [0, checking.Distance([1.0, 2.0], exported)]).passed == passes


@pytest.mark.parametrize(
  ('flags', 'message'),
  [([], 'needs --output'), (['--quantization=int8'], 'is for --format=litert or')],
)
def test_flags_that_do_not_fit_are_refused(capfd, flags, message):
  assert trainer.Main(['--model=mt.demo.Dates', '--mode=export', *flags]) == 1
  assert message in capfd.readouterr().err


@pytest.mark.slow
def test_a_logdir_is_exported_and_checked_on_a_users_lines(tmp_path, capfd):
  logdir = f'--logdir={tmp_path}/run'
  brief = '--model_params_override=train.max_steps:30;task.eval.samples_per_summary:8'
  assert trainer.Main(['--model=mt.demo.Dates', logdir, brief]) == 0
  (tmp_path / 'lines').write_bytes('\ufeffMay 5, 2001\r\n\r\n3 June 1999\r\n'.encode())
  flags = [logdir, '--mode=export', f'--output={tmp_path}/out', f'--input={tmp_path}/lines']
  for more, said in ((['--format=ctranslate2'], '2 of 2'), ([], '6 of 6')):
    assert trainer.Main(flags + more) == 0
    assert said in capfd.readouterr().out
  assert 'saved_model.pb' in Names(tmp_path / 'out')
  assert 'model.bin' not in Names(tmp_path / 'out')


def test_a_model_of_mixed_precision_is_exported_in_float32(tmp_path):
  task, seen = tiny.Build(tiny.Gpt2().Set(fprop_dtype=tf.bfloat16), tmp_path), set()

  def Write(plain, path, samples):
    seen.update(each.dtype for each in plain.theta.Flatten())
    return []

  export.Export(task, Write, tmp_path / 'out')
  assert seen == {tf.float32}


def test_a_difference_on_made_up_inputs_says_how_to_use_real_ones(task, tmp_path):
  def Write(task, path, samples):
    return [checking.Agreement('Rounded', ['a'], ['b'])._replace(passed=True)]

  assert '--input=FILE' in export.Export(task, Write, tmp_path / 'out')[-1]
