"""T5 (Raffel et al., 2020) and its descendants as params."""

from typing import Any

import attrs

from zoo.core import activations, hyperparams, layers, optimizer, schedule
from zoo.core.graph.weights import WeightInit
from zoo.core.nn import lora
from zoo.core.seq2seq.task import Seq2SeqTask
from zoo.core.training import options
from zoo.core.transformer.relative_bias import RelativePositionBias
from zoo.tasks.t5.tokenizer import T5Tokenizer


@attrs.frozen(kw_only=True)
class Shape:
  """The architecture of a model of T5's family. The defaults are those of T5 1.0.

  Attributes:
    model_dim: The model dimension.
    hidden_dim: The hidden size of the feed-forward layers.
    num_heads: The number of attention heads.
    num_layers: The number of layers in the encoder.
    num_decoder_layers: The number of layers in the decoder, by default `num_layers`.
    dim_per_head: The size of each head.
    vocab_size: The number of rows in the embedding table.
    activation: The activation of the feed-forward layers.
    tied: Whether the output layer is the embedding table.
    scale_output: Whether the output layer's input is divided by the square root of `model_dim`. By
      default it is if `tied`.
    shared_bias: Whether a stack has one table of relative biases, or each layer its own.
    num_buckets: The number of buckets of relative position.
    max_distance: The distance beyond which all positions share the last bucket.
    epsilon: The epsilon of the norms.
  """

  model_dim: int
  hidden_dim: int
  num_heads: int
  num_layers: int
  num_decoder_layers: int = attrs.Factory(lambda self: self.num_layers, takes_self=True)
  dim_per_head: int = 64
  vocab_size: int = 32128
  activation: str = 'RELU'
  tied: bool = True
  scale_output: bool = attrs.Factory(lambda self: self.tied, takes_self=True)
  shared_bias: bool = True
  num_buckets: int = 32
  max_distance: int = 128
  epsilon: float = 1e-6

  @property
  def gated(self) -> bool:
    """Whether the activation is a GLU."""
    return activations.DimMultiplier(self.activation) == 2

  @classmethod
  def Of(cls, p: hyperparams.Params) -> 'Shape':
    """Returns the shape that a task's params have."""
    stack = p.encoder.stack
    return cls(
      model_dim=stack.mdl_dim,
      hidden_dim=stack.hidden_dim,
      num_heads=stack.num_atten_heads,
      num_layers=stack.num_layers,
      num_decoder_layers=p.decoder.stack.num_layers,
      dim_per_head=_SelfAttention(stack).atten_tpl.dim_per_head,
      vocab_size=p.vocab_size,
      activation=stack.transformer_layer_params_tpl.tr_fflayer_tpl.activation,
      tied=p.target_emb is None,
      scale_output=p.softmax.input_scale != 1,
      shared_bias=stack.logit_bias_tpl is not None,
      num_buckets=_Bias(stack).num_buckets,
      max_distance=_Bias(stack).max_distance,
      epsilon=stack.layernorm_tpl.epsilon,
    )

  def WriteTo(self, p: hyperparams.Params) -> None:
    """Gives a task's params this shape, and changes nothing else."""
    p.vocab_size = p.codec.tokenizer.vocab_size = self.vocab_size
    p.softmax.input_scale = self.model_dim**-0.5 if self.scale_output else 1.0
    embedding = layers.SimpleEmbeddingLayer.Params().Set(params_init=WeightInit.Gaussian(1.0))
    p.target_emb = None if self.tied else p.target_emb or embedding
    for trunk, depth in ((p.encoder, self.num_layers), (p.decoder, self.num_decoder_layers)):
      stack = trunk.stack.Set(
        num_layers=depth,
        mdl_dim=self.model_dim,
        hidden_dim=self.hidden_dim,
        num_atten_heads=self.num_heads,
      )
      layer, own = stack.transformer_layer_params_tpl, _SelfAttention(stack)
      layer.tr_fflayer_tpl.activation = self.activation
      stack.layernorm_tpl.epsilon = layer.tr_fflayer_tpl.ln_tpl.epsilon = self.epsilon
      for atten in (own, layer.tr_atten_tpl):
        atten.ln_tpl.epsilon, atten.atten_tpl.dim_per_head = self.epsilon, self.dim_per_head
      bias = (_Bias(stack) or RelativePositionBias.Params()).Set(
        num_buckets=self.num_buckets,
        max_distance=self.max_distance,
        bidirectional=trunk is p.encoder,
      )
      stack.logit_bias_tpl = bias if self.shared_bias else None
      own.atten_tpl.logit_bias_tpl = None if self.shared_bias else bias


def Version11(**sizes: Any) -> Shape:
  """Returns a `Shape` of T5 1.1, FLAN-T5 or mT5: gated GELU, and an untied output layer."""
  return Shape(activation='GELU_APPROXIMATE_GLU', tied=False, **sizes)


def T5(shape: Shape, dropout: float = 0.1) -> hyperparams.Params:
  """Returns the params of a T5 task, with RMS norm, relative positions and greedy decoding."""
  p = Seq2SeqTask.Params().Set(name='t5', params_init=WeightInit.GaussianSqrtFanIn())
  p.codec.tokenizer = T5Tokenizer.Params()
  p.decode.search.beam_size = 1
  p.softmax.params_init = WeightInit.Gaussian(1.0 if shape.tied else shape.model_dim**-0.5)
  p.softmax.softmax.Set(use_num_classes_major_weight=True, use_bias=False)
  norm = layers.LayerNorm.Params().Set(center=False, bias=False, direct_scale=True)
  for trunk in (p.encoder, p.decoder):
    trunk.Set(input_dropout_prob=dropout, output_dropout_prob=dropout)
    trunk.stack.Set(dropout_prob=dropout, final_layer_norm=True, layernorm_tpl=norm.Copy())
    layer = trunk.stack.transformer_layer_params_tpl
    layer.tr_fflayer_tpl.Set(ln_tpl=norm.Copy()).fflayer_tpl.has_bias = False
    atten = layer.tr_atten_tpl.Set(ln_tpl=norm.Copy()).atten_tpl
    atten.Set(use_bias=False, enable_query_scale=False)
    # Queries are not scaled, so they and the keys start small enough for logits of variance 1.
    small = WeightInit.GaussianSqrtFanIn(shape.dim_per_head**-0.25)
    atten.proj_tpl.Set(init_as_matrix=True, params_init=small)
    layer.tr_self_atten_tpl = layer.tr_atten_tpl.Copy() if trunk is p.decoder else None
  shape.WriteTo(p)
  return p


def _SelfAttention(stack: hyperparams.Params) -> hyperparams.Params:
  layer = stack.transformer_layer_params_tpl
  return layer.tr_self_atten_tpl or layer.tr_atten_tpl


def _Bias(stack: hyperparams.Params) -> hyperparams.Params:
  return stack.logit_bias_tpl or _SelfAttention(stack).atten_tpl.logit_bias_tpl


def Pretrain(p: hyperparams.Params, warmup_steps: int = 10_000) -> hyperparams.Params:
  """Makes the task `p` train as T5 pretrains: Adafactor at 1 / sqrt(max(step, warmup_steps))."""
  decay = schedule.SqrtDecay.Params().Set(warmup_steps=warmup_steps)
  p.train.Set(optimizer=optimizer.Adafactor.Params(), learning_rate=1.0, lr_schedule=decay)
  return p


def FineTune(p: hyperparams.Params, learning_rate: float) -> hyperparams.Params:
  """Makes the task `p` train as T5 is fine-tuned: with Adafactor at a constant rate."""
  p.train.Set(
    optimizer=optimizer.Adafactor.Params(),
    learning_rate=learning_rate,
    lr_schedule=schedule.Constant.Params(),
  )
  return p


def FineTuneAdapters(p: hyperparams.Params, learning_rate: float, rank: int) -> hyperparams.Params:
  """Makes the task `p` train LoRA adapters of this `rank`, with Adam.

  Adafactor would not do: its steps are relative to a weight, and adapters start at zero.
  """
  lora.Apply(p, rank=rank, alpha=2.0 * rank)
  return options.WarmUpAndDecay(p, learning_rate, 20, optimizer.Adam.ParamsB())
