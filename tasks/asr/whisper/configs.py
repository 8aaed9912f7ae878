"""What the configs of a Whisper model, of its features and of its tokenizer mean."""

from collections.abc import Collection

import numpy as np

from zoo.core import errors, hyperparams
from zoo.core.importing import hub_names, hub_settings
from zoo.core.importing.configs import Config
from zoo.core.importing.source import Json, Source
from zoo.tasks.asr.hub import feature_configs
from zoo.tasks.asr.whisper import encoder, features
from zoo.tasks.asr.whisper.recipes import Shape, Stack
from zoo.tasks.asr.whisper.tokenizer import END, WhisperTokenizer

MODEL_TYPE, ARCHITECTURE = 'whisper', 'WhisperForConditionalGeneration'
EXTRACTOR, TOKENIZER = 'WhisperFeatureExtractor', 'WhisperTokenizer'
# These follow `encoder_` and `decoder_`, and are in the order of a `Stack`.
STACK_KEYS = ('layers', 'ffn_dim', 'attention_heads')
DROPOUTS = ('dropout', 'attention_dropout', 'activation_dropout')

_DEFAULTS = {
  'd_model': 384,
  'encoder_layers': 4,
  'decoder_layers': 4,
  'encoder_ffn_dim': 1536,
  'decoder_ffn_dim': 1536,
  'encoder_attention_heads': 6,
  'decoder_attention_heads': 6,
  'vocab_size': 51865,
  'num_mel_bins': 80,
  'max_source_positions': 1500,
  'max_target_positions': 448,
  'activation_function': 'gelu',
  'eos_token_id': 50256,
  'decoder_start_token_id': 50257,
  **dict.fromkeys(DROPOUTS, 0.0),
}
_FIXED = {
  'architectures': [ARCHITECTURE],
  'is_encoder_decoder': True,
  'tie_word_embeddings': True,
  'scale_embedding': False,
}
# These are for other heads, for the times of words, or for SpecAugment and LayerDrop in training,
# or change no output.
_HARMLESS = """_attn_implementation_autoset _name_or_path apply_spec_augment bos_token_id
classifier_proj_size decoder_layerdrop dtype encoder_layerdrop gradient_checkpointing init_std
mask_feature_length mask_feature_min_masks mask_feature_prob mask_time_length mask_time_min_masks
mask_time_prob median_filter_width num_hidden_layers pad_token_id torch_dtype transformers_version
use_cache use_weighted_layer_sum"""

_FEATURE_DEFAULTS = {
  'feature_size': 80,
  'sampling_rate': 16000,
  'hop_length': 160,
  'n_fft': 400,
  'chunk_length': 30,
}
_TOKENIZER_FIXED = {
  **dict.fromkeys(('bos_token', 'eos_token', 'pad_token', 'unk_token'), END),
  'add_bos_token': False,
  'add_prefix_space': False,
  'errors': 'replace',
}
# Transformers cleans up no spaces after a BPE. The rest is for calls that are not made here: the
# prompt of a search comes from the generation config.
_TOKENIZER_HARMLESS = """added_tokens_decoder additional_special_tokens backend
clean_up_tokenization_spaces extra_special_tokens is_local language local_files_only
model_max_length name_or_path predict_timestamps processor_class return_attention_mask
special_tokens_map_file task"""


def Read(source: Source, generation_keys: Collection[str]) -> Config:
  """`config.json`, with its keys checked. `generation_keys` are left to their own reader."""
  source.Require('config.json')
  values = source.Json('config.json')
  if (kind := values.get('model_type')) != MODEL_TYPE:
    raise errors.NotSupportedError(
      f'{source.name} is a {kind} model, but this task loads Whisper. Check task.pretrained.source.'
    )
  config = Config(values, f'The config.json of {source.name}', _DEFAULTS)
  config.RequireAmong({key: [value] for key, value in _FIXED.items()})
  config.RefuseOthers(['model_type', *_DEFAULTS, *_FIXED, *generation_keys, *_HARMLESS.split()])
  return config


def ShapeOf(config: Config) -> Shape:
  """Raises if this, or anything that was read before, cannot be followed."""
  dim = config.Size('d_model')
  stacks = {
    side: Stack(*(config.Size(f'{side}_{key}') for key in STACK_KEYS))
    for side in ('encoder', 'decoder')
  }
  for side, stack in stacks.items():
    if dim % stack.num_heads:
      config.Refuse(f'{side}_attention_heads = {stack.num_heads} does not divide d_model = {dim}')
  shape = Shape(
    model_dim=dim,
    encoder=stacks['encoder'],
    decoder=stacks['decoder'],
    vocab_size=config.Size('vocab_size'),
    num_mel_bins=config.Size('num_mel_bins'),
    num_frames=config.Size('max_source_positions'),
    max_tokens=config.Size('max_target_positions'),
    activation=config.Choice('activation_function', hub_names.ACTIVATIONS),
    dropout=config.Rate('dropout'),
    attention_dropout=config.Rate('attention_dropout'),
    activation_dropout=config.Rate('activation_dropout'),
  )
  config.Check()
  return shape


def ConfigureFeatures(source: Source, shape: Shape, p: hyperparams.Params) -> None:
  """Sets a task's frontend, and the rate and the window of its codec."""
  config = feature_configs.Read(source, _FEATURE_DEFAULTS)
  rate, step, size = map(config.Size, ('sampling_rate', 'hop_length', 'n_fft'))
  frames = encoder.STRIDE * shape.num_frames
  implied: dict[str, list[Json]] = {
    'feature_extractor_type': [EXTRACTOR],
    'feature_size': [shape.num_mel_bins],
    'chunk_length': [frames * step / rate],
    'n_samples': [frames * step],
    'nb_max_frames': [frames],
    'dither': [0],
  }
  config.RequireAmong(implied)
  config.RefuseOthers([*_FEATURE_DEFAULTS, *implied, 'mel_filters', *feature_configs.KEYS])
  if 'mel_filters' in config:
    ours = features.MelFilters(shape.num_mel_bins, size, rate).T
    if not _IsClose(config.values['mel_filters'], ours):
      config.Refuse("mel_filters holds other filters than Slaney's, which is not implemented")
  config.Check()
  p.encoder.frontend.Set(sample_rate=rate, frame_step=step, frame_size=size)
  p.codec.Set(sample_rate=rate, max_seconds=frames * step / rate)


def TokenizerParams(source: Source) -> hyperparams.Params:
  config = Config(
    hub_settings.TokenizerSettings(source), f'The tokenizer_config.json of {source.name}'
  )
  allowed = {key: [value] for key, value in _TOKENIZER_FIXED.items()}
  config.RequireAmong(allowed | {'tokenizer_class': [TOKENIZER, f'{TOKENIZER}Fast']})
  config.RefuseOthers(['tokenizer_class', *allowed, *_TOKENIZER_HARMLESS.split()])
  config.Check()
  if not (path := source.Find('tokenizer.json')):
    raise errors.NotFoundError(
      f'{source.name} has no tokenizer.json. Transformers writes one from vocab.json and '
      'merges.txt: AutoTokenizer.from_pretrained(folder).save_pretrained(folder).'
    )
  return WhisperTokenizer.Params().Set(path=str(path.absolute()))


def _IsClose(given: list[list[float]], ours: np.ndarray) -> bool:
  try:
    theirs = np.array(given, np.float32)
  except (TypeError, ValueError):
    return False
  return theirs.shape == ours.shape and np.allclose(theirs, ours, atol=1e-6)
