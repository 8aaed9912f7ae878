"""The names that Transformers gives to the weights of wav2vec 2.0."""

from zoo.core import base_layer
from zoo.core.importing import stacks
from zoo.core.importing.rules import Rule
from zoo.tasks.asr.hub.convolution import ConvRules

HEAD = 'lm_head'
_POSITION = 'wav2vec2.encoder.pos_conv_embed.conv'
# The magnitude and the direction of the positions' filter, as PyTorch names them now and once did.
WEIGHT_NORM = tuple(f'{_POSITION}.parametrizations.weight.original{i}' for i in range(2))
OLD_WEIGHT_NORM = (f'{_POSITION}.weight_g', f'{_POSITION}.weight_v')
_NORM = 'wav2vec2.encoder.layer_norm'
_STACK = stacks.StackNames(
  layer='wav2vec2.encoder.layers.{}.',
  self_attention=stacks.AttentionNames(
    inputs=('attention.q_proj', 'attention.k_proj', 'attention.v_proj'),
    output='attention.out_proj',
    norm='layer_norm',
  ),
  feed_forward=stacks.FeedForwardNames(
    inner='feed_forward.intermediate_dense',
    outer='feed_forward.output_dense',
    norm='final_layer_norm',
  ),
  final_norm=_NORM,
)


def HeadRules(task: base_layer.BaseLayer) -> list[Rule]:
  """The rules of a recognizer's output layer, for tensors whose last class is the blank."""
  return stacks.LinearRules(task.ctc_proj, HEAD)


def EncoderRules(
  encoder: base_layer.BaseLayer, weight_norm: tuple[str, ...] = WEIGHT_NORM
) -> list[Rule]:
  """The rules of a `Wav2Vec2Encoder`."""
  rules: list[Rule] = []
  for i, conv in enumerate(encoder.features.convs):
    rules += ConvRules(conv, f'wav2vec2.feature_extractor.conv_layers.{i}.conv')
  for i, norm in enumerate(encoder.features.norms):
    rules += stacks.NormRules(norm, f'wav2vec2.feature_extractor.conv_layers.{i}.layer_norm')
  rules += stacks.NormRules(encoder.norm, 'wav2vec2.feature_projection.layer_norm')
  rules += stacks.LinearRules(encoder.proj, 'wav2vec2.feature_projection.projection')
  position, (magnitude, direction) = base_layer.ThetaPath(encoder.position), weight_norm
  rules += [
    Rule(f'{position}.magnitude', magnitude, '1 1 k -> k'),
    Rule(f'{position}.direction', direction, 'o i k -> k i o'),
    Rule(f'{position}.b', f'{_POSITION}.bias'),
  ]
  if 'input_norm' in encoder.trunk.children:
    rules += stacks.NormRules(encoder.trunk.input_norm, _NORM)
  return rules + stacks.StackRules(encoder.trunk.stack, _STACK)
