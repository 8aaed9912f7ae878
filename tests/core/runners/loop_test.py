"""No run is lost: resuming, damage, changes of config and non-finite steps."""

import os
import pathlib
import re
import shutil
import signal

import numpy as np
import pytest

import zoo
from tests import toy
from zoo.core import errors
from zoo.core.checkpoints import bundle
from zoo.core.runners import averaging, interrupts, loop
from zoo.core.runners.logdir import Logdir

EVERYTHING = (
  'train.ema_decay:0.9;train.average_last:3;'
  'task.hidden.batch_norm:True;train.early_stop.window:100;'
  'train.early_stop.metric_history.metric:accuracy'
)


@pytest.fixture(scope='module')
def unbroken(corpus, tmp_path_factory):
  return zoo.Train(
    toy.Toy, tmp_path_factory.mktemp('unbroken'), overrides=EVERYTHING, data_dir=corpus
  ).logdir


@pytest.fixture
def copy(unbroken, tmp_path):
  return shutil.copytree(unbroken, tmp_path / 'copy')


def _AssertSameRun(logdir, unbroken):
  toy.AssertSameBits(toy.Tensors(logdir), toy.Tensors(unbroken))
  toy.AssertSameBits(*(toy.Tensors(each, folder='average') for each in (logdir, unbroken)))
  assert toy.Rows(logdir) == toy.Rows(unbroken)
  assert [event.step for event in toy.Events(logdir / 'train')] == [3, 6, 9, 12]
  assert [event.step for event in toy.Events(logdir / 'eval_dev')] == [6, 12]


def test_the_logdir_is_laid_out_as_lingvos(unbroken):
  for name in (
    'control/params.txt',
    'train/checkpoint',
    'train/trainer_params.txt',
    'decoder_dev/score-00000012.txt',
  ):
    assert (unbroken / name).exists()
  assert 'num_samples: 11\n' in (unbroken / 'eval_dev/score-00000006.txt').read_text()
  assert {
    'toy/emb/wm/var/Adam_1',
    'toy/emb/wm/var/ExponentialMovingAverage',
    'beta1_power',
  } <= toy.Tensors(unbroken).keys()
  assert toy.Rows(unbroken)[2]['tokens'] == len(
    pathlib.Path(Logdir(unbroken).ReadConfig()['data_dir'], 'train.tgt').read_text()
  )


@pytest.mark.parametrize('step', [5, 6])
def test_a_signal_saves_and_a_resume_ends_on_the_same_bits(
  corpus, unbroken, tmp_path, monkeypatch, step
):
  take = loop._Loop._Step

  def TakeAndSignal(loop, *args):
    if loop.state.step + 1 == step:
      signal.raise_signal(signal.SIGTERM)
    return take(loop, *args)

  monkeypatch.setattr(loop._Loop, '_Step', TakeAndSignal)
  with pytest.raises(interrupts.Interrupted, match=f'saved at step {step}'):
    zoo.Train(toy.Toy, tmp_path, overrides=EVERYTHING, data_dir=corpus)
  zoo.Train(logdir=tmp_path)
  _AssertSameRun(tmp_path, unbroken)


def _Truncate(path):
  os.truncate(path, path.stat().st_size // 2)


def _Flip(path):
  content = bytearray(path.read_bytes())
  content[len(content) // 2] ^= 4
  path.write_bytes(content)


@pytest.mark.parametrize('damage', [_Truncate, _Flip, pathlib.Path.unlink])
@pytest.mark.parametrize(
  'name', ['ckpt-00000012.index', 'ckpt-00000012.data-00000-of-00001', 'checkpoint']
)
def test_a_damaged_file_is_set_aside_and_the_run_recovers(copy, unbroken, capsys, name, damage):
  damage(copy / 'train' / name)
  zoo.Train(logdir=copy)
  _AssertSameRun(copy, unbroken)
  assert (
    (name != 'checkpoint')
    == bool(list(copy.glob('train/damaged/*/ckpt-*')))
    == ('set aside' in capsys.readouterr().err)
  )


def test_a_run_whose_checkpoints_are_all_bad_never_starts_afresh(copy):
  for path in copy.glob('train/*.index'):
    _Truncate(path)
  before = sorted(copy.glob('train/*'))
  for _ in range(2):
    with pytest.raises(errors.UserError, match='Every checkpoint'):
      zoo.Train(logdir=copy)
  assert sorted(copy.glob('train/*')) == before


def test_a_crash_between_the_two_renames_is_completed(copy, capsys):
  (copy / 'train/.saving').mkdir()
  (copy / 'train/ckpt-00000012.index').rename(copy / 'train/.saving/ckpt-00000012.index')
  zoo.Train(logdir=copy)
  assert 'is finished, at step 12' in capsys.readouterr().err


def test_a_second_trainer_is_refused(copy):
  with Logdir(copy).Locked(), pytest.raises(errors.UserError, match='Another trainer'):
    zoo.Train(logdir=copy)


def test_limits_and_rates_may_change_and_are_recorded(copy, capsys):
  assert (
    zoo.Train(
      logdir=copy, overrides='train.max_steps:14;train.learning_rate:0.01;task.dropout_prob:0.1'
    ).step
    == 14
  )
  assert 'task.train.max_steps: 12 -> 14' in capsys.readouterr().err
  assert (
    'step 12: task.train.learning_rate: 0.05 -> 0.01' in (copy / 'control/changes.txt').read_text()
  )


@pytest.mark.parametrize(
  ('change', 'message'),
  [
    ('task.dim:4', 'task.dim: 8 -> 4'),
    ('task.hidden.activation:TANH', 'another model'),
    ('task.codec.tokenizer:SentencePiece', '"Characters" -> "SentencePiece"'),
    ('train.optimizer:Adagrad', '(?s)does not fit.*Adagrad'),
  ],
)
def test_another_model_is_refused(copy, change, message):
  before = (copy / 'control/params.json').read_text()
  with pytest.raises(errors.UserError, match=message):
    zoo.Train(logdir=copy, overrides=f'train.max_steps:13;{change}')
  assert (copy / 'control/params.json').read_text() == before


def test_a_finished_run_says_which_changes_had_no_effect(copy, tmp_path, capsys):
  zoo.Train(logdir=copy, overrides='train.learning_rate:1', data_dir=tmp_path)
  assert re.search('(?s)is finished.*no effect.*learning_rate.*--data_dir', capsys.readouterr().err)


def test_changed_data_is_noticed(copy, tmp_path, capsys):
  zoo.Train(
    logdir=copy,
    overrides='train.max_steps:13',
    data_dir=toy.WriteCorpus(tmp_path / 'other', train=30),
  )
  assert 'training data has changed' in capsys.readouterr().err


def test_newer_formats_are_refused(copy, monkeypatch):
  monkeypatch.setattr(bundle, 'FORMAT_VERSION', 0)
  with pytest.raises(errors.UserError, match='ckpt-00000012 has format version 1.*Upgrade'):
    zoo.Train(logdir=copy)
  config = copy / 'control/params.json'
  config.write_text(config.read_text().replace('"format_version": 1', '"format_version": 99'))
  with pytest.raises(errors.UserError, match='params.json has format version 99'):
    zoo.Predictor(copy)


def test_a_warm_start_takes_the_weights_and_the_vocabulary(unbroken, tmp_path):
  (other := tmp_path / 'data').mkdir()
  for name in ('train.src', 'train.tgt', 'dev.src', 'dev.tgt'):
    (other / name).write_text('a\n')
  overrides = {
    'train.init_from': str(unbroken),
    'train.max_steps': 0,
    'task.hidden.batch_norm': True,
  }
  zoo.Train(toy.Toy, tmp_path / 'run', overrides=overrides, data_dir=other)
  started, source = toy.Tensors(tmp_path / 'run'), toy.Tensors(unbroken)
  np.testing.assert_array_equal(started['toy/emb/wm/var'], source['toy/emb/wm/var'])
  assert started['global_step'] == 0 and not started['toy/emb/wm/var/Adam'].any()
  # A resume wins: the source is no longer needed.
  assert (
    zoo.Train(logdir=tmp_path / 'run', overrides='train.max_steps:1;train.init_from:/gone').step
    == 1
  )


def test_a_warm_start_is_strict_unless_a_rule_says_otherwise(corpus, unbroken, tmp_path, capsys):
  deeper = {'task.hidden.hidden_layer_dims': [8, 8], 'train.max_steps': 0}
  with pytest.raises(errors.UserError, match='(?s)Not in the checkpoint.*hidden_1/w'):
    zoo.Train(
      toy.Toy, tmp_path, overrides=deeper | {'train.init_from': str(unbroken)}, data_dir=corpus
    )
  with pytest.raises(errors.UserError, match='no checkpoint at /gone'):
    zoo.Train(toy.Toy, tmp_path, overrides={'train.init_from': '/gone'}, data_dir=corpus)
  rules = {str(unbroken): ([('(.*)', '%s')], ['.*/hidden/.*:0'])}
  zoo.Train(
    toy.Toy,
    tmp_path,
    overrides=deeper | {'train.init_from_checkpoint_rules': rules},
    data_dir=corpus,
  )
  assert re.search(r'(?s)Loaded \(4\).*Unused \(5\).*Left fresh \(4\)', capsys.readouterr().err)
  np.testing.assert_array_equal(
    toy.Tensors(tmp_path)['toy/emb/wm/var'], toy.Tensors(unbroken)['toy/emb/wm/var']
  )


def test_a_non_finite_step_is_skipped_with_its_slots_and_counted(corpus, tmp_path):
  zoo.Train(
    toy.Toy, tmp_path, overrides='task.poison.steps:(4, 6);train.max_steps:6', data_dir=corpus
  )
  before, after = toy.Tensors(tmp_path, 4), toy.Tensors(tmp_path, 6)
  assert [
    name for name in before if not np.array_equal(before[name], after[name]) and 'state' not in name
  ] == ['global_step']
  assert toy.Rows(tmp_path)[-1]['skipped_steps'] == 2


@pytest.mark.parametrize('what', ['output', 'gradient'])
def test_lasting_non_finite_steps_name_the_layer_and_the_lines(corpus, tmp_path, what):
  overrides = (
    f'task.poison.steps:(5, 99);task.poison.gradient_only:{what == "gradient"};'
    'train.max_skipped_steps:4;train.eval_interval_steps:0'
  )
  with pytest.raises(
    errors.UserError, match=rf'(?s)whose {what} is not finite is toy.poison.*train.src, lines \d+, '
  ):
    zoo.Train(toy.Toy, tmp_path, overrides=overrides, data_dir=corpus)
  assert Logdir(tmp_path).checkpoints.Steps() == [4]


def test_early_stopping_keeps_the_best_through_clean_up(corpus, tmp_path):
  overrides = (
    'train.max_steps:99;train.eval_interval_steps:2;train.save_max_to_keep:1;'
    'train.early_stop.window:6;train.early_stop.metric_history.minimize:False'
  )
  assert zoo.Train(toy.Toy, tmp_path, overrides=overrides, data_dir=corpus).step == 8
  assert Logdir(tmp_path).checkpoints.Steps() == [2, 8]
  np.testing.assert_array_equal(
    zoo.Predictor(tmp_path, weights='best').task.vars.emb.wm,
    toy.Tensors(tmp_path, 2)['toy/emb/wm/var'],
  )
  assert zoo.Train(logdir=tmp_path).step == toy.Rows(tmp_path)[-1]['step'] == 8


class GainTask(toy.ToyTask):
  def DeriveScores(self, means):
    return {'gain': -means['loss']}


class Gain(toy.Toy):
  def Task(self):
    return super().Task().Set(cls=GainTask)


def test_checkpoints_are_ranked_by_a_derived_score(corpus, tmp_path):
  overrides = (
    'train.max_steps:99;train.eval_interval_steps:2;train.early_stop.window:6;'
    'train.early_stop.metric_history.metric:gain;train.early_stop.metric_history.minimize:True'
  )
  assert zoo.Train(Gain, tmp_path, overrides=overrides, data_dir=corpus).step == 8
  assert zoo.Predictor(tmp_path, weights='best').task.clock.step == 2


def test_a_resume_remembers_the_best_score(corpus, tmp_path):
  overrides = (
    'train.max_steps:4;train.eval_interval_steps:2;train.save_max_to_keep:1;'
    'train.early_stop.window:6;train.early_stop.metric_history.minimize:False'
  )
  zoo.Train(toy.Toy, tmp_path, overrides=overrides, data_dir=corpus)
  assert zoo.Train(logdir=tmp_path, overrides='train.max_steps:99').step == 8
  assert Logdir(tmp_path).checkpoints.Steps() == [2, 8]


@pytest.mark.parametrize(
  ('overrides', 'message'),
  [
    ('train.early_stop.metric_history.metric:acuracy', 'Did you mean accuracy'),
    ('train.average_last:2;train.save_interval_steps:0', 'needs save_interval_steps'),
    ('train.bprop_variable_filter:absent', 'No variable is left to train'),
  ],
)
def test_training_that_cannot_be_done_as_asked_is_refused(corpus, tmp_path, overrides, message):
  with pytest.raises(errors.UserError, match=message):
    zoo.Train(toy.Toy, tmp_path, overrides=overrides, data_dir=corpus)


def test_a_limit_on_dev_does_not_limit_the_scoring_of_a_file(corpus, tmp_path):
  limit = 'task.eval.samples_per_summary'
  zoo.Train(toy.Toy, tmp_path, overrides=f'train.max_steps:0;{limit}:7', data_dir=corpus)
  paths = [corpus / 'train.src', corpus / 'train.tgt']
  assert zoo.Evaluate(tmp_path, paths).scores['num_samples'] == 60
  assert zoo.Evaluate(tmp_path, paths, overrides=f'{limit}:14').scores['num_samples'] == 14


def test_a_resume_without_the_vocabulary_is_refused(copy):
  shutil.rmtree(Logdir(copy).assets)
  with pytest.raises(errors.UserError, match='has lost its tokenizer'):
    zoo.Train(logdir=copy, overrides='train.max_steps:13')


def test_a_run_whose_checkpoints_were_deleted_never_starts_afresh(copy):
  for path in copy.glob('train/ckpt-*'):
    path.unlink()
  with pytest.raises(errors.UserError, match='Every checkpoint'):
    zoo.Train(logdir=copy)


def test_a_moving_average_that_is_turned_on_later_starts_from_the_weights(corpus, tmp_path):
  zoo.Train(toy.Toy, tmp_path, overrides='train.max_steps:2', data_dir=corpus)
  zoo.Train(logdir=tmp_path, overrides='train.max_steps:3;train.ema_decay:0.2')
  name = 'toy/emb/wm/var'
  second, third = toy.Tensors(tmp_path, 2), toy.Tensors(tmp_path, 3)
  expected = 0.2 * second[name] + 0.8 * third[name]
  np.testing.assert_allclose(third[f'{name}/ExponentialMovingAverage'], expected, atol=1e-6)
  averaging.Average(Logdir(tmp_path), 2)
  mean = toy.Tensors(tmp_path, folder='average')[name]
  np.testing.assert_allclose(mean, (second[name] + third[name]) / 2, atol=1e-6)


def test_the_moving_average_follows_its_formula_and_predicts(corpus, tmp_path):
  zoo.Train(
    toy.Toy,
    tmp_path,
    overrides='train.max_steps:3;train.save_interval_steps:1;train.ema_decay:0.2',
    data_dir=corpus,
  )
  name = 'toy/emb/wm/var'
  second, third = toy.Tensors(tmp_path, 2), toy.Tensors(tmp_path, 3)
  expected = 0.2 * second[f'{name}/ExponentialMovingAverage'] + 0.8 * third[name]
  np.testing.assert_allclose(zoo.Predictor(tmp_path).task.vars.emb.wm, expected, atol=1e-6)


@pytest.mark.parametrize(('limit', 'steps'), [('max_epochs:2', 18), ('max_tokens:1', 1)])
def test_limits_and_intervals_in_epochs_and_tokens(corpus, tmp_path, limit, steps):
  overrides = f'train.{limit};train.summary_interval_steps:0;train.summary_interval_epochs:1'
  assert zoo.Train(toy.Toy, tmp_path, overrides=overrides, data_dir=corpus).step == steps
  assert [row['step'] for row in toy.Rows(tmp_path)] == sorted({min(9, steps), steps})


def test_a_full_disk_is_a_clear_error_and_loses_nothing(copy, unbroken):
  import resource

  before = resource.getrlimit(resource.RLIMIT_FSIZE)
  save = bundle.Write

  def SaveOnAFullDisk(*args):
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, before[1]))
    try:
      save(*args)
    finally:
      resource.setrlimit(resource.RLIMIT_FSIZE, before)

  with (
    pytest.MonkeyPatch.context() as patch,
    pytest.raises(errors.UserError, match='Cannot write to .*Nothing that was saved is lost'),
  ):
    patch.setattr(bundle, 'Write', SaveOnAFullDisk)
    zoo.Train(logdir=copy, overrides='train.max_steps:13')
  toy.AssertSameBits(toy.Tensors(copy), toy.Tensors(unbroken))
  assert zoo.Train(logdir=copy).step == 13


def test_a_logdir_that_cannot_be_written_is_a_clear_error(corpus):
  with pytest.raises(errors.UserError, match='Cannot write to'):
    zoo.Train(toy.Toy, corpus / 'train.src' / 'run', data_dir=corpus)


def test_files_as_people_save_them_give_the_same_weights(corpus, unbroken, tmp_path):
  for path in corpus.iterdir():
    (tmp_path / path.name).write_bytes(
      b'\xef\xbb\xbf' + path.read_bytes().replace(b'\n', b'\r\n\r\n').rstrip()
    )
  zoo.Train(toy.Toy, tmp_path / 'run', overrides=EVERYTHING, data_dir=tmp_path)
  _AssertSameRun(tmp_path / 'run', unbroken)
