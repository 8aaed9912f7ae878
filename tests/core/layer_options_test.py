"""The rarer options of layers, and the combinations of params that are refused."""

import numpy as np
import pytest

from zoo.core import batch_major_attention as bma
from zoo.core import errors, layers, learner, schedule, tshape
from zoo.core.seq2seq.model import EncoderDecoder
from zoo.core.speech import light_convolution, normalization

X = np.random.default_rng(0).normal(size=[1, 6, 4]).astype(np.float32)


def test_dropout_shares_its_mask_along_the_named_axes():
  p = layers.DropoutLayer.Params().Set(name='d', keep_prob=0.5, noise_shape_broadcast_dims=[1])
  dropped = p.Instantiate()(np.ones([8, 3, 8], np.float32)).numpy()
  assert set(dropped.flat) == {0, 2}
  np.testing.assert_array_equal(dropped, dropped[:, :1].repeat(3, axis=1))


def test_a_soft_cap_is_a_scaled_tanh_of_the_logits():
  p = layers.SimpleFullSoftmax.Params().Set(name='s', input_dim=2, num_classes=3)
  plain, capped = p.Instantiate(), p.Copy().Set(logits_soft_max=0.5).Instantiate()
  x = np.array([[1, -2], [30, 4]], np.float32)
  expected = 0.5 * np.tanh(plain.Logits(plain.theta, x) / 0.5)
  np.testing.assert_allclose(capped.Logits(plain.theta, x), expected, rtol=1e-5)


def test_a_softmax_joins_a_tuple_of_inputs():
  layer = layers.SimpleFullSoftmax.Params().Set(name='s', input_dim=4, num_classes=3).Instantiate()
  joined = layer.Logits(layer.theta, (X[..., :1], X[..., 1:]))
  np.testing.assert_allclose(joined, X @ layer.vars.weight_0.numpy(), atol=1e-5)


def test_several_sources_can_be_attended_to_in_blocks():
  p = bma.MultiSourceAttentionLayer.Params().Set(name='a', input_dim=4, num_heads=2, num_sources=2)
  whole, args = p.Instantiate(), (X, [X, X[:, :3]], [None, None])
  p.source_atten_tpl.atten_tpl.query_block_size = 4
  outputs, probs = p.Instantiate().FProp(whole.theta, *args)
  np.testing.assert_allclose(outputs, whole(*args)[0], atol=1e-5)
  assert probs is None


def test_an_utterance_norm_in_a_convolution_module_skips_padding():
  p = light_convolution.LConvLayer.CommonParams(4, 3).Set(name='c')
  layer = p.Set(conv_norm_layer_tpl=normalization.UtteranceNormLayer.Params()).Instantiate()
  paddings = np.float32([[0, 0, 0, 0, 1, 1]])
  alone = layer(X[:, :4], paddings[:, :4])[0]
  np.testing.assert_allclose(layer(X, paddings)[0][:, :4], alone, atol=1e-5)
  with pytest.raises(errors.BadValueError, match='its norm must be cumulative'):
    p.Set(is_causal=True).Instantiate()


def test_masked_chunks_refuse_to_stream():
  chunks = bma.ChunkwiseSelfAttention.Params().Set(chunk_size=2)
  p = bma.TransformerAttentionLayer.Params().Set(name='a', input_dim=8, atten_tpl=chunks)
  with pytest.raises(errors.NotSupportedError, match='Turn is_masked off'):
    p.Set(is_masked=True).Instantiate().zero_state(1)


def test_slices_and_sums_of_a_shape_are_shapes():
  shape = tshape.Shape([2, 3, 4])
  assert (shape[:2].size, shape[-1], (shape + [5]).rank) == (6, 4, 4)  # noqa: RUF005
  assert ([5] + shape).ToTensorShape().as_list() == [5, 2, 3, 4]  # noqa: RUF005


def _Conv(**options):
  return layers.Conv2DLayer.Params().Set(
    **{'filter_shape': (3, 3, 1, 2), 'filter_stride': (1, 1)} | options
  )


def _Attention(**options):
  return bma.MultiHeadedAttention.Params().Set(input_dim=8, hidden_dim=8, **options)


def _Network(encoder_dim=8, **options):
  p = EncoderDecoder.Params().Set(target_vocab_size=9, **options)
  for trunk, dim in ((p.encoder, encoder_dim), (p.decoder, 8)):
    trunk.stack.Set(num_layers=1, mdl_dim=dim, hidden_dim=8, num_atten_heads=2)
  return p


_PIECES = schedule.PiecewiseConstantSchedule.Params()
_REFUSED = {
  'batch_norm or bias': _Conv(bias=True),
  'frequency size of 1': _Conv(causal_convolution=True),
  'stride of 1': _Conv(dilation_rate=(2, 2), filter_stride=(2, 2)),
  'set gamma_one_init': layers.BatchNormLayer.Params().Set(
    dim=2, gamma_one_init=True, gamma_zero_init=True
  ),
  'activation has 3': layers.FeedForwardNet.Params().Set(
    input_dim=2, hidden_layer_dims=[2, 2], activation=['RELU'] * 3
  ),
  r'num_shards \(2\) must divide': layers.SimpleFullSoftmax.Params().Set(
    input_dim=2, num_classes=3, num_shards=2
  ),
  r'heads \(3\) must divide': _Attention(num_heads=3),
  r'num_kv_heads \(3\) must divide': _Attention(num_heads=4, num_kv_heads=3),
  'primer_hybrid_norm': bma.TransformerAttentionLayer.Params().Set(
    input_dim=8, num_heads=2, primer_hybrid_norm=True, pre_layer_norm=False
  ),
  "must equal the decoder's": _Network(encoder_dim=4),
  'must be a MultiSourceAttentionLayer': _Network(num_sources=2),
  'no embeddings to share': _Network(softmax=layers.SimpleFullSoftmax.Params()),
  'one item more': _PIECES.Copy().Set(boundaries=[1], values=[1]),
  'rising order': _PIECES.Copy().Set(boundaries=[2, 1], values=[1, 2, 3]),
  'not both': learner.Learner.Params().Set(
    clip_gradient_norm_to_value=1.0, clip_gradient_single_norm_to_value=1.0
  ),
}


@pytest.mark.parametrize('message', _REFUSED)
def test_params_that_conflict_are_refused(message):
  with pytest.raises(errors.BadValueError, match=message):
    _REFUSED[message].Copy().Set(name='layer').Instantiate()
