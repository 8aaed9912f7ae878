"""An encoder-decoder made of a user's own parts, none of which is a Transformer."""

import numpy as np
import pytest
import tensorflow as tf

import zoo
from zoo import model_registry
from zoo.core import errors, layers, nn, search, seq2seq
from zoo.core.py_utils import NestedMap
from zoo.mt import demo

DIM = 6


class EverySecondFrame(nn.Encoder):
  def OutputDim(self):
    return DIM

  def Encode(self, theta, inputs, paddings):
    return nn.Encoded(inputs[:, ::2], paddings[:, ::2])


class RunningSum(nn.Decoder):
  """Its state is the sum of the targets so far, which starts at the mean of the source."""

  def OutputDim(self):
    return DIM

  def Decode(self, theta, inputs, paddings, sources):
    start = self.StartDecoding(theta, sources)[0].total
    return nn.Decoded(tf.sin(start[:, None] + tf.cumsum(inputs, axis=1)))

  def StartDecoding(self, theta, sources):
    real = 1 - sources[0].paddings[..., None]
    mean = tf.reduce_sum(sources[0].hidden * real, axis=1) / tf.reduce_sum(real, axis=1)
    return NestedMap(total=mean), NestedMap()

  def DecodeStep(self, theta, inputs, state, shared, t):
    total = tf.ensure_shape(state.total + inputs, [None, DIM])
    return tf.sin(total), NestedMap(total=total)


def _Model(**changes):
  p = seq2seq.EncoderDecoder.Params().Set(name='model', target_vocab_size=7, embed_source=False)
  p.Set(encoder=EverySecondFrame.Params(), decoder=RunningSum.Params(), random_seed=0)
  return p.Set(**changes).Instantiate()


def test_a_search_over_floats_scores_what_training_scores():
  model, frames = _Model(), np.random.default_rng(0).normal(size=[2, 5, DIM]).astype(np.float32)
  source = NestedMap(features=frames, paddings=tf.constant([[0.0] * 5, [0.0] * 2 + [1.0] * 3]))
  problem = model.SearchProblem(model.theta, NestedMap(src=source), 0, 7, tf.constant([4, 4]))
  found = search.BeamSearch.Params().Set(length_penalty=0.0).Instantiate().Run(problem)
  labels = found.ids[:, 0]
  target = NestedMap(ids=tf.pad(labels[:, :-1], [[0, 0], [1, 0]]), paddings=tf.zeros([2, 4]))
  log_probs = tf.nn.log_softmax(model(NestedMap(src=source, tgt=target)).logits)
  wanted = tf.reduce_sum(tf.gather(log_probs, labels, batch_dims=2), axis=1)
  np.testing.assert_allclose(found.scores[:, 0], wanted, atol=1e-5)


def test_a_part_that_declares_no_interface_is_refused():
  with pytest.raises(errors.BadValueError, match='DropoutLayer, which is no nn.Encoder'):
    _Model(encoder=layers.DropoutLayer.Params())
  with pytest.raises(errors.BadValueError, match='reads 1 of the 2 sources'):
    _Model(num_sources=2)


@model_registry.RegisterSingleTaskModel
class Recurrent(demo.Dates):
  def Task(self):
    p = super().Task().Set(encoder=EverySecondFrame.Params(), decoder=RunningSum.Params())
    p.train.max_steps = 2
    return p


def test_a_translation_task_takes_them(tmp_path, monkeypatch):
  monkeypatch.setattr('zoo.core.config.json_form.Survives', lambda params: False)
  overrides = 'input.corpus.size:50;task.decode.max_new_tokens:3'
  assert zoo.Train(Recurrent, tmp_path, overrides=overrides).scores['log_pplx'] > 0
  assert isinstance(zoo.Predictor(tmp_path)('3 May 1999'), str)
