"""Each type of model against values that Transformers recorded."""

import functools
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
from zoo.core.exporting import export, hugging_face
from zoo.core.importing import rules
from zoo.tasks.lm import importer, recipes, rotary

TINY = ['gpt2', 'gpt2_untied', 'llama', 'llama_wide_heads_with_biases', 'linear', 'llama3', 'yarn']
NEWER = ['mistral', 'mixtral', 'qwen2', 'qwen2_window', 'qwen3', 'gemma3', 'gemma3_untied']


def Logits(task, rows):
  batch = data.Pad(rows).Transform(tf.constant)
  return task.ComputePredictions(task.theta, batch).logits.numpy()


def AssertMatches(task, case):
  last = Logits(task, reference.IDS)[[0, 1], [len(row) - 1 for row in reference.IDS]]
  np.testing.assert_allclose(last, case['last_logits'], atol=1e-4)


@pytest.mark.parametrize('name', TINY + NEWER)
def test_logits_match_and_the_rules_run_backwards(name, hub_folder, recorded):
  folder = hub_folder(name)
  task = pretrained.Load(folder)
  AssertMatches(task, recorded[name])
  layout = task.params.pretrained.Instantiate().LayoutFor(task)
  tensors = rules.Backwards(layout.rules, lambda path: task.vars.GetItem(path).numpy())
  np.testing.assert_equal(tensors, safetensors.numpy.load_file(folder / 'model.safetensors'))


@pytest.mark.parametrize('name', ['mixtral', 'qwen3', 'gemma3_untied'])
def test_greedy_text_matches_in_a_padded_batch_and_past_the_window(name, hub_folder, recorded):
  overrides = (
    f'task.decode.max_new_tokens:{reference.TINY_NEW_TOKENS};task.decode.rules.banned_ids:[0]'
  )
  task = pretrained.Load(hub_folder(name), overrides)
  prompts = [data.Record((task.codec.tokenizer.Decode(row),)) for row in reference.IDS]
  expected = list(map(task.codec.OutputText, recorded[name]['greedy']))
  assert [best.text for (best,) in Engine(task).Predict(prompts)] == expected


@pytest.mark.parametrize('name', ['mistral', 'mixtral', 'qwen2', 'qwen3', 'gemma3'])
def test_an_export_has_the_same_type_and_logits(name, hub_folder, recorded, tmp_path):
  write = functools.partial(hugging_face.Export, describe=pretrained.Describe, load=pretrained.Load)
  export.Export(pretrained.Load(hub_folder(name)), write, tmp_path / 'out')
  config = json.loads((tmp_path / 'out/config.json').read_text())
  assert config['model_type'] == recorded[name]['config']['model_type']
  AssertMatches(pretrained.Load(tmp_path / 'out'), recorded[name])


def test_an_export_names_the_layer_that_its_type_cannot_express(tiny):
  p = recipes.SlideWindow(tiny(), 4, slides=[True, False])
  with pytest.raises(errors.NotSupportedError, match=r'MistralForCausalLM cannot(.|\n)*layer_p'):
    pretrained.Describe(base_layer.Outline(p))


def test_a_source_replaces_all_that_an_earlier_one_added(hub_folder):
  p, plain = (pretrained.TaskParams(hub_folder(name)) for name in ('gemma3', 'llama'))
  plain.pretrained.Instantiate().Configure(p)
  assert (p.decoder, p.softmax, p.emb) == (plain.decoder, plain.softmax, plain.emb)


def test_a_window_that_is_null_is_none_and_one_left_out_is_the_default(hub_folder, recorded):
  folder = hub_folder('mistral', sliding_window=None)
  AssertMatches(pretrained.Load(folder), recorded['llama'])
  config = {k: x for k, x in recorded['mistral']['config'].items() if k != 'sliding_window'}
  (folder / 'config.json').write_text(json.dumps(config))
  layer = pretrained.TaskParams(folder).decoder.stack.transformer_layer_params_tpl
  assert layer.tr_atten_tpl.atten_tpl.left_context == 4096


def test_a_model_without_a_start_mark_uses_its_end_mark(hub_folder):
  assert pretrained.TaskParams(
    hub_folder('qwen2', bos_token_id=None)
  ).codec.tokenizer.bos_token == ('<end>')


@pytest.mark.parametrize(
  ('name', 'changes'),
  [
    ('gemma3', {'use_bidirectional_attention': True}),
    ('gemma3', {'attn_logit_softcapping': 50.0}),
    ('gemma3', {'layer_types': ['full_attention']}),
    ('qwen3', {'layer_types': ['full_attention', 'linear_attention']}),
    ('qwen2', {'layer_types': ['full_attention', 'sliding_attention']}),
    ('mistral', {'layer_types': ['full_attention', 'sliding_attention']}),
    ('llama', {'sliding_window': 4}),
  ],
)
def test_an_option_that_the_type_lacks_is_refused_by_name(name, changes, hub_folder):
  with pytest.raises(errors.NotSupportedError, match=next(iter(changes))):
    pretrained.TaskParams(hub_folder(name, **changes))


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


@pytest.mark.slow
def test_lora_fine_tunes_an_imported_model(hub_folder, tmp_path, run_trainer):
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
  out = tmp_path / 'adapter'
  run_trainer(f'--logdir={result.logdir}', '--mode=export', '--format=peft', f'--output={out}')
  assert zoo.Predictor(out)('a b') == ' c d'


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
