"""A network as CTranslate2's specs, which hold matrices as [out, in]."""

from __future__ import annotations

import types
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from zoo.core import base_layer, errors, layers
from zoo.core.exporting import ctranslate2_limits
from zoo.core.serving.network import Network, Side
from zoo.core.transformer.layer import TransformerLayer
from zoo.core.transformer.relative_bias import RelativePositionBias
from zoo.core.transformer.sublayers import TransformerAttentionLayer, TransformerFeedForwardLayer

if TYPE_CHECKING:
  from ctranslate2.specs import attention_spec, common_spec, model_spec, transformer_spec

  _TrunkSpec: TypeAlias = (
    transformer_spec.TransformerEncoderSpec | transformer_spec.TransformerDecoderSpec
  )

_NARROW = 1


def Library() -> types.ModuleType:
  return errors.ImportExtra('ctranslate2', 'export')


def Build(network: Network) -> model_spec.LanguageModelSpec:
  """Raises one error with every param that CTranslate2 cannot follow."""
  if obstacles := ctranslate2_limits.Obstacles(network):
    raise errors.NotSupportedError(
      '\n  '.join(['CTranslate2 cannot express this model:', *obstacles])
      + '\nA SavedModel can: leave out --format.'
    )
  specs = Library().specs
  decoder = _Trunk(network.decoder, network.max_positions)
  _SetSoftmax(decoder.projection, network.softmax)
  tokens, special = Vocabulary(network.decoder), network.decoder.tokenizer.special
  if network.encoder is None:
    spec = specs.TransformerDecoderModelSpec(decoder)
    spec.register_vocabulary(tokens)
  else:
    spec = specs.TransformerSpec(_Trunk(network.encoder, network.max_positions), decoder)
    spec.register_source_vocabulary(Vocabulary(network.encoder))
    spec.register_target_vocabulary(tokens)
    spec.config.decoder_start_token = tokens[special.bos]
    spec.config.add_source_eos = True
  spec.config.bos_token, spec.config.eos_token = tokens[special.bos], tokens[special.eos]
  if network.encoder and network.source_bos is not None:
    spec.config.bos_token = Vocabulary(network.encoder)[network.source_bos]
    spec.config.add_source_bos = True
  spec.config.unk_token = tokens[special.unk if special.unk >= 0 else special.eos]
  first = network.decoder.trunk.stack.x_layers[0]
  spec.config.layer_norm_epsilon = first.fflayer.layer_norm.params.epsilon
  return spec


def Vocabulary(side: Side) -> list[str]:
  """A token for each row of the table, which may have rows to spare."""
  p, pieces = side.embedding.params, side.tokenizer.pieces
  rows = p.num_classes if 'num_classes' in p else p.vocab_size
  return [*pieces, *(f'<spare_{i}>' for i in range(len(pieces), rows))]


def _Array(value: npt.ArrayLike) -> np.ndarray:
  return np.ascontiguousarray(np.asarray(value), np.float32)


def _Trunk(side: Side, max_positions: int) -> _TrunkSpec:
  specs, body = Library().specs, side.trunk
  p, first = body.stack.params, body.stack.x_layers[0]
  # CTranslate2 adds no positions to the input of a stack whose first attention has its own. For a
  # model with both, a first layer that adds nothing to its input gets around that.
  idle = 'position' in body.children and ctranslate2_limits.HasPositionsInAttention(body)
  activation = first.fflayer.params.activation.removesuffix('_GLU')
  options = {
    'num_layers': p.num_layers + idle,
    'num_heads': p.num_atten_heads,
    'pre_norm': first.fflayer.params.pre_layer_norm,
    'no_final_norm': not p.final_layer_norm,
    'activation': specs.Activation[ctranslate2_limits.ACTIVATIONS[activation]],
    'layernorm_embedding': 'input_norm' in body.children,
    'num_heads_kv': first.self_atten.atten.key.params.num_heads,
  }
  if p.mask_self_atten:
    spec = specs.TransformerDecoderSpec(**options, with_encoder_attention=p.has_aux_atten)
    _SetEmbeddings(spec, spec.embeddings, side.embedding)
  else:
    spec = specs.TransformerEncoderSpec(**options)
    _SetEmbeddings(spec, spec.embeddings[0], side.embedding)
  if 'position' in body.children:
    length = getattr(body.position.params, 'max_positions', max_positions)
    spec.position_encodings.encodings = _Array(body.position.FPropDefaultTheta(length))
  elif not ctranslate2_limits.HasPositionsInAttention(body):
    spec.position_encodings.encodings = np.zeros([max_positions, p.mdl_dim], np.float32)
  if 'input_norm' in body.children:
    spec.layernorm_embedding = _Norm(body.input_norm)
  if p.final_layer_norm:
    spec.layer_norm = _Norm(body.stack.final_ln)
  if idle:
    _SetIdleLayer(spec.layer[0], first)
  for target, layer in zip(spec.layer[idle:], body.stack.x_layers, strict=True):
    target.self_attention = _Attention(
      layer.self_atten, True, body.stack.children.get('logit_bias')
    )
    if p.has_aux_atten:
      target.attention = _Attention(layer.cross_atten, False)
    target.ffn = _FeedForward(layer.fflayer)
  return spec


def _SetEmbeddings(
  spec: _TrunkSpec, table: common_spec.EmbeddingsSpec, layer: base_layer.BaseLayer
) -> None:
  own = layer.vars
  table.weight = _Array(own.wm if 'wm' in own else layer.softmax.ClassVectors(own.softmax))
  spec.scale_embeddings = bool(layer.params.scale_sqrt_depth)


def _SetSoftmax(projection: common_spec.LinearSpec, softmax: layers.SoftmaxLayer) -> None:
  scale = softmax.params.input_scale
  if 'softmax' in softmax.children:
    softmax = softmax.softmax
    scale *= softmax.params.input_scale
  p, own = softmax.params, softmax.vars
  projection.weight = _Array(softmax.ClassVectors(own)) * np.float32(scale)
  if p.use_bias:
    projection.bias = _Array(tf.concat([own[f'bias_{i}'] for i in range(p.num_shards)], 0))


def _Norm(norm: layers.LayerNorm) -> common_spec.LayerNormSpec:
  p, own = norm.params, norm.vars
  spec = Library().specs.common_spec.LayerNormSpec(rms_norm=not p.center)
  spec.gamma = _Array(own.scale) + np.float32(not p.direct_scale)
  if p.center:
    spec.beta = _Array(own.bias if p.bias else np.zeros(p.input_dim))
  return spec


def _SetLinear(
  spec: common_spec.LinearSpec, w: npt.ArrayLike, b: npt.ArrayLike | None = None
) -> None:
  """From our [in, out] matrix."""
  spec.weight = _Array(np.transpose(w))
  if b is not None:
    spec.bias = _Array(b)


def _FeedForward(layer: TransformerFeedForwardLayer) -> transformer_spec.FeedForwardSpec:
  gated = layer.params.activation.endswith('_GLU')
  spec = Library().specs.transformer_spec.FeedForwardSpec(glu=gated)
  spec.layer_norm = _Norm(layer.layer_norm)
  inner, outer = layer.fflayer.vars.fc
  halves = [spec.linear_0_noact, spec.linear_0] if gated else [spec.linear_0]
  parts = [np.split(_Array(inner[name]), len(halves), -1) for name in 'wb' if name in inner]
  for half, *arrays in zip(halves, *parts, strict=True):
    _SetLinear(half, *arrays)
  _SetLinear(spec.linear_1, outer.w, outer.get('b'))
  return spec


def _Attention(
  layer: TransformerAttentionLayer, is_self: bool, shared_bias: RelativePositionBias | None = None
) -> attention_spec.MultiHeadAttentionSpec:
  atten, p = layer.atten, layer.atten.params
  bias, rope = atten.children.get('logit_bias', shared_bias), atten.children.get('rope')
  spec = Library().specs.attention_spec.MultiHeadAttentionSpec(
    self_attention=is_self,
    relative_attention_bias=bias is not None,
    num_heads_kv=atten.key.params.num_heads,
    head_dim=atten.key.params.dim_per_head,
    **({} if rope is None else _RotaryOptions(rope)),
  )
  spec.layer_norm = _Norm(layer.layer_norm)
  own = atten.vars.Transform(_Array)
  scale = (p.query_scale or (p.hidden_dim // p.num_heads) ** -0.5) if p.enable_query_scale else 1.0
  if 'per_dim_scale' in own:
    scale, each = 1.0, _Array(atten.per_dim_scale(np.ones(own.query.w.shape[-1], np.float32)))
    own.query = own.query.Transform(lambda x: x * each)
  if rope is not None:
    scale *= _SetRotation(spec, rope) ** 2
  spec.queries_scale = scale
  if bias is not None:
    spec.relative_attention_bias = _Array(bias.vars.wm)
    spec.relative_attention_max_distance = np.int32(bias.params.max_distance)
  groups = [[own.query, own.key, own.value]] if is_self else [[own.query], [own.key, own.value]]
  for linear, group in zip(spec.linear, groups, strict=False):
    w = np.concatenate([each.w.reshape(len(each.w), -1) for each in group], axis=1)
    _SetLinear(linear, w, np.concatenate([x.b.ravel() for x in group]) if p.use_bias else None)
  _SetLinear(spec.linear[-1], own.post.w.reshape(len(own.post.w), -1).T, own.post.get('b'))
  return spec


def _Slowdown(rope: layers.RotaryPositionalEmbeddingLayer) -> np.ndarray:
  """How many times slower each pair turns than under plain rotary positions."""
  dim = rope.params.embedding_dim
  return rope.params.max_timescale ** (-np.arange(0, dim, 2) / dim) / rope.Frequencies()


def _RotaryOptions(
  rope: layers.RotaryPositionalEmbeddingLayer,
) -> dict[str, float | attention_spec.RotaryScalingType | None]:
  # The scheme that CTranslate2 calls Su takes a factor for each pair, and so covers any scaling.
  scaled = not np.allclose(_Slowdown(rope), 1)
  return {
    'rotary_dim': rope.params.embedding_dim,
    'rotary_interleave': False,
    'rotary_base': rope.params.max_timescale,
    'rotary_scaling_type': Library().specs.RotaryScalingType.Su if scaled else None,
  }


def _SetRotation(
  spec: attention_spec.MultiHeadAttentionSpec, rope: layers.RotaryPositionalEmbeddingLayer
) -> float:
  """Returns what the layer multiplies its input by, beside turning it."""
  if hasattr(spec, 'rotary_scaling_long_factor'):
    spec.rotary_scaling_long_factor = spec.rotary_scaling_short_factor = _Array(_Slowdown(rope))
  return float(rope(tf.ones([1, 1, 1, rope.params.embedding_dim]))[0, 0, 0, 0])


def _SetIdleLayer(spec: model_spec.LayerSpec, like: TransformerLayer) -> None:
  """Makes a layer whose branches are all zero, and as narrow as can be."""
  specs, norm = Library().specs, like.fflayer.layer_norm

  def SetZeros(
    branch: model_spec.LayerSpec,
    linears: list[common_spec.LinearSpec],
    widths: list[int],
    inner: int,
  ) -> None:
    dim = norm.params.input_dim
    shapes = [*((dim, width) for width in widths), (inner, dim)]
    for linear, shape in zip(linears, shapes, strict=True):
      _SetLinear(linear, np.zeros(shape))
    branch.layer_norm = _Norm(norm)

  SetZeros(spec.ffn, [spec.ffn.linear_0, spec.ffn.linear_1], [_NARROW], _NARROW)
  for theirs, ours in (('self_attention', 'self_atten'), ('attention', 'cross_atten')):
    if ours in like.children:
      atten, is_self = like.children[ours].atten, ours == 'self_atten'
      query, key = (each.params.num_heads * _NARROW for each in (atten.query, atten.key))
      branch = specs.attention_spec.MultiHeadAttentionSpec(
        self_attention=is_self, num_heads_kv=key // _NARROW, head_dim=_NARROW
      )
      SetZeros(branch, branch.linear, [query + 2 * key] if is_self else [query, 2 * key], query)
      setattr(spec, theirs, branch)
