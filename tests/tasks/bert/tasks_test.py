"""The layers, the tasks' losses and predictions, and the command line."""

import json

import numpy as np
import pytest
import tensorflow as tf

import zoo
from benchmarks.reference import bert_generated
from tests.tasks.bert import sources
from zoo import model_registry
from zoo.core import base_layer, data, test_utils
from zoo.core.graph import step_context
from zoo.tasks.bert import classification, heads, recipes

TEXT = 'all work and no play makes jack a dull boy'
TABLE = (
  'sentence\tlabel\n' + 'all work\tdull\nno play\tdull\njack plays\tfun\na boy plays\tfun\n' * 2
)
TINY = (
  'task.pretrained:None;task.codec.tokenizer.vocab_size:100;task.encoder.trunk.stack.num_layers:1;'
  'task.encoder.trunk.stack.mdl_dim:12;task.encoder.trunk.stack.hidden_dim:8'
)


def Ids(text):
  return [sources.VOCAB.index(word) for word in text.split()]


def LogSoftmax(x):
  return x - np.log(np.exp(x).sum(-1, keepdims=True))


def Metrics(task, *rows):
  encoded = task.codec.Encode([data.Record(row) for row in rows], data.Purpose.TRAIN)
  batch = task.codec.Collate([example for each in encoded for example in each], None)
  with step_context.Open(do_eval=True):
    reported, _ = task.FPropDefaultTheta(batch.Transform(tf.constant))
  return {name: np.array(pair, float) for name, pair in reported.items()}


def Scores(text):
  return {
    name: float(x) for name, _, x in (line.partition(': ') for line in text.splitlines()) if x
  }


def test_the_layers_are_well_behaved():
  shape = recipes.Shape(num_layers=1, model_dim=8, hidden_dim=8, num_heads=2, max_positions=8)
  encoder = recipes.Bert(classification.Classifier, shape).encoder.Set(vocab_size=9)
  batch = data.Pad([[2, 5, 3, 8, 3], [2, 7, 3]]).Transform(tf.constant)
  test_utils.CheckLayer(encoder, batch.ids, batch.paddings, batch.ids % 2)
  x = tf.random.stateless_normal([2, 3, 4], [0, 0])
  test_utils.CheckLayer(heads.LinearHead.Params().Set(input_dim=4, output_dim=2), x)
  test_utils.CheckLayer(heads.MaskedLmHead.Params().Set(input_dim=4, output_dim=3), x, x[0])


@pytest.mark.parametrize(
  ('key', 'count'),
  [
    ('BertBase', 109_514_298),
    ('RobertaBase', 124_697_433),
    ('DistilBertSst2', 66_955_010),
    ('DistilBertSquad', 65_192_450),
    ('BertBaseNer', 107_726_601),
  ],
)
def test_a_published_model_has_its_size_with_no_download(key, count):
  outline = base_layer.Outline(model_registry.GetClass(f'bert.pretrained.{key}')().Task())
  assert sum(np.prod(var.shape) for var in outline.vars.Flatten()) == count


@pytest.mark.parametrize('key', ['bert.finetune.Regressor', 'bert.pretrain.BertTiny'])
def test_a_registered_model_trains_decodes_and_reloads(key):
  assert test_utils.CheckModel(model_registry.GetClass(key), TINY)['loss'] > 0


def test_a_classifier_predicts_and_scores_with_no_training(folder, cli, tmp_path):
  path, tensors = folder(head='SequenceClassification', labels=('dull', 'fun'))
  rows = {'a dull boy': Ids('[CLS] a dull boy [SEP]'), 'no\twork': Ids('[CLS] no [SEP] work [SEP]')}
  network = sources.Network('bert', tensors)
  logits = [
    network.Logits('SequenceClassification', ids, segments)
    for ids, segments in zip(rows.values(), ([0] * 5, [0, 0, 0, 1, 1]), strict=True)
  ]
  probs = np.exp(LogSoftmax(np.array(logits)))
  flags = (
    '--model=bert.pretrained.DistilBertSst2',
    f'--model_params_override=task.pretrained.source:{path}',
  )
  _, out, _ = cli(*flags, '--mode=predict', lines=rows)
  assert out.splitlines() == [f'{("dull", "fun")[x.argmax()]}\t{x.max():.4f}' for x in probs]
  _, out, _ = cli(*flags, '--mode=score', lines=['a dull boy\tfun'])
  assert float(out) == pytest.approx(np.log(probs[0, 1]), abs=1e-5)
  (tmp_path / 'dev.tsv').write_text('sentence\tlabel\n' + 'a dull boy\t0\n' * 3 + 'a dull boy\t1\n')
  _, out, _ = cli(*flags, '--job=decoder_once_Dev', f'--data_dir={tmp_path}')
  assert Scores(out)['accuracy'] == (0.75, 0.25)[probs[0].argmax()]


def test_a_tagger_tags_each_word_of_a_sentence_beyond_the_positions(folder):
  path, tensors = folder(head='TokenClassification')
  words = f'{TEXT} {TEXT}'.split()
  wanted = []
  for part in (words[:14], words[14:]):
    ids = Ids(f'[CLS] {" ".join(part)} [SEP]')
    logits = sources.Network('bert', tensors).Logits('TokenClassification', ids, [0] * len(ids))
    wanted += list(np.exp(LogSoftmax(logits))[1:-1])
  [[given]] = zoo.Predictor(path).Predict([' '.join(words)])
  assert given.text.split() == [('O', 'B-X', 'I-X')[x.argmax()] for x in wanted]
  np.testing.assert_allclose([word.score for word in given.value], np.max(wanted, 1), atol=1e-5)


def test_the_answer_is_the_best_span_of_any_window(folder, cli, tmp_path):
  path, tensors = folder(head='QuestionAnswering')
  words, spans = f'{TEXT} . no boy makes work'.split(), []
  for window in (words[:11], words[6:]):
    ids = Ids(f'[CLS] jack ? [SEP] {" ".join(window)} [SEP]')
    segments = [0] * 4 + [1] * (len(window) + 1)
    logits = sources.Network('bert', tensors).Logits('QuestionAnswering', ids, segments)[4:-1]
    spans += [
      (logits[a, 0] + logits[b, 1], ' '.join(window[a : b + 1]))
      for a in range(len(window))
      for b in range(a, min(a + 3, len(window)))
    ]
  passage, wanted = ' '.join(words).upper(), max(spans)[1].upper()
  flags = (
    '--model=bert.pretrained.DistilBertSquad',
    f'--model_params_override=task.pretrained.source:{path};task.decode.max_answer_length:3',
  )
  _, out, _ = cli(*flags, '--mode=predict', lines=[f'jack?\t{passage}', 'jack?\t'])
  assert [line.split('\t')[0] for line in out.splitlines()] == [wanted, '']
  questions = [
    {'question': 'jack?', 'answers': [{'text': text, 'answer_start': passage.find(text)}]}
    for text in (wanted, 'absent')
  ]
  squad = {'data': [{'paragraphs': [{'context': passage, 'qas': questions}]}]}
  (tmp_path / 'dev.json').write_text(json.dumps(squad))
  one_by_one = '--model_params_override=input.batching.batch_size:1'
  scores = Scores(cli(*flags, one_by_one, '--job=decoder_once_Dev', f'--data_dir={tmp_path}')[1])
  assert scores == {'exact_match': 0.5, 'f1': 0.5, 'num_records': 2}


@pytest.mark.parametrize(('refusals', 'wanted'), [((9, 3), 'b'), ((9, 5), '')])
def test_no_answer_is_given_only_if_every_window_prefers_it(folder, refusals, wanted):
  path, _ = folder(head='QuestionAnswering')
  task = zoo.pretrained.Load(path, 'task.codec.allow_no_answer:True')
  decoded = {
    'passage': np.array([b'a b'] * 2, object),
    'chars': np.array([[0, 1], [2, 3]]),
    'logits': np.transpose([(1, 4), refusals]),
    'probabilities': np.full([2, 2], 0.5),
  }
  assert task.Combine(task.ReadOut(decoded))[0].text == wanted


def test_masks_are_filled_in_with_the_models_own_token(folder):
  path, tensors = folder('roberta')
  logits = sources.Network('roberta', tensors).Logits('MaskedLM', [0, 12, 4, 14, 2], None)[2]
  [given] = zoo.Predictor(path).Predict(['a [MASK] boy'])
  wanted = np.sort(np.exp(LogSoftmax(logits)))[::-1][:5]
  np.testing.assert_allclose([each.score for each in given], wanted, atol=1e-5)


def test_embeddings_are_written_as_numbers(folder):
  path, tensors = folder(head='')
  wanted = sources.Network('bert', tensors).Hidden(Ids('[CLS] a boy [SEP]'), [0] * 4).mean(0)
  given = zoo.Predictor(path)(['a boy', TEXT])[0]
  np.testing.assert_allclose(np.array(given.split(), float), wanted, atol=1e-4)


@pytest.mark.parametrize(
  ('head', 'overrides', 'rows'),
  [
    ('MaskedLM', 'task.codec.sentence_pairs:True', [(TEXT,), ('a boy',)]),
    ('TokenClassification', None, [('jack plays', 'B-X O'), ('a', 'O')]),
    ('QuestionAnswering', None, [('a', TEXT, '[[4, "work"]]'), ('a', 'no', '[[0, "no"]]')]),
    ('', None, [(TEXT, 'a', '0.5'), ('a', 'no boy', '1')]),
  ],
)
def test_a_batchs_loss_is_that_of_its_rows_one_by_one(folder, head, overrides, rows):
  task = zoo.pretrained.Load(folder(head=head)[0], overrides)
  losses, weights = np.transpose([Metrics(task, row)['loss'] for row in rows])
  wanted = [np.average(losses, weights=weights), weights.sum()]
  np.testing.assert_allclose(Metrics(task, *rows)['loss'], wanted, rtol=1e-5)


def test_bad_labels_stop_a_run_before_it_starts(folder, cli, tmp_path):
  flags = (
    '--model=bert.finetune.Classifier',
    f'--data_dir={tmp_path}',
    f'--model_params_override=task.pretrained.source:{folder()[0]}',
  )
  (tmp_path / 'train.tsv').write_text(TABLE)
  (tmp_path / 'dev.csv').write_text('sentence,label\na,fun\nno,sad\n')
  status, _, err = cli(*flags)
  assert status and "dev.csv, line 3, has the label 'sad', which Train never had" in err
  (tmp_path / 'train.tsv').write_text(TABLE.replace('dull', 'fun'))
  status, _, err = cli(*flags)
  assert status and 'two or more labels' in err


def test_lora_trains_a_new_head_and_the_logdir_is_enough_to_predict(folder, cli, tmp_path):
  for split in ('train', 'dev'):
    (tmp_path / f'{split}.tsv').write_text(TABLE)
  overrides = f'task.pretrained.source:{folder()[0]};task.lora:Lora;train.max_steps:80;'
  overrides += 'train.learning_rate:0.03;train.eval_interval_epochs:None'
  run = zoo.Train(
    'bert.finetune.Classifier', tmp_path / 'run', overrides=overrides, data_dir=tmp_path
  )
  assert run.scores['matthews'] == 1
  saved = dict(tf.train.list_variables(str(tmp_path / 'run/train')))
  assert 'task/head/proj/w/var' in saved and 'task/encoder/token_emb/wm/var' not in saved
  _, out, _ = cli('--mode=predict', lines=['jack\tplays', '', 'all work'])
  assert [line.split('\t')[0] for line in out.splitlines()] == ['fun', '', 'dull']


@pytest.mark.slow
@pytest.mark.parametrize(
  'more', ['', 'task.fprop_dtype:bfloat16', "cluster.devices:['CPU:0','CPU:1']", 'train.xla:True']
)
def test_pretraining_resumes_exactly_and_can_be_fine_tuned(tmp_path, more):
  for split in ('train', 'dev'):
    (tmp_path / f'{split}.txt').write_text(f'{TEXT}\njack plays\n\nno play\na boy\n\n' * 3)
    (tmp_path / f'{split}.tsv').write_text(TABLE)

  def Pretrain(logdir, steps):
    overrides = f'{TINY};task.codec.sentence_pairs:True;task.encoder.trunk.input_dropout_prob:0.1;'
    overrides += f'train.lr_schedule.total_steps:4;train.max_steps:{steps};{more}'
    return zoo.Train(
      'bert.pretrain.BertTiny', tmp_path / logdir, overrides=overrides, data_dir=tmp_path
    )

  Pretrain('resumed', 2)
  assert Pretrain('resumed', 4).scores == Pretrain('whole', 4).scores
  overrides = (
    f'task.pretrained.source:{tmp_path / "whole"};train.learning_rate:0;train.max_steps:1;{more}'
  )
  zoo.Train('bert.finetune.Classifier', tmp_path / 'tuned', overrides=overrides, data_dir=tmp_path)
  before, after = (zoo.Predictor(tmp_path / name).task for name in ('whole', 'tuned'))
  assert after.codec.tokenizer.pieces == before.codec.tokenizer.pieces
  for path, variable in before.encoder.vars.FlattenItems():
    is_same = np.array_equal(variable, after.encoder.vars.GetItem(path))
    assert is_same != path.startswith('pooler.')  # That starts anew, from the classes' means.


@pytest.mark.slow
@pytest.mark.parametrize('what', ['tagger', 'answers'])
def test_a_generated_task_is_learned(tmp_path, capsys, what):
  assert bert_generated.Run(what, tmp_path) == 0
  assert Scores(capsys.readouterr().out.partition('\n\n')[0])['f1'] > 0.95
