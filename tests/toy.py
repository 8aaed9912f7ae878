"""A model that builds in a moment, for tests of what surrounds a model."""

import json
import os
import pathlib
import random
import subprocess
import sys
import time

import numpy as np
import tensorflow as tf

from zoo import model_registry
from zoo.core import base_layer, base_model_params, codec_task, data, layers, py_utils, schedule
from zoo.core.nn import token_metrics
from zoo.core.seq2seq.codec import Seq2SeqCodec


def WriteCorpus(folder, train=60, dev=11):
  """Words of 1 to 9 letters, and the same in upper case."""
  folder.mkdir(exist_ok=True)
  rng = random.Random(0)
  for split, count in (('train', train), ('dev', dev)):
    words = [''.join(rng.choices('abcdef', k=rng.randint(1, 9))) + '\n' for _ in range(count)]
    (folder / f'{split}.src').write_text(''.join(words))
    (folder / f'{split}.tgt').write_text(''.join(words).upper())
  return folder


class Poison(base_layer.BaseLayer):
  """From a given step on, its output or its gradient is not finite."""

  @classmethod
  def Params(cls):
    p = super().Params()
    p.Define('steps', (0, 0), 'The first poisoned step, and the first clean one after it.')
    p.Define('gradient_only', False, 'Keeps the output finite.')
    return p

  def _CreateLayerVariables(self):
    self.CreateVariable('zero', py_utils.WeightParams([], py_utils.WeightInit.Constant(0.0)))

  def FProp(self, theta, x):
    p, step = self.params, py_utils.GetGlobalStep()
    poisoned = tf.cast((p.steps[0] <= step) & (step < p.steps[1]) & (not self.do_eval), x.dtype)
    change = theta.zero - tf.stop_gradient(theta.zero)
    return x + (0.5 * tf.sqrt(change + 1 - poisoned) if p.gradient_only else 1e-3 / (1 - poisoned))


class ToyTask(codec_task.CodecTask):
  """Maps each source character to the target character at its position."""

  LOSS_IS_MEAN_OVER_ROWS = True

  @classmethod
  def Params(cls):
    p = super().Params().Set(name='toy', codec=Seq2SeqCodec.Params())
    p.codec.tokenizer = data.Characters.Params()
    p.Define('dim', 8, 'Feature size.')
    p.Define('dropout_prob', 0.3, 'On the hidden layer.')
    p.Define(
      'hidden', layers.FeedForwardNet.Params().Set(hidden_layer_dims=[8]), 'The hidden layers.'
    )
    p.Define('poison', Poison.Params(), 'Off by default.')
    return p

  def __init__(self, params):
    super().__init__(params)
    p, classes = self.params, self.codec.source_tokenizer.vocab_size
    self.CreateChild(
      'emb', layers.SimpleEmbeddingLayer.Params().Set(vocab_size=classes, embedding_dim=p.dim)
    )
    self.CreateChild('hidden', p.hidden.Copy().Set(input_dim=p.dim))
    self.CreateChild('dropout', layers.DropoutLayer.Params().Set(keep_prob=1 - p.dropout_prob))
    self.CreateChild('poison', p.poison)
    self.CreateChild(
      'softmax', layers.SimpleFullSoftmax.Params().Set(input_dim=8, num_classes=classes)
    )

  def ComputePredictions(self, theta, batch):
    x = self.hidden.FProp(
      theta.hidden, self.emb.EmbLookup(theta.emb, batch.src.ids), batch.src.paddings[..., None]
    )
    x = self.poison.FProp(theta.poison, self.dropout.FProp(theta.dropout, x))
    return self.softmax.Logits(theta.softmax, x)

  def ComputeLoss(self, theta, logits, batch):
    return token_metrics.TokenMetrics(
      self.softmax, theta.softmax, logits, batch.tgt.labels, batch.tgt.weights
    )

  def DecodeWithTheta(self, theta, batch):
    ids = tf.argmax(self.ComputePredictions(theta, batch), axis=-1)
    return {'ids': py_utils.ApplyPadding(batch.src.paddings, ids)}

  def ReadOut(self, out):
    return [[codec_task.Prediction(self.codec.target_tokenizer.Decode(row))] for row in out['ids']]


@model_registry.RegisterSingleTaskModel
class Toy(base_model_params.SingleTaskModelParams):
  """About 9 steps an epoch."""

  def Train(self):
    return data.ExampleInput.Params().Set(batching=data.FixedBatches.Params().Set(batch_size=7))

  def Dev(self):
    return self.Train().Set(split='dev')

  def Task(self):
    p = ToyTask.Params()
    p.train.Set(
      learning_rate=0.05,
      lr_schedule=schedule.Constant.Params(),
      max_steps=12,
      summary_interval_steps=3,
      eval_interval_steps=6,
      save_interval_steps=4,
    )
    return p


def Tensors(logdir, step=None, folder='train'):
  """Every tensor of a checkpoint, read by TensorFlow itself."""
  place = pathlib.Path(logdir, folder)
  reader = tf.train.load_checkpoint(str(place if step is None else place / f'ckpt-{step:08d}'))
  return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def AssertSameBits(got, want):
  assert got.keys() == want.keys()
  assert [
    name for name in want if np.asarray(got[name]).tobytes() != np.asarray(want[name]).tobytes()
  ] == []


def Rows(logdir):
  """`metrics.jsonl`, without the times."""
  lines = pathlib.Path(logdir, 'train/metrics.jsonl').read_text().splitlines()
  return [json.loads(line) | {'seconds': 0} for line in lines]


def Events(folder):
  paths = sorted(map(str, pathlib.Path(folder).glob('events.*')))
  events = map(tf.compat.v1.Event.FromString, tf.data.TFRecordDataset(paths).as_numpy_iterator())
  return [event for event in events if event.HasField('summary')]


def Start(*flags, **options):
  """The trainer as a process of its own."""
  environment = (
    os.environ | {'PYTHONPATH': str(pathlib.Path(__file__).parents[1])} | options.pop('env', {})
  )
  pipes = {'stdout': subprocess.PIPE, 'stderr': subprocess.PIPE, 'text': True}
  return subprocess.Popen(
    [sys.executable, '-m', 'zoo.trainer', *flags], env=environment, **pipes | options
  )


def WaitFor(condition, process, seconds=300):
  deadline = time.monotonic() + seconds
  while not condition():
    assert process.poll() is None, process.communicate()
    assert time.monotonic() < deadline
    time.sleep(0.002)
