"""Records what Transformers computes, for tests/tasks/lm. It needs torch, transformers and peft.

python benchmarks/reference/lm.py                 # Rewrites tests/tasks/lm/transformers.json.
python benchmarks/reference/lm.py --logits=DIR    # Writes every logit of the released models.

The tiny models' weights are not stored: `Weights` draws them from their names.
"""

import argparse
import json
import pathlib
import tempfile
import zlib

import numpy as np
import safetensors.numpy

RECORD = pathlib.Path(__file__).parents[2] / 'tests/tasks/lm/transformers.json'
RELEASED = ('openai-community/gpt2', 'HuggingFaceTB/SmolLM2-135M-Instruct')
PROMPTS = ['The capital of France is', 'Hi', 'Write one sentence about the café in 東京, please.']
NEW_TOKENS, TINY_NEW_TOKENS = 20, 10
IDS = [[3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7], [2, 7, 1, 8, 2]]

_GPT2 = {'model_type': 'gpt2', 'n_embd': 12, 'n_layer': 2, 'n_head': 3, 'n_positions': 32}
_LLAMA = {
  'model_type': 'llama',
  'hidden_size': 32,
  'intermediate_size': 20,
  'num_hidden_layers': 2,
  'num_attention_heads': 4,
  'num_key_value_heads': 2,
  'max_position_embeddings': 64,
  'rope_theta': 100.0,
}
_QWEN_WINDOW = {'use_sliding_window': True, 'sliding_window': 4, 'max_window_layers': 1}
_GEMMA3 = _LLAMA | {'model_type': 'gemma3_text', 'head_dim': 12, 'sliding_window': 4}
_STRETCH = {'factor': 4.0, 'original_max_position_embeddings': 16}
TINY = {
  'gpt2': _GPT2,
  'gpt2_untied': _GPT2
  | {'tie_word_embeddings': False, 'n_inner': 12, 'activation_function': 'gelu'},
  'llama': _LLAMA,
  'llama_wide_heads_with_biases': _LLAMA
  | {'head_dim': 12, 'attention_bias': True, 'mlp_bias': True, 'tie_word_embeddings': True},
  'linear': _LLAMA | {'rope_scaling': {'type': 'linear', 'factor': 4.0}},
  'llama3': _LLAMA
  | {
    'rope_scaling': _STRETCH
    | {'rope_type': 'llama3', 'low_freq_factor': 0.5, 'high_freq_factor': 2.0}
  },
  'yarn': _LLAMA | {'rope_scaling': _STRETCH | {'rope_type': 'yarn', 'beta_fast': 2.0}},
  'mistral': _LLAMA | {'model_type': 'mistral', 'sliding_window': 4},
  'mixtral': _LLAMA | {'model_type': 'mixtral', 'num_local_experts': 4},
  'qwen2': _LLAMA | {'model_type': 'qwen2', 'sliding_window': 4, 'tie_word_embeddings': True},
  'qwen2_window': _LLAMA | {'model_type': 'qwen2'} | _QWEN_WINDOW,
  'qwen3': _LLAMA | {'model_type': 'qwen3', 'head_dim': 12} | _QWEN_WINDOW,
  'gemma3': _GEMMA3
  | {
    'num_hidden_layers': 3,
    'sliding_window_pattern': 2,
    'query_pre_attn_scalar': 20,
    'rope_local_base_freq': 30.0,
    'rope_scaling': {'rope_type': 'linear', 'factor': 4.0},
  },
  'gemma3_untied': _GEMMA3
  | {
    'tie_word_embeddings': False,
    'query_pre_attn_scalar': 12,
    'final_logit_softcapping': 5.0,
    'layer_types': ['full_attention', 'sliding_attention'],
    'rope_parameters': {
      'full_attention': {'rope_type': 'default', 'rope_theta': 200.0},
      'sliding_attention': {'rope_type': 'default', 'rope_theta': 20.0},
    },
  },
}
# The options of PEFT's `LoraConfig` for an adapter of some of those.
_ADAPTERS = {
  'gpt2': {'r': 2, 'lora_alpha': 1, 'target_modules': 'all-linear'},
  'qwen2': {
    'r': 2,
    'lora_alpha': 1,
    'use_rslora': True,
    'target_modules': ['q_proj', 'o_proj', 'gate_proj', 'up_proj'],
    'rank_pattern': {'up_proj': 3},
    'alpha_pattern': {'1.self_attn.q_proj': 2},
    'modules_to_save': ['lm_head', 'input_layernorm'],
  },
}


def Weights(shapes):
  """Values that depend only on each tensor's name and shape."""
  return {
    name: np.random.RandomState(zlib.crc32(name.encode())).normal(0, 0.5, shape).astype(np.float32)
    for name, shape in shapes.items()
  }


def _Rounded(values):
  return np.round(np.asarray(values, float), 5).tolist()


def _Refill(path):
  """Gives a saved file's tensors the values of `Weights`, and returns their shapes."""
  shapes = {name: list(x.shape) for name, x in safetensors.numpy.load_file(path).items()}
  safetensors.numpy.save_file(Weights(shapes), path, metadata={'format': 'pt'})
  return shapes


def _LastLogits(model):
  import torch

  with torch.no_grad():
    return [_Rounded(model.eval()(torch.tensor([row])).logits[0, -1]) for row in IDS]


def _Tiny(name, folder):
  import peft
  import torch
  import transformers

  config = TINY[name] | {'vocab_size': 12, 'bos_token_id': 0, 'eos_token_id': 0}
  auto = transformers.AutoModelForCausalLM
  theirs = transformers.AutoConfig.for_model(**json.loads(json.dumps(config)))
  auto.from_config(theirs).save_pretrained(folder)
  shapes = _Refill(folder / 'model.safetensors')
  model = auto.from_pretrained(folder)
  search = {'max_new_tokens': TINY_NEW_TOKENS, 'suppress_tokens': [0]}
  made = [model.generate(torch.tensor([row]), **search)[0, len(row) :].tolist() for row in IDS]
  case = {'config': config, 'shapes': shapes, 'last_logits': _LastLogits(model), 'greedy': made}
  if name in _ADAPTERS:
    peft.get_peft_model(model, peft.LoraConfig(**_ADAPTERS[name])).save_pretrained(folder / 'peft')
    saved = json.loads((folder / 'peft/adapter_config.json').read_text())
    case['adapter'] = {
      'config': saved | {'base_model_name_or_path': None},
      'shapes': _Refill(folder / 'peft/adapter_model.safetensors'),
      'last_logits': _LastLogits(
        peft.PeftModel.from_pretrained(auto.from_pretrained(folder), folder / 'peft')
      ),
    }
  return case


def _Released(name, logits_dir):
  import torch
  import transformers

  tokenizer = transformers.AutoTokenizer.from_pretrained(name)
  model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
  cases, every = [], []
  for prompt in PROMPTS:
    text = prompt
    if tokenizer.chat_template:
      chat = [{'role': 'user', 'content': prompt}]
      text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    inputs = tokenizer(text, return_tensors='pt')
    ids = inputs.input_ids[0].tolist()
    with torch.no_grad():
      every.append(model(**inputs).logits[0].numpy())
      made = model.generate(**inputs, do_sample=False, max_new_tokens=NEW_TOKENS)[0, len(ids) :]
    cases.append(
      {
        'prompt': prompt,
        'ids': ids,
        'own_logits': _Rounded(every[-1][np.arange(len(ids)), ids]),
        'greedy': tokenizer.decode(made, skip_special_tokens=True),
      }
    )
  if logits_dir:
    np.savez(pathlib.Path(logits_dir, pathlib.PurePath(name).name), *every)
  return cases


def Main():
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('--logits', help='A folder for every logit of the released models.')
  parser.add_argument('--tiny', action='store_true', help='Leaves the released models alone.')
  args = parser.parse_args()
  with tempfile.TemporaryDirectory() as folder:
    record = {name: _Tiny(name, pathlib.Path(folder, name)) for name in TINY}
  earlier = json.loads(RECORD.read_text())
  for name in RELEASED:
    record[name] = earlier[name] if args.tiny else _Released(name, args.logits)
  rows = (f'{json.dumps(name)}: {json.dumps(value)}' for name, value in record.items())
  RECORD.write_text('{\n' + ',\n'.join(rows) + '\n}\n')


if __name__ == '__main__':
  Main()
