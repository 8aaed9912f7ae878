"""Measures how faithfully, and in how much memory, T5 is loaded.

python benchmarks/reference/t5.py logits LOGITS.npz    From t5_transformers.py.
python benchmarks/reference/t5.py outputs FOLDER       With greedy.jsonl and beam4.jsonl.
python benchmarks/reference/t5.py memory NAME          On Linux.
"""

import json
import pathlib
import resource
import subprocess
import sys

import numpy as np
import tensorflow as tf

from zoo import pretrained
from zoo.core import data
from zoo.core.graph import step_context


def Logits(path):
  recorded = dict(np.load(path))
  records = [data.Record(tuple(pair)) for pair in recorded.pop('pairs').tolist()]
  for name, expected in recorded.items():
    task = pretrained.Load(name)
    examples = [each for (each,) in task.codec.Encode(records, data.Purpose.EVAL)]
    batch = task.codec.Collate(examples, None)
    with step_context.Open(do_eval=True):
      logits = task.ComputePredictions(task.theta, batch).logits.numpy()[batch.tgt.weights > 0]
    print(f'{name}: {logits.size:,} logits differ by at most {abs(logits - expected).max():.1e}')


def Outputs(folder):
  for name, beam_size in (('greedy', 1), ('beam4', 4)):
    with pathlib.Path(folder, f'{name}.jsonl').open(encoding='utf-8') as stream:
      rows = list(map(json.loads, stream))
    flags = ['--model=t5.pretrained.T5Small', '--mode=predict', '--max_new_tokens=80']
    outputs = subprocess.check_output(
      [sys.executable, '-m', 'zoo.trainer', *flags, f'--beam_size={beam_size}'],
      input=''.join(row['source'] + '\n' for row in rows),
      encoding='utf-8',
    ).splitlines()
    same = sum(row['output'] == output for row, output in zip(rows, outputs, strict=True))
    print(f'{name}: {same} of {len(rows)} outputs are identical')


def Memory(name):
  def Peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6

  tf.Variable(0.0)
  before = Peak()
  task = pretrained.Load(name)
  size = sum(var.shape.num_elements() * var.dtype.size for var in task.vars.Flatten()) / 1e6
  print(
    f'{name}: {size:,.0f} MB of weights. TensorFlow takes {before:,.0f} MB and the peak is '
    f'{Peak():,.0f} MB, so loading adds {(Peak() - before) / size:.2f} times the weights. '
    f'{len(task.import_report.fresh)} variables are random.'
  )


if __name__ == '__main__':
  {'logits': Logits, 'outputs': Outputs, 'memory': Memory}[sys.argv[1]](sys.argv[2])
