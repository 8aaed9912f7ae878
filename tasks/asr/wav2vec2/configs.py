"""What the configs of a wav2vec 2.0, of its features and of its tokenizer mean."""

from zoo.core import errors, hyperparams
from zoo.core.importing import hub_names, hub_settings
from zoo.core.importing.configs import Config
from zoo.core.importing.source import Json, Source
from zoo.tasks.asr.hub import feature_configs
from zoo.tasks.asr.wav2vec2.recipes import Conv, Shape
from zoo.tasks.asr.wav2vec2.tokenizer import CtcCharacters

MODEL_TYPE, ARCHITECTURE = 'wav2vec2', 'Wav2Vec2ForCTC'
EXTRACTOR, TOKENIZER = 'Wav2Vec2FeatureExtractor', 'Wav2Vec2CTCTokenizer'
_PRETRAINING = 'Wav2Vec2ForPreTraining'

# Their key for each field of a `Shape`, by the kind of its value.
_SIZES = {
  'model_dim': 'hidden_size',
  'num_layers': 'num_hidden_layers',
  'hidden_dim': 'intermediate_size',
  'num_heads': 'num_attention_heads',
  'position_kernel_size': 'num_conv_pos_embeddings',
  'position_groups': 'num_conv_pos_embedding_groups',
}
_RATES = {
  'epsilon': 'layer_norm_eps',
  'dropout': 'hidden_dropout',
  'attention_dropout': 'attention_dropout',
  'activation_dropout': 'activation_dropout',
  'feature_dropout': 'feat_proj_dropout',
  'final_dropout': 'final_dropout',
}
_FLAGS = {'pre_norm': 'do_stable_layer_norm', 'conv_bias': 'conv_bias'}
_ACTIVATIONS = {'activation': 'hidden_act', 'conv_activation': 'feat_extract_activation'}
_CONV_KEYS = ('conv_dim', 'conv_kernel', 'conv_stride')  # In the order of a `Conv`.

_FIXED: dict[str, list[Json]] = {
  'architectures': [[ARCHITECTURE], [_PRETRAINING]],
  'add_adapter': [False],
  'adapter_attn_dim': [],
}
# These are for other heads and losses, or for masking and LayerDrop in training, or change nothing.
_HARMLESS = """_attn_implementation_autoset _name_or_path adapter_kernel_size adapter_stride
apply_spec_augment bos_token_id classifier_proj_size codevector_dim contrastive_logits_temperature
ctc_loss_reduction ctc_zero_infinity diversity_loss_weight dtype eos_token_id feat_extract_dropout
feat_quantizer_dropout freeze_feat_extract_train gradient_checkpointing hidden_dropout_prob
initializer_range layerdrop mask_channel_length mask_channel_min_space mask_channel_other
mask_channel_prob mask_channel_selection mask_feature_length mask_feature_min_masks
mask_feature_prob mask_time_length mask_time_min_masks mask_time_min_space mask_time_other
mask_time_prob mask_time_selection no_mask_channel_overlap no_mask_time_overlap num_adapter_layers
num_codevector_groups num_codevectors_per_group num_feat_extract_layers num_negatives
output_hidden_size pad_token_id proj_codevector_dim tdnn_dilation tdnn_dim tdnn_kernel torch_dtype
transformers_version use_cache use_weighted_layer_sum xvector_output_dim"""

_FEATURES_FIXED: dict[str, list[Json]] = {
  'feature_extractor_type': [EXTRACTOR],
  'feature_size': [1],
  'do_normalize': [True],
}
_TOKENIZER_DEFAULTS = {'pad_token': '<pad>', 'unk_token': '<unk>', 'word_delimiter_token': '|'}
_TOKENIZER_FIXED: dict[str, list[Json]] = {
  'tokenizer_class': [TOKENIZER],
  'replace_word_delimiter_char': [' '],
  'target_lang': [],
}
_TOKENIZER_HARMLESS = """added_tokens_decoder additional_special_tokens backend bos_token
clean_up_tokenization_spaces do_lower_case do_normalize eos_token extra_special_tokens is_local
local_files_only model_max_length model_specific_special_tokens name_or_path processor_class
return_attention_mask special_tokens_map_file tokenizer_file"""


def AsConfig(shape: Shape) -> dict[str, Json]:
  """The keys of `config.json` that stand for a shape."""
  config = {key: getattr(shape, name) for name, key in (_SIZES | _RATES | _FLAGS).items()}
  for name, key in _ACTIVATIONS.items():
    config[key] = hub_names.THEIR_ACTIVATIONS[getattr(shape, name)]
  config |= zip(_CONV_KEYS, map(list, zip(*shape.convs, strict=True)), strict=True)
  return config | {'model_type': MODEL_TYPE, 'feat_extract_norm': shape.conv_norm}


def Read(source: Source) -> Config:
  """`config.json`, with its keys checked."""
  source.Require('config.json')
  values = source.Json('config.json')
  if (kind := values.get('model_type')) != MODEL_TYPE:
    raise errors.NotSupportedError(
      f'{source.name} is a {kind} model, but this task loads wav2vec 2.0. Check '
      'task.pretrained.source.'
    )
  defaults = AsConfig(Shape(feature_dropout=0.0)) | {'vocab_size': 32}
  config = Config(values, f'The config.json of {source.name}', defaults)
  config.RequireAmong(_FIXED)
  config.RefuseOthers([*defaults, *_FIXED, *_HARMLESS.split()])
  return config


def HasHead(config: Config) -> bool:
  """Whether the model was trained to write, and not only pretrained on audio."""
  return config.values.get('architectures') != [_PRETRAINING]


def ShapeOf(source: Source, config: Config) -> Shape:
  """Raises if this, or anything that was read before, cannot be followed."""
  fields = {
    **{name: config.Size(key) for name, key in _SIZES.items()},
    **{name: config.Rate(key) for name, key in _RATES.items()},
    **{name: config.Flag(key) for name, key in _FLAGS.items()},
    **{name: config.Choice(key, hub_names.ACTIVATIONS) for name, key in _ACTIVATIONS.items()},
    'conv_norm': config.Choice('feat_extract_norm', {'group': 'group', 'layer': 'layer'}),
    'convs': _Convs(config),
  }
  config.Check()
  return Shape(sample_rate=_SampleRate(source), **fields)  # type: ignore[arg-type]


def TokenizerParams(source: Source, model: Config) -> hyperparams.Params:
  """The tokenizer of the classes that the output layer has."""
  settings = hub_settings.TokenizerSettings(source)
  config = Config(settings, f'The tokenizer_config.json of {source.name}', _TOKENIZER_DEFAULTS)
  config.RequireAmong(_TOKENIZER_FIXED)
  config.RefuseOthers([*_TOKENIZER_DEFAULTS, *_TOKENIZER_FIXED, *_TOKENIZER_HARMLESS.split()])
  if config.Flag('clean_up_tokenization_spaces'):
    advice = 'A space before punctuation stays.'
    hub_settings.Warn(source, 'tokenizer_config.json', ['clean_up_tokenization_spaces'], advice)
  p = CtcCharacters.Params().Set(
    path=str(source.Require('vocab.json').absolute()),
    blank_token=config.values['pad_token'],
    unk_token=config.values['unk_token'],
    space_token=config.values['word_delimiter_token'],
    lower_case=config.Flag('do_lower_case'),
  )
  added = {str(i): token for token, i in source.Json('added_tokens.json').items()}
  listed = config.Section('added_tokens_decoder')
  added |= {i: listed.Section(i).values.get('content', '') for i in listed.values}
  config.Check()
  known, classes = len(source.Json('vocab.json')), model.Size('vocab_size')
  if known > classes:
    model.Refuse(f'vocab_size = {classes}, but vocab.json has {known} tokens')
  # As in Transformers, a class that has no token is written as the unknown one.
  p.added_tokens = [added.get(str(i), p.unk_token) for i in range(known, classes)]
  model.Check()
  return p


def _Convs(config: Config) -> tuple[Conv, ...]:
  columns = [config.values[key] for key in _CONV_KEYS]
  are_sizes = all(
    isinstance(column, list) and all(type(x) is int and x > 0 for x in column) for column in columns
  )
  if are_sizes and columns[0] and len(set(map(len, columns))) == 1:
    return tuple(map(Conv, *columns))
  config.Refuse(f'{", ".join(_CONV_KEYS)} must be equally long lists of sizes')
  return ()


def _SampleRate(source: Source) -> int:
  config = feature_configs.Read(source, {'sampling_rate': 16000})
  config.RequireAmong(_FEATURES_FIXED)
  config.RefuseOthers(['sampling_rate', *_FEATURES_FIXED, *feature_configs.KEYS])
  rate = config.Size('sampling_rate')
  config.Check()
  return rate
