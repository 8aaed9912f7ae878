"""Language models through the command line."""

import json
import math
import os
import pty
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from zoo import model_registry, trainer
from zoo.core import data

VERSE = 'roses are red\nviolets are blue\n'
SMALL = (
  'task.decoder.stack.num_layers:1;task.decoder.stack.mdl_dim:32;task.decoder.stack.hidden_dim:64;'
  'task.decoder.stack.num_atten_heads:4;'
  'task.decoder.stack.transformer_layer_params_tpl.tr_atten_tpl.atten_tpl.num_kv_heads:2;'
  'task.codec.row_length:48;input.batching.batch_size:384'
)


def Train(folder, name, overrides, *flags, model='CharSmall'):
  return trainer.Main(
    [
      f'--model=lm.text.{model}',
      f'--logdir={folder / name}',
      f'--data_dir={folder}',
      f'--model_params_override={SMALL};{overrides}',
      *flags,
    ]
  )


def Weights(logdir):
  reader = tf.train.load_checkpoint(str(logdir / 'train'))
  names = [name for name in reader.get_variable_to_shape_map() if name.endswith('/var')]
  return {name: reader.get_tensor(name) for name in names}


@pytest.fixture(scope='module')
def verse(tmp_path_factory):
  """A folder with a text, and in `run` a model that knows it by heart."""
  folder = tmp_path_factory.mktemp('verse')
  (folder / 'train.txt').write_text(VERSE * 200)
  (folder / 'dev.txt').write_text(VERSE * 3)
  assert Train(folder, 'run', 'train.max_steps:150;train.learning_rate:0.01') == 0
  return folder


def test_scores_hold_perplexity_and_bits_per_byte(verse):
  rows = (verse / 'run/eval_dev/score-00000150.txt').read_text().splitlines()
  scores = {name: float(value) for name, value in (row.split(': ') for row in rows)}
  assert scores['log_pplx'] < 0.3
  assert scores['perplexity'] == pytest.approx(math.exp(scores['log_pplx']), rel=1e-4)
  assert scores['bits_per_byte'] == pytest.approx(scores['log_pplx'] / math.log(2), rel=1e-3)


@pytest.mark.parametrize(
  ('flag', 'expected'),
  [
    ('--max_new_tokens=12', ' red\\nviolets\n\n blue\\nroses \n'),
    ('--stop=\\n', ' red\n\n blue\n'),
  ],
)
def test_predict_writes_one_continuation_a_line(verse, capfd, flag, expected):
  (verse / 'prompts').write_text('roses are\n\nviolets are\n')
  flags = [f'--logdir={verse}/run', '--mode=predict', f'--input={verse}/prompts', flag]
  assert trainer.Main(flags) == 0
  assert capfd.readouterr().out == expected


@pytest.mark.slow
def test_a_terminal_gets_real_newlines_as_they_are_made(verse):
  ours, theirs = pty.openpty()
  flags = [f'--logdir={verse}/run', '--mode=predict', '--stop=blue']
  command = [sys.executable, '-m', 'zoo.trainer', *flags]
  subprocess.run(command, input=b'roses are\nviolets\n', stdout=theirs, check=True, timeout=120)
  assert os.read(ours, 1000) == b' red\r\nviolets are \r\n are \r\n'
  os.close(ours)
  os.close(theirs)


@pytest.mark.slow
def test_packed_training_resumes_exactly(verse):
  fixed = 'train.lr_schedule.total_steps:8;task.eval.start_decoder_after:99;train.max_steps'
  for name, steps in (('whole', 8), ('halves', 3), ('halves', 8)):
    assert Train(verse, name, f'{fixed}:{steps}') == 0
  np.testing.assert_equal(Weights(verse / 'halves'), Weights(verse / 'whole'))


@pytest.mark.slow
def test_mixed_precision_on_two_replicas(verse):
  overrides = 'task.fprop_dtype:bfloat16;train.max_steps:20;train.summary_interval_steps:10'
  assert Train(verse, 'mixed', overrides, '--devices=CPU:0,CPU:1') == 0
  first, last = map(json.loads, (verse / 'mixed/train/metrics.jsonl').read_text().splitlines())
  assert last['loss'] < first['loss']


def test_a_missing_column_names_those_that_are_there(tmp_path, capfd):
  (tmp_path / 'train.jsonl').write_text('{"question": "a", "answer": "b"}\n')
  assert Train(tmp_path, 'run', '', model='PairsTiny') == 1
  assert "no columns named 'prompt'. Its columns are: question, answer" in capfd.readouterr().err


def test_shakespeare_holds_out_its_last_tenth(shared):
  folder, model = shared / 'data/shakespeare', model_registry.GetClass('lm.shakespeare.CharSmall')()
  train, dev = (
    ''.join(x.fields[0] for x in p.corpus.Instantiate().Records(data.Location('', str(folder))))
    for p in (model.Train(), model.Dev())
  )
  assert (train + dev, len(dev)) == ((folder / 'input.txt').read_text(), 111_540)
