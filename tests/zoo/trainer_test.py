"""The command line, in this process."""

import itertools
import json
import random
import re
import shutil
import sys

import numpy as np
import pytest

from tests import toy
from zoo import model_registry

TOY = '--model=tests.toy.Toy'


@pytest.fixture(scope='module')
def logdir(corpus, tmp_path_factory):
  import zoo

  overrides = (
    'train.max_steps:60;train.save_interval_steps:20;train.eval_interval_steps:20;'
    'train.save_best_to_keep:2;task.dropout_prob:0.0'
  )
  return zoo.Train(
    toy.Toy, tmp_path_factory.mktemp('run'), overrides=overrides, data_dir=corpus
  ).logdir


def test_list_models_gives_each_key_and_its_description(run_trainer):
  assert re.search(
    r'^mt\.demo\.Dates +Dates as people', run_trainer('--mode=list_models').out, re.M
  )


def test_help_and_version(run_trainer):
  assert '--model_params_override' in run_trainer('--help').out
  assert re.fullmatch(r'paramzoo \d+\.\d+\.\d+\n', run_trainer('--version').out)


def test_inspect_model_needs_no_data(run_trainer, tmp_path):
  printed = run_trainer(
    '--model=mt.multi30k.TransformerSmall', '--mode=inspect_model', f'--logdir={tmp_path}'
  ).out
  attention, feed_forward, norm = 4 * (256 * 256 + 256), 2 * 256 * 1024 + 1024 + 256, 512
  total = 8000 * 256 + 9 * attention + 6 * feed_forward + 17 * norm
  assert printed.endswith(f'total #params: {total:,}\n')
  assert re.search(rf'^mt.model.softmax +2,048,000 +{2 * 8000 * 256:,} +8.19$', printed, re.M)


def test_inspect_params_and_data_sets(run_trainer, tmp_path):
  printed = run_trainer(
    TOY,
    '--mode=inspect_params',
    f'--logdir={tmp_path}',
    '--model_params_override=train.max_steps:7',
  ).out
  assert {'task.train.max_steps : 7', 'train.max_steps : 7'} <= set(printed.splitlines())
  assert "input.split : 'dev'" in (tmp_path / 'dev-params.txt').read_text()
  assert (
    run_trainer('--model=mt.demo.Dates', '--mode=inspect_evaler', f'--logdir={tmp_path}').out
    == 'dev,test,train\n'
  )


def test_a_limit_replaces_the_recipes_other_limits():
  train = model_registry.GetParams(
    'mt.multi30k.TransformerTiny', 'Train', 'task.train.max_steps:5'
  ).train
  assert (train.max_steps, train.max_tokens) == (5, None)


def test_the_controller_alone_writes_control(run_trainer, tmp_path):
  run_trainer(TOY, '--job=controller', f'--logdir={tmp_path}')
  assert 'total #params' in (tmp_path / 'control/model_analysis.txt').read_text()
  assert not list(tmp_path.glob('train/ckpt*'))


@pytest.mark.parametrize(
  ('flags', 'message'),
  [
    ('', 'Give --model'),
    ('--model=mt.demo.Date', 'Did you mean mt.demo.Dates'),
    ('--model=Dates', 'Did you mean mt.demo.Dates'),
    ('--modle=x', 'Did you mean: .*model'),
    (f'{TOY} --job=evaler_once_Dve', 'Did you mean Dev'),
    (f'{TOY} --job=trainr', 'Did you mean trainer'),
    (f'{TOY} --mode=shell', 'should be one of'),
    (
      f'{TOY} --model_params_override=task.dimm:1',
      r'task.dimm \(from --model_params_override\) is not a param. Did you mean dim',
    ),
    (f'{TOY} --model_params_override=train.learning_rate:fast', "expected a number, not 'fast'"),
    (
      f'{TOY} --model_params_override=train.ema_decay:2',
      r'task.train.ema_decay must be .* \(set by --model_params_override\)',
    ),
    (f'{TOY} --model_params_override=task.hidden.input_dim:3', 'would have no effect'),
    (f'{TOY} --model_params_file_override=absent.txt', 'Cannot read the override file'),
    (f'{TOY} --data_dir=absent', 'There is no folder'),
    (f'{TOY} --data_dir=.', 'There is no file .*train.src'),
    (f'{TOY} --mode=predict', 'has no checkpoint'),
    ('--logdir=. --mode=predict', 'holds no run'),
    (f'{TOY} --output=x', '--output is for --mode=predict'),
    (f'{TOY} --beam_size=2 --top_k=3', 'Give one kind'),
    (f'{TOY} --mode=predict --input=absent', 'There is no file absent'),
    (f'{TOY} --mode=predict --output=.', 'is a folder'),
    (f'{TOY} --mode=average', 'has no checkpoint'),
    (f'{TOY} --mode=average --last=2 --best=2', 'not both'),
    (f'{TOY} --model_params_override=a:1 --model_params_file_override=b', 'not both'),
    (f'{TOY} --logdir=scheme://place', 'a logdir must be'),
    (f'{TOY} stray', 'stray'),
    ('--mode=sweep', 'needs --model'),
    (f'{TOY} --worker_gpus=64', 'There is no device GPU'),
    ('--model=broken.Model', r'(?s)broken.py:1.*No module named .absent_package'),
  ],
)
def test_a_mistake_is_a_few_lines(run_trainer, tmp_path, monkeypatch, flags, message):
  monkeypatch.chdir(tmp_path)
  monkeypatch.setattr(sys, 'path', list(sys.path))
  (tmp_path / 'broken.py').write_text('import absent_package\n')
  printed = run_trainer(*flags.split(), status=1)
  assert re.search(message, printed.err)
  assert len(printed.err.splitlines()) < 5 and not printed.out


def test_a_bug_in_a_users_layer_keeps_its_traceback(run_trainer, corpus, tmp_path, monkeypatch):
  monkeypatch.setattr(toy.Poison, 'FProp', lambda self, theta, x: self.params.typo)
  with pytest.raises(AttributeError, match='typo is not a param'):
    run_trainer(TOY, f'--data_dir={corpus}', f'--logdir={tmp_path}')


def test_another_model_in_the_same_logdir_is_refused(run_trainer, logdir):
  assert (
    'holds a run of tests.toy.Toy'
    in run_trainer('--model=mt.demo.Dates', f'--logdir={logdir}', status=1).err
  )


@pytest.mark.parametrize(
  ('flags', 'message'),
  [
    ('--mode=average --last=9', 'Cannot average 9 checkpoints'),
    ('--mode=predict --model=mt.demo.Dates', 'Leave out --model'),
  ],
)
def test_what_a_logdir_does_not_hold_is_refused(run_trainer, logdir, flags, message):
  assert message in run_trainer(f'--logdir={logdir}', *flags.split(), status=1).err


def test_a_moved_logdir_predicts_without_its_data(run_trainer, logdir, tmp_path):
  moved = shutil.copytree(logdir, tmp_path / 'moved')
  config = moved / 'control/params.json'
  config.write_text(json.dumps(json.loads(config.read_text()) | {'data_dir': '/gone'}))
  (tmp_path / 'in').write_bytes('\ufefffade\r\n\r\n  \nab\ncafebabe'.encode())
  assert (
    run_trainer(f'--logdir={moved}', '--mode=predict', f'--input={tmp_path / "in"}').out
    == 'FADE\n\n\nAB\nCAFEBABE\n'
  )


def test_predict_refuses_a_long_line_by_number_and_resumes(
  run_trainer, logdir, tmp_path, monkeypatch
):
  from zoo.core.runners import line_jobs

  monkeypatch.setattr(line_jobs, '_CHUNK_LINES', 2)
  (tmp_path / 'in').write_text('a\nb\nc\n' + 'd' * 2000 + '\n')
  flags = (
    f'--logdir={logdir}',
    '--mode=predict',
    f'--input={tmp_path / "in"}',
    f'--output={tmp_path / "out"}',
  )
  assert 'line 4, has 2,001 tokens' in run_trainer(*flags, status=1).err
  (partial,) = tmp_path.glob('out.*.partial')
  partial.write_text('kept\nB\nC\nD\ntorn')
  run_trainer(*flags)
  assert (tmp_path / 'out').read_text() == 'kept\nB\nC\nD\n'


def test_scoring_once_and_following_a_finished_run(run_trainer, logdir):
  early, last = (
    run_trainer(f'--logdir={logdir}', f'--job=evaler_once_dev{at}').out for at in ('@20', '')
  )
  assert early != last and 'accuracy: 1\n' in last
  followed = run_trainer(
    f'--logdir={logdir}',
    '--job=evaler_Train',
    '--model_params_override=task.eval.eval_all_checkpoints:True',
  ).out
  assert re.findall(r'step (\d+)', followed) == ['20', '40', '60']
  assert (logdir / 'eval_train/score-00000040.txt').exists()


@pytest.mark.parametrize(('flag', 'steps'), [('--last=3', (20, 40, 60)), ('--best=2', (40, 60))])
def test_average(run_trainer, logdir, flag, steps):
  import zoo

  run_trainer(f'--logdir={logdir}', '--mode=average', flag)
  expected = np.mean([toy.Tensors(logdir, step)['toy/emb/wm/var'] for step in steps], axis=0)
  np.testing.assert_allclose(
    zoo.Predictor(logdir, weights='average').task.vars.emb.wm, expected, atol=1e-6
  )


def test_check_data(run_trainer, tmp_path):
  rng = random.Random(0)
  lines = [f'{i} ' + 'x' * rng.randint(1, 60) + '\n' for i in range(600)]
  (tmp_path / 'train.src').write_text(''.join([*lines, lines[0], '\n', 'y' * 5000]))
  (tmp_path / 'train.tgt').write_text(
    ''.join([*lines[:400], *lines[401:], lines[400], lines[0], 'z\n', 'z'])
  )
  (tmp_path / 'dev.src').write_text(lines[7] + 'é\n')
  (tmp_path / 'dev.tgt').write_text('x\nx\n')
  report = run_trainer(
    TOY, '--mode=check_data', f'--data_dir={tmp_path}', f'--logdir={tmp_path / "run"}'
  ).out
  for expected in (
    'Train: 601 pairs',
    '1 with an empty side',
    '1 longer than 4096',
    'up to 64',
    'padding waste',
    'duplicates: 1',
    r'also in Train: 1 \(see .*dev.src, line 1',
    r'in 1 of 3 stretches.*line 401',
    r'source: \d+ tokens, [1-9].*% unknown',
  ):
    assert re.search(expected, report), expected
  assert not (tmp_path / 'run').exists()


def test_with_no_dev_files_part_of_train_is_held_out(run_trainer, tmp_path):
  for path in toy.WriteCorpus(tmp_path, train=400).glob('dev.*'):
    path.unlink()
  printed = run_trainer(
    TOY, f'--data_dir={tmp_path}', f'--logdir={tmp_path / "run"}', '--profile_steps'
  )
  held, trained = (
    re.search(r'num_samples: (\d+)', printed.out),
    re.search(r'Training on (\d+)', printed.err),
  )
  assert '5% of Train' in printed.err and int(held[1]) + int(trained[1]) == 400
  assert list(tmp_path.glob('run/train/plugins/profile/*/*.xplane.pb'))


def test_the_predictor_serves_threads_with_one_trace(logdir):
  from concurrent import futures

  import zoo

  predictor = zoo.Predictor(logdir)
  requests = [['abc' * length, '', 'f'] for length in range(1, 9)]
  with futures.ThreadPoolExecutor(4) as pool:
    assert list(pool.map(predictor, requests)) == [
      [text.upper() for text in each] for each in requests
    ]
  assert predictor('bad') == 'BAD'
  assert len(predictor._engine._traced) == 1


@pytest.mark.parametrize(
  'overrides',
  [
    "input.corpus.files:['{split}.s?c', ['{split}.tgt']]",
    'input.corpus:Table',
    'input.corpus:JsonLines',
    'task.codec.tokenizer:VocabularyFile;task.codec.tokenizer.path:vocab',
    'input.batching:Buckets;input.batching.bucket_upper_bound:[2,5];'
    'input.batching.bucket_batch_limit:[2,1]',
    'input.batching:TokenBuckets;input.batching.mantissa_bits:1',
  ],
)
def test_formats_vocabularies_and_batchings(run_trainer, tmp_path, overrides):
  contents = {'src': 'a\nb\n', 'tgt': 'b\na\n', 'tsv': 'source\ttarget\na\tb\nb\ta\n'}
  contents['jsonl'] = '{"source": "a", "target": "b"}\n{"source": "b", "target": "a"}\n'
  for split, (suffix, content) in itertools.product(('train', 'dev'), contents.items()):
    (tmp_path / f'{split}.{suffix}').write_text(content)
  (tmp_path / 'vocab').write_text('a 5\nb 3\n')
  flags = (
    f'--data_dir={tmp_path}',
    f'--logdir={tmp_path / "run"}',
    f'--model_params_override={overrides};task.dropout_prob:0.0;train.max_steps:30',
  )
  assert 'accuracy: 1\n' in run_trainer(TOY, *flags).out


def test_seed_seeds_training(run_trainer, tmp_path):
  run_trainer(TOY, '--job=controller', '--seed=5', f'--logdir={tmp_path}')
  assert 'task.random_seed : 5' in (tmp_path / 'control/params.txt').read_text()


def test_a_dev_set_that_the_user_names_must_exist(run_trainer, corpus, tmp_path):
  flags = f'--data_dir={corpus}', f'--logdir={tmp_path}', '--model_params_override=Dev.split:vaild'
  assert re.search('no file .*vaild.src', run_trainer(TOY, *flags, status=1).err)


def test_scoring_checks_its_devices(run_trainer, logdir):
  flags = f'--logdir={logdir}', '--job=evaler_once_Dev', '--devices=GPU:7'
  assert 'no device GPU:7' in run_trainer(*flags, status=1).err


def test_a_missing_extra_names_the_command_that_installs_it(run_trainer, monkeypatch):
  monkeypatch.setitem(sys.modules, 'huggingface_hub', None)
  printed = run_trainer('--model=t5.pretrained.T5Small', '--mode=predict', status=1)
  assert 'pip install ".[pretrained]"' in printed.err
