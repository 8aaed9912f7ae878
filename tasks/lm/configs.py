"""Reading Hugging Face's `config.json` of GPT-2 and Llama."""

from collections.abc import Mapping

from zoo.core import hyperparams, layers
from zoo.core.importing.configs import Config
from zoo.core.importing.hub_names import ACTIVATIONS
from zoo.core.importing.source import Json
from zoo.tasks.lm import recipes, rotary

ARCHITECTURES = {'gpt2': 'GPT2LMHeadModel', 'llama': 'LlamaForCausalLM'}

_ORIGINAL = {'original_max_position_embeddings': 'original_positions'}
# For each `rope_type`, our layer and our name for each of its options.
ROTATIONS: dict[str, tuple[type[layers.RotaryPositionalEmbeddingLayer], dict[str, str]]] = {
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
_DEFAULTS: dict[str, dict[str, Json]] = {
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
    'bos_token_id': 1,
    'eos_token_id': 2,
  },
}
# Other names for keys, which win over them.
_GPT2_ALIASES = {
  'hidden_size': 'n_embd',
  'max_position_embeddings': 'n_positions',
  'num_attention_heads': 'n_head',
  'num_hidden_layers': 'n_layer',
}
# Options that change the maths, with the values that are implemented.
_IMPLEMENTED: dict[str, list[Json]] = {
  'scale_attn_weights': [True],
  'scale_attn_by_inverse_layer_idx': [False],
  'add_cross_attention': [False],
  'pruned_heads': [{}],
  'rope_interleaved': [False],
  'partial_rotary_factor': [1],
  'sliding_window': [],
  'is_causal': [True],
  'quantization_config': [],
}
_NEUTRAL_ROPE: dict[str, list[Json]] = {'partial_rotary_factor': [1], 'truncate': [True]}


def Read(values: Mapping[str, Json], name: str) -> Config:
  """The `config.json` of a model, with its defaults."""
  if values['model_type'] == 'gpt2':
    values = {**values, **{key: values[x] for x, key in _GPT2_ALIASES.items() if x in values}}
  return Config(values, f'The config.json of {name}', _DEFAULTS[str(values['model_type'])])


def Apply(config: Config, p: hyperparams.Params) -> None:
  """Gives a task's params the config's shape, or raises one error with all that stands against."""
  config.RequireAmong(_IMPLEMENTED)
  p.vocab_size = config.Size('vocab_size')
  (_ApplyGpt2 if config.values['model_type'] == 'gpt2' else _ApplyLlama)(config, p)
  config.Check()


def _ApplyGpt2(config: Config, p: hyperparams.Params) -> None:
  p.codec.max_positions = config.Size('n_positions')
  recipes.ShapeAsGpt2(
    p,
    num_layers=config.Size('n_layer'),
    model_dim=config.Size('n_embd'),
    num_heads=config.Size('n_head'),
    hidden_dim=_SizeIfAny(config, 'n_inner'),
    activation=config.Choice('activation_function', ACTIVATIONS),
    epsilon=config.Number('layer_norm_epsilon'),
    tied=config.Flag('tie_word_embeddings'),
  )


def _ApplyLlama(config: Config, p: hyperparams.Params) -> None:
  p.codec.max_positions = config.Size('max_position_embeddings')
  recipes.ShapeAsLlama(
    p,
    num_layers=config.Size('num_hidden_layers'),
    model_dim=config.Size('hidden_size'),
    num_heads=config.Size('num_attention_heads'),
    hidden_dim=config.Size('intermediate_size'),
    num_kv_heads=_SizeIfAny(config, 'num_key_value_heads'),
    dim_per_head=_SizeIfAny(config, 'head_dim'),
    activation=f'{config.Choice("hidden_act", ACTIVATIONS)}_GLU',
    rope=_Rotation(config),
    epsilon=config.Number('rms_norm_eps'),
    atten_bias=config.Flag('attention_bias'),
    feed_forward_bias=config.Flag('mlp_bias'),
    tied=config.Flag('tie_word_embeddings'),
  )


def _SizeIfAny(config: Config, key: str) -> int | None:
  return config.Size(key) if key in config else None


def _Rotation(config: Config) -> hyperparams.Params:
  """Reads the options of any version of Transformers. As there, `rope_scaling` comes first."""
  rope = config.Section('rope_scaling' if config.values.get('rope_scaling') else 'rope_parameters')
  options, original = rope.values, 'original_max_position_embeddings'
  options.setdefault('rope_type', options.get('type', 'default'))
  options.setdefault('rope_theta', config.values['rope_theta'])
  options.setdefault(original, config.values['max_position_embeddings'])
  options[original] = config.values.get(original, options[original])
  layer, names = rope.Choice('rope_type', ROTATIONS)
  known = {'rope_type', 'type', 'rope_theta', original, *_NEUTRAL_ROPE, *names}
  rope.RequireAmong({key: [] for key in options if key not in known} | _NEUTRAL_ROPE)
  p = layer.Params().Set(max_timescale=rope.Number('rope_theta'))
  for theirs, ours in names.items():
    if theirs in rope:
      p.Set(**{ours: rope.Size(theirs) if theirs == original else rope.Number(theirs)})
  return p
