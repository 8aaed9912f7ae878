"""Compares every logit of the released language models with Transformers', in one padded batch.

python benchmarks/reference/lm.py --logits=DIR    # With torch and transformers.
python benchmarks/reference/lm_logits.py DIR
"""

import json
import pathlib
import sys

import numpy as np
import tensorflow as tf
from lm import RECORD, RELEASED

from zoo import pretrained
from zoo.core import data


def Main(folder):
  recorded = json.loads(RECORD.read_text())
  for name in RELEASED:
    task = pretrained.Load(name)
    batch = data.Pad([case['ids'] for case in recorded[name]]).Transform(tf.constant)
    ours = task.ComputePredictions(task.theta, batch).logits[batch.paddings == 0]
    theirs = np.concatenate(list(np.load(folder / f'{pathlib.PurePath(name).name}.npz').values()))
    print(f'{name}: the logits differ by at most {np.abs(ours - theirs).max():.1e}')


if __name__ == '__main__':
  Main(pathlib.Path(sys.argv[1]))
