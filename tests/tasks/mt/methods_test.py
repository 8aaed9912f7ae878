"""Back-translation, round trips and distillation by decoded outputs, on words in two cases."""

import json

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests import toy
from zoo.core import data, errors

SMALL = (
  '*num_layers:1;*mdl_dim:32;*stack.hidden_dim:32;input.batching.batch_size:256;'
  'train.lr_schedule.warmup_steps:10;train.learning_rate:0.01;task.codec.tokenizer:Characters;'
  'task.decode.search.beam_size:1;train.ema_decay:0.5;*dropout_prob:0.0;task.r_drop:None;'
  'task.codec.subword_split_prob:0.0'
)
UNPAIRED = {'mono.src': 'fade\n\nbad\ncab\n', 'mono.tgt': 'FACE\nBED\nDAB\n'}


def _Rows(path):
  return [json.loads(line) for line in path.read_text().splitlines()]


def _BackTranslate(folder, *flags):
  return [
    '--mode=back_translate',
    '--model=mt.parallel.LowResource',
    f'--data_dir={folder}',
    f'--logdir={folder / "runs"}',
    f'--model_params_override={SMALL};train.max_steps:150',
    *flags,
  ]


@pytest.fixture(scope='module')
def folder(tmp_path_factory):
  folder = toy.WriteCorpus(tmp_path_factory.mktemp('data'), train=400, dev=20)
  for name, text in UNPAIRED.items():
    (folder / name).write_text(text)
  return folder


@pytest.fixture(scope='module')
def runs(folder):
  from zoo import trainer

  assert trainer.Main(_BackTranslate(folder)) == 0
  return folder / 'runs'


@pytest.mark.slow
def test_back_translation_feeds_each_model_the_answers_of_the_last(folder, runs, run_trainer):
  lines = UNPAIRED['mono.tgt'].split()
  answers = zoo.Predictor(runs / 'backward_1')(lines)
  assert all(answer.islower() for answer in answers)
  assert _Rows(runs / 'forward_1/answers.jsonl') == [
    {'input_0': line, 'answer': answer} for line, answer in zip(lines, answers, strict=True)
  ]

  log = run_trainer(*_BackTranslate(folder, '--rounds=2')).err
  assert log.count('is finished') == 2 and log.count('Answering') == 2
  for stage, is_target in (('forward_1', str.isupper), ('backward_2', str.islower)):
    run = zoo._runs.Find(None, runs / stage, [], None, to_train=False)
    task = run.Outline()
    source = run.Input(task, 'Train')
    examples = source.Load(data.Purpose.TRAIN).stores[1]
    assert len(examples) == 3
    assert all(is_target(task.IdsToText(examples[i]['target'])) for i in range(3))
  assert f'weights of {runs / "forward_1"}' in log
  assert len({path.read_text() for path in runs.glob('*/control/assets/tokenizer.*')}) == 1


@pytest.mark.slow
def test_round_trips_start_from_both_runs_and_really_decode(folder, runs, tmp_path):
  forward = zoo.Train(
    'mt.parallel.LowResource',
    tmp_path / 'forward',
    overrides=f'{SMALL};train.max_steps:100',
    data_dir=folder,
  ).logdir
  starts = f'task.forward_from:{forward};task.backward_from:{runs / "backward_1"}'

  def Train(name, more):
    key, overrides = 'mt.parallel.LowResourceRoundTrip', f'{SMALL};{starts};{more}'
    return zoo.Train(key, tmp_path / name, overrides=overrides, data_dir=folder).logdir

  with pytest.raises(errors.UserError, match='forward_from: .* differs from this one in'):
    Train('wider', '*stack.hidden_dim:48')

  task = zoo.Predictor(Train('still', 'train.max_steps:1;train.learning_rate:0.0')).task
  records = [data.Record(fields) for fields in (('fade', 'FADE'), ('bad', ''), ('', 'FACE'))]
  examples = [each for [each] in task.codec.Encode(records, data.Purpose.TRAIN)]
  batch = task.codec.Collate(examples, None).Transform(tf.constant)
  reported, _ = task.FProp(task.theta, batch)

  there, back = zoo.Predictor(forward), zoo.Predictor(runs / 'backward_1')
  parts = {
    'loss_forward': (there, [('fade', 'FADE')]),
    'loss_backward': (back, [('FADE', 'fade')]),
    'loss_forward_round_trip': (there, [(back(text), text) for text in ('FADE', 'FACE')]),
    'loss_backward_round_trip': (back, [(there(text), text) for text in ('fade', 'bad')]),
  }
  total = 0
  for name, (model, pairs) in parts.items():
    codec = model.task.codec
    ids = [
      [[*x, codec.source_tokenizer.special.eos] for x in codec.source_tokenizer.Encode(pair)]
      for pair in pairs
    ]
    alone = codec.Collate([dict(zip(('source', 'target'), x, strict=True)) for x in ids], None)
    loss, tokens = model.task.FProp(model.task.theta, alone.Transform(tf.constant))[0]['loss']
    np.testing.assert_allclose(reported[name], (loss, tokens), rtol=1e-4)
    total += loss * tokens
  np.testing.assert_allclose(np.prod(reported['loss']), total, rtol=1e-4)


@pytest.mark.slow
def test_a_student_trains_on_what_its_teacher_wrote(folder, runs, run_trainer, tmp_path):
  flags = [
    '--mode=distill',
    '--model=mt.parallel.TransformerTiny',
    f'--teacher={runs / "forward_1"}',
    f'--unlabeled={folder / "mono.src"}',
    f'--input={folder / "dev.src"},{folder / "dev.tgt"}',
    f'--logdir={tmp_path}',
    f'--model_params_override={SMALL};train.max_steps:1;input.holdout_fraction:0.3',
  ]
  assert 'answers.jsonl' in run_trainer(*flags).err
  wanted = zoo.Predictor(runs / 'forward_1')(['fade', 'bad', 'cab'])
  assert [row['answer'] for row in _Rows(tmp_path / 'answers.jsonl')] == wanted
  assert 'Answering' not in run_trainer(*flags).err
  assert 'Answering' in run_trainer(*flags, '--temperature=2').err


@pytest.mark.parametrize(
  ('flags', 'message'),
  [
    (['--unlabeled=absent.txt'], 'There is no file absent.txt'),
    (['--rounds=2', '--unlabeled=one.txt'], 'for more than one round'),
    (['--model=mt.parallel.MultiSourceTiny'], 'translates one source'),
    (['--model_params_override=Train.corpus.tag:<A>'], 'has a tag'),
    (['--mode=distill'], 'needs a --teacher'),
    (['--mode=sync', '--rounds=2'], '--rounds is for --mode=back_translate'),
  ],
)
def test_mistakes_are_named_before_any_training(folder, run_trainer, flags, message):
  assert message in run_trainer(*_BackTranslate(folder, *flags), status=1).err
