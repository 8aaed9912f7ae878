"""The mixture of experts, against NumPy and inside whole tasks."""

import numpy as np
import pytest
import tensorflow as tf

from tests.core.exporting import tiny
from zoo.core import data, errors, layers, optimizer, py_utils, schedule, tshape
from zoo.core.codec_task.engine import Engine
from zoo.core.config import tree
from zoo.core.graph import weights
from zoo.core.nn import lora

X = np.random.default_rng(0).normal(size=[2, 5, 4]).astype(np.float32)
PADDINGS = np.array([[0, 0, 0, 0, 0], [0, 0, 1, 1, 1]], np.float32)[..., None]


def _Params(**options):
  p = layers.MixtureOfExperts.Params().Set(name='moe', input_dim=4, num_experts=6, random_seed=1)
  p.expert_tpl.Set(hidden_layer_dims=[3, 4], activation=['TANH', 'NONE'])
  return p.Set(**options)


@pytest.mark.parametrize('top_k', [1, 2, 6])
def test_outputs_loads_and_loss_are_those_of_the_real_tokens_one_by_one(top_k):
  layer = _Params(top_k=top_k, balance_loss_weight=0.5).Instantiate()
  with py_utils.CollectOutputs() as reports:
    outputs = layer(X, PADDINGS).numpy()
  real = PADDINGS[..., 0] == 0
  scores = np.exp(X[real] @ layer.vars.router.numpy())
  probs = scores / scores.sum(axis=1, keepdims=True)
  is_chosen = probs >= np.sort(probs)[:, [-top_k]]
  gates = probs * is_chosen
  gates = gates / gates.sum(axis=1, keepdims=True) if top_k > 1 else gates
  expected = sum(gates[:, [i]] * expert(X[real]) for i, expert in enumerate(layer.experts))
  np.testing.assert_allclose(outputs[real], expected, atol=1e-6)
  assert not outputs[~real].any()
  loads = is_chosen.mean(axis=0) / top_k
  np.testing.assert_allclose([reports.summaries[f'load_{i}'] for i in range(6)], loads, atol=1e-6)
  assert reports.aux_losses['balance_loss'].numpy() == pytest.approx(3 * loads @ probs.mean(axis=0))


def test_a_batch_of_padding_alone_gives_zeros():
  with py_utils.CollectOutputs() as reports:
    assert not _Params().Instantiate()(X, np.ones_like(PADDINGS)).numpy().any()
  assert reports.aux_losses['balance_loss'] == 0


def test_flops_count_only_the_chosen_experts():
  def Flops(count):
    return layers.MixtureOfExperts.FPropMeta(_Params(num_experts=count), tshape.Shape([7, 4])).flops

  assert Flops(16) - Flops(2) == 2 * 7 * 4 * 14  # The router's.


def test_refusals():
  with pytest.raises(errors.BadValueError, match=r'top_k \(7\) cannot exceed'):
    _Params(top_k=7).Instantiate()
  with pytest.raises(errors.NotSupportedError, match='Turn train.xla off'):
    tf.function(_Params().Instantiate(), autograph=False, jit_compile=True)(X)


@pytest.mark.slow
@pytest.mark.parametrize('design', ['translation_with_muon', 'language_model_with_lora'])
def test_a_task_trains_and_decodes_with_experts(design, tmp_path):
  if design == 'translation_with_muon':
    p, rule = tiny.Translation(), optimizer.Muon
  else:
    p, rule = lora.Apply(tiny.Llama(), rank=2), optimizer.Adam
    p.decoder.stack.Set(num_layers=1, recompute=True)
  tree.SetEverywhere(p, 'experts_tpl', layers.MixtureOfExperts.Params().Set(num_experts=3))
  p.train.Set(optimizer=rule.Params(), learning_rate=0.01, lr_schedule=schedule.Constant.Params())
  task = tiny.Build(p, tmp_path)
  records = tiny.Records([(text, text) for text in tiny.SENTENCES])
  examples = [each for (each,) in task.codec.Encode(records, data.Purpose.TRAIN)]
  batch = task.codec.Collate(examples, np.random.default_rng(0))
  learned = {k: x for k, x in weights.ByName(task.TrainableVariables()).items() if 'expert_' in k}
  before = {name: var.numpy() for name, var in learned.items()}
  first, *_, last = (task.TrainStep(batch) for _ in range(5))
  assert last['loss'] < first['loss']
  assert sum(last[f'load_{i}'] for i in range(3)) == pytest.approx(1)
  assert last['aux_loss'] > 0
  assert learned
  assert all(np.any(var != before[name]) for name, var in learned.items())
  engine, prompts = Engine(task), tiny.Records(tiny.SENTENCES)
  alone = [engine.Predict([each])[0][0].text for each in prompts]
  assert [each[0].text for each in engine.Predict(prompts)] == alone
