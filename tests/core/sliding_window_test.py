"""A stack in which some layers see only a window."""

import numpy as np
import pytest
import tensorflow as tf

from zoo.core import batch_major_attention as bma
from zoo.core import errors, layers, py_utils

X = np.random.default_rng(0).normal(size=[2, 9, 8]).astype(np.float32)


def _Stack(window=3, **options):
  full = bma.TransformerLayer.Params()
  local = full.Copy()
  local.tr_atten_tpl.atten_tpl = bma.LocalSelfAttention.Params().Set(
    left_context=window,
    rope_tpl=layers.RotaryPositionalEmbeddingLayer.Params(),
    qk_norm_tpl=layers.LayerNorm.Params(),
  )
  return bma.StackedTransformerLayers.Params().Set(
    name='stack',
    num_layers=3,
    mdl_dim=8,
    hidden_dim=6,
    num_atten_heads=2,
    mask_self_atten=True,
    logit_bias_tpl=bma.RelativePositionBias.Params().Set(bidirectional=False),
    transformer_layer_params_tpl=[full, local],
    params_init=py_utils.WeightInit.Gaussian(0.5),
    random_seed=1,
    **{'layer_pattern': [1, 0]} | options,
  )


@pytest.mark.parametrize('window', [1, 3])
def test_steps_give_the_whole_pass_from_a_bounded_cache(window):
  stack = _Stack(window).Instantiate()
  paddings = tf.constant([[0.0] * 9, [1, 1, 1, 1] + [0] * 5])
  state, steps = stack.InitStates(stack.theta, 2), []
  for start, stop in [(0, 1), (1, 5), (5, 6), (6, 9)]:
    x, seen = X[:, start:stop], paddings[:, :stop]
    outputs, state = stack.ExtendStep(stack.theta, x, None, None, state, start, seen)
    steps.append(outputs)
  whole, real = stack(X, paddings)[0], paddings == 0
  np.testing.assert_allclose(tf.concat(steps, 1)[real], whole[real], atol=1e-4)
  assert [each.key.shape[2] for each in state.x_layers] == [window - 1, 9, window - 1]


@pytest.mark.parametrize('pattern', [[], [0, 2], 'local', [0.5]])
def test_a_pattern_must_index_the_templates(pattern):
  with pytest.raises(errors.BadValueError, match='layer_pattern must list indices of its 2'):
    _Stack(layer_pattern=pattern).Instantiate()


def test_a_window_takes_lingvos_arguments_and_refuses_a_cache_of_another_step():
  p = bma.LocalSelfAttention.Params().Set(name='a', input_dim=8, hidden_dim=8, left_context=3)
  layer = p.Set(params_init=py_utils.WeightInit.Gaussian(0.5)).Instantiate()
  empty = state = layer.InitStates(layer.theta, 2)
  for t in range(5):
    last, state = layer.ExtendStep(
      layer.theta, X[:, t : t + 1], state, tf.zeros([2, 5]), None, None, t
    )
  np.testing.assert_allclose(last[:, 0], layer(X, X, X, None)[0][:, 4], atol=1e-4)
  with pytest.raises(errors.BadValueError, match='needs the state from InitStates'):
    layer.ExtendStep(layer.theta, X[:, :1], empty, 4)
