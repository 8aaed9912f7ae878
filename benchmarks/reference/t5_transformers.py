"""Records Transformers' logits for T5. It needs PyTorch and Transformers, and not paramzoo.

python benchmarks/reference/t5_transformers.py tests/tasks/t5/transformers.json LOGITS.npz

The JSON file is the tests' sample. The NumPy file has all logits of the released models, for
`t5.py logits`.
"""

import json
import pathlib
import sys
import tempfile
import zlib

import numpy as np
import torch
import transformers

RELEASED = ('google-t5/t5-small', 'google/flan-t5-small')
PAIRS = [
  ('translate English to German: The house is wonderful.', 'Das Haus ist wunderbar.'),
  ('The <extra_id_0> walks in <extra_id_1> park', '<extra_id_0> cute dog <extra_id_1> the'),
  ('summarize: ' + 'Café owners met on Tuesday (again) to talk of rents. ' * 12, 'They met. ' * 36),
]
SIZES = {'d_model': 12, 'd_ff': 20, 'd_kv': 4, 'num_heads': 3, 'num_layers': 2, 'vocab_size': 40}
SEEDED = {
  't5_1_0': {'model_type': 't5', 'layer_norm_epsilon': 0.01},
  't5_1_1': {
    'model_type': 't5',
    'feed_forward_proj': 'gated-gelu',
    'tie_word_embeddings': False,
    'num_decoder_layers': 3,
    'relative_attention_num_buckets': 16,
    'relative_attention_max_distance': 20,
  },
  'gated_silu': {'model_type': 't5', 'feed_forward_proj': 'gated-silu'},
  'exact_gelu': {'model_type': 't5', 'feed_forward_proj': 'gelu'},
  'mt5': {'model_type': 'mt5', 'tie_word_embeddings': False, 'num_decoder_layers': 2},
}


def Seeded(options):
  """The config that Transformers saves, and logits, for weights that follow from their names."""
  config = transformers.AutoConfig.for_model(**SIZES, **options)
  model = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
  if options.get('tie_word_embeddings') is False:
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
  for name, weight in model.named_parameters():
    values = np.random.RandomState(zlib.crc32(name.encode())).normal(0, 0.4, weight.shape)
    mean = 1 if weight.ndim == 1 else 0
    weight.data = torch.tensor(values + mean, dtype=torch.float32)
  source, target = (torch.arange(length)[None] * 7 % 38 + 2 for length in (150, 140))
  with tempfile.TemporaryDirectory() as folder:
    model.save_pretrained(folder)
    saved = json.loads(pathlib.Path(folder, 'config.json').read_text())
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
  fed = torch.nn.functional.pad(target[:, :-1], (1, 0))
  logits = model(input_ids=source, decoder_input_ids=fed).logits[0]
  return {'config': saved, 'logits': Rounded(logits[[0, 9, -1], :8].numpy())}


def Released(name):
  """A sample for the tests, and the [T, V] logits of each pair."""
  tokenizer = transformers.AutoTokenizer.from_pretrained(name)
  model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32)
  sample, whole = [], []
  for pair in PAIRS:
    source, target = (tokenizer(text, return_tensors='pt').input_ids for text in pair)
    whole.append(model(input_ids=source, labels=target).logits[0].numpy())
    sample.append(Rounded(whole[-1][[0, -1], ::4000]))
  return sample, whole


def Rounded(logits):
  return logits.astype(float).round(6).tolist()


def Main(sample_path, whole_path):
  torch.set_grad_enabled(False)
  recorded = {'pairs': PAIRS, **{name: Seeded(options) for name, options in SEEDED.items()}}
  everything = {'pairs': np.array(PAIRS)}
  for name in RELEASED:
    recorded[name], whole = Released(name)
    everything[name] = np.concatenate(whole)
  entries = (f'{json.dumps(name)}: {json.dumps(value)}' for name, value in recorded.items())
  pathlib.Path(sample_path).write_text('{\n' + ',\n'.join(entries) + '\n}\n')
  np.savez(whole_path, **everything)


if __name__ == '__main__':
  Main(*sys.argv[1:])
