"""The shape of a T5, from its tensors and its config."""

import collections
import re
from collections.abc import Mapping
from typing import Any

from zoo.core.importing.configs import Config

# For each size: the tensors that show it, by T5X's names, and on which axis.
_SHOWN_BY = {
  'vocab_size': (r'token_embedder/embedding', 0),
  'model_dim': (r'.*/(query|key|value|wi|wi_\d)/kernel', 0),
  'hidden_dim': (r'.*/wo/kernel', 0),
  'heads_dim': (r'.*/(query|key|value)/kernel', 1),
  'num_heads': (r'.*/relpos_bias/rel_embedding', 0),
  'num_buckets': (r'.*/relpos_bias/rel_embedding', 1),
}
_ACTIVATIONS = {
  'relu': 'RELU',
  'gelu': 'GELU_APPROXIMATE',
  'swish': 'SWISH',
  'silu': 'SWISH',
}


def FromTensors(shapes: Mapping[str, tuple[int, ...]], config: Config) -> dict[str, Any]:
  """`Shape`'s fields, as most tensors have them, so that a misshapen one gets the blame.

  Args:
    shapes: By T5X's names.
    config: Refuses each size that no tensor shows.
  """
  sizes: dict[str, Any] = {}
  for field, (pattern, axis) in _SHOWN_BY.items():
    votes = collections.Counter(
      shape[axis]
      for name, shape in shapes.items()
      if len(shape) == 2 and all(shape) and re.fullmatch(f'target/{pattern}', name)
    )
    if not votes:
      config.Refuse(f'no matrix shows its {field}: a T5 has target/{pattern}, as T5X names it')
    sizes[field] = votes.most_common(1)[0][0] if votes else 1
  sizes['dim_per_head'] = max(sizes.pop('heads_dim') // sizes['num_heads'], 1)
  for field, stack in (('num_layers', 'encoder'), ('num_decoder_layers', 'decoder')):
    layers = (re.match(rf'target/{stack}/layers_(\d+)/', name) for name in shapes)
    sizes[field] = max(len({layer[1] for layer in layers if layer}), 1)
  gated = any('/mlp/wi_0/' in name for name in shapes)
  return sizes | {
    'activation': 'GELU_APPROXIMATE_GLU' if gated else 'RELU',
    'tied': not any('/logits_dense/' in name for name in shapes),
    'shared_bias': not any(re.search(r'/layers_\d+/relpos_bias/', name) for name in shapes),
  }


def FromConfig(config: Config, fields: Mapping[str, str]) -> dict[str, Any]:
  """The fields of `Shape` that a config sets, given the field for each of its keys."""
  readers = {
    'activation': lambda key: _GinActivation(config, key),
    'tied': config.Flag,
    'scale_output': config.Flag,
    'epsilon': config.Number,
  }
  return {
    field: readers.get(field, config.Size)(key) for key, field in fields.items() if key in config
  }


def _GinActivation(config: Config, key: str) -> str:
  match config.values[key]:
    case str(name) | [str(name)] if name in _ACTIVATIONS:
      return _ACTIVATIONS[name]
    case [str(name), 'linear'] if name in _ACTIVATIONS:
      return f'{_ACTIVATIONS[name]}_GLU'
  config.Refuse(f'{key} = {config.values[key]!r} is not implemented')
  return 'RELU'
