"""A language model as Transformers would have it."""

import copy
from typing import TYPE_CHECKING

from zoo.core import base_model, data, errors, hyperparams
from zoo.core.exporting import hugging_face
from zoo.core.importing import engine
from zoo.core.importing.hub_names import THEIR_ACTIVATIONS
from zoo.core.importing.source import Json
from zoo.tasks.lm import configs, recipes, rules
from zoo.tasks.lm.codec import TextCodec
from zoo.tasks.lm.model import LanguageModelTask

if TYPE_CHECKING:
  import tokenizers


def Describe(task: base_model.BaseTask) -> engine.HubModel | None:
  """None for another family's task."""
  if not isinstance(task, LanguageModelTask):
    return None
  p, codec, special = task.params, task.codec, task.codec.tokenizer.special
  is_llama = p.decoder.position_tpl is None
  ids = {'bos_token_id': special.bos, 'eos_token_id': codec.eos_ids, 'pad_token_id': special.pad}
  config = (_Llama if is_llama else _Gpt2)(p.decoder.stack, codec.max_positions) | ids
  architecture = configs.ARCHITECTURES['llama' if is_llama else 'gpt2']
  config |= {
    'architectures': [architecture],
    'vocab_size': task.softmax.params.num_classes,
    'tie_word_embeddings': p.emb is None,
    'eos_token_id': special.eos,
  }
  nearest = recipes.Gpt2(num_layers=1, model_dim=1, num_heads=1)
  configs.Apply(configs.Read(config, 'the export'), nearest)
  hugging_face.RequireLike(p, nearest, ('decoder', 'softmax', 'emb'), architecture)
  settings = {'model_max_length': codec.max_positions}
  settings |= {'chat_template': p.codec.chat_template} if p.codec.chat_template else {}
  tokens = {key: x for key, x in p.codec.chat_variables.items() if key.endswith('_token')}
  settings |= tokens
  notes = [f'Give the chat template {key}.' for key in p.codec.chat_variables if key not in tokens]
  if p.codec.separator:
    notes.append(f'Put {p.codec.separator!r} after each prompt.')
  if p.codec.system_prompt:
    notes.append(f'Give {p.codec.system_prompt!r} as the system message.')
  return engine.HubModel(
    rules.Llama(task) if is_llama else rules.Gpt2(task),
    {'config.json': config, 'generation_config.json': ids}
    | hugging_face.TokenizerFiles(codec.tokenizer, _Backend(codec), **settings),
    notes,
  )


def _Gpt2(stack: hyperparams.Params, positions: int) -> dict[str, Json]:
  activation = stack.transformer_layer_params_tpl.tr_fflayer_tpl.activation
  return {
    'model_type': 'gpt2',
    'n_positions': positions,
    'n_layer': stack.num_layers,
    'n_embd': stack.mdl_dim,
    'n_head': stack.num_atten_heads,
    'n_inner': stack.hidden_dim,
    'activation_function': THEIR_ACTIVATIONS.get(activation, 'gelu_new'),
    'layer_norm_epsilon': stack.layernorm_tpl.epsilon,
  }


def _Llama(stack: hyperparams.Params, positions: int) -> dict[str, Json]:
  layer = stack.transformer_layer_params_tpl
  atten, feed_forward = layer.tr_atten_tpl.atten_tpl, layer.tr_fflayer_tpl
  config = {
    'model_type': 'llama',
    'max_position_embeddings': positions,
    'num_hidden_layers': stack.num_layers,
    'hidden_size': stack.mdl_dim,
    'intermediate_size': stack.hidden_dim,
    'num_attention_heads': stack.num_atten_heads,
    'num_key_value_heads': atten.num_kv_heads,
    'head_dim': layer.tr_atten_tpl.hidden_dim // stack.num_atten_heads or None,
    'hidden_act': THEIR_ACTIVATIONS.get(feed_forward.activation.removesuffix('_GLU'), 'silu'),
    'rms_norm_eps': stack.layernorm_tpl.epsilon,
    'attention_bias': atten.use_bias,
    'mlp_bias': bool(feed_forward.fflayer_tpl.has_bias),
  }
  rope = atten.rope_tpl
  for kind, (layer_class, names) in configs.ROTATIONS.items():
    if rope is not None and rope.cls is layer_class:
      options = _Given({theirs: rope.Get(ours) for theirs, ours in names.items()})
      config['rope_theta'] = rope.max_timescale
      config['rope_scaling'] = {'rope_type': kind, **options} if options else None
  return _Given(config)


def _Given(values: dict[str, Json]) -> dict[str, Json]:
  return {key: value for key, value in values.items() if value is not None}


def _Backend(codec: TextCodec) -> 'tokenizers.Tokenizer':
  """The tokenizer for the `tokenizers` library, which starts a prompt as the codec does."""
  library, own = errors.ImportExtra('tokenizers', 'pretrained'), codec.tokenizer
  pieces, special = own.pieces, own.special
  if isinstance(own, data.HuggingFaceTokenizer):
    backend = copy.deepcopy(own.backend)
  elif isinstance(own, data.Characters):
    ids = {piece: i for i, piece in enumerate(pieces)}
    backend = library.Tokenizer(library.models.BPE(ids, [], unk_token=pieces[special.unk]))
    backend.decoder = library.decoders.Fuse()
  else:
    raise errors.NotSupportedError(
      f'task.codec.tokenizer is a {type(own).__name__}, which has no form for Transformers. '
      'ByteLevelBpe and Characters have one.'
    )
  if codec.params.start_prompts and backend.encode('').ids != [special.bos]:
    start = pieces[special.bos]
    backend.post_processor = library.processors.TemplateProcessing(
      [start, '$A'], special_tokens=[(start, special.bos)]
    )
  return backend
