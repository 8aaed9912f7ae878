"""Whisper (Radford et al., 2022) as params."""

from typing import NamedTuple

import attrs

from zoo.core import hyperparams, layers, optimizer
from zoo.core.graph.weights import WeightInit
from zoo.core.training import options
from zoo.tasks.asr.whisper.model import WhisperTask


class Stack(NamedTuple):
  """The sizes of an encoder or a decoder."""

  num_layers: int
  hidden_dim: int
  num_heads: int


_TINY = Stack(4, 1536, 6)


@attrs.frozen(kw_only=True)
class Shape:
  """All that tells one Whisper from another. The defaults are those of whisper-tiny.

  Attributes:
    num_frames: The encoder's positions, which are a window's.
    max_tokens: The decoder's positions.
    dropout: On the embeddings and the residual branches.
  """

  model_dim: int = 384
  encoder: Stack = _TINY
  decoder: Stack = _TINY
  vocab_size: int = 51865
  num_mel_bins: int = 80
  num_frames: int = 1500
  max_tokens: int = 448
  activation: str = 'GELU'
  dropout: float = 0.0
  attention_dropout: float = 0.0
  activation_dropout: float = 0.0

  def WriteTo(self, p: hyperparams.Params) -> None:
    """Gives a task's params this shape, and changes nothing else."""
    p.vocab_size = self.vocab_size
    p.codec.max_tokens = self.max_tokens
    p.encoder.frontend.num_bins = self.num_mel_bins
    for trunk, sizes, positions in (
      (p.encoder.trunk, self.encoder, self.num_frames),
      (p.decoder, self.decoder, self.max_tokens),
    ):
      table = layers.LearnedPositionalEmbeddingLayer.Params().Set(max_positions=positions)
      trunk.Set(position_tpl=table, input_dropout_prob=self.dropout)
      trunk.stack.Set(
        num_layers=sizes.num_layers,
        mdl_dim=self.model_dim,
        hidden_dim=sizes.hidden_dim,
        num_atten_heads=sizes.num_heads,
      )
      layer = trunk.stack.transformer_layer_params_tpl
      layer.tr_fflayer_tpl.Set(
        activation=self.activation,
        residual_dropout_prob=self.dropout,
        relu_dropout_prob=self.activation_dropout,
      )
      layer.tr_atten_tpl.Set(
        residual_dropout_prob=self.dropout, atten_dropout_prob=self.attention_dropout
      )


def Sized(model_dim: int, num_layers: int) -> Shape:
  """The shape of a released model, whose other sizes follow from these two."""
  stack = Stack(num_layers, 4 * model_dim, model_dim // 64)
  return Shape(model_dim=model_dim, encoder=stack, decoder=stack)


def Whisper(shape: Shape) -> hyperparams.Params:
  """A pre-norm encoder-decoder whose output layer is its table of tokens."""
  p = WhisperTask.Params().Set(params_init=WeightInit.Gaussian(0.02))
  p.softmax.softmax.Set(use_num_classes_major_weight=True, use_bias=False)
  p.decoder.stack.Set(mask_self_atten=True, has_aux_atten=True)
  for stack in (p.encoder.trunk.stack, p.decoder.stack):
    stack.Set(dropout_prob=None, final_layer_norm=True, layernorm_tpl=_Norm())
    layer = stack.transformer_layer_params_tpl
    layer.tr_fflayer_tpl.ln_tpl = _Norm()
    layer.tr_atten_tpl.ln_tpl = _Norm()
    layer.tr_atten_tpl.atten_tpl.Set(enable_per_dim_scale=False, use_key_bias=False)
  shape.WriteTo(p)
  return p


def FineTune(p: hyperparams.Params, learning_rate: float, warmup_steps: int) -> hyperparams.Params:
  """Adam at a rate that rises, holds and falls. The encoder's sinusoid positions stay fixed."""
  p.train.bprop_variable_exclusion = r'/encoder/trunk/position/'
  return options.WarmUpAndDecay(p, learning_rate, warmup_steps, optimizer.Adam.ParamsB())


def _Norm() -> hyperparams.Params:
  return layers.LayerNorm.Params().Set(epsilon=1e-5, direct_scale=True)
