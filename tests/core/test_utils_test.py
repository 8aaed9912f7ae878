"""For each property of `CheckLayer`, a layer that lacks it."""

import random

import numpy as np
import pytest
import tensorflow as tf

from zoo.core import base_layer, layers, py_utils, test_utils
from zoo.core.nested_map import NestedMap
from zoo.core.testing import properties

X = np.random.default_rng(0).normal(size=(2, 4, 3)).astype(np.float32)
PADDINGS = np.array([[0, 0, 0, 0], [0, 0, 1, 1]], np.float32)


class Sound(base_layer.BaseLayer):
  """A running sum of scaled inputs."""

  def _CreateLayerVariables(self):
    self.CreateVariable('w', py_utils.WeightParams([3], dtype=self.params.dtype))

  def FProp(self, theta, x, paddings):
    return tf.cumsum(py_utils.ApplyPadding(paddings[..., None], x) * theta.w, axis=1)

  def InitStates(self, theta, batch, length):
    return tf.zeros([batch, 1, 3])

  def ExtendStep(self, theta, x, state):
    return (state + x * theta.w,) * 2

  @classmethod
  def FPropMeta(cls, p, x, paddings):
    return NestedMap(flops=x.size, out_shapes=(x,))


class ChangesItsParams(Sound):
  def __init__(self, params):
    super().__init__(params)
    params.random_seed = 7


class Noisy(Sound):
  def FProp(self, theta, x, paddings):
    return super().FProp(theta, x + tf.random.normal(tf.shape(x), dtype=x.dtype), paddings)


class NeedsStaticShapes(Sound):
  def FProp(self, theta, x, paddings):
    return super().FProp(theta, x / (x.shape[1] or 1), paddings)


class CallsPython(Sound):
  def FProp(self, theta, x, paddings):
    return super().FProp(
      theta, x, tf.ensure_shape(tf.numpy_function(np.abs, [paddings], paddings.dtype), [None, None])
    )


class ReadsItsOwnVariable(Sound):
  def FProp(self, theta, x, paddings):
    return super().FProp(self.theta, x, paddings)


class HalvesItsGradient(Sound):
  def FProp(self, theta, x, paddings):
    return super().FProp(NestedMap(w=(theta.w + tf.stop_gradient(theta.w)) / 2), x, paddings)


class HalvesItsGradientInFloat32(HalvesItsGradient):
  def _CreateLayerVariables(self):
    self.CreateVariable('w', py_utils.WeightParams([3]))


class MixesRows(Sound):
  def FProp(self, theta, x, paddings):
    return super().FProp(theta, x - tf.reduce_mean(x, axis=0), paddings)


class IgnoresPaddings(Sound):
  def FProp(self, theta, x, paddings):
    return tf.cumsum(x * theta.w, axis=1, reverse=True)


class StepsWrongly(Sound):
  def ExtendStep(self, theta, x, state):
    return x * theta.w, state


class MisstatesItsShape(Sound):
  @classmethod
  def FPropMeta(cls, p, x, paddings):
    return NestedMap(flops=0, out_shapes=(x[:2],))


class HidesAWeight(Sound):
  def __init__(self, params):
    super().__init__(params)
    self.hidden = random.random()

  def FProp(self, theta, x, paddings):
    return super().FProp(theta, x + self.hidden, paddings)


class CancelsLargeNumbers(Sound):
  def FProp(self, theta, x, paddings):
    return super().FProp(theta, (x + 300) - 300, paddings)


BROKEN = [
  ('params', ChangesItsParams, 'random_seed'),
  ('determinism', Noisy, r'off by \d.* at \['),
  ('graph', NeedsStaticShapes, 'any batch and length'),
  ('xla', CallsPython, 'PyFunc'),
  ('theta', ReadsItsOwnVariable, 'w is read from the layer'),
  ('gradients', HalvesItsGradient, r'theta\.w gives a slope'),
  ('gradients', HalvesItsGradientInFloat32, r'theta\.w gives a slope'),
  ('batch', MixesRows, 'changing row'),
  ('padding', IgnoresPaddings, 'padded positions of x'),
  ('causality', IgnoresPaddings, 'position 1 of x'),
  ('extend_step', StepsWrongly, 'off by'),
  ('fprop_meta', MisstatesItsShape, r'\(2, 4\)'),
  ('checkpoint', HidesAWeight, 'not in `vars`'),
  ('bfloat16', CancelsLargeNumbers, 'off by'),
]


def test_a_sound_layer_passes():
  test_utils.CheckLayer(Sound.Params(), X, PADDINGS)


@pytest.mark.parametrize(('name', 'cls', 'message'), BROKEN)
def test_a_broken_layer_is_caught_by_its_property(name, cls, message):
  with pytest.raises(test_utils.LayerCheckError, match=f'(?s){name}: .*{message}') as caught:
    test_utils.CheckLayer(cls.Params(), X, PADDINGS, exempt=properties.PROPERTIES.keys() - {name})
  assert list(caught.value.failures) == [name]


def test_every_property_has_a_broken_layer():
  assert {name for name, *_ in BROKEN} | {'reports'} == properties.PROPERTIES.keys()


def test_an_unknown_exemption_is_refused():
  with pytest.raises(ValueError, match='Did you mean gradients'):
    test_utils.CheckLayer(Sound.Params(), X, PADDINGS, exempt=['gradient'])


def test_goldens_are_recorded_then_compared(tmp_path, monkeypatch):
  monkeypatch.setenv('ZOO_UPDATE_GOLDENS', '1')
  test_utils.CompareToGoldenText(tmp_path / 'a.txt', 'one\n')
  test_utils.CompareToGoldenValues(tmp_path / 'b.json', NestedMap(x=X))
  monkeypatch.delenv('ZOO_UPDATE_GOLDENS')
  test_utils.CompareToGoldenValues(tmp_path / 'b.json', NestedMap(x=X + 1e-7))
  with pytest.raises(AssertionError, match=r'-one\n\+two'):
    test_utils.CompareToGoldenText(tmp_path / 'a.txt', 'two\n')
  with pytest.raises(AssertionError, match='golden.x'):
    test_utils.CompareToGoldenValues(tmp_path / 'b.json', NestedMap(x=X + 1e-2))


class LingvoStyleTest(test_utils.TestCase):
  def testSessionAndEvalMode(self):
    with self.session(use_gpu=False), self.SetEval(True):
      layer = layers.DropoutLayer.Params().Set(name='d', keep_prob=0.1).Instantiate()
      total = self.evaluate(tf.reduce_sum(layer.FPropDefaultTheta(tf.ones([10]))))
    test_utils.CompareToGoldenSingleFloat(self, 10.0, total)


class Balanced(base_layer.BaseLayer):
  """Reports, in training mode only, the auxiliary loss that it is given."""

  @classmethod
  def Params(cls):
    p = super().Params()
    p.Define('loss', 'sound', 'Which loss.')
    return p

  def FProp(self, theta, inputs, paddings):
    real = py_utils.ApplyPadding(paddings[..., None], inputs)
    losses = {
      'sound': lambda: tf.reduce_sum(real**2),
      'padded': lambda: tf.reduce_sum(inputs**2),
      'steep': lambda: tf.reduce_sum(tf.sqrt(real - tf.stop_gradient(real))),
      'vector': lambda: tf.reduce_sum(real**2, axis=[1, 2]),
    }
    if not self.do_eval:
      py_utils.AddAuxLoss(losses[self.params.loss]())
    return real


PADDED = tf.random.normal([2, 3, 4], seed=0), tf.constant([[0.0, 0, 0], [0, 0, 1]])


@pytest.mark.parametrize(
  'loss, fault', [('padded', 'padding'), ('steep', 'gradients'), ('vector', 'reports')]
)
def test_an_auxiliary_loss_is_checked_in_training_mode(loss, fault):
  with pytest.raises(test_utils.LayerCheckError) as caught:
    test_utils.CheckLayer(Balanced.Params().Set(loss=loss), *PADDED, exempt=['xla'])
  assert caught.value.failures[fault].startswith('in training mode')
  assert loss == 'vector' or list(caught.value.failures) == [fault]


def test_it_says_what_it_skipped(capsys):
  report = test_utils.CheckLayer(Balanced.Params(), *PADDED, exempt=['xla'])
  assert {'training', 'reports', 'padding'} <= set(report.passed)
  assert list(report.skipped) == ['xla', 'causality', 'extend_step', 'fprop_meta']
  assert 'Skipped causality: it is not causal.' in capsys.readouterr().out
