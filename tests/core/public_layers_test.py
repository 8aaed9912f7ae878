"""Every public layer goes through `CheckLayer`."""

import inspect

import numpy as np
import pytest

from zoo.core import (
  activations,
  base_layer,
  batch_major_attention,
  bn_layers,
  conformer_layer,
  conv_layers_with_time_padding,
  layers,
  layers_with_attention,
  py_utils,
  spectrum_augmenter,
  test_utils,
)
from zoo.core.nested_map import NestedMap
from zoo.core.seq2seq.model import EncoderDecoder

bma, convs = batch_major_attention, conv_layers_with_time_padding
_RNG = np.random.default_rng(0)


def _Normal(*shape):
  return _RNG.normal(size=shape).astype(np.float32)


def _Paddings(*lengths):
  return py_utils.PaddingsFromLengths(lengths, max(lengths)).numpy()


X, PAD = _Normal(2, 5, 8), _Paddings(5, 3)
SOURCE, SOURCE_PAD = _Normal(2, 4, 8), _Paddings(2, 4)
IDS = _RNG.integers(0, 12, (2, 5), np.int32)
FRAMES, HEADS = _Normal(2, 5, 4, 2), _Normal(2, 5, 2, 4)


def _Stack(**options):
  return bma.StackedTransformerLayers.Params().Set(
    num_layers=1, mdl_dim=8, hidden_dim=6, num_atten_heads=2, **options
  )


def _Layer(cls):
  p = cls.Params().Set(input_dim=8, num_heads=2)
  p.tr_fflayer_tpl.hidden_dim = 6
  return p


def _Llama():
  p = bma.TransformerAttentionLayer.Params().Set(input_dim=8, num_heads=4, is_masked=True)
  p.atten_tpl.Set(
    num_kv_heads=2,
    rope_tpl=layers.RotaryPositionalEmbeddingLayer.Params(),
    logit_bias_tpl=bma.RelativePositionBias.Params(),
  )
  return p


def _Trunk():
  positions = layers.LearnedPositionalEmbeddingLayer.Params().Set(max_positions=5)
  return bma.TransformerTrunk.Params().Set(
    stack=_Stack(mask_self_atten=True),
    position_tpl=positions,
    input_norm_tpl=layers.LayerNorm.Params(),
  )


def _MultiSource():
  return bma.MultiSourceAttentionLayer.Params().Set(num_sources=2, input_dim=8, num_heads=2)


def _EncoderDecoder():
  p = EncoderDecoder.Params().Set(target_vocab_size=12)
  p.encoder.stack, p.decoder.stack = _Stack(), _Stack(mask_self_atten=True, has_aux_atten=True)
  return p


def _Case(params, *inputs, named=None, **options):
  return pytest.param(params, inputs, options, id=(named or params.cls).__name__)


def _Pool(kind):
  return layers.PoolingLayer.Params().Set(
    window_shape=(2, 2), window_stride=(2, 2), pooling_type=kind
  )


def _SelfAttention(cls, **settings):
  p = cls.Params().Set(input_dim=8, hidden_dim=8, num_heads=2, **settings)
  return _Case(
    bma.TransformerAttentionLayer.Params().Set(input_dim=8, num_heads=2, atten_tpl=p),
    X,
    None,
    PAD,
    named=cls,
  )


def _Filter(cls, **options):
  return _Case(cls.Params().Set(filter_shape=(3, 3, 2, 2), bias=True), FRAMES, PAD, **options)


def _Conformer(**settings):
  return conformer_layer.ConformerLayer.CommonParams(
    input_dim=8, atten_num_heads=2, kernel_size=3, fflayer_hidden_dim=6, **settings
  )


class FixedAugmenter(spectrum_augmenter.SpectrumAugmenter):
  """As in Lingvo it augments in eval mode too, so the checks need its draws to repeat."""

  def DrawSeed(self):
    return [1, 2]


_CONV = layers.Conv2DLayer.Params().Set(filter_shape=(3, 3, 2, 4), filter_stride=(2, 1))
CASES = [
  _Case(activations.ActivationLayer.Params().Set(activation='GELU_GLU'), X, PAD),
  _Case(
    layers.ProjectionLayer.Params().Set(input_dim=8, output_dim=3, batch_norm=True),
    X,
    PAD[..., None],
  ),
  _Case(layers.FCLayer.Params().Set(input_dim=8, output_dim=3, activation='SWISH_GLU'), X[0]),
  _Case(
    layers.FeedForwardNet.Params().Set(input_dim=8, hidden_layer_dims=[6, 3]), X, PAD[..., None]
  ),
  _Case(layers.LayerNorm.Params().Set(input_dim=8), X),
  _Case(layers.LayerNorm.Params().Set(input_dim=8, center=False, bias=False, direct_scale=True), X),
  _Case(layers.BatchNormLayer.Params().Set(dim=8), X, PAD[..., None]),
  _Case(layers.DropoutLayer.Params().Set(keep_prob=0.5), X),
  _Case(layers.SimpleEmbeddingLayer.Params().Set(vocab_size=12, embedding_dim=4), IDS),
  _Case(layers.PositionalEmbeddingLayer.Params().Set(embedding_dim=4, trainable_scaling=True), 5),
  _Case(
    layers.LearnedPositionalEmbeddingLayer.Params().Set(embedding_dim=4, max_positions=6, offset=2),
    5,
  ),
  _Case(layers.RotaryPositionalEmbeddingLayer.Params().Set(embedding_dim=4), HEADS),
  _Case(
    layers.SimpleFullSoftmax.Params().Set(
      input_dim=8, num_classes=12, num_shards=2, label_smoothing=0.1
    ),
    X,
    1 - PAD,
    IDS,
  ),
  _Case(layers.SharedSoftmaxLayer.Params().Set(input_dim=8, num_classes=12), X, 1 - PAD, IDS),
  _Case(_CONV, FRAMES, PAD),
  _Case(
    _CONV.Copy().Set(
      filter_shape=(3, 1, 2, 4), filter_stride=(1, 1), dilation_rate=(2, 1), causal_convolution=True
    ),
    FRAMES,
    PAD,
  ),
  _Case(_Pool('MAX'), FRAMES, PAD),
  _Case(_Pool('AVG'), FRAMES, PAD, exempt=['padding']),
  _Case(
    layers_with_attention.TransformerFeedForwardLayer.Params().Set(input_dim=8, hidden_dim=6),
    X,
    PAD,
  ),
  _Case(
    layers.MixtureOfExperts.Params().Set(
      input_dim=8,
      num_experts=3,
      expert_tpl=layers.FeedForwardNet.Params().Set(hidden_layer_dims=[8]),
    ),
    X,
    PAD[..., None],
    exempt=['xla'],
  ),
  _Case(bma.MultiHeadedProjectionLayer.Params().Set(input_dim=8, num_heads=2, dim_per_head=3), X),
  _Case(bma.PerDimScaleLayer.Params().Set(dim=4), HEADS),
  _Case(
    bma.RelativePositionBias.Params().Set(num_heads=2),
    np.arange(3, dtype=np.int32),
    np.arange(5, dtype=np.int32),
  ),
  _Case(
    bma.MultiHeadedAttention.Params().Set(input_dim=8, hidden_dim=8, num_heads=2),
    X,
    SOURCE,
    SOURCE,
    SOURCE_PAD,
  ),
  _Case(_Llama(), X, None, PAD),
  _SelfAttention(bma.MultiHeadedAttentionXL, rel_pos_emb_dim=4),
  _SelfAttention(bma.LocalSelfAttention, left_context=2, right_context=1),
  _SelfAttention(bma.LocalSelfAttentionXL, left_context=3, rel_pos_emb_dim=4),
  _SelfAttention(bma.ChunkwiseSelfAttention, chunk_size=2, left_context=2),
  _SelfAttention(bma.ChunkwiseSelfAttentionXL, chunk_size=2, rel_pos_emb_dim=4),
  _Filter(convs.Conv2DLayerWithPadding),
  _Filter(convs.DepthwiseConv2DLayer),
  _Filter(convs.CausalConv2DLayerWithPadding, causal=True),
  _Filter(convs.CausalDepthwiseConv2DLayer, causal=True),
  _Case(convs.GlobalPoolingLayer.Params().Set(pooling_type='AVG'), FRAMES, PAD),
  _Case(bn_layers.GroupNormLayer.Params().Set(dim=8, num_groups=2, input_rank=3), X, PAD),
  _Case(bn_layers.UtteranceNormLayer.Params().Set(dim=8, cumulative=True), X, PAD, causal=True),
  _Case(conformer_layer.LConvLayer.CommonParams(8, 3, is_causal=True), X, PAD),
  _Case(_Conformer(), NestedMap(features=X, paddings=PAD)),
  _Case(
    FixedAugmenter.Params().Set(freq_mask_max_bins=2, time_mask_max_frames=2, freq_warp_max_bins=1),
    FRAMES,
    PAD,
    exempt=['xla'],  # XLA draws other numbers from the same seed.
  ),
  _Case(_MultiSource(), X, [SOURCE, _Normal(2, 3, 8)], [SOURCE_PAD, _Paddings(3, 1)]),
  _Case(_Layer(bma.TransformerLayer), X, PAD),
  _Case(_Layer(bma.TransformerDecoderLayer), X, PAD, SOURCE, SOURCE_PAD),
  _Case(
    _Stack(
      mask_self_atten=True,
      final_layer_norm=True,
      logit_bias_tpl=bma.RelativePositionBias.Params().Set(bidirectional=False),
    ),
    X,
    PAD,
  ),
  _Case(_Trunk(), X, PAD),
  _Case(
    _EncoderDecoder(),
    NestedMap(
      src=NestedMap(ids=IDS[:, :4], paddings=SOURCE_PAD), tgt=NestedMap(ids=IDS, paddings=PAD)
    ),
  ),
]


@pytest.mark.parametrize(('params', 'inputs', 'options'), CASES)
def test_is_well_behaved(params, inputs, options):
  test_utils.CheckLayer(params, *inputs, **options)


def test_no_public_layer_is_missing_from_the_list():
  faces = activations, layers, layers_with_attention, batch_major_attention
  public = {
    cls
    for face in (*faces, bn_layers, conformer_layer, convs, spectrum_augmenter)
    for _, cls in inspect.getmembers(face, inspect.isclass)
    if issubclass(cls, base_layer.BaseLayer) and not inspect.isabstract(cls)
  }
  checked = [case.values[0] for case in CASES]
  checked += [p.atten_tpl for p in checked if 'atten_tpl' in p]
  assert public - {p.cls for p in checked} == {FixedAugmenter.__base__}
