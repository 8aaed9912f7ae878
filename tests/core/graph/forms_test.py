"""What is computed from a tensor's parts equals what the whole tensor gives."""

import collections

import numpy as np
import pytest
import tensorflow as tf

from tests.core.exporting import tiny
from zoo.core import batch_major_attention, data
from zoo.core.config import tree
from zoo.core.graph import forms, products, step_context
from zoo.core.nn import lora


def _LossAndGradients(task, fields=1):
  @tf.function(autograph=False)
  def Run(batch):
    with tf.GradientTape() as tape:
      loss = task.FProp(task.theta, batch)[0]['loss'][0]
    return loss, tape.gradient(loss, task.TrainableVariables().Flatten())

  records = tiny.Records([(text,) * fields for text in tiny.SENTENCES])
  examples = [x for each in task.codec.Encode(records, data.Purpose.TRAIN) for x in each]
  return Run(task.codec.Collate(examples, np.random.default_rng(0)).Transform(tf.constant))


def _AssertClose(got, want):
  for a, b in zip(tf.nest.flatten(got), tf.nest.flatten(want), strict=True):
    np.testing.assert_allclose(a, b, atol=2e-4 * np.abs(b).max() + 1e-6)


@pytest.mark.parametrize('recompute', [False, True])
def test_adapters_give_the_gradients_of_the_merged_weights(tmp_path, monkeypatch, recompute):
  p = lora.Apply(tiny.Llama(), rank=2)
  p.decoder.stack.Set(num_layers=1, recompute=recompute)
  task = tiny.Build(p, tmp_path)
  got = _LossAndGradients(task)
  monkeypatch.setattr(forms, 'Of', lambda tensor, kind: None)
  _AssertClose(got, _LossAndGradients(task))


@pytest.mark.parametrize('transpose', [False, True])
def test_an_adapted_weight_is_not_needed(transpose):
  base, a, b = (tf.random.stateless_normal(s, [0, 1]) for s in ([6, 2, 3], [6, 2], [2, 6]))
  x, merged = tf.ones([4, 6]), base.numpy().reshape(6, 6) + a.numpy() @ b.numpy()
  never_read = forms.Remember(tf.fill([6, 2, 3], np.nan), forms.LowRank(base, a, b))
  wanted = x.numpy() @ (merged.T if transpose else merged)
  _AssertClose(products.Affine(x, never_read, transpose_w=transpose), wanted)


@pytest.mark.parametrize('transpose', [False, True])
def test_the_gradients_of_a_narrow_product(transpose):
  x, w, dy = (tf.random.stateless_normal(s, [0, 1]) for s in ([5, 512], [512, 8], [5, 8]))
  given = tf.transpose(w) if transpose else w
  with tf.GradientTape() as tape:
    tape.watch([x, given])
    y = products.Affine(x, given, transpose_w=transpose)
  dw = x.numpy().T @ dy.numpy()
  wanted = [dy.numpy() @ w.numpy().T, dw.T if transpose else dw]
  _AssertClose(tape.gradient(y, [x, given], dy), wanted)


@pytest.mark.parametrize(
  ('make', 'fields'),
  [(lambda: tiny.Llama(num_kv_heads=2), 1), (tiny.T5, 2)],
  ids=['packed', 'relative_bias'],
)
def test_attention_in_blocks_gives_the_same_loss_and_gradients(tmp_path, make, fields):
  results = []
  for size in (None, 7):
    p = tree.SetEverywhere(tree.SetEverywhere(make(), 'num_layers', 1), 'query_block_size', size)
    for name in {x for _, node in tree.Subtrees(p) for x in node.GetKeys() if 'dropout_prob' in x}:
      tree.SetEverywhere(p, name, 0.0)
    results.append(_LossAndGradients(tiny.Build(p, tmp_path), fields))
  _AssertClose(*results)


def test_blocks_replay_their_dropout():
  p = batch_major_attention.TransformerAttentionLayer.Params().Set(
    name='a', input_dim=4, num_heads=1, is_masked=True, atten_dropout_prob=0.5, dtype=tf.float64
  )
  p.atten_tpl.query_block_size = 2
  layer, x = p.Instantiate(), tf.random.stateless_normal([1, 5, 4], [0, 1], dtype=tf.float64)

  @tf.function(autograph=False)
  def Run(x):
    with step_context.Open(seed=tf.constant([1, 2], tf.int64), draws=collections.Counter()):
      with tf.GradientTape() as tape:
        tape.watch(x)
        total = tf.reduce_sum(layer(x, None, None)[0] ** 2)
      return total, tape.gradient(total, x)

  step = 1e-6 * np.ones_like(x) * np.arange(4)
  slope = (Run(x + step)[0] - Run(x - step)[0]) / 2
  assert float(slope) == pytest.approx(np.sum(Run(x)[1] * step), rel=1e-5)
