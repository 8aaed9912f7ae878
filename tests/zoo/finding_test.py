"""Params and flags can be found."""

import sys

import pytest
from absl import flags

from zoo import _commands, model_registry, trainer
from zoo.core import errors

MODEL = 'mt.demo.Dates'


def test_a_search_lists_keys_that_overrides_take(run_trainer):
  lines = run_trainer(f'--model={MODEL}', '--mode=find_params', 'warm-up').out.splitlines()
  assert lines[:2] == ['train.lr_schedule.warmup_steps:50', '  The steps of warm-up.']
  lines = run_trainer(f'--model={MODEL}', '--mode=find_params', 'size').out.splitlines()
  listed = [line for line in lines if not line.startswith(' ')]
  assert {'input.batching.batch_size:768', 'Train.corpus.size:20000', 'Dev.corpus.size:500'} <= {
    *listed
  }
  model_registry.GetParams(MODEL, 'Train', ';'.join(x for x in listed if x[-1].isdigit()))
  said = run_trainer(f'--model={MODEL}', '--mode=find_params', 'learning_rat3', status=1).err
  assert 'Did you mean learning_rate' in said


@pytest.mark.parametrize(
  ('key', 'offered'),
  [
    ('train.warmup_steps', 'train.lr_schedule.warmup_steps'),
    ('train.batch_size', 'input.batching.batch_size'),
    ('learning_rate', 'train.learning_rate'),
    ('task.beam_sise', 'task.decode.search.beam_size'),
    ('train.max_step', 'max_steps'),
  ],
)
def test_suggestions_come_from_the_whole_tree(key, offered):
  with pytest.raises(errors.UnknownParamError, match=f'Did you mean .*{offered}'):
    model_registry.GetParams(MODEL, 'Train', f'{key}:3')


def test_help_explains_every_mode_and_flag(run_trainer):
  starts = [line.split()[0] for line in run_trainer('--help').out.splitlines() if line.strip()]
  ours = [*(flag.name for flag in trainer.FLAGS.get_flags_for_module(trainer)), *trainer._OWN]
  assert all(starts.count(x) == 1 for x in [*_commands.MODES, *(f'--{name}' for name in ours)])


def test_a_users_own_flag_of_the_same_name_stays_theirs(run_trainer, tmp_path, monkeypatch):
  (tmp_path / 'flagged.py').write_text(
    'from absl import flags\nfrom tests import toy\nfrom zoo import model_registry\n'
    "flags.DEFINE_integer('batch_size', 3, '')\n"
    '@model_registry.RegisterSingleTaskModel\nclass Own(toy.Toy):\n'
    '  def Task(self): return super().Task().Set(dim=flags.FLAGS.batch_size)\n'
  )
  monkeypatch.syspath_prepend(tmp_path)
  monkeypatch.setattr(model_registry, '_CLASSES', model_registry.GetAllRegisteredClasses())
  try:
    text = run_trainer('--model=flagged.Own', '--mode=inspect_params', '--batch_size=5').out
  finally:
    delattr(flags.FLAGS, 'batch_size')
    del sys.modules['flagged']
  assert 'task.dim : 5' in text and 'batching.batch_size : 7' in text
