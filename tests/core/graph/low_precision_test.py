"""Sums of gradients are made in float32."""

import numpy as np
import pytest
import tensorflow as tf

from zoo import model_registry
from zoo.core import layers
from zoo.core.graph import kernels, products, weights
from zoo.core.nested_map import NestedMap

ROWS = 10_000


@pytest.mark.parametrize('dtype', [tf.bfloat16, tf.float16])
@pytest.mark.parametrize(
  'use',
  [
    lambda ones, w: kernels.Lookup(w[None], tf.zeros([ROWS], tf.int32)),
    lambda ones, w: products.Affine(ones, tf.eye(4, dtype=w.dtype), w),
    lambda ones, w: kernels.Add(ones[:, None], w[None, None]),
    lambda ones, w: kernels.Scale(ones, w),
  ],
)
def test_ten_thousand_ones_sum_to_ten_thousand(use, dtype):
  w = tf.ones([4], dtype)
  with tf.GradientTape() as tape:
    tape.watch(w)
    y = use(tf.ones([ROWS, 4], dtype), w)
  np.testing.assert_allclose(tf.cast(tape.gradient(y, w), tf.float32), [ROWS] * 4, rtol=2**-8)


def test_the_bias_of_a_convolution():
  p = layers.Conv2DLayer.Params().Set(name='c', filter_shape=(1, 1, 1, 2), filter_stride=(1, 1))
  layer = p.Set(
    bias=True, batch_norm=False, activation='NONE', fprop_dtype=tf.bfloat16
  ).Instantiate()
  with tf.GradientTape() as tape:
    y, _ = layer.FPropDefaultTheta(tf.ones([1, 100, 100, 1]))
  np.testing.assert_allclose(tape.gradient(y, layer.vars.b), [ROWS] * 2, rtol=2**-8)


def test_every_gradient_of_a_one_layer_bert_tiny_on_8192_tokens():
  p = model_registry.GetClass('bert.pretrain.BertTiny')().Task().Set(name='task', random_seed=1)
  p.encoder.trunk.stack.num_layers = 1
  wide = p.Instantiate()
  variables = weights.ByName(wide.vars)
  narrow = p.Copy().Set(fprop_dtype=tf.bfloat16)
  narrow = narrow.Instantiate(variable_factory=lambda spec: variables[spec.name])
  rng = np.random.default_rng(0)
  ids = np.minimum(rng.zipf(1.3, (64, 128)) + 4, 3999).astype(np.int32)
  batch = NestedMap(ids=ids, paddings=np.zeros(ids.shape, np.float32))
  batch.masked_positions = np.argsort(rng.random(ids.shape))[:, :19].astype(np.int32)
  batch.masked_labels = np.take_along_axis(ids, batch.masked_positions, axis=1)
  batch.segment_ids = np.zeros_like(ids)
  batch.masked_weights = np.ones((64, 19), np.float32)

  def Gradients(task):
    with tf.GradientTape() as tape:
      loss = task.FPropTower(task.theta, batch.Transform(tf.constant))[0]['loss'][0]
    return tape.gradient(loss, variables)

  want, got = Gradients(wide), Gradients(narrow)
  for name in variables:
    # A bias on the keys shifts all of a query's logits alike, so its true gradient is 0.
    size = np.linalg.norm(want[name.replace('/key/b/', '/query/b/')])
    assert np.linalg.norm(got[name] - want[name]) < 0.05 * size, name
