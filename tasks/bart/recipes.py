"""BART (Lewis et al., 2020) and Marian (Junczys-Dowmunt et al., 2018) as params."""

from typing import NamedTuple

import attrs

from zoo.core import hyperparams, layers, optimizer
from zoo.core.graph.weights import WeightInit
from zoo.core.training import options
from zoo.tasks.bart.model import BartTask

_POSITION_OFFSET = 2  # BART's tables of positions start with two rows that it never reads.


class Stack(NamedTuple):
  """The sizes of an encoder or a decoder."""

  num_layers: int
  hidden_dim: int
  num_heads: int


_LARGE = Stack(12, 4096, 16)


@attrs.frozen(kw_only=True)
class Shape:
  """All that tells one of these models from another. The defaults are those of BART-large.

  Attributes:
    model_type: `bart` learns its positions and normalizes its embeddings. `marian` has sinusoids.
    source_vocab_size: Rows of the source's own table; None if it shares the target's.
    tied: Whether the output layer is the target's table.
    scale_embeddings: Whether embeddings are multiplied by the root of `model_dim`.
    dropout: On the embeddings and the residual branches.
  """

  model_type: str = attrs.field(default='bart', validator=attrs.validators.in_(('bart', 'marian')))
  model_dim: int = 1024
  encoder: Stack = _LARGE
  decoder: Stack = _LARGE
  vocab_size: int = 50265
  source_vocab_size: int | None = None
  max_positions: int = 1024
  activation: str = 'GELU'
  tied: bool = True
  scale_embeddings: bool = False
  dropout: float = 0.1
  attention_dropout: float = 0.0
  activation_dropout: float = 0.0

  def WriteTo(self, p: hyperparams.Params) -> None:
    """Gives a task's params this shape, and changes nothing else."""
    p.Set(vocab_size=self.vocab_size, source_vocab_size=self.source_vocab_size)
    p.codec.max_tokens = self.max_positions
    p.softmax.scale_sqrt_depth = self.scale_embeddings
    table = layers.SimpleEmbeddingLayer.Params().Set(scale_sqrt_depth=self.scale_embeddings)
    p.target_emb = None if self.tied else table
    for trunk, sizes in ((p.encoder, self.encoder), (p.decoder, self.decoder)):
      trunk.Set(
        position_tpl=self._Positions(),
        input_norm_tpl=_Norm() if self.model_type == 'bart' else None,
        input_dropout_prob=self.dropout,
      )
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

  def _Positions(self) -> hyperparams.Params:
    if self.model_type == 'bart':
      return layers.LearnedPositionalEmbeddingLayer.Params().Set(
        max_positions=self.max_positions, offset=_POSITION_OFFSET
      )
    # Marian's timescales stop one step short of 10,000, whereas our layer reaches its maximum.
    longest = 10_000 ** (1 - 2 / self.model_dim)
    return layers.PositionalEmbeddingLayer.Params().Set(max_timescale=round(longest, 6))


def Bart(shape: Shape) -> hyperparams.Params:
  """A post-norm encoder-decoder: BART or Marian, as the shape says."""
  p = BartTask.Params().Set(params_init=WeightInit.Gaussian(0.02))
  p.softmax.softmax.use_num_classes_major_weight = True
  for trunk in (p.encoder, p.decoder):
    layer = trunk.stack.Set(dropout_prob=None).transformer_layer_params_tpl
    for sublayer in (layer.tr_atten_tpl, layer.tr_fflayer_tpl):
      sublayer.Set(pre_layer_norm=False, ln_tpl=_Norm())
    layer.tr_atten_tpl.atten_tpl.enable_per_dim_scale = False
  shape.WriteTo(p)
  return p


def FineTune(p: hyperparams.Params, learning_rate: float, warmup_steps: int) -> hyperparams.Params:
  """Adam at a rate that rises, holds and falls, with label smoothing of 0.1."""
  p.softmax.label_smoothing = 0.1
  return options.WarmUpAndDecay(p, learning_rate, warmup_steps, optimizer.Adam.ParamsB())


def _Norm() -> hyperparams.Params:
  return layers.LayerNorm.Params().Set(epsilon=1e-5, direct_scale=True)
