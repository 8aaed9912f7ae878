"""What Lingvo's recorded cases do not cover, against NumPy."""

import numpy as np
import tensorflow as tf

from zoo.core import layers, learner, optimizer, py_utils, schedule
from zoo.core.nested_map import NestedMap
from zoo.core.nn.optimizers import muon

_RNG = np.random.default_rng(0)
W, G = (_RNG.normal(size=(6, 4)).astype(np.float32) for _ in range(2))


def _After(params, grad, name='m/w/var'):
  variable = tf.Variable(W, name=name)
  params.Instantiate().Apply(0.1, NestedMap(w=py_utils.VarGrad(variable, grad)))
  return variable.numpy()


def test_adam_decays_weights_apart_from_the_gradient():
  got = _After(optimizer.Adam.Params().Set(weight_decay=0.5, epsilon=0.0), G)
  np.testing.assert_allclose(got, W * (1 - 0.1 * 0.5) - 0.1 * np.sign(G), atol=1e-5)


def test_muon_steps_along_the_orthogonal_factor():
  u, _, vt = np.linalg.svd(G, full_matrices=False)
  step = (W - _After(optimizer.Muon.Params().Set(matrix_weight_decay=0.0), G)) / (
    0.1 * 2 * 0.2 * 6**0.5
  )
  singular = u.T @ step @ vt.T
  np.testing.assert_allclose(singular, np.diag(np.diag(singular)), atol=1e-3)
  np.testing.assert_allclose(np.diag(singular), 1, atol=0.35)
  np.testing.assert_allclose(muon.Orthogonalize(G.T, 5), step.T, atol=1e-3)


def test_muon_leaves_embeddings_to_adam():
  np.testing.assert_array_equal(
    _After(optimizer.Muon.Params(), G, 'm/wm/var'), _After(optimizer.Adam.Params(), G)
  )


def test_a_non_finite_gradient_moves_no_weight_and_no_slot():
  variable = tf.Variable(W, name='w')
  teacher = learner.Learner.Params().Set(name='loss', learning_rate=1.0).Instantiate()
  teacher.ApplyGradients(NestedMap(w=py_utils.VarGrad(variable, G)))
  state = [variable, *teacher.optimizer.State().values()]
  before = [each.numpy() for each in state]
  assert not teacher.ApplyGradients(NestedMap(w=py_utils.VarGrad(variable, G * np.nan))).applied
  assert all(np.array_equal(a, b) for a, b in zip(state, before, strict=True))


def test_penalties_spare_exempt_weights():
  norm = layers.LayerNorm.Params().Set(name='n', input_dim=2, direct_scale=True).Instantiate()
  variables = NestedMap(plain=tf.Variable([2.0], name='w'), scale=norm.vars.scale)
  p = learner.Learner.Params().Set(
    name='loss',
    learning_rate=1.0,
    optimizer=optimizer.SGD.Params(),
    l1_regularizer_weight=0.5,
    l2_regularizer_weight=0.1,
  )
  p.Instantiate().ApplyGradients(
    variables.Transform(lambda var: py_utils.VarGrad(var, tf.zeros_like(var)))
  )
  np.testing.assert_allclose(np.concatenate(variables.Flatten()), [1.3, 1, 1], rtol=1e-6)


def test_warmup_hold_decay():
  rate = (
    schedule.WarmupHoldDecay.Params()
    .Set(warmup_steps=10, total_steps=100, decay_fraction=0.5)
    .Instantiate()
  )
  np.testing.assert_allclose(
    [rate.Value(t) for t in (0, 4, 9, 50, 75, 100)], [0.1, 0.5, 1, 1, 0.5, 0], atol=1e-6
  )
