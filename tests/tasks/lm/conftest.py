"""Tiny models, and folders in Hugging Face's format, for the tests of language models."""

import json

import pytest
import safetensors.numpy
import tokenizers

from benchmarks.reference import lm as reference
from zoo.core import data
from zoo.core.graph import weights
from zoo.tasks.lm import recipes


@pytest.fixture(scope='session')
def recorded():
  return json.loads(reference.RECORD.read_text())


@pytest.fixture
def hub_folder(tmp_path, recorded):
  """Writes one of the recorded tiny models, with changes to its config, and returns its folder."""

  def Write(name, **changes):
    folder = tmp_path / name
    folder.mkdir(exist_ok=True)
    (folder / 'config.json').write_text(json.dumps(recorded[name]['config'] | changes))
    tensors = reference.Weights(recorded[name]['shapes'])
    safetensors.numpy.save_file(tensors, folder / 'model.safetensors')
    words = ['<end>', *(f'▁{letter}' for letter in 'abcdefghijk')]
    tokenizer = tokenizers.Tokenizer(
      tokenizers.models.WordLevel({word: i for i, word in enumerate(words)}, '▁k')
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    tokenizer.decoder = tokenizers.decoders.Metaspace()
    tokenizer.add_special_tokens(['<end>'])
    tokenizer.save(str(folder / 'tokenizer.json'))
    return folder

  return Write


@pytest.fixture
def tiny(tmp_path):
  """The params of a small random model of the characters a to h, a newline and a space."""

  def Params(design='llama', **codec):
    path = tmp_path / 'characters'
    path.write_text(''.join(json.dumps(each) + '\n' for each in 'abcdefgh\n é'))
    shape = {'num_layers': 2, 'model_dim': 16, 'hidden_dim': 24, 'num_heads': 4}
    p = recipes.Llama(**shape, num_kv_heads=2) if design == 'llama' else recipes.Gpt2(**shape)
    p.codec.Set(tokenizer=data.Characters.Params().Set(path=str(path)), row_length=16).Set(**codec)
    return p.Set(params_init=weights.WeightInit.Gaussian(0.5), random_seed=1)

  return Params
