"""Hugging Face: `config.json` and safetensors, in a folder or on the hub."""

import functools
import pathlib
from typing import Self

from zoo.core import errors, hyperparams
from zoo.core.importing import hub_settings, readers
from zoo.core.importing.configs import Config
from zoo.core.importing.engine import Layout
from zoo.core.importing.hub_names import ACTIVATIONS
from zoo.core.importing.readers import Safetensors
from zoo.core.importing.source import Json, Source
from zoo.core.seq2seq.model import EncoderDecoder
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
# Other names for keys, which win over them.
_ALIASES = {
  'hidden_size': 'd_model',
  'num_attention_heads': 'num_heads',
  'num_hidden_layers': 'num_layers',
  'head_dim': 'd_kv',
}
# What each `model_type` means by a key that its config leaves out.
_DEFAULTS: dict[str, dict[str, int | str]] = {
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
_IMPLEMENTED: dict[str, list[Json]] = {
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

  def __init__(self, source: Source) -> None:
    self._source, self.name = source, source.name

  @classmethod
  def Find(cls, source: Source) -> Self | None:
    return cls(source) if source.Json('config.json').get('model_type') in tuple(_DEFAULTS) else None

  @functools.cached_property
  def _reader(self) -> Safetensors:
    return Safetensors(self._source)

  def Shape(self) -> Shape:
    values = self._source.Json('config.json')
    values |= {key: values[alias] for alias, key in _ALIASES.items() if alias in values}
    config = Config(values, f'The config.json of {self.name}', _DEFAULTS[values['model_type']])
    fields = sizes.FromConfig(config, FIELDS)
    config.RequireAmong(_IMPLEMENTED)
    fields['activation'] = _Activation(config)
    config.Check()
    # Transformers 5 calls every T5 tied, and tells version 1.1 only by its unscaled output.
    if fields.get('tied', True) and not fields.get('scale_output', True):
      fields['tied'] = _OUTPUT not in self._reader.shapes
    elif fields.get('tied', True) and readers.HasOwnHead(self._source, _OUTPUT, _EMBEDDINGS):
      fields |= {'tied': False, 'scale_output': True}
    return Shape(**fields)

  def Layout(self, model: EncoderDecoder) -> Layout:
    reader = self._reader
    # A tied table may be saved under any of its names, or under several.
    tied = (*_EMBEDDINGS, _OUTPUT) if model.params.target_emb is None else _EMBEDDINGS
    table, copies = readers.TiedTable(reader, tied)
    renamed = rules.Renamed(
      rules.HuggingFace(model), lambda name: table if name == _EMBEDDINGS[0] else name
    )
    return Layout(reader, renamed, ignored=[_NEVER_READ, *copies])

  def Tokenizer(self) -> hyperparams.Params:
    """SentencePiece's own file, unless there is only `tokenizer.json` or that adds tokens."""
    model, converted = map(self._source.Find, ('spiece.model', 'tokenizer.json'))
    settings = hub_settings.TokenizerSettings(self._source)
    self._WarnOfSettings(settings)
    if converted and (not model or self._AddsTokens()):
      return tokenizer.T5JsonTokenizer.Params().Set(
        path=str(converted.absolute()),
        split_special_tokens=True if settings.get('split_special_tokens') else None,
      )
    if self._AddsTokens():
      raise errors.NotSupportedError(
        f'{self.name} adds tokens to its vocabulary, which needs a tokenizer.json beside it.'
      )
    return tokenizer.T5Tokenizer.Params().Set(
      path=str((model or pathlib.Path(self.name, 'spiece.model')).expanduser().absolute()),
      num_sentinels=settings.get('extra_ids', 100),
    )

  def _WarnOfSettings(self, settings: dict[str, Json]) -> None:
    usual = {'pad_token': '<pad>', 'eos_token': '</s>', 'unk_token': '<unk>'}
    odd = [f'{key} = {settings[key]!r}' for key, x in usual.items() if settings.get(key, x) != x]
    if not self._AddsTokens():
      added = hub_settings.AddedTokens(settings)
      odd += [f'the token {x!r}' for x in added if not x.startswith(_PLAIN_TOKENS)][:8]
    hub_settings.WarnOfTokenizer(self._source, settings, ('T5Tokenizer', 'MT5Tokenizer'), odd)
    hub_settings.WarnOfSearch(self._source)

  def _AddsTokens(self) -> bool:
    listed = self._source.Json('tokenizer.json').get('added_tokens')
    added = (
      [each['content'] for each in listed] if listed else self._source.Json('added_tokens.json')
    )
    return not all(token.startswith(_PLAIN_TOKENS) for token in added)


def _Activation(config: Config) -> str:
  projection = str(config.values.get('feed_forward_proj', 'relu'))
  if 'dense_act_fn' in config:
    name = config.Choice('dense_act_fn', ACTIVATIONS)
  elif 'feed_forward_proj' in config:
    gated = {f'gated-{theirs}': ours for theirs, ours in ACTIVATIONS.items()}
    meanings = ACTIVATIONS | gated | {'gated-gelu': ACTIVATIONS['gelu_new']}
    name = config.Choice('feed_forward_proj', meanings)
  else:
    name = 'RELU'
  is_gated = config.values.get('is_gated_act', projection.startswith('gated-'))
  return f'{name}_GLU' if is_gated else name
