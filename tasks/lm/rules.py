"""Where Hugging Face's GPT-2 and Llama keep each of our variables."""

from collections.abc import Iterator

from zoo.core import hyperparams
from zoo.core.importing.rules import Rule

GPT2_PREFIX = 'transformer.'
# Masks and frequencies that older versions stored, and the copy of a tied table.
IGNORED = (r'.*\.attn\.(masked_)?bias', r'.*\.rotary_emb\.inv_freq', r'lm_head\.weight')

_STACK = 'decoder.stack'
_PROJECTIONS = ('query', 'key', 'value')


def Gpt2(task_params: hyperparams.Params, prefix: str = GPT2_PREFIX) -> list[Rule]:
  """GPT-2 stores matrices as [in, out], and queries, keys and values as one."""
  rules = [
    *_Tables(task_params, f'{prefix}wte.weight'),
    Rule('decoder.position.wm', f'{prefix}wpe.weight'),
    *_Norm(f'{_STACK}.final_ln', f'{prefix}ln_f', bias=True),
  ]
  for i in range(task_params.decoder.stack.num_layers):
    ours, theirs = f'{_STACK}.x_layers[{i}]', f'{prefix}h.{i}'
    atten, fused = f'{ours}.self_atten.atten', f'{theirs}.attn.c_attn'
    for part, name in enumerate(_PROJECTIONS):
      rules += [
        Rule(f'{atten}.{name}.w', f'{fused}.weight', 'd (p n h) -> p d n h', part),
        Rule(f'{atten}.{name}.b', f'{fused}.bias', '(p n h) -> p n h', part),
      ]
    rules += [
      Rule(f'{atten}.post.w', f'{theirs}.attn.c_proj.weight', '(n h) d -> d n h'),
      Rule(f'{atten}.post.b', f'{theirs}.attn.c_proj.bias'),
      *_Norm(f'{ours}.self_atten.layer_norm', f'{theirs}.ln_1', bias=True),
      *_Norm(f'{ours}.fflayer.layer_norm', f'{theirs}.ln_2', bias=True),
    ]
    for j, name in enumerate(('c_fc', 'c_proj')):
      rules += [
        Rule(f'{ours}.fflayer.fflayer.fc[{j}].w', f'{theirs}.mlp.{name}.weight'),
        Rule(f'{ours}.fflayer.fflayer.fc[{j}].b', f'{theirs}.mlp.{name}.bias'),
      ]
  return rules


def Llama(task_params: hyperparams.Params) -> list[Rule]:
  """Llama stores matrices as [out, in], and the two halves of a gated projection apart."""
  layer = task_params.decoder.stack.transformer_layer_params_tpl
  rules = [
    *_Tables(task_params, 'model.embed_tokens.weight'),
    *_Norm(f'{_STACK}.final_ln', 'model.norm'),
  ]
  for i in range(task_params.decoder.stack.num_layers):
    ours, theirs = f'{_STACK}.x_layers[{i}]', f'model.layers.{i}'
    rules += [
      *_Norm(f'{ours}.self_atten.layer_norm', f'{theirs}.input_layernorm'),
      *_LlamaAttention(
        f'{ours}.self_atten.atten', f'{theirs}.self_attn', layer.tr_atten_tpl.atten_tpl.use_bias
      ),
      *_Norm(f'{ours}.fflayer.layer_norm', f'{theirs}.post_attention_layernorm'),
      *_LlamaFeedForward(
        f'{ours}.fflayer.fflayer', f'{theirs}.mlp', layer.tr_fflayer_tpl.fflayer_tpl.has_bias
      ),
    ]
  return rules


def _LlamaAttention(ours: str, theirs: str, bias: bool) -> Iterator[Rule]:
  for name in _PROJECTIONS:
    yield Rule(f'{ours}.{name}.w', f'{theirs}.{name[0]}_proj.weight', '(n h) d -> d n h')
    if bias:
      yield Rule(f'{ours}.{name}.b', f'{theirs}.{name[0]}_proj.bias', '(n h) -> n h')
  yield Rule(f'{ours}.post.w', f'{theirs}.o_proj.weight', 'd (n h) -> d n h')
  if bias:
    yield Rule(f'{ours}.post.b', f'{theirs}.o_proj.bias')


def _LlamaFeedForward(ours: str, theirs: str, bias: bool) -> Iterator[Rule]:
  halves = [f'{theirs}.up_proj', f'{theirs}.gate_proj']
  yield Rule(f'{ours}.fc[0].w', [f'{half}.weight' for half in halves], 'g f d -> d (g f)')
  yield Rule(f'{ours}.fc[1].w', f'{theirs}.down_proj.weight', 'd f -> f d')
  if bias:
    yield Rule(f'{ours}.fc[0].b', [f'{half}.bias' for half in halves], 'g f -> (g f)')
    yield Rule(f'{ours}.fc[1].b', f'{theirs}.down_proj.bias')


def _Tables(task_params: hyperparams.Params, embeddings: str) -> list[Rule]:
  if task_params.emb is None:
    return [Rule('softmax.softmax.weight_0', embeddings)]
  return [Rule('emb.wm', embeddings), Rule('softmax.softmax.weight_0', 'lm_head.weight')]


def _Norm(ours: str, theirs: str, bias: bool = False) -> Iterator[Rule]:
  yield Rule(f'{ours}.scale', f'{theirs}.weight')
  if bias:
    yield Rule(f'{ours}.bias', f'{theirs}.bias')
