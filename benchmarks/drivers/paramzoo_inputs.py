"""Writes our batches for the peers. That also fills the cache, as an earlier run would have.

paramzoo_inputs.py FOLDER DATA STEPS
"""

import itertools
import json
import pathlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from zoo import _runs
from zoo.core.data import lines
from zoo.core.runners import startup
from zoo.core.training import cluster


def _Batches(model: str, logdir: pathlib.Path, data_dir: pathlib.Path, steps: int) -> Iterator[Any]:
  run = _runs.Find(model, logdir, [], data_dir, to_train=True)
  inputs, _ = startup.PrepareInputs(run, cluster.Cluster(), is_new=True)
  return itertools.islice(inputs['Train'].TrainingBatches(run.seed), steps)


def _WriteTexts(folder: pathlib.Path, data: pathlib.Path) -> None:
  """Prompts with their answers for SmolLM2, and one long document for a language model."""
  english, german = (list(lines.Read(data / f'multi30k/val.{x}.gz')) for x in ('en', 'de'))
  pairs = [json.dumps({'prompt': x, 'answer': y}) for x, y in zip(english, german, strict=True)]
  document = list(lines.Read(data / 'multi30k/train.en.gz'))[:10_000]
  for split, rows in (('train', slice(4, None)), ('dev', slice(4))):
    (folder / f'{split}.jsonl').write_text('\n'.join(pairs[rows]))
    (folder / f'{split}.txt').write_text('\n'.join(document[rows]))


def Main(folder: pathlib.Path, data: pathlib.Path, steps: int) -> None:
  sources = list(lines.Read(data / 'multi30k/test_2016_flickr.en.gz'))
  (folder / 'lines.json').write_text(json.dumps(sources))
  (folder / 'question.txt').write_text('What is the capital of France?\n')
  _WriteTexts(folder, data)
  model = 'mt.multi30k.TransformerSmall'
  for i, batch in enumerate(_Batches(model, folder / 'mt', data / 'multi30k', steps)):
    source, target = batch.features.src, batch.features.tgt
    ids = source.ids, target.ids * (target.paddings == 0), target.labels
    np.savez(folder / f'training{i:03}', *ids, tokens=batch.tokens)
  model = 'bert.finetune.Classifier'
  for i, batch in enumerate(_Batches(model, folder / 'bert', data / 'sst2', steps)):
    arrays = batch.features.ids, batch.features.labels
    np.savez(folder / f'DistilBERT{i:03}', *arrays, tokens=batch.tokens)


if __name__ == '__main__':
  Main(pathlib.Path(sys.argv[1]), pathlib.Path(sys.argv[2]), int(sys.argv[3]))
