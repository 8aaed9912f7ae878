"""Transformers' side of the comparison of small BART and Marian models. It needs PyTorch.

  PYTHONPATH=. python benchmarks/reference/bart_transformers.py write FOLDER
  python benchmarks/reference/bart.py FOLDER
  PYTHONPATH=. python benchmarks/reference/bart_transformers.py exports FOLDER

`write` saves the models with their logits and outputs, and renews the record that the tests read.
`exports` loads what bart.py has fine-tuned and exported.
"""

import collections
import itertools
import json
import pathlib
import sys

import numpy as np
import safetensors.numpy
import torch
import transformers

from tests.tasks.bart import sources

_FILES = ('config.json', 'tokenizer_config.json')


def _Model(design, folder):
  ids = sources.WriteTokenizer(design, folder)
  options = sources.SIZES | sources.DESIGNS[design] | ids
  if design.startswith('bart'):
    tokenizer = transformers.BartTokenizer.from_pretrained(folder)
    model = transformers.BartForConditionalGeneration(transformers.BartConfig(**options))
  else:
    tokenizer = transformers.MarianTokenizer.from_pretrained(
      folder, separate_vocabs=design == 'marian_separate'
    )
    model = transformers.MarianMTModel(transformers.MarianConfig(**options))
  tokenizer.save_pretrained(folder)
  model.save_pretrained(folder)
  for name in safetensors.numpy.load_file(folder / 'model.safetensors'):
    weight = model.state_dict()[name]
    weight.copy_(torch.tensor(sources.Weight(name, weight.shape, ids['eos_token_id'])))
  model.save_pretrained(folder)


def _Load(folder):
  model, info = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, output_loading_info=True)
  assert not any(info.values()), info
  return transformers.AutoTokenizer.from_pretrained(folder), model


def _Logits(tokenizer, model):
  """[B, T, V] in a padded batch, with zeros at padding."""
  batch = tokenizer(sources.ENGLISH, padding=True, return_tensors='pt')
  rows = [torch.tensor(x) for x in tokenizer(text_target=sources.FRENCH).input_ids]
  labels = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
  return (model(**batch, labels=labels).logits * (labels >= 0)[..., None]).numpy()


def _Outputs(tokenizer, model):
  """The ids up to EOS, and the texts, in a padded batch."""
  rows, eos = [], model.config.eos_token_id
  batch = tokenizer(sources.TEXTS, padding=True, return_tensors='pt')
  for row in model.generate(**batch)[:, 1:].tolist():
    rows.append(row[: row.index(eos) + 1] if eos in row else row)
  return {'ids': rows, 'texts': [tokenizer.decode(x, skip_special_tokens=True) for x in rows]}


def _Searches(config, plain):
  """Each rule, greedily and with a beam. What is banned is what the plain search likes best."""
  eos, pad = config.eos_token_id, config.pad_token_id
  tokens = collections.Counter(i for row in plain for i in row if i != eos)
  pairs = collections.Counter(pair for row in plain for pair in itertools.pairwise(row))
  words = [[tokens.most_common(1)[0][0]], [pad]]
  rules = {
    'plain': {},
    'min_length': {'min_length': 8},
    'new_tokens': {'min_new_tokens': 4, 'max_new_tokens': 6},
    'forced': {'forced_bos_token_id': 5, 'forced_eos_token_id': eos, 'max_length': 6},
    'ngrams': {'no_repeat_ngram_size': 2},
    'repetition': {'repetition_penalty': 1.7},
    'bad_words': {'bad_words_ids': words},
    'bad_phrases': {'bad_words_ids': [list(pair) for pair, _ in pairs.most_common(3)]},
    'renormalize': {'suppress_tokens': words[0], 'renormalize_logits': True},
  }
  rules['all'] = {key: x for each in rules.values() for key, x in each.items() if 'new' not in key}
  rules['all']['max_length'] = 12
  beam = {'num_beams': 3, 'length_penalty': 2.0}
  searches = {f'greedy_{name}': each for name, each in rules.items()}
  searches |= {f'beam_{name}': each | {'num_beams': 3} for name, each in rules.items()}
  return searches | {'beam_long': beam, 'beam_early': beam | {'early_stopping': True}}


def _Record(design, folder):
  _Model(design, folder)
  tokenizer, model = _Load(folder)
  base = {key: getattr(model.config, key) for key in ('eos_token_id', 'decoder_start_token_id')}
  base |= {'pad_token_id': model.config.pad_token_id, 'max_length': 14}

  def Run(settings):
    model.generation_config = transformers.GenerationConfig(**base | settings)
    return {'settings': base | settings, **_Outputs(tokenizer, model)}

  logits, searches = _Logits(tokenizer, model), _Searches(model.config, Run({})['ids'])
  np.save(folder / 'logits.npy', logits)
  tensors = safetensors.numpy.load_file(folder / 'model.safetensors')
  return {
    'files': {name: json.loads((folder / name).read_bytes()) for name in _FILES},
    'shapes': {name: tensor.shape for name, tensor in sorted(tensors.items())},
    'source_ids': tokenizer(sources.TEXTS + sources.ODD_TEXTS).input_ids,
    'logits': logits[sources.LOGITS_KEPT].astype(float).round(6).tolist(),
    'searches': {name: Run(settings) for name, settings in searches.items()},
  }


def Write(root):
  records = {design: _Record(design, root / design) for design in sources.DESIGNS}
  lines = [f'"{name}":{json.dumps(x, separators=(",", ":"))}' for name, x in records.items()]
  sources.RECORD.write_text('{\n' + ',\n'.join(lines) + '\n}\n')


def Exports(root):
  for folder in sorted(root.glob('exports/*/huggingface')):
    tokenizer, model = _Load(folder)
    distance = np.abs(_Logits(tokenizer, model) - np.load(folder.with_name('logits.npy'))).max()
    ours = json.loads(folder.with_name('texts.json').read_bytes())
    same = sum(a == b for a, b in zip(ours, _Outputs(tokenizer, model)['texts'], strict=True))
    print(f'{folder.parent.name}: logits within {distance:.1e}; {same} of {len(ours)} texts.')
    assert distance < 1e-4 and same == len(ours)


if __name__ == '__main__':
  transformers.logging.set_verbosity_error()
  transformers.logging.disable_progress_bar()
  with torch.no_grad():
    {'write': Write, 'exports': Exports}[sys.argv[1]](pathlib.Path(sys.argv[2]))
