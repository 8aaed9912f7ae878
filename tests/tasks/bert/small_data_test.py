"""Classifiers on few examples: their start, their weights, several labels, and stored runs."""

import json
import pathlib
import shutil

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests.tasks.bert import sources
from zoo import _runs, model_registry, pretrained
from zoo.bert import finetune
from zoo.core import base_layer, data, errors
from zoo.core.config.overrides import Parse
from zoo.core.importing import rules
from zoo.core.runners import config_changes, startup
from zoo.core.training import cluster

ROWS = [
  *((f'all work {x}', 'dull') for x in ('and', 'no', 'a', 'boy', '.', '?')),
  *((f'jack play {x}', 'fun') for x in ('and', 'no')),
  ('makes makes', 'odd'),
]


def Started(tmp_path, source, model='bert.finetune.Classifier', overrides='', rows=None):
  """A new run's task, with its input."""
  rows = rows or [{'sentence': text, 'label': label} for text, label in ROWS]
  for split in ('train', 'dev'):
    text = ''.join(json.dumps(row | {'split': split}) + '\n' for row in rows)
    (tmp_path / f'{split}.jsonl').write_text(text)
  changes = Parse(f'task.pretrained.source:{source};{overrides}')
  run, workers = _runs.Find(model, tmp_path / 'run', changes, tmp_path, True), cluster.Cluster()
  train = startup.PrepareInputs(run, workers, is_new=True)[0]['Train']
  task, optimizer, _ = startup.BuildTask(run, workers, None)
  startup.StartFromData(task, optimizer, train)
  return task, next(train.EvalBatches()).features


def InEvalMode(task, batch):
  base_layer._KeepInEvalMode(task)
  tensors = batch.Filter(lambda x: x.dtype != object).Transform(tf.constant)
  logits = task.ComputePredictions(task.theta, tensors).logits.numpy()
  return logits, task.Encode(task.theta, tensors), task.FPropDefaultTheta(tensors)[0]


@pytest.mark.parametrize('kind', ['bert', 'distilbert'])
def test_a_new_head_starts_as_the_nearest_class_mean(tmp_path, folder, kind):
  task, batch = Started(tmp_path, folder(kind, 'MaskedLM')[0])
  logits, encoded, _ = InEvalMode(task, batch)
  hidden, is_real = encoded.hidden.numpy(), 1 - batch.paddings[..., None]
  vectors = hidden[:, 0] + 32 * (hidden * is_real).sum(axis=1) / is_real.sum(axis=1)
  vectors = (vectors - vectors.mean(axis=1, keepdims=True)) / vectors.std(axis=1, keepdims=True)
  pooled = task.encoder.pooler(tf.constant(vectors / 16)).numpy()
  pooled -= pooled.mean(axis=0)
  means = np.stack([pooled[batch.labels == i].mean(axis=0) for i in range(3)])
  along = pooled @ (means / np.linalg.norm(means, axis=1, keepdims=True)).T
  np.testing.assert_allclose(logits / logits.std(), along / along.std(), atol=1e-3)
  assert np.corrcoef(pooled.ravel(), (vectors - vectors.mean(axis=0)).ravel())[0, 1] > 0.8


@pytest.mark.parametrize('kind', ['bert', 'distilbert'])
def test_an_export_pools_by_the_mean_in_a_layer_of_its_own(tmp_path, folder, kind):
  task, batch = Started(tmp_path, folder(kind, 'MaskedLM')[0])
  model = pretrained.Describe(task)
  tensors = rules.Backwards(model.rules, lambda path: task.vars.GetItem(path).numpy())
  network = sources.Network(kind, tensors | model.constants, layers=2)
  names = set(network.tensors)
  for ids, paddings, logits in zip(
    batch.ids, batch.paddings, InEvalMode(task, batch)[0], strict=True
  ):
    real = ids[paddings == 0].tolist()
    np.testing.assert_allclose(
      network.Logits('SequenceClassification', real, [0] * len(real)), logits, atol=2e-3
    )
  assert network.tensors.keys() == names


def test_a_warm_start_pools_as_its_source_did(tmp_path):
  source = pathlib.Path(__file__).parents[2] / 'released/format_1/bert_classifier'
  changes = Parse(f'task.pretrained:None;train.init_from:{source}')
  for given, wanted in ((changes, False), (changes[:1], True)):
    run = _runs.Find('bert.finetune.Classifier', tmp_path, given, None, True)
    assert run.experiment.task.mean_pooling == wanted


def test_a_head_that_is_loaded_is_left_alone(tmp_path, folder):
  source, tensors = folder('bert', 'SequenceClassification')
  task, _ = Started(tmp_path, source, rows=[{'sentence': 'all work', 'label': i} for i in range(3)])
  np.testing.assert_array_equal(task.head.proj.vars.w, tensors['classifier.weight'].T)


@pytest.mark.parametrize(
  ('given', 'weights'), [('balanced', [3 / 6, 3 / 2, 3 / 1]), ("{'fun': 5}", [1, 5, 1])]
)
def test_class_weights_multiply_the_losses(tmp_path, folder, given, weights):
  overrides = f'task.codec.class_weights:{given};task.start_at_class_means:False'
  task, batch = Started(tmp_path, folder('bert', 'MaskedLM')[0], overrides=overrides)
  logits, _, reported = InEvalMode(task, batch)
  losses = np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(ROWS)), batch.labels]
  assert float(reported['loss'][0]) == pytest.approx(
    (losses * np.take(weights, batch.labels)).mean()
  )


def test_a_weight_for_no_class_is_refused(tmp_path, folder):
  with pytest.raises(errors.BadValueError, match="no class 'fnu'. Did you mean fun"):
    Started(
      tmp_path, folder('bert', 'MaskedLM')[0], overrides="task.codec.class_weights:{'fnu': 2}"
    )


def test_several_labels_are_read_in_each_usual_spelling(tmp_path, folder):
  cells = [['a', 'b c'], 'a, b c', 'b c;a', 'a|b c|', "['a', 'b c']", [], '', None, 'a']
  rows = [{'sentence': 'all work', 'labels': each} for each in cells]
  source = folder('bert', 'MaskedLM')[0]
  task, batch = Started(tmp_path, source, 'bert.finetune.MultiLabelClassifier', rows=rows)
  assert task.label_names == ['a', 'b c']
  assert batch.labels.tolist() == [[1, 1]] * 5 + [[0, 0]] * 3 + [[1, 0]]
  logits, _, reported = InEvalMode(task, batch)
  wanted = (np.logaddexp(0, logits) - batch.labels * logits).sum(axis=1).mean()
  assert float(reported['loss'][0]) == pytest.approx(wanted, rel=1e-5)
  with pytest.raises(errors.BadValueError, match='where a list such as'):
    task.codec.Encode([data.Record(('all', "['a' 'b c']"))], data.Purpose.TRAIN)


def test_a_multi_label_model_of_transformers_gives_its_sigmoids(tmp_path, folder, run_trainer):
  source, tensors = folder(
    'bert', 'SequenceClassification', problem_type='multi_label_classification'
  )
  texts = ['all work', 'jack and a boy']
  found = zoo.Predictor(source).Array(texts)
  run_trainer(
    f'--model={source}', '--mode=export', '--format=huggingface', f'--output={tmp_path}/out'
  )
  assert json.loads((tmp_path / 'out/config.json').read_text())['problem_type'].startswith(
    'multi_l'
  )
  for text, row in zip(texts, found, strict=True):
    network = sources.Network('bert', tensors)
    ids = [2, *map(sources.VOCAB.index, text.split()), 3]
    np.testing.assert_allclose(
      row,
      1 / (1 + np.exp(-network.Logits('SequenceClassification', ids, [0] * len(ids)))),
      atol=1e-5,
    )
  assert pretrained.Load(tmp_path / 'out').label_names == ['O', 'B-X', 'I-X']


def test_what_a_user_sets_holds_exactly():
  class Own(finetune.Classifier):
    EPOCHS, WARMUP_STEPS = 1, 7

  usual, own = finetune.Classifier().Task().train, Own().Task().train
  assert usual.min_steps and usual.lr_schedule.max_warmup_fraction
  assert (own.min_steps, own.lr_schedule.max_warmup_fraction) == (None, None)
  overrides = 'task.pretrained:None;train.max_epochs:2;train.lr_schedule.warmup_steps:9'
  given = model_registry.GetParams('bert.finetune.Classifier', 'Train', overrides).train
  assert (given.min_steps, given.lr_schedule.max_warmup_fraction) == (None, None)


@pytest.mark.parametrize('own_epochs', [None, 4])
def test_a_released_run_keeps_its_recipe_under_its_class(tmp_path, own_epochs):
  class Own(finetune.Classifier):
    EPOCHS = own_epochs

  stored = pathlib.Path(__file__).parents[2] / 'released/format_1'
  logdir = shutil.copytree(stored / 'bert_classifier', tmp_path / 'run')
  model = Own if own_epochs else 'bert.finetune.Classifier'
  for _ in range(2):  # The second time, the config is one that this release has written.
    run = _runs.Find(model, logdir, Parse(f'task.pretrained.source:{stored / "bert"}'), None, True)
    leaves = config_changes.Leaves(run.experiment.ToJson())
    wanted = {
      'task.train.learning_rate': 5e-5,
      'task.train.max_epochs': own_epochs or 3,
      'task.train.min_steps': None,
      'task.train.lr_schedule.warmup_steps': 25,
      'task.train.lr_schedule.max_warmup_fraction': None,
      'task.start_at_class_means': False,
      'task.mean_pooling': False,
      'Train.random_batches_below': 0,
      'Train.holdout_by_class': False,
    }
    assert {key: leaves[key] for key in wanted} == wanted
    run.logdir.config.write_text(json.dumps(run.experiment.ToJson()))
