"""What CTranslate2 cannot express, told by the params that would have to change."""

import statistics
from collections.abc import Iterator, Mapping

from zoo.core import base_layer, layers
from zoo.core.config import tree
from zoo.core.serving.network import Network
from zoo.core.transformer import attention, heads, layer, relative_bias, stack, sublayers, trunk

# Our name for each activation, with or without a gate, and CTranslate2's.
ACTIVATIONS = {
  'RELU': 'RELU',
  'GELU': 'GELU',
  'GELU_APPROXIMATE': 'GELUTanh',
  'GELU_RAW': 'GELUTanh',
  'SWISH': 'SWISH',
  'SILU': 'SWISH',
}

_RESIDUAL = {'primer_hybrid_norm': False, 'add_skip_connection': True}
_SOFTMAX = {'logits_abs_max': None, 'logits_soft_max': 0}
# The classes that have a counterpart, with the only value that it allows for some of their params.
_FIXED: dict[type, Mapping[str, float | None]] = {
  trunk.TransformerTrunk: {},
  stack.StackedTransformerLayers: {},
  layer.TransformerLayer: {},
  layer.TransformerDecoderLayer: {},
  sublayers.TransformerAttentionLayer: _RESIDUAL | {'add_unnormalized_input': True},
  sublayers.TransformerFeedForwardLayer: _RESIDUAL | {'residual_weight': 1},
  attention.MultiHeadedAttention: {'atten_logit_cap': 0, 'use_key_bias': True, 'qk_norm_tpl': None},
  heads.MultiHeadedProjectionLayer: {},
  heads.PerDimScaleLayer: {},
  relative_bias.RelativePositionBias: {},
  layers.FeedForwardNet: {'batch_norm': False},
  layers.ProjectionLayer: {},
  layers.FCLayer: {},
  layers.LayerNorm: {},
  layers.SimpleEmbeddingLayer: {},
  layers.SimpleFullSoftmax: _SOFTMAX,
  layers.SharedSoftmaxLayer: _SOFTMAX,
}
# These are only sampled, or are idle in eval mode, so their subclasses serve too.
_OPEN = (
  layers.PositionalEmbeddingLayer,
  layers.LearnedPositionalEmbeddingLayer,
  layers.RotaryPositionalEmbeddingLayer,
  layers.DropoutLayer,
)


def Obstacles(network: Network) -> list[str]:
  """One line for each; empty if there is none."""
  every = [each for root in network.Layers() for each in base_layer.Descendants(root)]
  found = [line for each in every for line in _OfLayer(each)]
  if not found:  # Only now is the structure known.
    found += _OfNorms([each for each in every if isinstance(each, layers.LayerNorm)])
    found += [line for side in network.Sides() for line in _OfTrunk(side.trunk)]
  return list(dict.fromkeys(found))


def HasPositionsInAttention(body: trunk.TransformerTrunk) -> bool:
  own = body.stack.x_layers[0].self_atten.atten
  return bool({'rope', 'logit_bias'} & {*own.children, *body.stack.children})


def _Line(owner: base_layer.BaseLayer, name: str, wanted: str) -> str:
  path = tree.Join(tree.PathOf(owner.params) or owner.path, name)
  value = owner.params.Get(name)
  shown = value.cls.__name__ if base_layer.IsLayerParams(value) else repr(value)
  return f'{path} is {shown}, but {wanted}.'


def _OfLayer(each: base_layer.BaseLayer) -> Iterator[str]:
  if isinstance(each, _OPEN):
    return
  if type(each) not in _FIXED:
    place = tree.PathOf(each.params) or each.path
    yield f'{place} is a {type(each).__name__}, which has no counterpart.'
    return
  for name, value in _FIXED[type(each)].items():
    if each.params.Get(name) != value:
      yield _Line(each, name, f'must be {value!r}')
  if 'ln_tpl' in each.params and each.params.ln_tpl is None:
    yield _Line(each, 'ln_tpl', 'must be a LayerNorm')


def _OfNorms(norms: list[layers.LayerNorm]) -> Iterator[str]:
  epsilon = statistics.mode(norm.params.epsilon for norm in norms)
  for norm in norms:
    if norm.params.epsilon != epsilon:
      yield _Line(norm, 'epsilon', f'must be that of the other norms, {epsilon}')
    if norm.params.bias and not norm.params.center:
      yield _Line(norm, 'bias', 'a norm that does not center can have none')


def _OfTrunk(body: trunk.TransformerTrunk) -> Iterator[str]:
  """CTranslate2 has one activation and one place for the norms in a whole stack."""
  first = body.stack.x_layers[0].fflayer
  activation, pre_norm = _Activation(first), first.params.pre_layer_norm
  if body.stack.params.final_layer_norm and not pre_norm:
    yield _Line(body.stack, 'final_layer_norm', 'a post-norm stack can have none')
  for each in body.stack.x_layers:
    if _Activation(each.fflayer) is None:
      yield _Line(each.fflayer, 'activation', f'must be one of {", ".join(ACTIVATIONS)} or its GLU')
    elif activation not in (None, _Activation(each.fflayer)):
      yield _Line(each.fflayer, 'activation', "must be as the first layer's")
    for sublayer in each.children.values():
      if sublayer.params.pre_layer_norm != pre_norm:
        yield _Line(sublayer, 'pre_layer_norm', "must be as the first feed-forward layer's")
    yield from _OfPositions(body, each, pre_norm)


def _Activation(feed_forward: sublayers.TransformerFeedForwardLayer) -> str | None:
  return ACTIVATIONS.get(feed_forward.params.activation.removesuffix('_GLU'))


def _OfPositions(
  body: trunk.TransformerTrunk, each: layer.TransformerLayer, pre_norm: bool
) -> Iterator[str]:
  """What stands against the ways in which one layer of a trunk learns of positions."""
  own = each.self_atten.atten
  if {'rope', 'per_dim_scale'} <= own.children.keys():
    yield _Line(own, 'enable_per_dim_scale', 'cannot be combined with rope_tpl')
  biased = [owner for owner in (body.stack, own) if 'logit_bias' in owner.children]
  for owner in biased:
    if owner.logit_bias.params.bidirectional == body.stack.params.mask_self_atten:
      yield _Line(owner.logit_bias, 'bidirectional', 'must be true in an encoder only')
  if len(biased) > 1:
    yield _Line(own, 'logit_bias_tpl', "cannot be combined with the stack's")
  if 'position' in body.children and (biased or ('rope' in own.children and not pre_norm)):
    other = 'a relative bias' if biased else 'rope_tpl in a post-norm stack'
    yield _Line(body, 'position_tpl', f'cannot be combined with {other}')
  if 'cross_atten' in each.children:
    cross = each.cross_atten.atten
    for name in ('rope_tpl', 'logit_bias_tpl'):
      if cross.params.Get(name) is not None:
        yield _Line(cross, name, 'attention to a source can have none')
