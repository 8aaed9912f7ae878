"""What a `config.json` of BART or Marian means."""

from collections.abc import Collection

from zoo.core import errors
from zoo.core.importing import hub_names
from zoo.core.importing.configs import Config
from zoo.core.importing.source import Source
from zoo.tasks.bart.recipes import Shape, Stack

# The first is the one that an export names.
ARCHITECTURES = {
  'bart': ('BartForConditionalGeneration', 'BartModel'),
  'marian': ('MarianMTModel', 'MarianModel'),
}
# These follow `encoder_` and `decoder_`, and are in the order of a `Stack`.
STACK_KEYS = ('layers', 'ffn_dim', 'attention_heads')
DROPOUTS = ('dropout', 'attention_dropout', 'activation_dropout')

_DEFAULTS = {
  'd_model': 1024,
  'encoder_layers': 12,
  'decoder_layers': 12,
  'encoder_ffn_dim': 4096,
  'decoder_ffn_dim': 4096,
  'encoder_attention_heads': 16,
  'decoder_attention_heads': 16,
  'max_position_embeddings': 1024,
  'activation_function': 'gelu',
  'scale_embedding': False,
  'tie_word_embeddings': True,
  'share_encoder_decoder_embeddings': True,
  'dropout': 0.1,
  'attention_dropout': 0.0,
  'activation_dropout': 0.0,
}
_DEFAULTS_BY_TYPE = {
  'bart': {'vocab_size': 50265, 'eos_token_id': 2, 'decoder_start_token_id': 2},
  'marian': {'vocab_size': 58101, 'eos_token_id': 0, 'decoder_start_token_id': 58100},
}
# These change neither logits nor outputs. LayerDrop is a way to train, which is not followed.
_HARMLESS = """_attn_implementation_autoset _commit_hash _name_or_path _num_labels add_bias_logits
attn_implementation bos_token_id chunk_size_feed_forward classif_dropout classifier_dropout
decoder_layerdrop dtype encoder_layerdrop extra_pos_embeddings finetuning_task
gradient_checkpointing id2label init_std label2id num_hidden_layers num_labels output_attentions
output_hidden_states output_past pad_token_id prefix problem_type replacing_rate return_dict
save_step student_decoder_layers student_encoder_layers task_specific_params tf_legacy_loss
tokenizer_class torch_dtype torchscript transformers_version use_bfloat16 use_cache"""


def Read(source: Source, generation_keys: Collection[str]) -> Config:
  """The config, with its keys checked. `generation_keys` are left to their own reader."""
  source.Require('config.json')
  values = source.Json('config.json')
  kind = values.get('model_type')
  if kind not in tuple(ARCHITECTURES):
    raise errors.NotSupportedError(
      f'{source.name} is a {kind} model, but this task loads {" and ".join(ARCHITECTURES)}. Check '
      'task.pretrained.source.'
    )
  defaults = _DEFAULTS | _DEFAULTS_BY_TYPE[kind]
  config = Config(values, f'The config.json of {source.name}', defaults)
  if config.values.get('architectures', []) not in [[], *([x] for x in ARCHITECTURES[kind])]:
    config.Refuse(
      f'architectures = {values["architectures"]!r:.100} has a head that is not implemented. Only '
      f'a model that generates text loads: {" or ".join(ARCHITECTURES[kind])}'
    )
  fixed = {
    'is_encoder_decoder': True,
    'is_decoder': False,
    'add_cross_attention': False,
    'tie_encoder_decoder': False,
    'normalize_before': False,
    'add_final_layer_norm': False,
    'do_blenderbot_90_layernorm': False,
    'normalize_embedding': kind == 'bart',
    'static_position_embeddings': kind == 'marian',
    'pruned_heads': {},
  }
  if kind == 'bart':
    fixed['share_encoder_decoder_embeddings'] = True
  config.RequireAmong({key: [value] for key, value in fixed.items()})
  read = ['model_type', 'architectures', 'decoder_vocab_size', *defaults, *generation_keys]
  config.RefuseOthers([*read, *fixed, *_HARMLESS.split()])
  return config


def ShapeOf(config: Config) -> Shape:
  """Raises if this, or anything that was read before, cannot be followed."""
  kind, dim, rows = config.values['model_type'], config.Size('d_model'), config.Size('vocab_size')
  stacks = {
    side: Stack(*(config.Size(f'{side}_{key}') for key in STACK_KEYS))
    for side in ('encoder', 'decoder')
  }
  for side, stack in stacks.items():
    if dim % stack.num_heads:
      config.Refuse(f'{side}_attention_heads = {stack.num_heads} does not divide d_model = {dim}')
  if kind == 'marian' and dim % 2:
    config.Refuse(f'd_model = {dim} must be even, for sines and cosines')
  rates = {key: config.Rate(key) for key in DROPOUTS}
  tied, shared = map(config.Flag, ('tie_word_embeddings', 'share_encoder_decoder_embeddings'))
  has_two_sizes = not shared and 'decoder_vocab_size' in config
  shape = Shape(
    model_type=kind,
    model_dim=dim,
    encoder=stacks['encoder'],
    decoder=stacks['decoder'],
    vocab_size=config.Size('decoder_vocab_size') if has_two_sizes else rows,
    source_vocab_size=None if shared and tied else rows,
    max_positions=config.Size('max_position_embeddings'),
    activation=config.Choice('activation_function', hub_names.ACTIVATIONS),
    tied=tied,
    scale_embeddings=config.Flag('scale_embedding'),
    dropout=rates['dropout'],
    attention_dropout=rates['attention_dropout'],
    activation_dropout=rates['activation_dropout'],
  )
  config.Check()
  return shape
