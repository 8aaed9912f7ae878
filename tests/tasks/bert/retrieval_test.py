"""Training on (query, passage) pairs, and ranking Dev's passages."""

import csv
import json

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests.tasks.bert import sources
from zoo import model_registry, pretrained
from zoo.core import data, errors
from zoo.core.graph import step_context
from zoo.tasks.bert import ranking

KEY = 'bert.finetune.Retriever'


def Start(source, more=''):
  p = model_registry.GetParams(KEY, 'Train', f'task.pretrained.source:{source};{more}').task
  return p.pretrained.Instantiate().Load(p)[0]


def test_the_loss_has_the_batchs_other_passages_as_negatives(folder):
  path, tensors = folder(head='')
  task = Start(path, "task.codec.prompt:'? ';task.codec.passage_prompt:'. '")
  pairs = [('all', 'no play'), ('all', 'a boy'), ('jack', 'no play'), ('work', 'makes a dull boy')]
  negatives = [[3], [3], [1, 3], [0, 1, 2]]

  def Vector(text):
    ids = [sources.VOCAB.index(word) for word in f'[CLS] {text} [SEP]'.split()]
    mean = sources.Network('bert', tensors).Hidden(ids, [0] * len(ids)).mean(axis=0)
    return mean / np.linalg.norm(mean)

  odds = np.exp([[20 * Vector(f'? {q}') @ Vector(f'. {p}') for _, p in pairs] for q, _ in pairs])
  losses = [np.log1p(odds[i, others].sum() / odds[i, i]) for i, others in enumerate(negatives)]
  encoded = task.codec.Encode(list(map(data.Record, pairs)), data.Purpose.TRAIN)
  batch = task.codec.Collate([example for [example] in encoded], None)
  with step_context.Open(do_eval=True):
    reported, _ = task.FPropDefaultTheta(batch.Transform(tf.constant))
  assert float(reported['loss'][0]) == pytest.approx(np.mean(losses), abs=1e-4)
  assert not task.params.train.split_across_cores
  settings = pretrained.Describe(task).files['config_sentence_transformers.json']
  assert settings['prompts'] == {'default': '? ', 'query': '? ', 'document': '. '}


def test_an_empty_side_is_dropped_from_train_and_refused_in_dev(folder):
  codec, records = Start(folder(head='')[0]).codec, [data.Record(('jack', ' '), 'dev.tsv', 3)]
  assert isinstance(codec.Encode(records, data.Purpose.TRAIN)[0], data.Dropped)
  with pytest.raises(errors.BadValueError, match='line 3, has an empty query or passage'):
    codec.Encode(records, data.Purpose.EVAL)


def test_each_distinct_query_is_ranked_against_all_distinct_passages():
  passages = dict(zip('abcd', np.eye(4), strict=True))
  queries = {'two': [0.1, 0.4, 0.3, 0.2], 'first': [0, 0.9, 0, 0], 'tied': [0.5] * 4}
  pairs = [('two', 'a'), ('first', 'b'), ('two', 'c'), ('first', 'b'), ('tied', 'd'), ('two', 'c')]
  rankings = ranking.Rankings()
  for i, (query, passage) in enumerate(pairs):
    rankings.Add(i, query, passage, np.array(queries[query]), passages[passage])
  assert [each.ranks.tolist() for each in rankings.ranked] == [[2, 4], [1], [4]]
  assert [each.Recall(2) for each in rankings.ranked] == [0.5, 1, 0]
  mrr = ranking.MeanOverQueries(rankings, lambda query: query.reciprocal_rank)
  assert mrr.value == pytest.approx((1 / 2 + 1 + 1 / 4) / 3)


@pytest.mark.slow
def test_it_learns_arbitrary_pairs_and_exports(folder, run_trainer, tmp_path):
  path, _ = folder('mpnet', '')
  pairs = dict(zip(sources.WORDS[:5], sources.WORDS[5:10], strict=True))
  rows = ''.join(json.dumps({'query': q, 'passage': p}) + '\n' for q, p in pairs.items())
  (tmp_path / 'train.jsonl').write_text(rows * 2)
  (tmp_path / 'dev.jsonl').write_text(rows)
  changes = f'task.pretrained.source:{path};train.max_steps:120;train.learning_rate:0.02;'
  changes += 'train.eval_interval_epochs:None'
  run = zoo.Train(KEY, tmp_path / 'run', overrides=changes, data_dir=tmp_path)
  assert [run.scores[name] for name in ('recall_at_1', 'recall_at_10', 'mrr')] == [1, 1, 1]
  [table] = run.logdir.rglob('predictions-*.csv')
  written = csv.DictReader(table.read_text('utf-8-sig').splitlines())
  assert {row['input']: row['prediction'] for row in written} == pairs
  out = tmp_path / 'out'
  run_trainer(f'--logdir={run.logdir}', '--mode=export', '--format=huggingface', f'--output={out}')
  vectors = zoo.Predictor(out).Array([*pairs, *pairs.values()])
  queries, passages = np.split(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), 2)
  assert (queries @ passages.T).argmax(axis=1).tolist() == list(range(5))
