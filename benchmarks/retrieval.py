"""Teaches an English embedder to find the German translation of a caption, on Multi30k.

  python benchmarks/retrieval.py MULTI30K_DIR WORK_DIR

Train is the first 3,200 pairs, for one epoch. Each of Dev's 1,014 captions is ranked against all of
its translations, before training and after.
"""

import gzip
import json
import pathlib
import sys

import zoo
from zoo.core.system import process

KEY = 'bert.finetune.Retriever'


def WritePairs(source: pathlib.Path, split: str, path: pathlib.Path, count: int | None) -> None:
  english, german = (
    gzip.decompress((source / f'{split}.{language}.gz').read_bytes()).decode().split('\n')[:-1]
    for language in ('en', 'de')
  )
  rows = [{'query': a, 'passage': b} for a, b in zip(english, german, strict=True)]
  path.write_text(''.join(json.dumps(row) + '\n' for row in rows[:count]))


def Main(source: pathlib.Path, work: pathlib.Path) -> None:
  process.UseOneThreadAnOp()
  data = work / 'data'
  data.mkdir(parents=True, exist_ok=True)
  WritePairs(source, 'train', data / 'train.jsonl', 3200)
  WritePairs(source, 'val', data / 'dev.jsonl', None)
  before = zoo.Evaluate(KEY, data / 'dev.jsonl').scores
  after = zoo.Train(KEY, work / 'run', data_dir=data, overrides='train.max_epochs:1').scores
  for name in ('recall_at_1', 'recall_at_10', 'mrr'):
    print(f'{name}: {before[name]:.3f} before, {after[name]:.3f} after')


if __name__ == '__main__':
  Main(*map(pathlib.Path, sys.argv[1:]))
