"""The names that Transformers gives to Whisper's weights."""

from zoo.core import base_layer
from zoo.core.importing import stacks
from zoo.core.importing.rules import Rule
from zoo.tasks.asr.hub.convolution import ConvRules

TABLE, OUTPUT = 'model.decoder.embed_tokens.weight', 'proj_out.weight'


def Rules(task: base_layer.BaseLayer, table: str = TABLE) -> list[Rule]:
  """The rules of a `WhisperTask`, given the name under which its table of tokens is saved."""
  rules = [Rule('softmax.softmax.weight_0', table)]
  for name in ('conv1', 'conv2'):
    rules += ConvRules(task.encoder.children[name], f'model.encoder.{name}')
  for side, trunk in (('encoder', task.encoder.trunk), ('decoder', task.decoder)):
    positions = f'{base_layer.ThetaPath(trunk.position)}.wm'
    rules.append(Rule(positions, f'model.{side}.embed_positions.weight'))
    rules += stacks.StackRules(trunk.stack, _Names(side))
  return rules


def _Names(side: str) -> stacks.StackNames:
  return stacks.StackNames(
    layer=f'model.{side}.layers.{{}}.',
    self_attention=_Attention('self_attn'),
    cross_attention=_Attention('encoder_attn'),
    feed_forward=stacks.FeedForwardNames(inner='fc1', outer='fc2', norm='final_layer_norm'),
    final_norm=f'model.{side}.layer_norm',
  )


def _Attention(name: str) -> stacks.AttentionNames:
  return stacks.AttentionNames(
    inputs=(f'{name}.q_proj', f'{name}.k_proj', f'{name}.v_proj'),
    output=f'{name}.out_proj',
    norm=f'{name}_layer_norm',
  )
