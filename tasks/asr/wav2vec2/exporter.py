"""wav2vec 2.0 as Transformers would have it."""

from zoo.core import errors, hyperparams
from zoo.core.exporting import hugging_face
from zoo.core.importing import engine
from zoo.core.importing.hub_names import THEIR_ACTIVATIONS
from zoo.core.importing.source import Json
from zoo.tasks.asr.hub import feature_configs
from zoo.tasks.asr.model import CtcRecognizer
from zoo.tasks.asr.wav2vec2 import configs, recipes, rules
from zoo.tasks.asr.wav2vec2.tokenizer import CtcCharacters


def Describe(task: CtcRecognizer) -> engine.HubModel:
  """The blank stays the last class, which `vocab.json` and `pad_token_id` then say."""
  p, tokenizer, shape = task.params, task.codec.tokenizer, _Shape(task.params)
  parts = ('frontend', 'feature_norm', 'encoder')
  hugging_face.RequireLike(p, recipes.Wav2Vec2(shape), parts, 'wav2vec 2.0')
  if not isinstance(tokenizer, CtcCharacters):
    raise errors.NotSupportedError(
      f"Transformers' wav2vec 2.0 cannot hold a {type(tokenizer).__name__}. A SavedModel can: "
      'leave out --format.'
    )
  own = tokenizer.params
  # Several classes may stand for the unknown token, but `vocab.json` can list it only once.
  tokens = [
    token if tokenizer.pieces.index(token) == i else f'<unused_{i}>'
    for i, token in enumerate(tokenizer.pieces)
  ]
  files: dict[str, Json] = {
    'config.json': {
      **configs.AsConfig(shape),
      'architectures': [configs.ARCHITECTURE],
      'vocab_size': len(tokens) + 1,
      'pad_token_id': len(tokens),
      'bos_token_id': None,
      'eos_token_id': None,
      'mask_time_prob': 0.0,  # Masking needs a vector that this model does not have.
    },
    feature_configs.FILE: {
      'feature_extractor_type': configs.EXTRACTOR,
      'processor_class': 'Wav2Vec2Processor',
      'feature_size': 1,
      'sampling_rate': shape.sample_rate,
      'do_normalize': True,
      'return_attention_mask': shape.conv_norm == 'layer',
    },
    'vocab.json': {token: i for i, token in enumerate([*tokens, own.blank_token])},
    'tokenizer_config.json': {
      'tokenizer_class': configs.TOKENIZER,
      'bos_token': None,
      'eos_token': None,
      'pad_token': own.blank_token,
      'unk_token': own.unk_token,
      'word_delimiter_token': own.space_token,
      'do_lower_case': own.lower_case,
      'clean_up_tokenization_spaces': False,
    },
  }
  return engine.HubModel(rules.EncoderRules(task.encoder) + rules.HeadRules(task), files)


def _Shape(p: hyperparams.Params) -> recipes.Shape:
  """The shape nearest to a task's that Transformers has."""
  features, position, trunk = p.encoder.features, p.encoder.position_tpl, p.encoder.trunk
  layer = trunk.stack.transformer_layer_params_tpl
  activation, conv_activation = (
    each.activation if each.activation in THEIR_ACTIVATIONS else 'GELU'
    for each in (layer.tr_fflayer_tpl, features)
  )
  return recipes.Shape(
    model_dim=trunk.stack.mdl_dim,
    num_layers=trunk.stack.num_layers,
    hidden_dim=trunk.stack.hidden_dim,
    num_heads=trunk.stack.num_atten_heads,
    activation=activation,
    epsilon=p.encoder.norm_tpl.epsilon,
    pre_norm=trunk.stack.final_layer_norm,
    convs=tuple(recipes.Conv(*each) for each in features.convs),
    conv_bias=features.has_bias,
    conv_norm=features.norm,
    conv_activation=conv_activation,
    position_kernel_size=position.kernel_size,
    position_groups=position.num_conv_groups,
    sample_rate=p.codec.sample_rate,
    dropout=trunk.input_dropout_prob,
    attention_dropout=layer.tr_atten_tpl.atten_dropout_prob,
    activation_dropout=layer.tr_fflayer_tpl.relu_dropout_prob,
    feature_dropout=p.encoder.dropout_prob,
    final_dropout=trunk.output_dropout_prob,
  )
