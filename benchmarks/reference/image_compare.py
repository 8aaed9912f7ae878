"""Compares paramzoo with what `image_transformers.py` recorded, and exports each model for it.

python -m benchmarks.reference.image_compare DIR
"""

import functools
import json
import pathlib
import sys

import numpy as np

from zoo import pretrained
from zoo.core import data
from zoo.core.data import uncached
from zoo.core.exporting import export, hugging_face
from zoo.core.graph import step_context
from zoo.core.system import process


def Outputs(task, paths):
  """The [N, C] logits of a classifier, or else the [N, D] vectors."""
  examples = uncached.Examples(task.codec, [data.Record((each,)) for each in paths])
  with step_context.Open(do_eval=True):
    found = task.ComputePredictions(task.theta, task.codec.Collate(examples, None))
  return found.get('logits', found.embeddings).numpy()


def Export(task, folder):
  write = functools.partial(hugging_face.Export, describe=pretrained.Describe, load=pretrained.Load)
  return export.Export(task, write, folder)


def Main(out):
  process.UseOneThreadAnOp()
  recorded = json.loads((out / 'outputs.json').read_bytes())
  for source, wanted in recorded['outputs'].items():
    task = pretrained.Load(source)
    gap = np.abs(Outputs(task, recorded['paths']) - wanted).max()
    print(f'{source}: greatest difference {gap:.1e}')
    Export(task, out / 'exports' / pathlib.Path(source).name)


if __name__ == '__main__':
  Main(pathlib.Path(sys.argv[1]))
