"""BART and Marian as Transformers would have them."""

from zoo.core import errors
from zoo.core.exporting import hugging_face
from zoo.core.importing import engine, generation
from zoo.core.importing.hub_names import THEIR_ACTIVATIONS
from zoo.core.importing.rules import Rule
from zoo.core.seq2seq import Seq2SeqCodec
from zoo.core.system.json_value import Json
from zoo.tasks.bart import configs, recipes, rules, tokenizer_configs
from zoo.tasks.bart.model import BartTask
from zoo.tasks.bart.tokenizers import BOS, BartTokenizer, MarianTokenizer

_PARTS = ('encoder', 'decoder', 'softmax', 'target_emb', 'source_emb', 'source_vocab_size')
_Files = dict[str, bytes | Json]


def Describe(task: BartTask) -> engine.HubModel:
  p, codec, shape = task.params, task.codec, _Shape(task)
  is_bart = shape.model_type == 'bart'
  hugging_face.RequireLike(p, recipes.Bart(shape), _PARTS, 'BART' if is_bart else 'Marian')
  files = _BartTokenizer(codec) if is_bart else _MarianTokenizer(codec)
  special = codec.target_tokenizer.special
  ids = {
    'pad_token_id': special.pad,
    'eos_token_id': special.eos,
    'decoder_start_token_id': special.bos,
  }
  if is_bart:
    (ids['bos_token_id'],) = codec.FirstIds(codec.target_tokenizer)
  settings, notes = generation.Describe(p.decode, special.eos)
  if prefix := p.codec.prefix.strip():
    notes.append(f'Put {prefix + " "!r} before each input.')
  tables = {path: names[0] for path, names in rules.Tables(task.model).items()}
  mapping = rules.Rules(task.model, tables)
  if is_bart and not shape.tied:  # Transformers wants this table, though it does not read it.
    mapping.append(Rule('model.source_emb.wm', rules.SHARED))
  configured = {'config.json': {**_Config(shape), **ids}, generation.FILE: {**settings, **ids}}
  return engine.HubModel(mapping, {**configured, **files}, notes)


def _Shape(task: BartTask) -> recipes.Shape:
  """The shape nearest to the task's that Transformers has."""
  p, rows = task.params, task.model.params.target_vocab_size
  is_bart, tied = p.encoder.input_norm_tpl is not None, p.target_emb is None
  layer = p.encoder.stack.transformer_layer_params_tpl
  activation = layer.tr_fflayer_tpl.activation
  encoder, decoder = (
    recipes.Stack(each.num_layers, each.hidden_dim, each.num_atten_heads)
    for each in (p.encoder.stack, p.decoder.stack)
  )
  source_rows = None if tied else rows
  return recipes.Shape(
    model_type='bart' if is_bart else 'marian',
    model_dim=p.encoder.stack.mdl_dim,
    encoder=encoder,
    decoder=decoder,
    vocab_size=rows,
    source_vocab_size=source_rows if is_bart else p.source_vocab_size or source_rows,
    max_positions=getattr(
      p.encoder.position_tpl, 'max_positions', max(p.codec.max_tokens, p.decode.max_new_tokens)
    ),
    activation=activation if activation in THEIR_ACTIVATIONS else 'GELU',
    tied=tied,
    scale_embeddings=getattr(p.softmax, 'scale_sqrt_depth', False),
    dropout=p.encoder.input_dropout_prob,
    attention_dropout=layer.tr_atten_tpl.atten_dropout_prob,
    activation_dropout=layer.tr_fflayer_tpl.relu_dropout_prob,
  )


def _Config(shape: recipes.Shape) -> dict[str, Json]:
  config: dict[str, Json] = {
    'model_type': shape.model_type,
    'architectures': [configs.ARCHITECTURES[shape.model_type][0]],
    'd_model': shape.model_dim,
    'vocab_size': shape.source_vocab_size or shape.vocab_size,
    'max_position_embeddings': shape.max_positions,
    'activation_function': THEIR_ACTIVATIONS[shape.activation],
    'scale_embedding': shape.scale_embeddings,
    'tie_word_embeddings': shape.tied,
    **{key: getattr(shape, key) for key in configs.DROPOUTS},
  }
  for side, stack in zip(rules.SIDES, (shape.encoder, shape.decoder), strict=True):
    config |= {f'{side}_{key}': size for key, size in zip(configs.STACK_KEYS, stack, strict=True)}
  if shape.model_type == 'marian':
    config['decoder_vocab_size'] = shape.vocab_size
    config['share_encoder_decoder_embeddings'] = shape.source_vocab_size is None
  return config


def _BartTokenizer(codec: Seq2SeqCodec) -> _Files:
  own, p = codec.source_tokenizer, codec.params
  if not (
    isinstance(own, BartTokenizer) and own is codec.target_tokenizer and p.first_token == BOS
  ):
    raise errors.NotSupportedError(
      "Transformers' BART needs a BartTokenizer as task.codec.tokenizer, no target_tokenizer, and "
      f'{BOS} as first_token. A SavedModel can hold others: leave out --format.'
    )
  settings = {
    'tokenizer_class': tokenizer_configs.CLASSES['bart'][0],
    'model_max_length': p.max_tokens,
    'add_prefix_space': own.params.add_prefix_space,
    'clean_up_tokenization_spaces': False,
  }
  return {'tokenizer.json': own.content, tokenizer_configs.FILE: settings}


def _MarianTokenizer(codec: Seq2SeqCodec) -> _Files:
  source, target, p = codec.source_tokenizer, codec.target_tokenizer, codec.params
  if p.first_token or not all(isinstance(each, MarianTokenizer) for each in (source, target)):
    raise errors.NotSupportedError(
      "Transformers' Marian needs MarianTokenizers in task.codec, and no first_token. A SavedModel "
      'can hold others: leave out --format.'
    )
  separate = source.vocabulary.ids != target.vocabulary.ids
  files: _Files = {
    'source.spm': source.content,
    'target.spm': target.content,
    'vocab.json': source.vocabulary.content,
    tokenizer_configs.FILE: {
      'tokenizer_class': tokenizer_configs.CLASSES['marian'][0],
      'model_max_length': p.max_tokens,
      'separate_vocabs': separate,
      'clean_up_tokenization_spaces': target.params.clean_up_spaces,
    },
  }
  if separate:
    files['target_vocab.json'] = target.vocabulary.content
  return files
