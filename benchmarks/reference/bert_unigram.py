"""Sets a masked-LM run's Dev loss beside the unigram entropy of its training tokens.

  python benchmarks/reference/bert_unigram.py LOGDIR

The usual loss counts tokens that were shown unchanged, which are easy. So it is also given with
every predicted token hidden.
"""

import sys

import numpy as np

from zoo import trainer
from zoo.core import data
from zoo.core.runners.experiment import Experiment
from zoo.core.runners.logdir import Logdir
from zoo.core.runners.run import Run


def UnigramEntropy(folder):
  logdir = Logdir(folder)
  saved = logdir.ReadConfig()
  run = Run(Experiment.FromJson(saved, folder), logdir, saved['data_dir'])
  stores = run.Input(run.Outline(), 'Train').Load(data.Purpose.TRAIN).stores
  _, counts = np.unique(np.concatenate([x.Values('text_ids') for x in stores]), return_counts=True)
  shares = counts / counts.sum()
  return -shares @ np.log(shares)


def Main(folder):
  all_hidden = '--model_params_override=task.codec.same_prob:0.0;task.codec.random_prob:0.0'
  for title, flags in (('With every predicted token hidden', [all_hidden]), ('As trained', [])):
    print(f'{title}:', flush=True)
    trainer.Main([f'--logdir={folder}', '--job=evaler_once_Dev', *flags])
  print(f'Unigram entropy: {UnigramEntropy(folder):.3f}')


if __name__ == '__main__':
  Main(*sys.argv[1:])
