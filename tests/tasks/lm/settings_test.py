"""The keys of a Hugging Face model's files. The expected values are Transformers'."""

import json

import numpy as np
import pytest
import safetensors.numpy
import tokenizers

from zoo import pretrained
from zoo.core import data, errors


def Write(folder, name, content):
  (folder / name).write_text(json.dumps(content))


@pytest.mark.parametrize(
  ('name', 'key'), [('llama', 'model.embed_tokens.weight'), ('gpt2', 'transformer.wte.weight')]
)
def test_a_head_that_differs_from_the_embeddings_is_untied(hub_folder, name, key):
  path = hub_folder(name, tie_word_embeddings=True) / 'model.safetensors'
  tensors = safetensors.numpy.load_file(path)
  table = tensors.pop(key)
  for embeddings, shift in (({key: table}, 1), ({key: table}, 0), ({}, 0)):
    safetensors.numpy.save_file(tensors | embeddings | {'lm_head.weight': table + shift}, path)
    task = pretrained.Load(path.parent)
    np.testing.assert_array_equal(task.vars.softmax.softmax.weight_0, table + shift)
    assert (task.params.emb is None) == (shift == 0)


def test_rope_scaling_wins_over_rope_parameters(hub_folder):
  folder = hub_folder(
    'llama',
    rope_theta=7.0,
    rope_scaling={'rope_type': 'linear', 'factor': 2.0},
    rope_parameters={'rope_type': 'linear', 'factor': 4.0, 'rope_theta': 50.0},
  )
  layer = pretrained.TaskParams(folder).decoder.stack.transformer_layer_params_tpl
  rope = layer.tr_atten_tpl.atten_tpl.rope_tpl
  assert (rope.factor, rope.max_timescale) == (2, 7)


def test_gpt2_takes_the_general_names_of_sizes(hub_folder):
  p = pretrained.TaskParams(hub_folder('gpt2', num_attention_heads=1))
  assert p.decoder.stack.num_atten_heads == 1


@pytest.mark.parametrize(
  'change', [{'hidden_size': '8'}, {'rope_scaling': 2}, {'is_causal': False}, {'eos_token_id': 'a'}]
)
def test_a_value_that_cannot_be_followed_is_named(hub_folder, change):
  with pytest.raises(errors.UserError, match=f'{next(iter(change))} (must|=|of)'):
    pretrained.TaskParams(hub_folder('llama', **change))


def test_the_template_file_wins_and_has_the_special_tokens(hub_folder):
  folder = hub_folder('llama')
  Write(folder, 'tokenizer_config.json', {'chat_template': 'config', 'unk_token': {'content': 'k'}})
  (folder / 'chat_template.jinja').write_bytes(b'file\r\n{{ unk_token }}\n\n')
  codec = pretrained.TaskParams(folder).codec.Instantiate()
  assert codec.PromptText(data.Record(('a',))) == 'file\nk\n'


@pytest.mark.parametrize(
  ('kind', 'settings', 'ids'),
  [
    ('PreTrainedTokenizerFast', {'add_prefix_space': False}, [12, 3, 7, 6, 2, 12, 12, 6]),
    ('TokenizersBackend', {'split_special_tokens': True}, [12, 3, 7, 6, 8, 11, 10, 9, 5, 12, 6]),
    ('LlamaTokenizer', {}, [12, 3, 7, 6, 2, 5, 12, 6]),
    ('LlamaTokenizer', {'legacy': True}, [12, 3, 7, 6, 2, 12, 12, 6]),
    ('LlamaTokenizer', {'add_prefix_space': False}, [5, 3, 7, 6, 2, 5, 12, 6]),
    ('GPT2Tokenizer', {'do_lower_case': True}, [5, 4, 7, 6, 2, 5, 13, 6]),
    ('GPT2Tokenizer', {'add_prefix_space': True}, [13, 4, 7, 6, 2, 13, 13, 6]),
  ],
)
def test_tokenizer_settings(hub_folder, kind, settings, ids):
  folder, pieces = hub_folder('llama'), ['<unk>', '<s>', '</s>', *'▁ĠabA<>s/', '▁a', 'Ġa']
  vocabulary, splitters = {x: i for i, x in enumerate(pieces)}, tokenizers.pre_tokenizers
  saved = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [('▁', 'a'), ('Ġ', 'a')]))
  saved.pre_tokenizer = (
    splitters.ByteLevel(add_prefix_space=False) if 'GPT2' in kind else splitters.Metaspace()
  )
  saved.add_special_tokens(pieces[:3])
  saved.save(str(folder / 'tokenizer.json'))
  Write(folder, 'tokenizer_config.json', settings | {'tokenizer_class': kind})
  tokenizer = pretrained.TaskParams(folder).codec.tokenizer.Instantiate()
  assert tokenizer.Encode(['a Ab</s>a ab']) == [ids]


def test_what_is_not_followed_is_said_once(hub_folder, caplog):
  folder = hub_folder('llama')
  Write(folder, 'generation_config.json', {'do_sample': True, 'top_p': 1.0, 'use_cache': False})
  Write(folder, 'tokenizer_config.json', {'tokenizer_class': 'X', 'extra_special_tokens': ['<y>']})
  for _ in range(2):
    pretrained.TaskParams(folder)
  assert [each.split(': ')[1].split('. ')[0] for each in caplog.messages] == [
    "the token '<y>', tokenizer_class = 'X'",
    'do_sample = True',
  ]
