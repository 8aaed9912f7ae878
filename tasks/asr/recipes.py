"""Recognizers as params."""

from zoo.core import (
  batch_major_attention,
  conformer_layer,
  hyperparams,
  layers,
  optimizer,
  schedule,
)
from zoo.core.graph import weights
from zoo.core.training import options
from zoo.tasks.asr import encoder, joint, model


def Conformer(
  *,
  num_layers: int,
  model_dim: int,
  hidden_dim: int,
  num_heads: int,
  kernel_size: int,
  subsampling_channels: int,
  dropout: float,
) -> hyperparams.Params:
  """Returns the params of the Conformer encoder (Gulati et al., 2020).

  It has relative positions, batch norm and full attention.

  Args:
    num_layers: The number of Conformer layers.
    model_dim: The model dimension.
    hidden_dim: The hidden size of the feed-forward layers.
    num_heads: The number of attention heads.
    kernel_size: The number of frames that a depthwise convolution spans.
    subsampling_channels: The channels of the two convolutions that keep one frame in four.
    dropout: The rate of every dropout.
  """
  layer = conformer_layer.ConformerLayer.CommonParams(
    input_dim=model_dim,
    atten_num_heads=num_heads,
    kernel_size=kernel_size,
    fflayer_hidden_dim=hidden_dim,
    dropout_prob=dropout,
  )
  _Plain(layer.trans_atten_tpl.atten_tpl)
  return encoder.ConformerEncoder.Params().Set(
    layer_tpl=layer,
    num_layers=num_layers,
    subsampling_channels=[subsampling_channels] * 2,
    input_dropout_prob=dropout,
  )


def WithWindow(p: hyperparams.Params, context: int, chunk_size: int = 0) -> hyperparams.Params:
  """Changes an encoder to suit little data and a CPU, or else a stream.

  Attention gets a window and rotary positions, and layer norm replaces batch norm.

  Args:
    p: The params from `Conformer`, which are changed and returned.
    context: How many frames attention sees on each side or, with chunks, before a chunk.
    chunk_size: If above 0, the encoder is causal, and streams so many of its frames at a time.
  """
  layer = p.layer_tpl.Set(is_causal=chunk_size > 0)
  atten: hyperparams.Params
  if chunk_size:
    atten = batch_major_attention.ChunkwiseSelfAttention.Params().Set(chunk_size=chunk_size)
  else:
    atten = batch_major_attention.LocalSelfAttention.Params().Set(right_context=context)
  atten.Set(left_context=context + 1, rope_tpl=layers.RotaryPositionalEmbeddingLayer.Params())
  layer.trans_atten_tpl.atten_tpl = _Plain(atten)
  layer.lconv_tpl.conv_norm_layer_tpl = layers.LayerNorm.Params()
  return p


def Recognizer(
  encoder_params: hyperparams.Params, vocab_size: int, decoder_layers: int = 0
) -> hyperparams.Params:
  """Returns the params of a task that recognizes speech by CTC.

  Args:
    encoder_params: The params from `Conformer`.
    vocab_size: The most subwords to learn.
    decoder_layers: If above 0, an attention decoder with this many layers, and the encoder's sizes,
      trains jointly with CTC.
  """
  layer = encoder_params.layer_tpl
  p = (joint.JointRecognizer if decoder_layers else model.CtcRecognizer).Params()
  p.Set(encoder=encoder_params, params_init=weights.WeightInit.Xavier(0.7))
  p.codec.tokenizer.vocab_size = vocab_size
  p.feature_norm.cumulative = layer.is_causal
  if decoder_layers:
    p.decoder.Set(
      position_tpl=layers.PositionalEmbeddingLayer.Params(), input_dropout_prob=layer.dropout_prob
    )
    p.decoder.stack.Set(
      num_layers=decoder_layers,
      mdl_dim=layer.input_dim,
      hidden_dim=layer.fflayer_end_tpl.hidden_dim,
      num_atten_heads=layer.trans_atten_tpl.num_heads,
      dropout_prob=layer.dropout_prob,
      final_layer_norm=True,
    )
    _Plain(p.decoder.stack.transformer_layer_params_tpl.tr_atten_tpl.atten_tpl)
    init = weights.WeightInit.Gaussian(layer.input_dim**-0.5)
    p.softmax.Set(scale_sqrt_depth=True, label_smoothing=0.1, params_init=init)
    p.softmax.softmax.use_num_classes_major_weight = True
  return p


def TrainWithMuon(
  p: hyperparams.Params, learning_rate: float, warmup_steps: int
) -> hyperparams.Params:
  """Makes the task `p` train with Muon, under a warm-up, a plateau and a linear decay."""
  # A filter's first axis is its length, so it is no matrix to Muon.
  matrices = r'^(?!.*/(subsampling_\d+|depthwise_conv|ctc_proj)/).*/w/var$'
  update_rule = optimizer.Muon.ParamsB().Set(matrix_filter=matrices, weight_decay=0.05)
  return options.WarmUpAndDecay(p, learning_rate, warmup_steps, update_rule)


def TrainAsInThePaper(p: hyperparams.Params) -> hyperparams.Params:
  """Gives the task `p` the Conformer paper's SpecAugment, optimizer and schedule.

  That is Adam, with a learning rate that peaks at 0.05 / sqrt(model_dim) after 10,000 steps.
  """
  p.specaugment.Set(freq_mask_count=2, freq_mask_max_bins=27, time_mask_count=10)
  p.specaugment.Set(use_dynamic_time_mask_max_frames=True, time_mask_max_ratio=0.05)
  warmup_steps, model_dim = 10_000, p.encoder.layer_tpl.input_dim
  rates = schedule.TransformerSchedule.Params().Set(warmup_steps=warmup_steps, model_dim=model_dim)
  p.train.Set(
    optimizer=optimizer.Adam.ParamsB(),
    learning_rate=0.05 * warmup_steps**0.5,
    lr_schedule=rates,
    l2_regularizer_weight=1e-6,
  )
  return p


def _Plain(atten: hyperparams.Params) -> hyperparams.Params:
  """The usual scale of the queries, and the usual initial weights."""
  atten.Set(enable_per_dim_scale=False).proj_tpl.init_as_matrix = True
  return atten
