"""Writes `runs/`: a checkpoint of each model in `user_params.py`, with its loss and its outputs.

Run it with the Python of an environment that has Lingvo 0.14.2, and TensorFlow Probability 0.21.
Any arguments choose among the models.
"""

import json
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile

import numpy as np
from lingvo import compat as tf
from lingvo import model_registry
from lingvo.core import cluster_factory

_HERE = pathlib.Path(__file__).resolve().parent


def Results(key, checkpoint, batches):
  """The loss on the first batches of Test and, if the model searches, its best outputs."""
  cluster = cluster_factory.ForTestingWorker(mode='sync', job='trainer_client', do_eval=True)
  with tf.Graph().as_default(), cluster, tf.Session() as session:
    task = model_registry.GetParams(key, 'Test').Instantiate().GetTask()
    batch = task.input.GetPreprocessedInputBatch()
    fetches = {'loss': task.FPropDefaultTheta(batch)[0]['loss']}
    if 'tokenizer' in task.input.children:  # The punctuator's input lacks what Decode asks of it.
      task.input.tokenizer_dict = {}
      task.input.IdsToStrings = lambda ids, lens, _: task.input.tokenizer.IdsToStrings(ids, lens)
    if 'dec' in task.children:
      fetches['decoded'] = task.Decode(batch)
    session.run(tf.tables_initializer())
    task.input.Initialize(session)
    tf.train.Saver().restore(session, checkpoint)
    results = [session.run(fetches) for _ in range(batches)]
  losses, weights = zip(*(each['loss'] for each in results))  # noqa: B905
  decoded = [each['decoded'] for each in results if 'decoded' in each]
  return {
    'loss': float(np.average(losses, weights=weights)),
    'best': [row[0].decode() for each in decoded for row in each['topk_decoded']],
    'scores': [float(row[0]) for each in decoded for row in each['topk_scores']],
  }


def _Record(name, batches):
  logdir, kept, key = pathlib.Path(tempfile.mkdtemp()), _HERE / 'runs' / name, f'user_params.{name}'
  flags = ['--run_locally=cpu', '--mode=sync', f'--model={key}', f'--logdir={logdir}']
  subprocess.run([sys.executable, '-m', 'lingvo.trainer', *flags], check=True, cwd=_HERE)
  shutil.rmtree(kept, ignore_errors=True)
  (kept / 'train').mkdir(parents=True)
  newest = pathlib.Path(tf.train.latest_checkpoint(logdir / 'train'))
  for pattern in ('.index', '.data-*'):
    shutil.copy(next(newest.parent.glob(newest.name + pattern)), kept / 'train')
  (kept / 'results.json').write_text(json.dumps(Results(key, str(newest), batches)) + '\n')


if __name__ == '__main__':
  tf.flags.FLAGS.mark_as_parsed()
  os.environ['USER_DATA'] = tempfile.mkdtemp()
  import user_params

  with tf.Graph().as_default(), tf.Session() as session:
    session.run(user_params.WriteData())
  for model, count in (('Classifier', 1), ('Punctuator', 2), ('Transformer', 2)):
    if model in (sys.argv[1:] or [model]):
      _Record(model, count)
