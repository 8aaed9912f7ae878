"""Reading Hugging Face's `config.json` of each type of language model."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from zoo.core import hyperparams, layers
from zoo.core.config import tree
from zoo.core.importing.configs import Config
from zoo.core.importing.hub_names import ACTIVATIONS
from zoo.core.importing.source import Json
from zoo.tasks.lm import recipes, rotary

FULL, SLIDING = 'full_attention', 'sliding_attention'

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
_GPT2: dict[str, Json] = {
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
}
_LLAMA: dict[str, Json] = {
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
}
_MISTRAL = _LLAMA | {
  'max_position_embeddings': 131072,
  'intermediate_size': 14336,
  'num_key_value_heads': 8,
  'sliding_window': 4096,
}
_MIXTRAL = _MISTRAL | {
  'rms_norm_eps': 1e-5,
  'rope_theta': 1e6,
  'sliding_window': None,
  'num_local_experts': 8,
  'num_experts_per_tok': 2,
}
_QWEN = _LLAMA | {
  'vocab_size': 151936,
  'max_position_embeddings': 32768,
  'intermediate_size': 22016,
  'num_key_value_heads': 32,
  'sliding_window': 4096,
  'max_window_layers': 28,
  'bos_token_id': None,
  'eos_token_id': None,
}
_GEMMA3: dict[str, Json] = {
  'vocab_size': 262208,
  'max_position_embeddings': 131072,
  'hidden_size': 2304,
  'intermediate_size': 9216,
  'num_hidden_layers': 26,
  'num_attention_heads': 8,
  'num_key_value_heads': 4,
  'head_dim': 256,
  'query_pre_attn_scalar': 256,
  'hidden_activation': 'gelu_pytorch_tanh',
  'rms_norm_eps': 1e-6,
  'rope_theta': 1e6,
  'rope_local_base_freq': 10000.0,
  'sliding_window': 4096,
  'sliding_window_pattern': 6,
  'tie_word_embeddings': True,
  'bos_token_id': 2,
  'eos_token_id': 1,
}
# For these, null means that there is none, rather than the default.
_NULLABLE = ('sliding_window', 'num_key_value_heads')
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
  'is_causal': [True],
  'quantization_config': [],
}
_NEUTRAL_ROPE: dict[str, list[Json]] = {'partial_rotary_factor': [1], 'truncate': [True]}


def Read(values: Mapping[str, Json], name: str) -> Config:
  """The `config.json` of a model, with its defaults."""
  if values['model_type'] == 'gpt2':
    values = {**values, **{key: values[x] for x, key in _GPT2_ALIASES.items() if x in values}}
  usual = TYPES[str(values['model_type'])].defaults
  defaults = {key: x for key, x in usual.items() if x is not None}
  for key in _NULLABLE:
    if key in values:
      defaults.pop(key, None)
  return Config(values, f'The config.json of {name}', defaults)


def Apply(config: Config, p: hyperparams.Params) -> None:
  """Gives a task's params the config's shape, or raises one error with all that stands against."""
  config.RequireAmong(_IMPLEMENTED)
  p.vocab_size = config.Size('vocab_size')
  TYPES[config.values['model_type']].apply(config, p)
  config.Check()


def _ApplyGpt2(config: Config, p: hyperparams.Params) -> None:
  config.RequireAmong({'sliding_window': []})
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
  config.RequireAmong({'sliding_window': []})
  _ShapeAsLlama(config, p, config.Flag('attention_bias'), config.Flag('mlp_bias'))


def _ApplyMistral(config: Config, p: hyperparams.Params) -> None:
  config.RequireAmong({'layer_types': []})
  _ShapeAsLlama(config, p)
  if 'sliding_window' in config:
    recipes.SlideWindow(p, config.Size('sliding_window'))


def _ApplyMixtral(config: Config, p: hyperparams.Params) -> None:
  _ApplyMistral(config, p)
  top_k = config.Size('num_experts_per_tok')
  experts = layers.MixtureOfExperts.Params().Set(
    num_experts=config.Size('num_local_experts', least=top_k),
    top_k=top_k,
    normalize_gates=True if top_k == 1 else None,
  )
  tree.SetEverywhere(p.decoder, 'experts_tpl', experts)


def _ApplyQwen2(config: Config, p: hyperparams.Params) -> None:
  _ShapeAsLlama(config, p, atten_bias=True)
  tree.SetEverywhere(p.decoder, 'use_output_bias', False)
  _SlideAsQwen(config, p)


def _ApplyQwen3(config: Config, p: hyperparams.Params) -> None:
  _ShapeAsLlama(config, p, config.Flag('attention_bias'))
  _SlideAsQwen(config, recipes.NormalizeQueriesAndKeys(p))


def _ApplyGemma3(config: Config, p: hyperparams.Params) -> None:
  config.RequireAmong({'attn_logit_softcapping': [], 'use_bidirectional_attention': [False]})
  # Each kind of layer has its own rotation. Older files give them under other keys.
  by_kind = config.Section('rope_parameters')
  by_kind.RefuseOthers((FULL, SLIDING))
  full, local = by_kind.Section(FULL), by_kind.Section(SLIDING)
  full.values |= config.Section('rope_scaling').values
  local.values.setdefault('rope_theta', config.values['rope_local_base_freq'])
  _ShapeAsLlama(config, p, config.Flag('attention_bias'), activation='hidden_activation', rope=full)
  recipes.NormalizeQueriesAndKeys(p)
  tree.SetEverywhere(p.decoder, 'direct_scale', False)
  tree.SetEverywhere(p.decoder, 'primer_hybrid_norm', True)
  if (scalar := config.Number('query_pre_attn_scalar')) <= 0:
    config.Refuse('query_pre_attn_scalar must be above 0')
  elif scalar != config.Size('head_dim'):
    tree.SetEverywhere(p.decoder, 'query_scale', scalar**-0.5)
  (p.softmax if p.emb is None else p.emb).scale_sqrt_depth = True
  if 'final_logit_softcapping' in config:
    p.softmax.logits_soft_max = config.Number('final_logit_softcapping')
  period = config.Size('sliding_window_pattern')
  slides = _Slides(config, lambda i: (i + 1) % period > 0)
  if any(slides):
    window = config.Size('sliding_window')
    recipes.SlideWindow(p, window, slides=slides, rope=_Rotation(config, local))


def _ShapeAsLlama(
  config: Config,
  p: hyperparams.Params,
  atten_bias: bool = False,
  feed_forward_bias: bool = False,
  activation: str = 'hidden_act',
  rope: Config | None = None,
) -> None:
  """What all types but GPT-2 share. `activation` is the key that names it."""
  if rope is None:  # As in Transformers, `rope_scaling` comes first.
    rope = config.Section(
      'rope_scaling' if config.values.get('rope_scaling') else 'rope_parameters'
    )
  p.codec.max_positions = config.Size('max_position_embeddings')
  recipes.ShapeAsLlama(
    p,
    num_layers=config.Size('num_hidden_layers'),
    model_dim=config.Size('hidden_size'),
    num_heads=config.Size('num_attention_heads'),
    hidden_dim=config.Size('intermediate_size'),
    num_kv_heads=_SizeIfAny(config, 'num_key_value_heads'),
    dim_per_head=_SizeIfAny(config, 'head_dim'),
    activation=f'{config.Choice(activation, ACTIVATIONS)}_GLU',
    rope=_Rotation(config, rope),
    epsilon=config.Number('rms_norm_eps'),
    atten_bias=atten_bias,
    feed_forward_bias=feed_forward_bias,
    tied=config.Flag('tie_word_embeddings'),
  )


def _SlideAsQwen(config: Config, p: hyperparams.Params) -> None:
  has_window = config.Flag('use_sliding_window') and 'sliding_window' in config
  first = config.Size('max_window_layers', least=0)
  slides = _Slides(config, lambda i: has_window and i >= first)
  if any(slides) and not has_window:
    config.Refuse(f'layer_types has {SLIDING}, which needs use_sliding_window and sliding_window')
  elif any(slides):
    recipes.SlideWindow(p, config.Size('sliding_window'), slides=slides)


def _Slides(config: Config, usual: Callable[[int], bool]) -> list[bool]:
  """Whether each layer has the window: as `layer_types` says, or else as is `usual` for it."""
  count, kinds = config.Size('num_hidden_layers'), config.values.get('layer_types')
  if kinds is None:
    return list(map(usual, range(count)))
  if isinstance(kinds, list) and len(kinds) == count and all(x in (FULL, SLIDING) for x in kinds):
    return [kind == SLIDING for kind in kinds]
  config.Refuse(f'layer_types must give {FULL} or {SLIDING} for each of the {count} layers')
  return []


def _SizeIfAny(config: Config, key: str) -> int | None:
  return config.Size(key) if key in config else None


def _Rotation(config: Config, rope: Config) -> hyperparams.Params:
  """Reads the section `rope`, with the options that older files have outside it."""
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


class ModelType(NamedTuple):
  """Transformers' class for a `model_type`, its config's defaults, and what reads that config."""

  architecture: str
  defaults: Mapping[str, Json]
  apply: Callable[[Config, hyperparams.Params], None]


TYPES = {
  'gpt2': ModelType('GPT2LMHeadModel', _GPT2, _ApplyGpt2),
  'llama': ModelType('LlamaForCausalLM', _LLAMA, _ApplyLlama),
  'mistral': ModelType('MistralForCausalLM', _MISTRAL, _ApplyMistral),
  'mixtral': ModelType('MixtralForCausalLM', _MIXTRAL, _ApplyMixtral),
  'qwen2': ModelType('Qwen2ForCausalLM', _QWEN, _ApplyQwen2),
  'qwen3': ModelType('Qwen3ForCausalLM', _QWEN | {'head_dim': 128}, _ApplyQwen3),
  'gemma3_text': ModelType('Gemma3ForCausalLM', _GEMMA3, _ApplyGemma3),
}
