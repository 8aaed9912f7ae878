"""Reading Hugging Face's `config.json` of GPT-2 and Llama."""

from typing import Any

from zoo.core import errors, hyperparams, layers
from zoo.core.importing.hub_names import ACTIVATIONS
from zoo.tasks.lm import recipes, rotary

ARCHITECTURES = {'gpt2': 'GPT2LMHeadModel', 'llama': 'LlamaForCausalLM'}

_ORIGINAL = {'original_max_position_embeddings': 'original_positions'}
# For each `rope_type`, our layer and our name for each of its options.
ROTATIONS: dict[str, tuple[Any, dict[str, str]]] = {
  'default': (layers.RotaryPositionalEmbeddingLayer, {}),
  'linear': (rotary.LinearScaling, {'factor': 'factor'}),
  'llama3': (
    rotary.Llama3Scaling,
    {'factor': 'factor', 'low_freq_factor': 'few_turns', 'high_freq_factor': 'many_turns'}
    | _ORIGINAL,
  ),
  'yarn': (
    rotary.YarnScaling,
    {
      'factor': 'factor',
      'beta_slow': 'few_turns',
      'beta_fast': 'many_turns',
      'attention_factor': 'attention_factor',
    }
    | _ORIGINAL,
  ),
}

# What Transformers assumes where a config is silent.
_DEFAULTS: dict[str, dict[str, Any]] = {
  'gpt2': {
    'vocab_size': 50257,
    'n_positions': 1024,
    'n_embd': 768,
    'n_layer': 12,
    'n_head': 12,
    'activation_function': 'gelu_new',
    'layer_norm_epsilon': 1e-5,
    'tie_word_embeddings': True,
    'bos_token_id': 50256,
    'eos_token_id': 50256,
  },
  'llama': {
    'vocab_size': 32000,
    'max_position_embeddings': 2048,
    'hidden_size': 4096,
    'intermediate_size': 11008,
    'num_hidden_layers': 32,
    'num_attention_heads': 32,
    'hidden_act': 'silu',
    'rms_norm_eps': 1e-6,
    'rope_theta': 10000.0,
    'attention_bias': False,
    'mlp_bias': False,
    'tie_word_embeddings': False,
    'bos_token_id': 1,
    'eos_token_id': 2,
  },
}
# Options that change the maths, with the values that are implemented.
_IMPLEMENTED: dict[str, list[Any]] = {
  'activation_function': list(ACTIVATIONS),
  'hidden_act': list(ACTIVATIONS),
  'scale_attn_weights': [True],
  'scale_attn_by_inverse_layer_idx': [False],
  'add_cross_attention': [False],
  'pruned_heads': [{}],
  'rope_interleaved': [False],
  'partial_rotary_factor': [1],
  'sliding_window': [],
  'quantization_config': [],
}


def Complete(config: dict[str, Any], name: str) -> dict[str, Any]:
  """The config with its defaults. Raises one error with every option that is not implemented."""
  config = _DEFAULTS[config['model_type']] | _WithoutNulls(config)
  refused = [
    f'{key} = {config[key]!r}'
    for key, values in _IMPLEMENTED.items()
    if key in config and config[key] not in values
  ]
  kind, options = _RopeOptions(config)
  if kind in ROTATIONS:
    unknown = options.keys() - ROTATIONS[kind][1].keys() - {'rope_theta', *_ORIGINAL}
    refused += [f'{key} = {options[key]!r} for {kind} rotary scaling' for key in sorted(unknown)]
  else:
    refused.append(f'rope_type = {kind!r} (there are {", ".join(ROTATIONS)})')
  if refused:
    raise errors.NotSupportedError(
      '\n  '.join([f'The config.json of {name} has options that are not implemented:', *refused])
    )
  return config


def Apply(config: dict[str, Any], p: hyperparams.Params) -> None:
  """Gives a task's params the shape of a completed config."""
  p.vocab_size = config['vocab_size']
  if config['model_type'] == 'gpt2':
    p.codec.max_positions = config['n_positions']
    recipes.ShapeAsGpt2(
      p,
      num_layers=config['n_layer'],
      model_dim=config['n_embd'],
      num_heads=config['n_head'],
      hidden_dim=config.get('n_inner'),
      activation=ACTIVATIONS[config['activation_function']],
      epsilon=config['layer_norm_epsilon'],
      tied=config['tie_word_embeddings'],
    )
    return
  p.codec.max_positions = config['max_position_embeddings']
  recipes.ShapeAsLlama(
    p,
    num_layers=config['num_hidden_layers'],
    model_dim=config['hidden_size'],
    num_heads=config['num_attention_heads'],
    hidden_dim=config['intermediate_size'],
    num_kv_heads=config.get('num_key_value_heads'),
    dim_per_head=config.get('head_dim'),
    rope=_Rotation(config),
    activation=f'{ACTIVATIONS[config["hidden_act"]]}_GLU',
    epsilon=config['rms_norm_eps'],
    atten_bias=config['attention_bias'],
    feed_forward_bias=config['mlp_bias'],
    tied=config['tie_word_embeddings'],
  )


def _Rotation(config: dict[str, Any]) -> hyperparams.Params:
  kind, options = _RopeOptions(config)
  options = {
    'rope_theta': config['rope_theta'],
    'original_max_position_embeddings': config['max_position_embeddings'],
  } | options
  layer, names = ROTATIONS[kind]
  return layer.Params().Set(
    max_timescale=float(options['rope_theta']),
    **{ours: options[theirs] for theirs, ours in names.items() if theirs in options},
  )


def _RopeOptions(config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
  """The kind of scaling and its options, under the names of any version of Transformers."""
  options = _WithoutNulls(config.get('rope_parameters') or config.get('rope_scaling') or {})
  older = options.pop('type', 'default')
  return options.pop('rope_type', older), options


def _WithoutNulls(mapping: dict[str, Any]) -> dict[str, Any]:
  return {key: value for key, value in mapping.items() if value is not None}
