"""Adapters in PEFT's format: against values that PEFT recorded, and on the way out."""

import json

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf

from benchmarks.reference import lm as reference
from zoo import pretrained
from zoo.core import data, errors
from zoo.core.exporting import export, peft
from zoo.core.importing import rules

LORA = 'task.lora:Lora;task.lora.rank:2;task.lora.alpha:3.0'
START = 'base_model.model.model.'


@pytest.fixture
def adapter_folder(hub_folder, recorded, tmp_path):
  """Writes a recorded adapter and its base, with further tensors and changes to its config."""

  def Write(name, tensors=None, **changes):
    case, folder = recorded[name]['adapter'], tmp_path / 'adapter'
    folder.mkdir()
    config = case['config'] | {'base_model_name_or_path': str(hub_folder(name))} | changes
    (folder / 'adapter_config.json').write_text(json.dumps(config))
    every = reference.Weights(case['shapes'] | (tensors or {}))
    safetensors.numpy.save_file(every, folder / 'adapter_model.safetensors')
    return folder

  return Write


def Adapted(source, overrides=LORA):
  """A task whose adapters are random, as if they had been trained."""
  task, rng = pretrained.Load(source, overrides), np.random.default_rng(0)
  for var in task.lora.vars.Flatten():
    var.assign(rng.normal(0, 0.3, var.shape))
  return task


def Writer(task):
  return peft.Writer(task, pretrained.Describe, pretrained.Load)


@pytest.mark.parametrize('name', ['gpt2', 'qwen2'])
def test_logits_match_pefts(name, adapter_folder, recorded):
  task = pretrained.Load(adapter_folder(name))
  logits = task.ComputePredictions(
    task.theta, data.Pad(reference.IDS).Transform(tf.constant)
  ).logits
  last = logits.numpy()[[0, 1], [len(row) - 1 for row in reference.IDS]]
  np.testing.assert_allclose(last, recorded[name]['adapter']['last_logits'], atol=1e-4)


@pytest.mark.parametrize(
  ('changes', 'message'),
  [
    ({'use_dora': True, 'peft_type': 'IA3'}, r"(?s)peft_type = 'IA3'.*use_dora = True"),
    ({'init_lora_weights': 'pissa'}, "init_lora_weights = 'pissa'"),
    ({'alpha_pattern': {'(': 2}}, 'not a regular expression'),
    ({'base_model_name_or_path': '/no/such/folder'}, 'Set base_model_name_or_path'),
    ({'tensors': {f'{START}embed_tokens.lora_embedding_A': [2, 12]}}, 'lora_embedding_A is not'),
    ({'tensors': {f'{START}norm.lora_A.weight': [2, 32]}}, 'not two matrices'),
    ({'tensors': {'base_model.model.score.weight': [2, 32]}}, r'score.weight .* base lacks'),
    ({'tensors': {f'{START}layers.0.mlp.up_proj.lora_A.weight': [3, 9]}}, r'has as \(20, 32\)'),
  ],
)
def test_what_cannot_be_followed_is_named(changes, message, adapter_folder):
  with pytest.raises(errors.UserError, match=message):
    pretrained.Load(adapter_folder('qwen2', **changes))


def test_whole_weights_win_over_an_adapter_beside_them(hub_folder, caplog):
  folder = hub_folder('llama')
  (folder / 'adapter_config.json').write_text('{}')
  assert pretrained.Source(folder).base is None
  assert 'is not added' in caplog.text


@pytest.mark.parametrize(
  ('name', 'targets', 'ranks'),
  [
    ('gpt2', 'c_attn c_fc c_proj', {'c_attn': 6}),
    ('qwen3', 'down_proj gate_proj k_proj o_proj q_proj up_proj v_proj', {}),
  ],
)
def test_exported_factors_give_the_merged_weights(name, targets, ranks, hub_folder, tmp_path):
  base, out = hub_folder(name), tmp_path / 'out'
  task = Adapted(base)
  export.Export(task, Writer(task), out)
  config = json.loads((out / 'adapter_config.json').read_text())
  assert (config['target_modules'], config['rank_pattern']) == (targets.split(), ranks)
  assert config['alpha_pattern'] == {key: 1.5 * rank for key, rank in ranks.items()}
  assert (config['r'], config['lora_alpha'], config['task_type']) == (2, 3, 'CAUSAL_LM')
  factors = safetensors.numpy.load_file(out / 'adapter_model.safetensors')
  merged = rules.Backwards(pretrained.Describe(task).rules, lambda x: task.vars.GetItem(x).numpy())
  for key, expected in safetensors.numpy.load_file(base / 'model.safetensors').items():
    module = f'base_model.model.{key.removesuffix(".weight")}'
    if f'{module}.lora_A.weight' in factors:
      change = 1.5 * factors[f'{module}.lora_B.weight'] @ factors[f'{module}.lora_A.weight']
      expected = expected + (change.T if config['fan_in_fan_out'] else change)
    np.testing.assert_allclose(merged[key], expected, atol=1e-5)


def test_an_adapter_that_was_trained_further_exports_over_the_first_base(adapter_folder, tmp_path):
  task = Adapted(adapter_folder('gpt2'), f'{LORA};task.lora.variable_filter:layer_0.*/post/w')
  export.Export(task, Writer(task), tmp_path / 'out')
  config = json.loads((tmp_path / 'out/adapter_config.json').read_text())
  assert config['base_model_name_or_path'] == str(tmp_path / 'gpt2')
  assert config['rank_pattern'] == {'transformer.h.0.attn.c_proj': 4}


@pytest.mark.parametrize(
  ('overrides', 'message'),
  [
    ('', 'needs a run with task.lora'),
    (f'{LORA};task.lora.also_train:final_ln', 'final_ln/scale/var was trained whole'),
    (f'{LORA};task.lora.variable_filter:weight_0', 'of projections only'),
    (f'{LORA};train.init_from:elsewhere', 'no train.init_from'),
  ],
)
def test_what_is_no_adapter_of_the_base_is_refused(overrides, message, hub_folder):
  with pytest.raises(errors.NotSupportedError, match=message):
    Writer(pretrained.Load(hub_folder('llama'), overrides))
