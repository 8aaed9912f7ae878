"""Translation through the command line, on a model small enough to learn in seconds."""

import random
import re
import shutil
import subprocess

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests import toy
from zoo import model_registry
from zoo.core import data, errors, test_utils
from zoo.mt import demo, parallel
from zoo.tasks.mt import dates, word_vectors

SMALL = (
  '*num_layers:1;*mdl_dim:32;*stack.hidden_dim:32;input.batching.batch_size:256;'
  'train.lr_schedule.warmup_steps:10;train.learning_rate:0.01;input.random_batches_below:0'
)
CHARACTERS = f'{SMALL};task.codec.tokenizer:Characters'


def _Train(run_trainer, model, folder, overrides):
  return run_trainer(
    f'--model=mt.parallel.{model}',
    f'--data_dir={folder}',
    f'--logdir={folder / "run"}',
    f'--model_params_override={overrides}',
  )


def _Answer(run_trainer, logdir, text, *flags):
  (logdir / 'in').write_text(text)
  return run_trainer(
    f'--logdir={logdir}', f'--input={logdir / "in"}', '--mode=predict', *flags
  ).out.splitlines()


@pytest.fixture(scope='module')
def trained(tmp_path_factory):
  folder = toy.WriteCorpus(tmp_path_factory.mktemp('data'), train=400, dev=30)
  overrides = (
    f'{SMALL};task.codec.tokenizer.vocab_size:12;task.codec.target_tokenizer:Characters;'
    'train.max_steps:300'
  )
  return zoo.Train(
    'mt.parallel.TransformerTiny', folder / 'run', overrides=overrides, data_dir=folder
  )


def test_it_learns_and_its_scores_are_sacrebleus(trained):
  import sacrebleu

  outputs = [
    line.split('\t')[1]
    for line in (trained.logdir / 'decoder_dev/decoder_out_000000300').read_text().splitlines()
  ]
  references = (trained.logdir.parent / 'dev.tgt').read_text().splitlines()
  assert trained.scores['chrf'] == pytest.approx(sacrebleu.corpus_chrf(outputs, [references]).score)
  assert trained.scores['exact_match'] == pytest.approx(np.mean(np.equal(outputs, references)))
  assert trained.scores['exact_match'] > 0.5


def test_tensorboard_gets_samples_and_a_picture_of_attention(trained):
  values = {
    value.tag: value for value in toy.Events(trained.logdir / 'decoder_dev')[0].summary.value
  }
  assert tf.io.decode_png(values['attention'].image.encoded_image_string).numpy().max() == 255
  assert trained.samples[0][0].encode() in values['samples'].tensor.string_val[0]


def test_n_best_scores_are_those_of_teacher_forcing(trained, run_trainer):
  (line,) = _Answer(run_trainer, trained.logdir, 'fade\n', '--n_best=3', '--length_penalty=0')
  texts, scores = line.split('\t')[::2], list(map(float, line.split('\t')[1::2]))
  assert len(set(texts)) == 3 and scores == sorted(scores, reverse=True)
  scored = _Answer(
    run_trainer, trained.logdir, ''.join(f'fade\t{text}\n' for text in texts), '--mode=score'
  )
  np.testing.assert_allclose(list(map(float, scored)), scores, atol=1e-3)


@pytest.mark.parametrize('options', [{'beam_size': 1}, {'beam_size': 3}])
def test_padding_and_batch_company_change_no_result(trained, options):
  predictor = zoo.Predictor(trained.logdir, **options)
  words = (trained.logdir.parent / 'dev.src').read_text().split()
  for word, together in zip(words, predictor.Predict(words), strict=True):
    (alone,) = predictor.Predict([word])
    assert (together[0].text, together[0].score) == (
      alone[0].text,
      pytest.approx(alone[0].score, abs=1e-4),
    )


def test_back_translation_samples_pairs_that_join_training(trained, run_trainer, tmp_path):
  toy.WriteCorpus(tmp_path)
  (tmp_path / 'mono.tgt').write_text('abcdef\n' * 20)
  run_trainer(
    f'--logdir={trained.logdir}',
    '--mode=predict',
    '--temperature=1.5',
    '--top_k=5',
    '--top_p=0.99',
    '--seed=3',
    f'--input={tmp_path / "mono.tgt"}',
    f'--output={tmp_path / "mono.src"}',
  )
  assert len(set((tmp_path / 'mono.src').read_text().splitlines())) > 1
  mix = (
    "Train.corpus[1]:AlignedText;Train.corpus[1].files:['mono.src','mono.tgt'];"
    'Train.corpus[1].tag:<BT>;Train.corpus[1].weight:0.5'
  )
  printed = run_trainer(
    '--model=tests.toy.Toy',
    '--mode=check_data',
    f'--data_dir={tmp_path}',
    f'--model_params_override={mix}',
  )
  assert 'Train: 80 pairs' in printed.out


@pytest.mark.slow
def test_only_the_model_with_both_sources_can_answer(run_trainer, tmp_path):
  rng = random.Random(0)
  for split, count in (('train', 2000), ('dev', 100)):
    rows = [[''.join(rng.choices('abcdef', k=2)) for _ in range(2)] for _ in range(count)]
    for side, pick in (('src', slice(1)), ('mt_0', slice(1, 2)), ('tgt', slice(2))):
      (tmp_path / f'{split}.{side}').write_text(''.join(''.join(row[pick]) + '\n' for row in rows))

  def ExactMatch(model):
    shutil.rmtree(tmp_path / 'run', ignore_errors=True)
    printed = _Train(run_trainer, model, tmp_path, f'{CHARACTERS};train.max_steps:200').out
    return float(re.search(r'exact_match: (.*)', printed)[1])

  assert ExactMatch('TransformerTiny') < 0.15
  assert ExactMatch('MultiSourceTiny') > 0.95
  assert _Answer(run_trainer, tmp_path / 'run', 'ab\tfe\n') == ['abfe']


@pytest.mark.slow
def test_round_trip_reports_four_losses_and_predicts_both_ways(run_trainer, tmp_path):
  for side, words in (('src', 'one\ntwo\n'), ('tgt', 'eins\nzwei\n')):
    (tmp_path / f'train.{side}').write_text(words * 20)
    (tmp_path / f'dev.{side}').write_text(words)
  _Train(
    run_trainer,
    'RoundTripTiny',
    tmp_path,
    f'{CHARACTERS};train.max_steps:50;task.round_trip_weight:0.25',
  )
  row = toy.Rows(tmp_path / 'run')[0]
  direct, round_trip = (
    row[f'loss_forward{kind}'] + row[f'loss_backward{kind}'] for kind in ('', '_round_trip')
  )
  assert row['loss'] == pytest.approx(direct + 0.25 * round_trip, rel=0.01)
  assert _Answer(run_trainer, tmp_path / 'run', 'two\n') == ['zwei']
  assert _Answer(run_trainer, tmp_path / 'run', 'eins\n', '--reverse') == ['one']


@pytest.mark.slow
def test_a_chatbot_learns_korean_from_a_csv_with_frozen_vectors(run_trainer, tmp_path):
  rows = [f'안녕 {i},"반가워요, ㅋㅋ",0\r\n' for i in range(100)]
  (tmp_path / 'chat.csv').write_text('Q,A,label\r\n' + ''.join(rows), newline='')
  (tmp_path / 'vectors.txt').write_text('2 32\n안녕' + ' 0.25' * 32 + '\nother' + ' 1' * 32 + '\n')
  vectors = (
    'task.source_emb:SimpleEmbeddingLayer;task.source_vectors:WordVectors;'
    'task.source_vectors.path:vectors.txt;task.source_vectors.trainable:False'
  )
  assert re.search(
    r'covers 2 of \d+ tokens',
    _Train(run_trainer, 'ChatbotTiny', tmp_path, f'{SMALL};{vectors};train.max_steps:40').err,
  )
  assert _Answer(run_trainer, tmp_path / 'run', '안녕 7\n') == ['반가워요, ㅋㅋ']
  tensors = toy.Tensors(tmp_path / 'run')
  assert (tensors['mt/source_emb/wm/var'] == 0.25).all(axis=1).sum() == 2
  assert 'mt/source_emb/wm/var/Adam' not in tensors


def test_vectors_of_the_wrong_size_are_refused(tmp_path):
  def Fill(name):
    return (
      word_vectors.WordVectors.Params()
      .Set(path=name)
      .Instantiate()
      .Fill(np.zeros([2, 3]), ['a', 'b'], str(tmp_path))
    )

  np.save(tmp_path / 'right.npy', np.ones([2, 3]))
  np.save(tmp_path / 'wrong.npy', np.ones([3, 3]))
  (tmp_path / 'glove.txt').write_text('a 1 2 3 4\n')
  assert Fill('right.npy').all()
  for name, message in (
    ('wrong.npy', r'\(3, 3\), but .* \(2, 3\)'),
    ('glove.txt', 'size 4, but the model needs 3'),
  ):
    with pytest.raises(errors.UserError, match=message):
      Fill(name)


def test_the_demo_has_no_dev_date_in_train():
  train, dev = (
    {
      record.fields[1]
      for record in dates.Dates.Params().Instantiate().Records(data.Location(split))
    }
    for split in ('train', 'dev')
  )
  assert len(dev) > 1000 and not train & dev


@pytest.mark.slow
def test_check_model_needs_no_data():
  assert (
    test_utils.CheckModel(parallel.TransformerSmall, '*num_layers:1;*mdl_dim:8')['num_samples'] == 4
  )


def test_multi30k_batches_are_over_90_percent_real(shared, run_trainer, tmp_path):
  report = run_trainer(
    '--model=mt.multi30k.TransformerTiny',
    '--mode=check_data',
    f'--data_dir={shared / "data/multi30k"}',
    f'--logdir={tmp_path}',
  ).out
  assert 'Train: 29,000 pairs' in report
  assert float(re.search(r'padding waste: (.*)%', report)[1]) < 10


@pytest.mark.slow
def test_the_demo_reaches_95_percent_with_a_short_log(tmp_path):
  process = toy.Start(f'--model={model_registry.Key(demo.Dates)}', cwd=tmp_path)
  printed, log = process.communicate()
  assert float(re.search(r'exact_match: (.*)', printed)[1]) >= 0.95
  assert len((printed + log).splitlines()) < 100
  process = toy.Start(
    '--logdir=runs/mt.demo.Dates', '--mode=predict', cwd=tmp_path, stdin=subprocess.PIPE
  )
  assert (
    process.communicate('March 3rd, 1999\n\n25 December 2026\n')[0] == '1999-03-03\n\n2026-12-25\n'
  )
