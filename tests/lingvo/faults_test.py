"""Lingvo code gets Lingvo's meaning, or a refusal that says what to do."""

import pathlib

import numpy as np
import pytest
import tensorflow as tf

from tests import toy
from zoo import compat, model_registry
from zoo.core import (
  base_layer,
  base_model,
  batch_major_attention,
  cluster_factory,
  errors,
  layers,
  layers_with_attention,
  learner,
  optimizer,
  py_utils,
  test_utils,
)
from zoo.core.config import json_form
from zoo.core.nested_map import NestedMap

bma = batch_major_attention
X = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)
PAD = np.zeros([2, 3], np.float32)


def _Attention(cls=bma.MultiHeadedAttention):
  return cls.Params().Set(name='atten', input_dim=4, hidden_dim=4, num_heads=2)


def _Dense(**settings):
  return layers.FCLayer.Params().Set(name='fc', input_dim=2, output_dim=2, **settings)


class _Linear(base_model.BaseTask):
  """Its loss is the sum of `fc.w`, so that each gradient is 1."""

  @classmethod
  def Params(cls):
    p = super().Params().Set(name='task', params_init=py_utils.WeightInit.Constant(1.0))
    p.train.Set(optimizer=optimizer.SGD.Params(), learning_rate=0.1)
    return p

  def __init__(self, params):
    super().__init__(params)
    self.CreateChild('fc', _Dense(has_bias=False))

  def FPropTower(self, theta, input_batch):
    return {'loss': (tf.reduce_sum(theta.fc.w) * input_batch.x[0], 1.0)}, {}


def _Step(task, x=1.0):
  return task.TrainStep(NestedMap(x=np.float32([x])))


@pytest.mark.parametrize(
  ('base', 'method', 'advice'),
  [
    (bma.MultiHeadedAttention, '_AttenLogits', 'Override AttenLogits'),
    (bma.MultiHeadedAttention, '_AttenContext', 'AttenLogits or AttenProbs'),
    (bma.MultiHeadedAttention, '_DotAtten', 'AttenLogits or AttenProbs'),
    (_Linear, 'BProp', 'Override AdjustGradients'),
    (_Linear, 'PostTrainingLoop', 'Override PostTrainingStepUpdate'),
    (_Linear, 'ProcessFPropResults', 'summary_utils.scalar'),
    (learner.Learner, 'AdjustGradients', 'Override ApplyGradients'),
    (optimizer.Adam, 'GetOptimizer', '_Update'),
  ],
)
def test_a_hook_that_is_not_called_is_refused(base, method, advice):
  mine = type('Mine', (base,), {method: lambda self, *args: None, '__module__': __name__})
  with pytest.raises(errors.NotSupportedError, match=f'Mine defines {method}, .*{advice}'):
    mine.Params().Set(name='mine').Instantiate()


def test_such_a_name_is_free_for_a_method_that_its_own_class_calls():
  class Uniform(bma.MultiHeadedAttention):
    def _AttenLogits(self, logits):
      return 0 * logits

    def AttenLogits(self, theta, query, key):
      return self._AttenLogits(super().AttenLogits(theta, query, key))

  np.testing.assert_allclose(_Attention(Uniform).Instantiate()(X, X, X, PAD)[1], 1 / 3, rtol=1e-6)


def test_atten_probs_cannot_be_overridden_with_lingvos_arguments():
  class Mine(bma.MultiHeadedAttention):
    def AttenProbs(self, theta, query, key, paddings, segment_mask, per_step_padding=None):
      return query, None

  with pytest.raises(errors.NotSupportedError, match=r'Take \(theta, logits\)'):
    _Attention(Mine).Instantiate()


def test_gradients_are_adjusted_after_the_penalty_and_before_clipping():
  class Mine(_Linear):
    def AdjustGradients(self, vars_gradients):
      var, grad = vars_gradients.fc.w
      vars_gradients.fc.w = py_utils.VarGrad(var, grad * [[1.0, 0], [0, 0]] - 3)
      return vars_gradients

  p = Mine.Params()
  p.train.Set(l2_regularizer_weight=2.0, clip_gradient_norm_to_value=3**0.5)
  task = p.Instantiate()
  assert _Step(task)['grad_norm'] == pytest.approx(27**0.5)
  np.testing.assert_allclose(task.vars.fc.w, [[1, 1.1], [1.1, 1.1]], rtol=1e-6)


def test_a_layer_updates_itself_after_each_step_that_is_applied():
  class Capped(base_layer.BaseLayer):
    def PostTrainingStepUpdate(self):
      weight = self.parent.vars.fc.w
      return compat.group(super().PostTrainingStepUpdate(), weight.assign(weight * 0.5))

  class Mine(_Linear):
    def __init__(self, params):
      super().__init__(params)
      self.CreateChild('capped', Capped.Params())

  task = Mine.Params().Instantiate()
  _Step(task)
  _Step(task, np.nan)
  np.testing.assert_allclose(task.vars.fc.w, 0.45)


def test_decode_finalize_gets_the_outputs(corpus, tmp_path, monkeypatch, run_trainer):
  seen = []
  monkeypatch.setattr(toy.ToyTask, 'PostProcessDecodeOut', lambda *_: [(1, 'a')])
  monkeypatch.setattr(base_model.BaseTask, 'DecodeFinalize', lambda _, args: seen.append(args))
  flags = (
    f'--data_dir={corpus}',
    f'--logdir={tmp_path}',
    '--model_params_override=train.max_steps:1',
  )
  run_trainer(f'--model={model_registry.Key(toy.Toy)}', *flags)
  assert seen[-1].decode_out == [(1, 'a')] * 2
  assert pathlib.Path(seen[-1].decode_out_path).read_text() == '1\ta\n' * 2


def test_a_scope_override_renames_and_shares_variables():
  class Side(base_layer.BaseLayer):
    def __init__(self, params):
      super().__init__(params)
      self.CreateChild('shared', _Dense(has_bias=False))

    def _child_variable_scope_override(self):
      return {'shared': [compat.variable_scope('both', reuse=compat.AUTO_REUSE)]}

  class Mine(_Linear):
    def __init__(self, params):
      super().__init__(params)
      self.CreateChildren('sides', [Side.Params(), Side.Params()])

    def FPropTower(self, theta, input_batch):
      return {'loss': (tf.reduce_sum([side.shared.w for side in theta.sides]), 1.0)}, {}

  task = Mine.Params().Instantiate()
  one, other = (side.shared.w for side in task.vars.sides)
  assert (one is other, one.name) == (True, 'task/both/fc/w/var:0')
  _Step(task)
  np.testing.assert_allclose(one, 0.8)


def test_the_norm_tracker_follows_lingvo_and_rejects_an_outlier():
  tracker = layers.GradNormTracker.Params().Set(name='tracker', decay=0.9).Instantiate()
  assert [tracker(x) for x in (2.0, 3.0, 2.5, 2.4, 1e4, 0.0, 2.0)] == [1] * 7
  found = [tracker.vars[name].numpy() for name in ('log_mean', 'log_mean_squared', 'total_weight')]
  np.testing.assert_allclose(found, [0.02702194, 0.002711235, 0.5217031], rtol=1e-4)
  p = _Linear.Params()
  p.train.grad_norm_tracker = layers.GradNormTracker.Params().Set(decay=0.5)
  task = p.Instantiate()
  for x in (1.0, 1.0, 1e3):
    _Step(task, x)
  np.testing.assert_allclose(task.vars.fc.w, 0.8)


def test_where_picks_rows_and_otherwise_broadcasts():
  x = np.array([[1, 2], [3, 4]])
  assert compat.where([True, False], x, -x).numpy().tolist() == [[1, 2], [-3, -4]]
  assert compat.where([True, False], x, 0).numpy().tolist() == [[1, 0], [3, 0]]
  assert compat.where([True, False], x[:1], -x[:1]).numpy().tolist() == [[1, -2]]
  assert compat.where([False, True]).numpy().tolist() == [[1]]


def test_other_names_serve_both_versions_of_tensorflow():
  pieces = compat.strings.split(['a b', 'c'])
  assert tf.sparse.to_dense(pieces).numpy().tolist() == [[b'a', b'b'], [b'c', b'']]
  assert pieces.to_list() == [[b'a', b'b'], [b'c']]
  words = compat.strings.split('a,b', sep=',')
  assert words.numpy().tolist() == words.values.numpy().tolist() == [b'a', b'b']
  count = lambda i, j: [i + 1, j]  # noqa: E731
  assert compat.while_loop(lambda *_: True, count, [0, 0], None, 10, True, False, 3)[0] == 3
  with compat.name_scope(None, 'default', []):
    assert compat.nn.relu(-1) == 0


def test_the_loss_has_fields_and_unpacks_as_a_pair():
  p = layers.SimpleFullSoftmax.Params().Set(name='softmax', input_dim=4, num_classes=4)
  softmax, ids = p.Instantiate(), np.array([0, 1, 2])
  result = softmax.XentLossFromLogits(softmax.theta, X[0], 2.0, ids)
  xent, best = result
  expected = np.log(np.exp(X[0]).sum(1)) - X[0, ids, ids]
  np.testing.assert_allclose([xent, result[0], result.per_example_xent], [expected] * 3, rtol=1e-5)
  assert (best.numpy().tolist(), result.total_weight) == (X[0].argmax(1).tolist(), 6)
  assert set(result) == tf.function(lambda: result.DeepCopy())().keys() == result.keys()

  class AsInLingvo(layers.SimpleFullSoftmax):
    def XentLossFromLogits(self, *args):
      xent, best = super().XentLossFromLogits(*args)
      return xent * 0 + 7, best

  assert p.Set(cls=AsInLingvo).Instantiate()(X[0], np.ones(3), ids).avg_xent == 7


def test_weights_are_lingvos_only_after_compat_sets_the_seed():
  ours = _Dense(random_seed=1).Instantiate().vars.w.numpy()
  builds = []
  for seed in (1, 1, 2, None):
    compat.random.set_seed(seed)
    builds.append(_Dense(random_seed=1).Instantiate().vars.w.numpy())
  assert [np.array_equal(each, builds[0]) for each in builds] == [True, True, False, False]
  np.testing.assert_array_equal(builds[-1], ours)


def test_a_layer_decodes_with_lingvos_arguments():
  p = bma.TransformerLayer.Params().Set(
    name='layer', input_dim=4, num_heads=2, mask_self_atten=True
  )
  layer = p.Instantiate()
  state, steps = layer.InitStates(layer.theta, 2, 3), []
  for t in range(3):
    x, probs, state = layer.ExtendStep(layer.theta, X[:, t, None], None, None, state, t, False)
    steps.append(x)
  np.testing.assert_allclose(np.concatenate(steps, 1), layer(X, PAD)[0], atol=1e-5)
  by_hand = NestedMap(key=tf.zeros([3, 2, 2, 2]), value=tf.zeros([3, 2, 2, 2]))
  with pytest.raises(ValueError, match='needs the state from InitStates'):
    layer.ExtendStep(layer.theta, X[:, :1], None, None, by_hand, 0)
  assert probs is None


def test_odd_arguments_that_lingvo_takes():
  p = layers_with_attention.TransformerFeedForwardLayer.Params()
  layer = p.Set(name='ff', input_dim=4, hidden_dim=2, ln_tpl=None).Instantiate()
  np.testing.assert_allclose(layer(X), X + layer.fflayer(X))
  assert py_utils.CheckNumerics(tf.constant(3)) == 3
  with pytest.raises(tf.errors.InvalidArgumentError, match='exceeds maxlen'):
    py_utils.PaddingsFromLengths([6], 4)


def test_a_causal_layer_refuses_a_segment_mask_that_it_would_drop():
  p = bma.TransformerAttentionLayer.Params().Set(name='a', input_dim=4, num_heads=2, is_masked=True)
  with pytest.raises(ValueError, match='Set packed_input'):
    p.Instantiate()(X, None, PAD, segment_mask=bma.CausalSegmentMask(tf.ones([2, 3])))


def test_a_param_that_we_lack_is_accepted_only_while_it_is_off():
  p = _Dense()
  text = p.ToText()
  assert p.Set(device_mesh=None, weight_norm=False).ToText() == text
  p.Set(use_einsum=False, vn=py_utils.DisableVN()).qdomain.default = None
  assert json_form.Survives(p)
  assert (p.use_einsum, p.device_mesh, p.Instantiate()(X[0, :, :2]).shape) == (False, None, (3, 2))
  with pytest.raises(ValueError, match='weight_norm must stay False'):
    p.weight_norm = True
  p.qdomain.default = _Dense()
  with pytest.raises(ValueError, match=r'qdomain\.default must stay None'):
    p.Instantiate()
  p.Define('affine_last', 3, "A subclass's own.")
  with pytest.raises(AttributeError, match=r'Did you mean output_dim'):
    p.output_dims = 3
  with pytest.raises(AttributeError, match='use_einsum .* is not a param'):
    layers.LayerNorm.Params().use_einsum = False


def test_variational_noise_is_on_in_training_from_its_step():
  class Mine(_Linear):
    def __init__(self, params):
      super().__init__(params)
      table = layers.SimpleEmbeddingLayer.Params().Set(vocab_size=100, embedding_dim=100)
      self.CreateChildren('tables', [table, table.Copy().Set(vn=py_utils.DisableVN())])

  p = Mine.Params()
  p.vn.global_vn = True
  p.train.Set(vn_std=0.5, vn_start_step=10)
  task = p.Instantiate()

  def Deviations(step, do_eval):
    with py_utils.GlobalStepContext(step), cluster_factory.SetEval(do_eval):
      theta = task.theta
    return [np.std(x) for x in (theta.tables[0].wm, theta.tables[1].wm, theta.fc.w)]

  assert Deviations(10, False) == [pytest.approx(0.5, rel=0.05), 0, 0]
  assert Deviations(9, False) == Deviations(10, True) == [0, 0, 0]


def test_a_module_that_is_left_out_imports_and_refuses_to_be_used():
  from zoo.core import gshard_builder, ops, quant_utils

  class Mine(gshard_builder.MoEBuilder):
    pass

  for use in (Mine, lambda: ops.pack_sequences(), lambda: quant_utils.QDomain.Params()):
    with pytest.raises(errors.NotSupportedError, match=r"Lingvo's \w+\.\w+ is left out"):
      use()


class SessionTest(test_utils.TestCase):
  def testRunAndEval(self):
    with self.session(use_gpu=False, graph=compat.Graph()) as sess:
      compat.reset_default_graph()
      layer = _Dense(params_init=py_utils.WeightInit.Constant(1.0)).Instantiate()
      y = layer.FPropDefaultTheta(compat.ones([1, 2]))
      compat.global_variables_initializer().run()
      sess.run(compat.group(compat.global_variables_initializer(), compat.tables_initializer()))
      self.assertIsNone(self.evaluate(compat.global_variables_initializer()))
      self.assertAllEqual(sess.run(NestedMap(y=[y])).y[0], [[2, 2]])
      self.assertAllEqual(y.eval(), [[2, 2]])
      self.assertAllEqual(layer.vars.b.eval(), [0, 0])

  def testFeeding(self):
    x = compat.placeholder(compat.float32, [None])

    @test_utils.DefineAndTrace(x)
    def Doubled(x):
      return 2 * x

    with self.session() as sess:
      self.assertAllEqual(sess.run(Doubled, {x: [1, 2]}), [2, 4])
      self.assertAllEqual(sess.run([Doubled], feed_dict={x: [3]}), [[6]])
      with self.assertRaisesRegex(errors.NotSupportedError, 'feed_dict would have no effect'):
        sess.run(compat.ones([1]), {x: [1]})
      with self.assertRaisesRegex(errors.NotSupportedError, 'pass it to test_utils.DefineAndTrace'):
        compat.square(x)
