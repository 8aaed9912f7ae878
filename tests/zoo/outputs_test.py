"""Nothing of a user's is lost: outputs, logdirs, scores and exports."""

import errno
import fcntl
import gzip
import json
import os
import pathlib
import shutil
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests import toy
from zoo import _runs
from zoo.core import errors
from zoo.core.checkpoints import bundle
from zoo.core.codec_task import readout
from zoo.core.config import overrides
from zoo.core.exporting import folder
from zoo.core.runners import line_jobs
from zoo.core.system import locks

TOY = '--model=tests.toy.Toy'


@pytest.fixture(scope='module')
def trained(corpus, tmp_path_factory):
  return zoo.Train(toy.Toy, tmp_path_factory.mktemp('run'), data_dir=corpus).logdir


@pytest.fixture
def logdir(trained, tmp_path):
  return shutil.copytree(trained, tmp_path / 'run')


@pytest.fixture
def predict(run_trainer, logdir, tmp_path, monkeypatch):
  monkeypatch.chdir(tmp_path)
  pathlib.Path('in').write_text('abc\nfed\n')
  return lambda *flags, **options: run_trainer(
    f'--logdir={logdir}', '--mode=predict', '--input=in', *flags, **options
  )


@pytest.mark.parametrize('name', ['lr[1]', 'a\\b', 'x*?', os.fsdecode(b'caf\xe9')])
def test_any_path_is_a_logdir(name, corpus, trained, tmp_path, run_trainer):
  zoo.Train(toy.Toy, tmp_path / name, data_dir=corpus, overrides='train.max_steps:6')
  zoo.Train(logdir=tmp_path / name, overrides='train.max_steps:12')
  run_trainer(f'--logdir={tmp_path / name}', '--mode=write_inference_graph')
  plain = (tmp_path / name).rename(tmp_path / 'plain')
  assert toy.Tensors(plain)['toy/emb/wm/var'].tobytes() == (
    toy.Tensors(trained)['toy/emb/wm/var'].tobytes()
  )
  assert [event.step for event in toy.Events(plain / 'train')] == [3, 6, 9, 12]


@pytest.mark.parametrize('output', ['in', './link', 'hard', 'run/control/params.json'])
def test_an_output_never_replaces_an_input(predict, output):
  os.symlink('in', 'link')
  os.link('in', 'hard')
  before = pathlib.Path(output).read_bytes()
  assert 'is also an input' in predict(f'--output={output}', status=1).err
  assert pathlib.Path(output).read_bytes() == before


def test_the_old_output_stays_until_the_new_is_whole(predict):
  pathlib.Path('out').write_text('old')
  pathlib.Path('in').write_bytes(b'\xff\n')
  assert 'line 1' in predict('--output=out', status=1).err
  assert {path.name: path.read_text() for path in pathlib.Path().glob('out*')} == {'out': 'old'}


def test_links_pipes_dashes_homes_and_gzip(predict, tmp_path, monkeypatch):
  want = predict().out
  assert want.count('\n') == 2 and predict('--output=-').out == want
  os.symlink('real', 'link')
  pathlib.Path('real').touch(0o600)
  predict('--output=link')
  assert os.readlink('link') == 'real' and pathlib.Path('real').read_text() == want
  assert os.stat('real').st_mode & 0o777 == 0o600
  monkeypatch.setenv('HOME', str(tmp_path / 'home'))
  predict('--output=~/x.gz')
  assert gzip.decompress((tmp_path / 'home/x.gz').read_bytes()).decode() == want
  assert os.listdir(tmp_path / 'home') == ['x.gz']
  os.mkfifo('pipe')
  got = []
  reader = threading.Thread(target=lambda: got.append(pathlib.Path('pipe').read_text()))
  reader.start()
  predict('--output=pipe')
  reader.join()
  assert got == [want] and pathlib.Path('pipe').is_fifo()


def test_a_partial_output_goes_on_only_with_the_same_weights(predict, run_trainer, monkeypatch):
  answer = line_jobs._Answer

  def StopsAtLineTwo(engine, purpose, name, chunk):
    if chunk[0][0] == 2:
      raise KeyboardInterrupt
    return answer(engine, purpose, name, chunk)

  run_trainer('--logdir=run', '--mode=average', '--last=2')
  with monkeypatch.context() as patched:
    patched.setattr(line_jobs, '_CHUNK_LINES', 1)
    patched.setattr(line_jobs, '_Answer', StopsAtLineTwo)
    predict('--output=out', '--weights=average', status=130)
  run_trainer('--logdir=run', '--mode=average', '--last=3')
  assert 'Going on' not in predict('--output=out', '--weights=average').err
  run_trainer('--logdir=run', '--mode=average', '--last=2')
  assert 'Going on after line 1' in predict('--output=out', '--weights=average').err


def test_a_table_given_to_predict_gets_a_warning(predict):
  os.rename('in', 'new.CSV')
  assert 'Warning: new.CSV is read as plain lines' in predict('--input=new.CSV').err


def test_a_new_start_sets_the_old_runs_results_aside(logdir, corpus, run_trainer):
  run_trainer(f'--logdir={logdir}', '--mode=average', '--last=2')
  old = (logdir / 'eval_dev/score-00000012.txt').read_text()
  shutil.rmtree(logdir / 'train')
  zoo.Train(toy.Toy, logdir, data_dir=corpus, overrides='train.max_steps:3')
  assert [path.name for path in logdir.glob('eval_dev/*.txt')] == ['score-00000003.txt']
  assert list(logdir.glob('average/ckpt*')) == []
  assert (logdir / 'superseded/1/eval_dev/score-00000012.txt').read_text() == old
  assert (logdir / 'superseded/1/average/ckpt-00000012.index').exists()


def test_other_data_does_not_replace_the_runs_dev_score(logdir, run_trainer):
  own = logdir / 'eval_dev/score-00000012.txt'
  before = own.read_text()
  job = f'--logdir={logdir}', '--job=evaler_once_Dev'
  run_trainer(
    *job, '--model_params_override=Dev.split:other;Dev.corpus.files:[train.tgt,train.src]'
  )
  [other] = logdir.glob('eval_dev_*/score-00000012.json')
  origins = [json.loads(path.read_text()) for path in (own.with_suffix('.json'), other)]
  assert own.read_text() == before
  assert [os.path.basename(each['files'][0]) for each in origins] == ['dev.src', 'train.tgt']
  assert origins[0]['weights'] == origins[1]['weights']
  run_trainer(*job)
  assert not (logdir / 'superseded').exists()


def test_a_score_that_is_not_finite_is_an_error(logdir, run_trainer):
  reader = bundle.Reader(logdir / 'train/ckpt-00000012')
  tensors = {name: reader.Get(name) for name in reader.shapes}
  tensors['toy/emb/wm/var'] = tensors['toy/emb/wm/var'] * np.nan
  bundle.Write(logdir / 'train/ckpt-00000013', 13, tensors, reader.state)
  assert 'not finite' in run_trainer(f'--logdir={logdir}', '--job=evaler_once_Dev', status=1).err
  assert 'nan' not in (logdir / 'eval_dev/score-00000013.txt').read_text()


@pytest.mark.parametrize('name', ['control/assets/notes.txt', 'train/metrics.jsonl'])
def test_a_first_start_leaves_a_users_files(name, corpus, tmp_path):
  (tmp_path / name).parent.mkdir(parents=True)
  (tmp_path / name).write_text('mine')
  for _ in range(2):
    with pytest.raises(errors.BadValueError, match=f'would replace .*{name}'):
      zoo.Train(toy.Toy, tmp_path, data_dir=corpus)
  assert (tmp_path / name).read_text() == 'mine'


@pytest.mark.parametrize(
  'message, number', [('x; Input/output error', errno.EIO), ('x; Is a directory', errno.EISDIR)]
)
def test_tensorflows_write_errors_keep_their_cause(message, number, tmp_path, monkeypatch):
  def Fail(**_):
    raise tf.errors.UnknownError(None, None, f'{message} [Op:SaveV2]')

  monkeypatch.setattr(tf.raw_ops, 'SaveV2', Fail)
  with pytest.raises(OSError, match=os.strerror(number)):
    bundle.Write(tmp_path / 'ckpt', 1, {}, {})


def test_an_unusable_cache_is_named(run_trainer, corpus, tmp_path, monkeypatch):
  (tmp_path / 'file').touch()
  monkeypatch.setenv('ZOO_CACHE_DIR', str(tmp_path / 'file'))
  flags = TOY, f'--logdir={tmp_path}/run', f'--data_dir={corpus}'
  assert 'Set ZOO_CACHE_DIR' in run_trainer(*flags, status=1).err


def test_a_mount_without_locks_gets_a_warning(tmp_path, monkeypatch, caplog):
  def Fail(*_):
    raise OSError(errno.ENOLCK, 'No locks available')

  monkeypatch.setattr(fcntl, 'flock', Fail)
  with locks.Holding(tmp_path / 'lock') as is_held:
    assert is_held and 'cannot be locked' in caplog.text


@pytest.mark.parametrize('is_mount', [False, True])
def test_an_export_clears_what_a_killed_one_left(is_mount, tmp_path, monkeypatch):
  target = tmp_path / 'out'
  target.mkdir()
  inode = target.stat().st_ino
  monkeypatch.setattr(os.path, 'ismount', lambda _: is_mount)
  for name in ('first', 'second'):
    left = target / '.zoo_export.partial' if is_mount else tmp_path / '.out.zoo_export.partial'
    (left / 'new').mkdir(parents=True)
    (left / 'new/half').touch()
    with folder.Staged(target, {}) as path:
      (path / name).touch()
    assert {each.name for each in tmp_path.rglob('*')} == {'out', name, folder.MANIFEST}
  assert not is_mount or target.stat().st_ino == inode


def test_a_full_disk_in_an_export_is_named(tmp_path):
  with pytest.raises(errors.UserError, match='Free some space'), folder.Staged(tmp_path / 'o', {}):
    raise RuntimeError('IoError: No space left on device (os error 28)')
  assert list(tmp_path.iterdir()) == []


def test_comments_in_an_override_file(tmp_path):
  (tmp_path / 'f').write_text(
    "# it's: 'odd\nx:1 # why; y:2\na:'b # c'  #d\nl:['#', 'e # f'] # g\nt: #tag\nu:C#\nv:it's # h\n"
  )
  got = [each.value for each in overrides.ParseFile(str(tmp_path / 'f'))]
  assert got == ['1', "'b # c'", "['#', 'e # f']", '#tag', 'C#', "it's"]


def test_of_many_labels_only_those_asked_for_are_made():
  class Names(list):
    asked = 0

    def __getitem__(self, index):
      self.asked += 1
      return super().__getitem__(index)

  names, rows = Names(map(str, range(100_000))), np.random.default_rng(0).random((2, 100_000))
  ranked = readout.LabelReadout(names).Rows({'probabilities': rows})
  assert [each[0].value for each in ranked] == list(rows.argmax(axis=1)) and names.asked == 2
  assert [each.value for each in ranked[0]] == list(np.argsort(-rows[0]))


@pytest.mark.slow
def test_standard_input_is_spared(logdir, tmp_path):
  (tmp_path / 'f').write_text('abc\n')
  flags = f'--logdir={logdir}', '--mode=predict', f'--output={tmp_path}/f'
  with (tmp_path / 'f').open() as stream:
    assert toy.Start(*flags, stdin=stream).wait() == 1
  assert (tmp_path / 'f').read_text() == 'abc\n'


@pytest.mark.slow
def test_ctrl_c_ends_a_long_native_call():
  program = (
    'import hashlib\nfrom zoo.core.runners import interrupts\nwith interrupts.PromptCtrlC():\n'
    '  print(flush=True)\n  hashlib.pbkdf2_hmac("sha256", b"a", b"b", 2**31 - 1)'
  )
  with subprocess.Popen([sys.executable, '-c', program], stdout=subprocess.PIPE) as process:
    process.stdout.readline()
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    try:
      assert process.wait(60) == 130
    finally:
      process.kill()


def test_a_prediction_whose_score_is_not_finite_is_an_error(trained):
  predictor = zoo.Predictor(trained)
  predictor.task.ReadOut = lambda out: [[readout.Prediction('x', np.nan)] for _ in out['ids']]
  with pytest.raises(errors.BadValueError, match='line 1, gets a score of nan'):
    predictor(['abc'])


def test_a_command_resumes_its_run_after_our_recipe_has_changed(
  logdir, trained, corpus, monkeypatch
):
  task = toy.Toy.Task
  monkeypatch.setattr(toy.Toy, 'Task', lambda self: task(self).Set(dim=16))
  options = {'data_dir': corpus, 'overrides': 'train.max_steps:14'}
  with pytest.raises(errors.UserError, match='task.dim'):
    zoo.Train(toy.Toy, logdir, **options)
  monkeypatch.setattr(_runs, '_IsOurs', lambda cls: True)
  assert zoo.Train(toy.Toy, logdir, **options).step == 14
  assert toy.Tensors(logdir)['toy/emb/wm/var'].shape[1] == 8


def test_the_runs_own_data_is_not_replaced(predict, corpus):
  assert 'is also an input' in predict(f'--output={corpus}/train.tgt', status=1).err


def test_files_that_no_data_set_reads_are_named(tmp_path, run_trainer):
  data_dir = toy.WriteCorpus(tmp_path / 'data')
  for side in ('src', 'tgt'):
    (data_dir / f'dev.{side}').rename(data_dir / f'valid.{side}')
  (data_dir / 'train2.src').touch()
  said = run_trainer(TOY, f'--data_dir={data_dir}', '--mode=check_data').err
  assert 'Not read in the data folder: train2.src (1), valid.src (1), valid.tgt (1)\n' in said
  assert 'or set Dev.split: valid.src (1), valid.tgt (1)\n' in said


@pytest.mark.parametrize('key', ['input.corpus', 'input.batching', 'task.codec.tokenizer'])
def test_a_part_that_is_needed_cannot_be_none(key, corpus, run_trainer):
  flags = f'--data_dir={corpus}', '--mode=check_data', f'--model_params_override={key}:None'
  assert f'{key} (from --model_params_override) is None' in run_trainer(TOY, *flags, status=1).err
