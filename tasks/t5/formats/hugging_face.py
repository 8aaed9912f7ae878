"""Hugging Face: `config.json` and safetensors, in a folder or on the hub."""

import functools
import pathlib
from typing import Any, Self

import numpy as np

from zoo.core import data, hyperparams
from zoo.core.importing.engine import Layout
from zoo.core.importing.hub_names import ACTIVATIONS
from zoo.core.importing.readers import Safetensors
from zoo.core.importing.source import Source
from zoo.tasks.t5 import rules, tokenizer
from zoo.tasks.t5.formats import base, sizes
from zoo.tasks.t5.recipes import Shape

# The keys that give a field of `Shape`.
FIELDS = {
  'd_model': 'model_dim',
  'd_ff': 'hidden_dim',
  'num_heads': 'num_heads',
  'd_kv': 'dim_per_head',
  'num_layers': 'num_layers',
  'num_decoder_layers': 'num_decoder_layers',
  'vocab_size': 'vocab_size',
  'relative_attention_num_buckets': 'num_buckets',
  'relative_attention_max_distance': 'max_distance',
  'layer_norm_epsilon': 'epsilon',
  'tie_word_embeddings': 'tied',
  'scale_decoder_outputs': 'scale_output',
}
# What each `model_type` means by a key that its config leaves out.
_DEFAULTS: dict[str, dict[str, Any]] = {
  't5': {'d_model': 512, 'd_ff': 2048, 'num_heads': 8, 'num_layers': 6},
  'mt5': {
    'd_model': 512,
    'd_ff': 1024,
    'num_heads': 6,
    'num_layers': 8,
    'vocab_size': 250112,
    'feed_forward_proj': 'gated-gelu',
    'tie_word_embeddings': False,
    'scale_decoder_outputs': False,
  },
}
# The values that we implement of the other keys that change what a model computes.
_IMPLEMENTED: dict[str, list[Any]] = {
  'architectures': [
    ['T5ForConditionalGeneration'],
    ['MT5ForConditionalGeneration'],
    ['T5WithLMHeadModel'],
  ],
  'is_encoder_decoder': [True],
  'decoder_start_token_id': [tokenizer.PAD_ID],
  'pad_token_id': [tokenizer.PAD_ID],
  'eos_token_id': [tokenizer.EOS_ID, [tokenizer.EOS_ID]],
  'pruned_heads': [{}],
  'quantization_config': [],
  'auto_map': [],
}
_OUTPUT = 'lm_head.weight'
_EMBEDDINGS = ('shared.weight', 'encoder.embed_tokens.weight', 'decoder.embed_tokens.weight')
_NEVER_READ = 'decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight'
_PLAIN_TOKENS = ('<pad>', '</s>', '<unk>', '<extra_id_', '▁<extra_id_')


class HuggingFace(base.Checkpoint):
  """A T5 or mT5 that generates text."""

  def __init__(self, source: Source, config: dict[str, Any]) -> None:
    self._source, self.name = source, source.name
    given = {key: value for key, value in config.items() if value is not None}
    self._config = _DEFAULTS[config['model_type']] | given

  @classmethod
  def Find(cls, source: Source) -> Self | None:
    config = source.Json('config.json')
    return cls(source, config) if config.get('model_type') in tuple(_DEFAULTS) else None

  @functools.cached_property
  def _reader(self) -> Safetensors:
    return Safetensors(self._source)

  def Shape(self) -> Shape:
    config = self._config
    fields = {
      field: sizes.Configured(field, config[key]) for key, field in FIELDS.items() if key in config
    }
    alien = [key for key, field in FIELDS.items() if fields.get(field, key) is None]
    alien += [key for key in _IMPLEMENTED if key in config and config[key] not in _IMPLEMENTED[key]]
    projection = str(config.get('feed_forward_proj', 'relu'))
    implied = 'gelu_new' if projection == 'gated-gelu' else projection.removeprefix('gated-')
    activation = ACTIVATIONS.get(str(config.get('dense_act_fn', implied)))
    if activation is None:
      alien.append('dense_act_fn' if 'dense_act_fn' in config else 'feed_forward_proj')
    self.Refuse(f'config.json has {key}: {config[key]}, which is not implemented' for key in alien)
    gated = config.get('is_gated_act', projection.startswith('gated-'))
    fields['activation'] = f'{activation}_GLU' if gated else activation
    # Transformers 5 calls every T5 tied, and tells version 1.1 only by its unscaled output.
    if fields.get('tied', True) and not fields.get('scale_output', True):
      fields['tied'] = _OUTPUT not in self._reader.shapes
    return Shape(**fields)

  def Layout(self) -> Layout:
    shape, reader = self.Shape(), self._reader
    # A tied table may be saved under any of its names, or under several.
    aliases = [name for name in (*_EMBEDDINGS, *[_OUTPUT] * shape.tied) if name in reader.shapes]
    table, *others = aliases or _EMBEDDINGS[:1]
    copies = [name for name in others if np.array_equal(reader.Get(name), reader.Get(table))]
    renamed = rules.Renamed(
      rules.HuggingFace(shape), lambda name: table if name == _EMBEDDINGS[0] else name
    )
    return Layout(reader, renamed, ignored=[_NEVER_READ, *copies])

  def Tokenizer(self) -> hyperparams.Params:
    """SentencePiece's own file, unless there is only `tokenizer.json` or that adds tokens."""
    model, converted = map(self._source.Find, ('spiece.model', 'tokenizer.json'))
    if converted and (not model or self._AddsTokens()):
      return data.HuggingFaceTokenizer.Params().Set(
        path=str(converted.absolute()), pad_token='<pad>', eos_token='</s>', unk_token='<unk>'
      )
    self.Refuse(['its added_tokens.json needs a tokenizer.json beside it'] * self._AddsTokens())
    return tokenizer.T5Tokenizer.Params().Set(
      path=str((model or pathlib.Path(self.name, 'spiece.model')).expanduser().absolute()),
      num_sentinels=self._source.Json('tokenizer_config.json').get('extra_ids', 100),
    )

  def _AddsTokens(self) -> bool:
    listed = self._source.Json('tokenizer.json').get('added_tokens')
    added = (
      [each['content'] for each in listed] if listed else self._source.Json('added_tokens.json')
    )
    return not all(token.startswith(_PLAIN_TOKENS) for token in added)
