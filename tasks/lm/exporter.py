"""A language model as Transformers would have it."""

import copy
from typing import TYPE_CHECKING

from zoo.core import base_model, data, errors, hyperparams
from zoo.core.exporting import hugging_face
from zoo.core.importing import engine
from zoo.core.importing.hub_names import THEIR_ACTIVATIONS
from zoo.core.importing.source import Json
from zoo.core.transformer import stack as stack_lib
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
  ids = {'bos_token_id': special.bos, 'eos_token_id': codec.eos_ids, 'pad_token_id': special.pad}
  config = (_Rotary if p.decoder.position_tpl is None else _Gpt2)(p, codec.max_positions) | ids
  model_type = str(config['model_type'])
  architecture = configs.TYPES[model_type].architecture
  config |= {
    'architectures': [architecture],
    'vocab_size': task.softmax.params.num_classes,
    'tie_word_embeddings': p.emb is None,
    'eos_token_id': special.eos,
  }
  nearest = recipes.Gpt2(num_layers=1, model_dim=1, num_heads=1)
  configs.Apply(configs.Read(config, 'the export'), nearest)
  parts = 'decoder', 'softmax', 'emb'
  hugging_face.RequireLike(_Canonical(p), _Canonical(nearest), parts, architecture)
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
    rules.Of(task, model_type),
    {'config.json': config, 'generation_config.json': ids}
    | hugging_face.TokenizerFiles(codec.tokenizer, _Backend(codec), **settings),
    notes,
  )


def _Layers(p: hyperparams.Params) -> list[hyperparams.Params]:
  """The template of each layer of a task."""
  templates = stack_lib.Templates(p.decoder.stack)
  return [templates[i] for i in stack_lib.TemplateIndices(p.decoder.stack)]


def _Canonical(p: hyperparams.Params) -> hyperparams.Params:
  """The same task, with one spelling for what the params can say in several ways."""
  p = p.Copy()
  stack = p.decoder.stack
  for layer in stack_lib.Templates(stack):
    atten = layer.tr_atten_tpl
    atten.hidden_dim = atten.hidden_dim or stack.mdl_dim
    atten.atten_tpl.num_kv_heads = atten.atten_tpl.num_kv_heads or stack.num_atten_heads
    if (experts := layer.tr_fflayer_tpl.experts_tpl) and experts.normalize_gates is None:
      experts.normalize_gates = experts.top_k > 1
  if len(set(stack_lib.TemplateIndices(stack))) > 1:
    stack.Set(transformer_layer_params_tpl=_Layers(p), layer_pattern=None)
  else:
    stack.Set(transformer_layer_params_tpl=_Layers(p)[0], layer_pattern=None)
  return p


def _Gpt2(p: hyperparams.Params, positions: int) -> dict[str, Json]:
  stack = p.decoder.stack
  activation = _Layers(p)[0].tr_fflayer_tpl.activation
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


def _Rotary(p: hyperparams.Params, positions: int) -> dict[str, Json]:
  """The config of the type that has what is particular to the task."""
  stack, layer = p.decoder.stack, _Layers(p)[0]
  feed_forward, attens = layer.tr_fflayer_tpl, [x.tr_atten_tpl.atten_tpl for x in _Layers(p)]
  windows = [getattr(each, 'left_context', None) for each in attens]
  # One attention of each kind, or the only kind twice.
  full = next((x for x, size in zip(attens, windows, strict=True) if not size), attens[0])
  local = next((x for x, size in zip(attens, windows, strict=True) if size), attens[0])
  window = next(filter(None, windows), None)
  head_dim = (layer.tr_atten_tpl.hidden_dim or stack.mdl_dim) // stack.num_atten_heads
  activation = THEIR_ACTIVATIONS.get(feed_forward.activation.removesuffix('_GLU'), 'silu')
  shape: dict[str, Json] = {
    'max_position_embeddings': positions,
    'num_hidden_layers': stack.num_layers,
    'hidden_size': stack.mdl_dim,
    'intermediate_size': stack.hidden_dim,
    'num_attention_heads': stack.num_atten_heads,
    'num_key_value_heads': full.num_kv_heads or stack.num_atten_heads,
    'head_dim': head_dim,
    'rms_norm_eps': stack.layernorm_tpl.epsilon,
    **_Rotation(full.rope_tpl),
  }
  kinds = [configs.SLIDING if size else configs.FULL for size in windows]
  mixed: dict[str, Json] = {'sliding_window': window, 'layer_types': kinds}
  if feed_forward.primer_hybrid_norm:
    own: dict[str, Json] = {
      'model_type': 'gemma3_text',
      'hidden_activation': activation.replace('gelu_new', 'gelu_pytorch_tanh'),
      'attention_bias': full.use_bias,
      'query_pre_attn_scalar': round(full.query_scale**-2) if full.query_scale else head_dim,
      'rope_local_base_freq': _Rotation(local.rope_tpl).get('rope_theta'),
      'final_logit_softcapping': p.softmax.logits_soft_max or None,
    }
    return shape | _Given(mixed | own)
  shape['hidden_act'] = activation
  mixed['use_sliding_window'] = bool(window)
  if (experts := feed_forward.experts_tpl) is not None:
    routing = {'num_local_experts': experts.num_experts, 'num_experts_per_tok': experts.top_k}
    return shape | routing | {'model_type': 'mixtral', 'sliding_window': window}
  if full.qk_norm_tpl is not None:
    return shape | mixed | {'model_type': 'qwen3', 'attention_bias': full.use_bias}
  if full.use_bias and not full.use_output_bias:
    return shape | mixed | {'model_type': 'qwen2'}
  if window:
    return shape | {'model_type': 'mistral', 'sliding_window': window}
  biases = {'attention_bias': full.use_bias, 'mlp_bias': bool(feed_forward.fflayer_tpl.has_bias)}
  return shape | biases | {'model_type': 'llama'}


def _Rotation(rope: hyperparams.Params | None) -> dict[str, Json]:
  for kind, (layer_class, names) in configs.ROTATIONS.items():
    if rope is not None and rope.cls is layer_class:
      options = _Given({theirs: rope.Get(ours) for theirs, ours in names.items()})
      scaling = {'rope_type': kind, **options} if options else None
      return _Given({'rope_theta': rope.max_timescale, 'rope_scaling': scaling})
  return {}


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
