import csv
import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from tensorboard.plugins.hparams import metadata

from tests import toy
from zoo import model_registry, trainer
from zoo.core import errors
from zoo.core.runners import interrupts
from zoo.core.runners.logdir import Logdir
from zoo.core.runners.studies import comparison, sweep

FLAGS = (
  f'--model={model_registry.Key(toy.Toy)}',
  '--mode=sweep',
  '--sweep=*hidden.activation:[TANH,NO_SUCH,RELU]',
  '--seeds=0,1',
  '--model_params_override=train.max_steps:3',
)


@pytest.fixture(scope='module')
def swept(corpus, tmp_path_factory):
  root = tmp_path_factory.mktemp('sweep')
  assert trainer.Main([*FLAGS, f'--logdir={root}', f'--data_dir={corpus}']) == 1
  return root


def test_keys_of_one_axis_vary_together_and_axes_multiply():
  trials = sweep.Trials(['a.b:[1, 2];*c:[X,Y]', 'd:[[1,2],"../e f"]'], ['7'])
  assert [[each.value for each in trial.overrides] for trial in trials] == [
    [b, c, d, '7'] for b, c in ('1X', '2Y') for d in ('[1,2]', '"../e f"')
  ]
  assert all(trial.name.startswith('b=') and '/' not in trial.name for trial in trials)


@pytest.mark.parametrize(
  ('axes', 'cause'),
  [
    ([], 'needs --sweep'),
    (['a:1,2'], 'needs a list'),
    (['a:[/x, /y]'], 'quotes around paths'),
    (['a:[1,2];b:[1]'], 'vary together'),
    (['a:[1,1]'], 'more than once'),
    (['a:[1,2,3]'] * 30, 'the limit is'),
  ],
)
def test_a_bad_grid_is_refused(axes, cause):
  with pytest.raises(errors.BadValueError, match=cause):
    sweep.Trials(axes)


def test_a_crash_spares_the_other_trials_but_an_interruption_does_not():
  trials = sweep.Trials(['a:[0,1]'])
  assert sweep.Run(trials, lambda trial: 1 / int(trial.overrides[0].value)) == trials[:1]

  def Stop(_):
    raise interrupts.Interrupted(15)

  with pytest.raises(interrupts.Interrupted):
    sweep.Run(trials, Stop)


def test_a_sweep_that_is_run_again_trains_nothing_twice(swept, run_trainer):
  printed = run_trainer(*FLAGS, f'--logdir={swept}', status=1)
  assert printed.err.count('is finished, at step 3') == 4
  assert 'These trials failed:\n  activation=NO_SUCH,random_seed=0' in printed.err
  assert printed.out.splitlines()[0].split()[1::2][-3:] == ['runs', 'step', 'activation']


def test_a_comparison_gives_means_and_deviations_over_seeds(swept, run_trainer, tmp_path):
  outputs = f'--output={tmp_path}/t.csv', f'--plot={tmp_path}/p.png'
  table = run_trainer('--mode=compare', str(swept), '--metrics=loss', *outputs).out
  rows = list(csv.DictReader((tmp_path / 't.csv').read_text().splitlines()))
  assert [list(row) for row in rows] == [['activation', 'runs', 'step', 'loss', 'loss_std']] * 2
  for row in rows:
    runs = swept.glob(f'activation={row["activation"]},*')
    losses = [Logdir(each).ReadScores('dev', 3)['loss'] for each in runs]
    mean, deviation = np.mean(losses), np.std(losses, ddof=1)
    assert [float(row['loss']), float(row['loss_std'])] == pytest.approx([mean, deviation])
    assert deviation > 0 and f'{mean:.4g} ± {deviation:.2g}' in table
  colours = {colour for _, colour in Image.open(tmp_path / 'p.png').convert('RGB').getcolors(2**20)}
  assert {(31, 119, 180), (255, 127, 14)} <= colours


def test_users_text_stays_text(swept, tmp_path):
  for i, text in enumerate(['=1+1', 'a|b\n<i>']):
    copy = Logdir(shutil.copytree(swept / 'activation=RELU,random_seed=0', tmp_path / str(i)))
    copy.config.write_text(json.dumps(copy.ReadConfig() | {'data_dir': text}))
  compared = comparison.Comparison([tmp_path / '0', tmp_path / '1'])
  assert compared.Csv().splitlines()[1].startswith("'=1+1,1,3,")
  assert compared.Table(200).splitlines()[3].endswith(r'| a\|b\\n\<i> |')


def test_mistakes_in_a_comparison_are_named(swept, run_trainer, tmp_path):
  for flags, cause in (
    ([], 'Name what to compare'),
    ([str(tmp_path)], 'is not a logdir'),
    ([str(swept), '--metrics=los'], 'Did you mean loss'),
    ([str(swept), f'--plot={tmp_path}/p.txt'], 'ends in .png'),
  ):
    assert cause in run_trainer('--mode=compare', *flags, status=1).err


def test_a_run_shows_in_the_hparams_tab(swept):
  (path,) = (swept / 'activation=TANH,random_seed=1').glob('events.*')
  *_, event = tf.compat.v1.train.summary_iterator(str(path))
  content = event.summary.value[0].metadata.plugin_data.content
  values = metadata.parse_session_start_info_plugin_data(content).hparams
  assert values['*hidden.activation'].string_value == 'TANH'
  assert values['task.random_seed'].number_value == 1
