"""Whisper as Transformers would have it."""

from zoo.core import hyperparams
from zoo.core.exporting import hugging_face
from zoo.core.importing import engine
from zoo.core.importing.generation import FILE as GENERATION_FILE
from zoo.core.importing.hub_names import THEIR_ACTIVATIONS
from zoo.core.importing.source import Json
from zoo.tasks.asr.hub import feature_configs
from zoo.tasks.asr.whisper import configs, generation, recipes, rules
from zoo.tasks.asr.whisper.model import WhisperTask
from zoo.tasks.asr.whisper.tokenizer import END


def Describe(task: WhisperTask) -> engine.HubModel:
  p, tokenizer = task.params, task.codec.tokenizer
  shape, frontend = _Shape(p), p.encoder.frontend
  nearest = recipes.Whisper(shape)
  sizes = ['sample_rate', 'frame_size', 'frame_step']
  hyperparams.CopyFieldsSubsetTo(frontend, nearest.encoder.frontend, sizes)
  hugging_face.RequireLike(p, nearest, ('encoder', 'decoder', 'softmax'), 'Whisper')
  ids: dict[str, Json] = {f'{x}_token_id': tokenizer.special.eos for x in ('bos', 'eos', 'pad')}
  ids['decoder_start_token_id'] = tokenizer.special.bos
  settings, notes = generation.Describe(p, tokenizer)
  files = {
    'config.json': _Config(shape) | ids,
    GENERATION_FILE: settings | ids,
    feature_configs.FILE: {
      'feature_extractor_type': configs.EXTRACTOR,
      'processor_class': 'WhisperProcessor',
      'feature_size': frontend.num_bins,
      'sampling_rate': frontend.sample_rate,
      'hop_length': frontend.frame_step,
      'n_fft': frontend.frame_size,
      'chunk_length': task.encoder.num_samples // frontend.sample_rate,
    },
    'tokenizer.json': tokenizer.content,
    'tokenizer_config.json': {
      'tokenizer_class': configs.TOKENIZER,
      'clean_up_tokenization_spaces': False,
      **{f'{role}_token': END for role in ('bos', 'eos', 'pad', 'unk')},
      'additional_special_tokens': tokenizer.pieces[
        tokenizer.special.bos : tokenizer.first_timestamp
      ],
    },
  }
  return engine.HubModel(rules.Rules(task), files, notes)


def _Shape(p: hyperparams.Params) -> recipes.Shape:
  """The shape nearest to a task's that Transformers has."""
  trunks = p.encoder.trunk, p.decoder
  encoder, decoder = (
    recipes.Stack(x.stack.num_layers, x.stack.hidden_dim, x.stack.num_atten_heads) for x in trunks
  )
  layer = p.decoder.stack.transformer_layer_params_tpl
  activation = layer.tr_fflayer_tpl.activation
  return recipes.Shape(
    model_dim=p.decoder.stack.mdl_dim,
    encoder=encoder,
    decoder=decoder,
    vocab_size=p.vocab_size,
    num_mel_bins=p.encoder.frontend.num_bins,
    num_frames=p.encoder.trunk.position_tpl.max_positions,
    max_tokens=p.decoder.position_tpl.max_positions,
    activation=activation if activation in THEIR_ACTIVATIONS else 'GELU',
    dropout=p.decoder.input_dropout_prob,
    attention_dropout=layer.tr_atten_tpl.atten_dropout_prob,
    activation_dropout=layer.tr_fflayer_tpl.relu_dropout_prob,
  )


def _Config(shape: recipes.Shape) -> dict[str, Json]:
  config: dict[str, Json] = {
    'model_type': configs.MODEL_TYPE,
    'architectures': [configs.ARCHITECTURE],
    'd_model': shape.model_dim,
    'vocab_size': shape.vocab_size,
    'num_mel_bins': shape.num_mel_bins,
    'max_source_positions': shape.num_frames,
    'max_target_positions': shape.max_tokens,
    'activation_function': THEIR_ACTIVATIONS[shape.activation],
    **{key: getattr(shape, key) for key in configs.DROPOUTS},
  }
  for side, stack in (('encoder', shape.encoder), ('decoder', shape.decoder)):
    config |= {f'{side}_{key}': size for key, size in zip(configs.STACK_KEYS, stack, strict=True)}
  return config
