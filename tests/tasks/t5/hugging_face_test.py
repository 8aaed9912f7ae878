import json

import numpy as np
import pytest
import tokenizers

from tests.tasks.t5 import checkpoints
from zoo import model_registry, pretrained
from zoo.core import data, errors
from zoo.core.graph import weights
from zoo.core.importing.rules import Backwards
from zoo.tasks.t5 import recipes, rules

RELEASED = {'google-t5/t5-small': 'T5Small', 'google/flan-t5-small': 'FlanT5Small'}
UNTIED = ('t5_1_1', 'mt5')


def Case(name):
  config = dict(checkpoints.RECORDED[name]['config'])
  return config, checkpoints.HuggingFaceWeights(config, untied=name in UNTIED)


def AssertMatches(folder, name):
  task = pretrained.Load(folder)
  logits = checkpoints.Logits(task, checkpoints.Ids(150)[None], checkpoints.Ids(140)[None])
  expected = checkpoints.RECORDED[name]['logits']
  np.testing.assert_allclose(logits[0, [0, 9, -1], :8], expected, atol=1e-4, rtol=0)
  return task


@pytest.mark.parametrize('name', ['t5_1_0', 't5_1_1', 'gated_silu', 'exact_gelu', 'mt5'])
def test_logits_match_transformers_and_the_rules_run_backwards(tmp_path, name):
  config, tensors = Case(name)
  task = AssertMatches(checkpoints.WriteHuggingFace(tmp_path, config, tensors), name)
  table = rules.HuggingFace(task.model)
  np.testing.assert_equal(Backwards(table, lambda path: task.vars.GetItem(path).numpy()), tensors)


def test_a_config_as_transformers_4_wrote_it(tmp_path):
  config, tensors = Case('t5_1_1')
  for key in ('scale_decoder_outputs', 'dense_act_fn', 'is_gated_act'):
    del config[key]
  config['tie_word_embeddings'] = False
  AssertMatches(checkpoints.WriteHuggingFace(tmp_path, config, tensors), 't5_1_1')


def test_a_tied_table_may_have_other_names_and_a_head_that_differs_is_untied(tmp_path):
  config, tensors = Case('t5_1_0')
  table = tensors.pop('shared.weight')
  tensors |= {'decoder.embed_tokens.weight': table, 'lm_head.weight': table}
  task = AssertMatches(checkpoints.WriteHuggingFace(tmp_path, config, tensors), 't5_1_0')
  assert task.import_report.ignored == ['lm_head.weight']
  checkpoints.WriteHuggingFace(tmp_path, config, tensors | {'lm_head.weight': table + 1})
  task = pretrained.Load(tmp_path)
  np.testing.assert_array_equal(task.vars.model.softmax.softmax.weight_0, table + 1)
  np.testing.assert_array_equal(task.vars.model.target_emb.wm, table)
  assert recipes.Shape.Of(task.params).scale_output


def test_float16_is_warned_of(tmp_path, caplog):
  folder = checkpoints.WriteHuggingFace(tmp_path, *Case('t5_1_1'))
  pretrained.Load(folder, 'task.fprop_dtype:bfloat16')
  assert 'float16' not in caplog.text.replace(str(tmp_path), '')
  pretrained.Load(folder, 'task.fprop_dtype:float16')
  assert 'beyond the range of float16' in caplog.text


def test_a_folder_with_only_tokenizer_json_keeps_its_sentinels(tmp_path):
  checkpoints.WriteHuggingFace(tmp_path, *Case('t5_1_0'))
  pieces = ['<pad>', '</s>', '<unk>', '▁dog', '▁', '<', '/s>', '<extra_id_1>', '<extra_id_0>']
  converted = tokenizers.Tokenizer(tokenizers.models.Unigram([(x, -1.0) for x in pieces], 2))
  converted.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
  converted.decoder = tokenizers.decoders.Metaspace()
  converted.add_special_tokens(pieces[:3] + pieces[-2:])
  converted.save(str(tmp_path / 'tokenizer.json'))
  p = pretrained.TaskParams(tmp_path).codec.tokenizer
  assert p.Instantiate().Decode([8, 3, 3, 7, 1, 0]) == '<extra_id_0> dog dog <extra_id_1>'
  plain = p.Set(split_special_tokens=True).Instantiate()
  assert plain.Encode(['dog<extra_id_0></s>']) == [[3, 8, 4, 5, 6]]


def test_nothing_is_initialized_at_random(tmp_path, monkeypatch):
  monkeypatch.setattr(weights.RandomValues, '__call__', lambda _, spec: pytest.fail(spec.name))
  task = pretrained.Load(checkpoints.WriteHuggingFace(tmp_path, *Case('t5_1_1')))
  assert task.import_report.fresh == []


def test_every_option_that_is_not_implemented_is_listed(tmp_path):
  config, tensors = Case('t5_1_0')
  alien = {
    'd_model': 'wide',
    'architectures': ['T5EncoderModel'],
    'eos_token_id': 2,
    'quantization_config': {'load_in_8bit': True},
    'dense_act_fn': 'mish',
  }
  with pytest.raises(errors.NotSupportedError) as caught:
    pretrained.Load(checkpoints.WriteHuggingFace(tmp_path, config | alien, tensors))
  assert [line.split()[0] for line in str(caught.value).splitlines()[1:]] == list(alien)


def test_another_architecture_is_named(tmp_path):
  (tmp_path / 'config.json').write_text('{"model_type": "longt5"}')
  with pytest.raises(errors.NotSupportedError, match='is a longt5 model'):
    pretrained.Load(tmp_path)
  with pytest.raises(errors.NotSupportedError, match='is a longt5 model, not a T5'):
    model_registry.GetParams(
      't5.finetune.T5Small', 'Train', {'task.pretrained.source': str(tmp_path)}
    )


def test_a_vocabulary_that_does_not_fit(tmp_path):
  checkpoints.WriteHuggingFace(tmp_path, *Case('t5_1_0'))
  checkpoints.WriteVocabulary(tmp_path, size=45)
  with pytest.raises(errors.BadValueError, match='has 45 ids, but the model has only 40'):
    pretrained.Load(tmp_path)
  checkpoints.WriteVocabulary(tmp_path, eos_id=2, unk_id=1)
  with pytest.raises(errors.BadValueError, match='ends a text with id 2'):
    pretrained.Load(tmp_path)


def test_tokens_that_were_added_are_kept(tmp_path):
  checkpoints.WriteHuggingFace(tmp_path, *Case('t5_1_0'))
  checkpoints.WriteVocabulary(tmp_path)
  (tmp_path / 'added_tokens.json').write_text('{"<sep>": 4}')
  with pytest.raises(errors.NotSupportedError, match='needs a tokenizer.json'):
    pretrained.Load(tmp_path)
  ids = {'<pad>': 0, '</s>': 1, '<unk>': 2, 'dog': 3}
  converted = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, '<unk>'))
  converted.add_tokens(['<sep>'])
  converted.save(str(tmp_path / 'tokenizer.json'))
  assert pretrained.Load(tmp_path).codec.source_tokenizer.Encode(['dog<sep>']) == [[3, 4]]


@pytest.mark.slow
@pytest.mark.parametrize('name', RELEASED)
def test_released_models_match_transformers(name):
  task = pretrained.Load(name)
  registered = model_registry.GetClass(f't5.pretrained.{RELEASED[name]}')
  assert recipes.Shape.Of(task.params) == registered.SHAPE
  for pair, expected in zip(checkpoints.RECORDED['pairs'], checkpoints.RECORDED[name], strict=True):
    ((example,),) = task.codec.Encode([data.Record(tuple(pair))], data.Purpose.EVAL)
    logits = checkpoints.Logits(task, np.array([example['source']]), np.array([example['target']]))
    np.testing.assert_allclose(logits[0, [0, -1], ::4000], expected, atol=1e-3, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize('name, beam_size', [('greedy', 1), ('beam4', 4)])
def test_outputs_match_transformers(shared, tmp_path, run_trainer, name, beam_size):
  lines = (shared / f'reference/t5_small/{name}.jsonl').read_text('utf-8').splitlines()
  rows = [json.loads(line) for line in lines[:20]]
  (tmp_path / 'in').write_text(''.join(row['source'] + '\n' for row in rows), 'utf-8')
  flags = ['--mode=predict', f'--input={tmp_path / "in"}', f'--beam_size={beam_size}']
  printed = run_trainer('--model=t5.pretrained.T5Small', *flags)
  assert printed.out.splitlines() == [row['output'] for row in rows]
