"""The names that Transformers gives to the weights of BART and Marian."""

from collections.abc import Mapping

from zoo.core import base_layer
from zoo.core.importing import stacks
from zoo.core.importing.rules import Rule

BODY = 'model.'
BIAS, OUTPUT = 'final_logits_bias', 'lm_head.weight'
SHARED = 'model.shared.weight'
SOURCE, TARGET = 'model.encoder.embed_tokens.weight', 'model.decoder.embed_tokens.weight'
POSITIONS = 'model.{}.embed_positions.weight'
SIDES = ('encoder', 'decoder')
_SOFTMAX = 'model.softmax.softmax'


def Tables(model: base_layer.BaseLayer) -> dict[str, list[str]]:
  """The names under which each table of tokens may be saved, by its path. Exports use the first."""
  output, source = f'{_SOFTMAX}.weight_0', 'model.source_emb.wm'
  if 'target_emb' in model.children:
    return {source: [SOURCE, SHARED], 'model.target_emb.wm': [TARGET, SHARED], output: [OUTPUT]}
  if 'source_emb' in model.children:
    return {source: [SOURCE], output: [TARGET, OUTPUT]}
  return {output: [SHARED, TARGET, SOURCE, OUTPUT]}


def Rules(model: base_layer.BaseLayer, tables: Mapping[str, str]) -> list[Rule]:
  """The rules of an `EncoderDecoder`, given the name of each of its `Tables`."""
  rules = [Rule(path, name) for path, name in tables.items()]
  rules.append(Rule(f'{_SOFTMAX}.bias_0', BIAS, '1 v -> v'))
  for side in SIDES:
    trunk = model.children[side]
    rules += stacks.StackRules(trunk.stack, _Names(side))
    if 'wm' in trunk.position.vars:
      rules.append(Rule(f'model.{side}.position.wm', POSITIONS.format(side)))
    if 'input_norm' in trunk.children:
      rules += stacks.NormRules(trunk.input_norm, f'model.{side}.layernorm_embedding')
  return rules


def _Names(side: str) -> stacks.StackNames:
  return stacks.StackNames(
    layer=f'model.{side}.layers.{{}}.',
    self_attention=_Attention('self_attn'),
    cross_attention=_Attention('encoder_attn'),
    feed_forward=stacks.FeedForwardNames(inner='fc1', outer='fc2', norm='final_layer_norm'),
  )


def _Attention(name: str) -> stacks.AttentionNames:
  return stacks.AttentionNames(
    inputs=(f'{name}.q_proj', f'{name}.k_proj', f'{name}.v_proj'),
    output=f'{name}.out_proj',
    norm=f'{name}_layer_norm',
  )
