import math

import numpy as np
import pytest
import tensorflow as tf

from zoo.core import activations, base_layer, batch_major_attention, layers, py_utils
from zoo.core.graph import recompute, seeds, step_context


def _Make(build, **params):
  class Layer(base_layer.BaseLayer):
    def __init__(self, params):
      super().__init__(params)
      build(self)

  return Layer.Params().Set(name='root', **params).Instantiate()


def _Fc():
  return layers.FCLayer.Params().Set(input_dim=2, output_dim=2)


def test_theta_paths_follow_keys_and_variable_names_follow_params():
  def Build(self):
    self.CreateChild('a', _Fc().Set(name='first'))
    self.CreateChildren('b', {'x': [_Fc(), _Fc()]})

  layer = _Make(Build)
  assert layer.vars.a.w.name == 'root/first/w/var:0'
  assert layer.vars.b.x[1].w.name == 'root/b_1/w/var:0'
  assert layer.GetDescendant('b.x[1]').path == 'root.b_1'
  assert layer.a.parent is layer
  for path, kind in (('c', KeyError), ('b.x[2]', IndexError), ('a[0]', TypeError)):
    with pytest.raises(kind):
      layer.GetDescendant(path)


def test_mistakes_in_construction_raise_lingvos_exceptions():
  with pytest.raises(AssertionError, match='needs a name'):
    _Fc().Instantiate()
  with pytest.raises(ValueError, match='without registering'):
    _Make(lambda self: _Fc().Set(name='stray').Instantiate())
  with pytest.raises(AssertionError, match='already'):
    _Make(
      lambda self: [
        self.CreateChild('a', _Fc()),
        self.CreateVariable('a', py_utils.WeightParams([1])),
      ]
    )
  with pytest.raises(ValueError, match='already constructed'):
    _Make(lambda self: None).CreateChild('late', _Fc())
  with pytest.raises(RuntimeError, match='batch_norm'):
    layers.ProjectionLayer.Params().Set(name='p', input_dim=1, output_dim=1).Instantiate()


def test_children_inherit_what_they_leave_unset():
  def Build(self):
    self.CreateChildren('fc', [_Fc(), _Fc().Set(fprop_dtype=tf.float32)])

  layer = _Make(Build, fprop_dtype=tf.bfloat16, params_init=py_utils.WeightInit.Constant(3.0))
  assert [each.w.dtype for each in layer.theta.fc] == [tf.bfloat16, tf.float32]
  assert layer.vars.fc[0].w.dtype == tf.float32
  assert (layer.vars.fc[0].w.numpy() == 3).all()


def test_an_outline_of_a_70b_model_allocates_nothing():
  p = batch_major_attention.StackedTransformerLayers.Params()
  outline = base_layer.Outline(
    p.Set(num_layers=80, mdl_dim=8192, hidden_dim=38000, num_atten_heads=64)
  )
  assert sum(math.prod(spec.shape) for spec in outline.vars.Flatten()) > 70e9


@pytest.mark.parametrize(
  ('name', 'deviation'),
  [
    ('Gaussian', 2),
    ('GaussianSqrtDim', 2 / 3**0.5),
    ('GaussianSqrtFanIn', 2 / 300**0.5),
    ('TruncatedGaussianSqrtFanOut', 0.8796 * 2 / 150**0.5),
    ('Uniform', 2 / 3**0.5),
    ('UniformPositive', 1 / 3**0.5),
    ('UniformUnitScaling', 2 / 300**0.5),
    ('Xavier', 2 * (2 / 450) ** 0.5),
  ],
)
def test_initializers_have_their_deviation(name, deviation):
  weight = py_utils.WeightParams([3, 100, 50], getattr(py_utils.WeightInit, name)(2.0, seed=1))
  assert np.std(_Make(lambda self: self.CreateVariable('w', weight)).vars.w) == pytest.approx(
    deviation, rel=0.03
  )


def test_dropout_follows_the_seed_and_differs_from_call_to_call():
  layer = layers.DropoutLayer.Params().Set(name='d', keep_prob=0.5).Instantiate()

  def TwoMasks(seed):
    with step_context.Open(seed=seeds.Pair(seed)):
      return [layer(tf.ones([64])).numpy().tolist() for _ in range(2)]

  assert TwoMasks(1) == TwoMasks(1) != TwoMasks(2)
  assert TwoMasks(1)[0] != TwoMasks(1)[1]
  assert layer(tf.ones([64])).numpy().tolist() != layer(tf.ones([64])).numpy().tolist()


def test_batch_norm_updates_at_once_outside_a_trainer():
  layer = layers.BatchNormLayer.Params().Set(name='bn', dim=1, decay=0.5).Instantiate()
  layer(tf.constant([[2.0], [6.0], [100.0]]), tf.constant([[0.0], [0.0], [1.0]]))
  assert (float(layer.vars.moving_mean[0]), float(layer.vars.moving_variance[0])) == (2.0, 2.5)


@pytest.mark.parametrize('in_graph', [False, True])
def test_recomputation_with_dropout_gives_the_plain_gradients(in_graph):
  p = batch_major_attention.StackedTransformerLayers.Params().Set(
    name='s',
    num_layers=2,
    mdl_dim=8,
    hidden_dim=8,
    num_atten_heads=2,
    dropout_prob=0.3,
    random_seed=1,
  )
  p.logit_bias_tpl = batch_major_attention.RelativePositionBias.Params()
  x = tf.random.stateless_normal([2, 5, 8], [1, 2])

  def Gradients(stack):
    with step_context.Open(seed=seeds.Pair(0)), tf.GradientTape() as tape:
      loss = tf.reduce_sum(tf.sin(stack(stack(x))))
    return tape.gradient(loss, stack.vars.Flatten())

  run = tf.function(Gradients, autograph=False) if in_graph else Gradients
  plain, recomputed = (run(p.Copy().Set(recompute=flag).Instantiate()) for flag in (False, True))
  for got, want in zip(recomputed, plain, strict=True):
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


def test_recomputation_reports_an_auxiliary_loss_once_and_with_its_gradient():
  def Branch(x):
    py_utils.AddAuxLoss(3 * x)
    return x * x

  x = tf.constant(2.0)
  with py_utils.CollectOutputs() as outputs, tf.GradientTape() as tape:
    tape.watch(x)
    loss = recompute.Recompute(Branch, x) + outputs.aux_losses['aux_loss']
  assert (float(loss), float(tape.gradient(loss, x))) == (10, 7)


def test_a_registered_activation_sizes_its_layer():
  activations.Register(
    'TEST_MAXOUT', lambda x: tf.reduce_max(tf.split(x, 3, -1), 0), flops=1, dim_multiplier=3
  )
  layer = _Fc().Set(name='fc', activation='TEST_MAXOUT').Instantiate()
  assert (layer.vars.w.shape, layer(tf.ones([5, 2])).shape) == ((2, 6), (5, 2))
  assert [activations.GetFlops(name) for name in ('SILU', 'GLU', 'GELU_APPROXIMATE_GLU')] == [
    5,
    5,
    7,
  ]
  with pytest.raises(KeyError):
    activations.GetFn('relu')
