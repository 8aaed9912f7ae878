"""Compares paramzoo with what `bert_transformers.py` or `bert_sentence_transformers.py` recorded.

python benchmarks/reference/bert_compare.py {logits,tags,answers,vectors} OUT_DIR
"""

import argparse
import json
import pathlib

import numpy as np

import zoo
from zoo.core import data
from zoo.core.graph import step_context
from zoo.core.system import process
from zoo.tasks.bert import scoring


def UnpaddedLogits(name, pairs):
  """The ids and the logits at the real positions of one padded batch."""
  task = zoo.pretrained.Load(name)
  tokenizer = task.codec.tokenizer
  rows = [tokenizer.Frame(*tokenizer.Encode(pair)) for pair in pairs]
  batch = data.Pad([row.ids for row in rows], tokenizer.special.pad)
  batch.segment_ids = data.Pad([row.segment_ids for row in rows]).ids
  with step_context.Open(do_eval=True):
    logits = task.ComputePredictions(task.theta, batch).logits.numpy()
  real = batch.paddings == 0
  return batch.ids[real].tolist(), logits[real] if logits.ndim == 3 else logits


def CompareLogits(out):
  sample = json.loads((out / 'transformers_logits.json').read_bytes())
  for name, wanted in np.load(out / 'logits.npz').items():
    ids, logits = UnpaddedLogits(name, sample['pairs'])
    same = ids == sample['models'][name]['ids']
    print(f'{name}: same ids {same}, greatest difference {np.abs(logits - wanted).max():.1e}')


def CompareTags(out):
  sentences, wanted = zip(*json.loads((out / 'tags.json').read_bytes()), strict=True)
  given = zoo.Predictor('bert.pretrained.BertBaseNer')(sentences)
  same = sum(a == b for a, b in zip(wanted, given, strict=True))
  entities = sum(len(scoring.Entities(tags.split())) for tags in wanted)
  print(f'{same} of {len(wanted)} sentences, with {entities} entities, have the same tags')


def CompareAnswers(out):
  rows = json.loads((out / 'answers.json').read_bytes())
  questions, passages, right, theirs = zip(*rows, strict=True)
  ours = zoo.Predictor('bert.pretrained.DistilBertSquad')(zip(questions, passages, strict=True))
  for who, given in (('Transformers', theirs), ('paramzoo', ours)):
    match, f1 = scoring.AnswerMatch(right, given), scoring.AnswerF1(right, given)
    print(f'{who}: exact match {match:.2%}, F1 {f1:.2%}')
  print(f'{sum(a == b for a, b in zip(theirs, ours, strict=True))} of {len(rows)} are the same')


def CompareVectors(out):
  recorded = json.loads((out / 'vectors.json').read_bytes())
  for name, wanted in recorded['vectors'].items():
    given = np.array([each[0].value for each in zoo.Predictor(name).Predict(recorded['texts'])])
    print(f'{name}: greatest difference {np.abs(given - wanted).max():.1e}')


def Main():
  jobs = {
    'logits': CompareLogits,
    'tags': CompareTags,
    'answers': CompareAnswers,
    'vectors': CompareVectors,
  }
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('what', choices=jobs)
  parser.add_argument('out', type=pathlib.Path)
  args = parser.parse_args()
  process.UseOneThreadAnOp()
  jobs[args.what](args.out)


if __name__ == '__main__':
  Main()
