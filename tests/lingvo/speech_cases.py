"""The speech layers, run unchanged on Lingvo 0.14.2 and here. `record_speech.py` stores Lingvo's.

Lingvo runs on Python 3.9, so this file keeps to that version's syntax.
"""

import functools
import importlib

import numpy as np

CASES = {}
B, T, D = 2, 6, 4
PADDINGS = (np.arange(T) >= np.array([[T], [3]])).astype(np.float32)


def _Case(**variants):
  def Register(fn):
    for name, settings in variants.items():
      CASES[f'{fn.__name__} {name}'] = functools.partial(fn, **settings)
    return fn

  return Register


def _Real(x):
  """What a layer gives at padded positions is not defined."""
  return x * (1 - PADDINGS[..., None])


def _Build(kit, params):
  """The kit's weights run from -1 to 1, which a variance cannot."""
  layer = kit.Build(params)
  positive = layer.theta.TransformWithKey(lambda key, x: x * x if 'variance' in key else x)
  return layer, positive


@_Case(
  default={},
  padded_end={'pad_end': True, 'preemph': 0.0, 'window_fn': None},
  energy={'compute_energy': True, 'fft_overdrive': False, 'output_floor': 1e7},
  normalized={'per_bin_mean': [9.0, 8.0, 7.0, 6.0], 'per_bin_stddev': [1.0, 2.0, 3.0, 4.0]},
  telephone={'sample_rate': 8000.0, 'upper_edge_hertz': 3800.0, 'frame_step_ms': 20.0},
  long_frames={'frame_size_ms': 32.0, 'fft_overdrive': False},
)
def Mel(kit, **settings):
  frontend = importlib.import_module(f'{kit.library}.tasks.asr.frontend')
  layer = kit.Build(frontend.MelAsrFrontend.Params().Set(num_bins=4, noise_scale=0.0, **settings))
  paddings = (np.arange(900) >= np.array([[900], [560]])).astype(np.float32)
  out = layer.FProp(
    layer.theta, kit.Map(src_inputs=kit.Input('x', B, 900) * 3e3, paddings=paddings)
  )
  return out.src_inputs, out.paddings


@_Case(
  bands={'freq_mask_max_bins': 3, 'freq_mask_count': 2},
  wide_band={'freq_mask_max_bins': 8},
  span={'time_mask_max_frames': 5},
  limited_span={'time_mask_max_frames': 10, 'time_mask_max_ratio': 0.3},
  dynamic_span={'use_dynamic_time_mask_max_frames': True, 'time_mask_max_ratio': 0.55},
  spans={'time_mask_max_frames': 3, 'time_mask_count': 9, 'time_masks_per_frame': 0.25},
)
def RandomMasks(kit, **settings):
  """The draws cannot be the same, so this gives how often each frame and each bin is kept."""
  p = kit.spectrum_augmenter.SpectrumAugmenter.Params()
  layer = kit.Build(p.Set(freq_mask_max_bins=0, time_mask_max_frames=0).Set(**settings))
  paddings = kit.tf.constant(np.tile(np.arange(12) >= 10, [20000, 1]), 'float32')
  kept, _ = layer.FProp(layer.theta, kit.tf.ones([20000, 12, 5, 1]), paddings)
  return kit.tf.reduce_mean(kept, [0, 2, 3]), kit.tf.reduce_mean(kept, [0, 1, 3])


_CAUSAL = {'kind': 'CausalConv2DLayerWithPadding', 'filter_shape': (3, 1, 2, 2)}
_DEPTHWISE = {'kind': 'DepthwiseConv2DLayer'}
_CAUSAL_DEPTHWISE = {**_CAUSAL, 'kind': 'CausalDepthwiseConv2DLayer'}


@_Case(
  plain={'bias': True},
  strided={'filter_stride': (2, 2)},
  strided_by_4={'filter_stride': (4, 1)},
  dilated={'dilation_rate': (2, 1)},
  causal=_CAUSAL,
  causal_strided={**_CAUSAL, 'filter_stride': (2, 1)},
  causal_dilated={**_CAUSAL, 'dilation_rate': (2, 1)},
  depthwise={**_DEPTHWISE, 'bias': True},
  depthwise_even={**_DEPTHWISE, 'filter_shape': (4, 1, 2, 1)},
  depthwise_strided={**_DEPTHWISE, 'filter_stride': (2, 2)},
  causal_depthwise=_CAUSAL_DEPTHWISE,
)
def Convolution(kit, kind='Conv2DLayerWithPadding', filter_shape=(3, 3, 2, 2), **settings):
  p = getattr(kit.conv_layers_with_time_padding, kind).Params()
  layer = kit.Build(p.Set(filter_shape=filter_shape, **settings))
  outputs, paddings = layer.FProp(
    layer.theta, kit.Input('x', B, T, 2, 2), kit.tf.constant(PADDINGS)
  )
  return outputs * (1 - paddings[:, :, None, None]), paddings


@_Case(greatest={'pooling_type': 'MAX'}, mean={'pooling_type': 'AVG'})
def GlobalPooling(kit, **settings):
  layer = kit.Build(kit.conv_layers_with_time_padding.GlobalPoolingLayer.Params().Set(**settings))
  return layer.FProp(layer.theta, kit.Input('x', B, T, 2, 2), kit.tf.constant(PADDINGS))


@_Case(
  whole={},
  cumulative={'cumulative': True},
  vectors={'input_rank': 3, 'num_groups': 4, 'min_group_size': 2},
  many_groups={'input_rank': 3, 'num_groups': 32},
)
def GroupNorm(kit, num_groups=2, **settings):
  layer = kit.Build(
    kit.bn_layers.GroupNormLayer.Params().Set(dim=D, num_groups=num_groups, **settings)
  )
  inputs = kit.Input('x', B, T, *[2] * (layer.params.input_rank - 3), D)
  outputs, paddings = layer.FProp(layer.theta, inputs, kit.tf.constant(PADDINGS))
  unpadded = None if layer.params.cumulative else layer.FProp(layer.theta, inputs)
  return _Real(kit.tf.reshape(outputs, [B, T, -1])), paddings, unpadded


@_Case(evaluating={})
def BatchNorm(kit):
  layer, theta = _Build(kit, kit.bn_layers.BatchNormLayer.Params().Set(dim=D))
  return layer.FProp(theta, kit.Input('x', B, T, D), kit.tf.constant(PADDINGS[..., None]))


_XL = {'rel_pos_emb_dim': 6}
_LOCAL = {'left_context': 3, 'right_context': 1}
_CHUNKS = {'chunk_size': 2, 'left_context': 2}


@_Case(
  relative={'kind': 'MultiHeadedAttentionXL', **_XL},
  relative_plain_scale={'kind': 'MultiHeadedAttentionXL', **_XL, 'enable_per_dim_scale': False},
  relative_no_term_b={'kind': 'MultiHeadedAttentionXL', **_XL, 'skip_term_b': True},
  local={'kind': 'LocalSelfAttention', **_LOCAL},
  local_causal={'kind': 'LocalSelfAttention', 'left_context': 2},
  local_relative={'kind': 'LocalSelfAttentionXL', **_LOCAL, **_XL},
  chunks={'kind': 'ChunkwiseSelfAttention', **_CHUNKS},
  chunks_ahead={'kind': 'ChunkwiseSelfAttention', 'chunk_size': 2, 'right_context': 1},
  chunks_relative={'kind': 'ChunkwiseSelfAttentionXL', **_CHUNKS, **_XL},
)
def Attention(kit, kind, **settings):
  p = getattr(kit.batch_major_attention, kind).Params()
  layer, x = (
    kit.Build(p.Set(input_dim=D, hidden_dim=D, num_heads=2, **settings)),
    kit.Input('x', B, T, D),
  )
  return _Real(layer.FProp(layer.theta, x, x, x, kit.tf.constant(PADDINGS))[0])


def _Norm(kit, name):
  if name == 'group':
    return kit.bn_layers.GroupNormLayer.Params().Set(num_groups=2, cumulative=True)
  return kit.layers.LayerNorm.Params() if name == 'layer' else kit.bn_layers.BatchNormLayer.Params()


@_Case(
  batch_norm={'norm': 'batch'},
  causal={'norm': 'group', 'is_causal': True},
  activations={'norm': 'layer', 'glu_activation': 'TANH', 'conv_activation': 'RELU'},
)
def LightConvolution(kit, norm, glu_activation='NONE', **settings):
  p = kit.conformer_layer.LConvLayer.CommonParams(input_dim=D, kernel_size=3, **settings)
  p.Set(conv_norm_layer_tpl=_Norm(kit, norm), glu_activation=glu_activation)
  layer, theta = _Build(kit, p)
  outputs, paddings = layer.FProp(theta, kit.Input('x', B, T, D), kit.tf.constant(PADDINGS))
  return _Real(outputs), paddings


def _Conformer(kit, norm='layer', **settings):
  sizes = {'input_dim': D, 'atten_num_heads': 2, 'kernel_size': 3, 'fflayer_hidden_dim': 6}
  if settings.get('layer_order') == 'conv':
    del sizes['atten_num_heads']
  if settings.get('layer_order') == 'mhsa':
    del sizes['kernel_size']
  else:
    settings['conv_norm_layer_tpl'] = _Norm(kit, norm)
  return _Build(kit, kit.conformer_layer.ConformerLayer.CommonParams(**sizes, **settings))


_STREAMS = {'is_causal': True, 'atten_left_context': 3, 'atten_right_context': 0}


@_Case(
  paper={'norm': 'batch'},
  absolute={'use_relative_atten': False, 'layer_order': 'conv_before_mhsa'},
  local={'atten_local_context': 1},
  whole_residuals={'fflayer_residual_weight': 1.0},
  causal=_STREAMS,
  chunks={**_STREAMS, 'atten_chunk_size': 2},
  only_convolution={'layer_order': 'conv'},
  only_attention={'layer_order': 'mhsa'},
)
def Conformer(kit, **settings):
  layer, theta = _Conformer(kit, **settings)
  out = layer.FProp(theta, kit.Map(features=kit.Input('x', B, T, D), paddings=PADDINGS))
  return _Real(out.features), out.paddings


@_Case(local={**_STREAMS, 'norm': 'group', 'use_relative_atten': False})
def ConformerStream(kit, **settings):
  layer, theta = _Conformer(kit, **settings)
  x, state, outputs = kit.Input('x', B, T, D), layer.zero_state(B), []
  for t in range(0, T, 2):
    part = kit.Map(features=x[:, t : t + 2], paddings=PADDINGS[:, t : t + 2])
    features, _, state = layer.StreamStep(theta, part, state)
    outputs.append(features)
  return _Real(kit.tf.concat(outputs, 1))
