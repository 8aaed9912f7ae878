"""GPT-2 and Llama against values that Transformers recorded."""

import json

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf
import tokenizers

import zoo
from benchmarks.reference import lm as reference
from zoo import model_registry, pretrained
from zoo.core import base_layer, data, errors, test_utils
from zoo.core.codec_task.engine import Engine
from zoo.core.importing import rules
from zoo.tasks.lm import importer, rotary

TINY = ['gpt2', 'gpt2_untied', 'llama', 'llama_wide_heads_with_biases', 'linear', 'llama3', 'yarn']


def Logits(task, rows):
  batch = data.Pad(rows).Transform(tf.constant)
  return task.ComputePredictions(task.theta, batch).logits.numpy()


def AssertMatches(task, case):
  last = Logits(task, reference.IDS)[[0, 1], [len(row) - 1 for row in reference.IDS]]
  np.testing.assert_allclose(last, case['last_logits'], atol=1e-4)


@pytest.mark.parametrize('name', TINY)
def test_logits_match_and_the_rules_run_backwards(name, hub_folder, recorded):
  folder = hub_folder(name)
  task = pretrained.Load(folder)
  AssertMatches(task, recorded[name])
  layout = task.params.pretrained.Instantiate().LayoutFor(task)
  tensors = rules.Backwards(layout.rules, lambda path: task.vars.GetItem(path).numpy())
  np.testing.assert_equal(tensors, safetensors.numpy.load_file(folder / 'model.safetensors'))


def test_gpt2_without_a_prefix_and_with_stored_masks(hub_folder, recorded):
  path = hub_folder('gpt2') / 'model.safetensors'
  tensors = {
    k.removeprefix('transformer.'): v for k, v in safetensors.numpy.load_file(path).items()
  }
  safetensors.numpy.save_file(tensors | {'h.0.attn.bias': np.ones([1, 1, 4, 4])}, path)
  task = pretrained.Load(path.parent)
  assert task.import_report.ignored == ['h.0.attn.bias']
  AssertMatches(task, recorded['gpt2'])


def test_rope_parameters_of_newer_configs(hub_folder, recorded):
  options = recorded['llama3']['config']['rope_scaling'] | {'rope_theta': 100.0}
  folder = hub_folder('llama3', rope_scaling=None, rope_theta=None, rope_parameters=options)
  AssertMatches(pretrained.Load(folder), recorded['llama3'])


def test_every_option_that_is_not_implemented_is_listed(hub_folder):
  folder = hub_folder(
    'llama', hidden_act='mish', rope_scaling={'rope_type': 'dynamic'}, partial_rotary_factor=0.5
  )
  with pytest.raises(errors.NotSupportedError, match=r"(?s)partial_rotary.*'mish'.*'dynamic'"):
    pretrained.Load(folder)


def test_another_family_is_passed_over_or_refused(hub_folder):
  folder = hub_folder('gpt2', model_type='bert')
  assert importer.Importer.TaskFor(pretrained.Source(folder)) is None
  with pytest.raises(errors.NotSupportedError, match='is a bert model'):
    model_registry.GetParams('lm.pretrained.Gpt2', 'Train', {'task.pretrained.source': str(folder)})


def test_a_source_changes_the_design_but_not_dropout(hub_folder, recorded):
  overrides = {'task.pretrained.source': str(hub_folder('llama'))}
  p = model_registry.GetParams('lm.pretrained.Gpt2', 'Train', overrides).task
  assert p.decoder.input_dropout_prob == 0.1
  assert p.pretrained.Instantiate().Load(p)[1].fresh == []


def test_start_mark_end_marks_and_template_come_from_the_source(hub_folder):
  folder = hub_folder('llama')
  assert not pretrained.TaskParams(folder).codec.start_prompts
  tokenizer = tokenizers.Tokenizer.from_file(str(folder / 'tokenizer.json'))
  tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
    '<end> $A', special_tokens=[('<end>', 0)]
  )
  tokenizer.save(str(folder / 'tokenizer.json'))
  (folder / 'generation_config.json').write_text(json.dumps({'eos_token_id': [0, 7]}))
  (folder / 'chat_template.jinja').write_text('{{ messages[0].content }} b')
  codec = pretrained.TaskParams(folder).codec
  assert (codec.start_prompts, codec.other_eos_ids) == (True, [7])
  assert codec.Instantiate().Encode([data.Record(('c',))], data.Purpose.PREDICT) == [
    [{'ids': [3, 2]}]
  ]


def test_a_continuation_keeps_its_first_space(hub_folder):
  assert pretrained.TaskParams(hub_folder('llama')).codec.Instantiate().OutputText([2, 3, 0]) == (
    ' b c'
  )


@pytest.mark.parametrize('cls', [rotary.LinearScaling, rotary.Llama3Scaling, rotary.YarnScaling])
def test_scaled_rotations_are_well_behaved_layers(cls):
  p = cls.Params().Set(embedding_dim=8, factor=4.0)
  test_utils.CheckLayer(p, tf.random.stateless_normal([2, 5, 3, 8], [1, 2]))


@pytest.mark.parametrize(('key', 'size'), [('Gpt2', 124_439_808), ('SmolLm2', 134_515_008)])
def test_registered_models_have_their_real_size_offline(key, size):
  outline = base_layer.Outline(model_registry.GetClass(f'lm.pretrained.{key}')().Task())
  assert sum(np.prod(var.shape) for var in outline.vars.Flatten()) == size


def test_lora_fine_tunes_an_imported_model(hub_folder, tmp_path):
  (tmp_path / 'train.jsonl').write_text('{"prompt": "a b", "answer": "c d"}\n' * 8)
  (tmp_path / 'dev.jsonl').write_text('{"prompt": "a b", "answer": "c d"}\n')
  overrides = {
    'task.pretrained.source': str(hub_folder('llama')),
    'train.max_steps': 60,
    'train.learning_rate': 0.01,
  }
  result = zoo.Train(
    'lm.pretrained.SmolLm2Lora', tmp_path / 'run', overrides=overrides, data_dir=tmp_path
  )
  assert result.scores['exact_match'] == 1
  assert zoo.Predictor(result.logdir)('a b') == ' c d'


@pytest.mark.slow
@pytest.mark.parametrize('name', reference.RELEASED)
def test_released_models_match(name, recorded):
  task = pretrained.Load(name, {'task.decode.max_new_tokens': reference.NEW_TOKENS})
  cases = recorded[name]
  records = [data.Record((case['prompt'],)) for case in cases]
  rows = [example['ids'] for (example,) in task.codec.Encode(records, data.Purpose.PREDICT)]
  assert rows == [case['ids'] for case in cases]
  for case, row, logits in zip(cases, rows, Logits(task, rows), strict=True):
    np.testing.assert_allclose(logits[np.arange(len(row)), row], case['own_logits'], atol=1e-3)
  assert [best.text for (best,) in Engine(task).Predict(records)] == [x['greedy'] for x in cases]
