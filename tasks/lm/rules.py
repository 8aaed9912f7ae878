"""Where Hugging Face's language models keep each of our variables."""

import attrs

from zoo.core.importing import stacks
from zoo.core.importing.rules import Rule
from zoo.tasks.lm.model import LanguageModelTask

HEAD = 'lm_head.weight'
EMBEDDINGS = ('model.embed_tokens.weight', 'transformer.wte.weight', 'wte.weight')
# Masks and frequencies that older versions stored.
IGNORED = (r'.*\.attn\.(masked_)?bias', r'.*\.rotary_emb\.inv_freq')

_SOFTMAX = 'softmax.softmax.weight_0'
_LLAMA = stacks.StackNames(
  layer='model.layers.{}.',
  self_attention=stacks.AttentionNames(
    inputs=('self_attn.q_proj', 'self_attn.k_proj', 'self_attn.v_proj'),
    output='self_attn.o_proj',
    norm='input_layernorm',
    head_norms=('self_attn.q_norm', 'self_attn.k_norm'),
  ),
  feed_forward=stacks.FeedForwardNames(
    inner=('mlp.up_proj', 'mlp.gate_proj'), outer='mlp.down_proj', norm='post_attention_layernorm'
  ),
  final_norm='model.norm',
)
# The types whose names are not Llama's.
_NAMES = {
  'mixtral': attrs.evolve(
    _LLAMA,
    feed_forward=attrs.evolve(
      _LLAMA.feed_forward,
      inner=('block_sparse_moe.experts.{}.w3', 'block_sparse_moe.experts.{}.w1'),
      outer='block_sparse_moe.experts.{}.w2',
      router='block_sparse_moe.gate',
    ),
  ),
  'gemma3_text': attrs.evolve(
    _LLAMA,
    self_attention=attrs.evolve(_LLAMA.self_attention, post_norm='post_attention_layernorm'),
    feed_forward=attrs.evolve(
      _LLAMA.feed_forward, norm='pre_feedforward_layernorm', post_norm='post_feedforward_layernorm'
    ),
  ),
}


def Of(task: LanguageModelTask, model_type: str) -> list[Rule]:
  """The rules under the names that `save_pretrained` uses. That of the embeddings is first."""
  if model_type == 'gpt2':
    return Gpt2(task)
  tables = _Tables(task, 'model.embed_tokens.weight')
  return tables + stacks.StackRules(task.decoder.stack, _NAMES.get(model_type, _LLAMA))


def Gpt2(task: LanguageModelTask, prefix: str = 'transformer.') -> list[Rule]:
  """GPT-2 stores matrices as [in, out], and queries, keys and values as one."""
  names = stacks.StackNames(
    layer=prefix + 'h.{}.',
    self_attention=stacks.AttentionNames(inputs='attn.c_attn', output='attn.c_proj', norm='ln_1'),
    feed_forward=stacks.FeedForwardNames(inner='mlp.c_fc', outer='mlp.c_proj', norm='ln_2'),
    final_norm=f'{prefix}ln_f',
    style=stacks.Style(outputs_first=False),
  )
  return [
    *_Tables(task, f'{prefix}wte.weight'),
    Rule('decoder.position.wm', f'{prefix}wpe.weight'),
    *stacks.StackRules(task.decoder.stack, names),
  ]


def _Tables(task: LanguageModelTask, embeddings: str) -> list[Rule]:
  if task.params.emb is None:
    return [Rule(_SOFTMAX, embeddings)]
  return [Rule('emb.wm', embeddings), Rule(_SOFTMAX, HEAD)]
