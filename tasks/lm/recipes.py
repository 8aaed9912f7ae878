"""Language models as params."""

from typing import Any

from zoo.core import hyperparams, layers, optimizer
from zoo.core.config import tree
from zoo.core.graph import weights
from zoo.core.training import options
from zoo.tasks.lm.model import LanguageModelTask

_INIT_STDDEV = 0.02


def Gpt2(*, dropout: float = 0.0, **shape: Any) -> hyperparams.Params:
  """A task of GPT-2's design. `shape` is as for `ShapeAsGpt2`."""
  return ShapeAsGpt2(_Task(dropout), **shape)


def Llama(*, dropout: float = 0.0, **shape: Any) -> hyperparams.Params:
  """A task of Llama's design. `shape` is as for `ShapeAsLlama`."""
  return ShapeAsLlama(_Task(dropout), **shape)


def ShapeAsGpt2(
  p: hyperparams.Params,
  *,
  num_layers: int,
  model_dim: int,
  num_heads: int,
  hidden_dim: int | None = None,
  activation: str = 'GELU_APPROXIMATE',
  epsilon: float = 1e-5,
  tied: bool = True,
) -> hyperparams.Params:
  """Gives a task learned positions, LayerNorm and biases, and leaves how it trains alone.

  Args:
    p: The task's params.
    num_layers: The depth.
    model_dim: The width.
    num_heads: Of attention.
    hidden_dim: Of the feed-forward layers; None for four times the width.
    activation: Of the feed-forward layers.
    epsilon: Of the norms.
    tied: Uses one table for the embeddings and the softmax.
  """
  p.decoder.position_tpl = layers.LearnedPositionalEmbeddingLayer.Params()
  layer = _ShapeStack(p, num_layers, model_dim, hidden_dim or 4 * model_dim, num_heads)
  layer.tr_atten_tpl.Set(hidden_dim=0).atten_tpl.Set(
    num_kv_heads=None, use_bias=True, rope_tpl=None
  )
  layer.tr_fflayer_tpl.Set(activation=activation).fflayer_tpl.has_bias = True
  _ShapeNorms(p, epsilon=epsilon, center=True, bias=True)
  return _ShapeTables(p, tied)


def ShapeAsLlama(
  p: hyperparams.Params,
  *,
  num_layers: int,
  model_dim: int,
  num_heads: int,
  hidden_dim: int,
  num_kv_heads: int | None = None,
  dim_per_head: int | None = None,
  rope: hyperparams.Params | None = None,
  activation: str = 'SWISH_GLU',
  epsilon: float = 1e-5,
  atten_bias: bool = False,
  feed_forward_bias: bool = False,
  tied: bool = True,
) -> hyperparams.Params:
  """Gives a task rotary positions, RMS norm and gated layers, and leaves how it trains alone.

  Args:
    p: The task's params.
    num_layers: The depth.
    model_dim: The width.
    num_heads: Query heads.
    hidden_dim: Of the feed-forward layers, after the gate.
    num_kv_heads: Key and value heads; None for `num_heads`.
    dim_per_head: None for `model_dim / num_heads`.
    rope: The rotation, such as one from `rotary`; None for the plain one.
    activation: Of the feed-forward layers.
    epsilon: Of the norms.
    atten_bias: Gives attention's projections biases.
    feed_forward_bias: Gives the other projections biases.
    tied: Uses one table for the embeddings and the softmax.
  """
  p.decoder.position_tpl = None
  layer = _ShapeStack(p, num_layers, model_dim, hidden_dim, num_heads)
  layer.tr_atten_tpl.Set(hidden_dim=num_heads * (dim_per_head or 0)).atten_tpl.Set(
    num_kv_heads=num_kv_heads,
    use_bias=atten_bias,
    rope_tpl=layers.RotaryPositionalEmbeddingLayer.Params() if rope is None else rope,
  )
  layer.tr_fflayer_tpl.Set(activation=activation).fflayer_tpl.has_bias = feed_forward_bias
  _ShapeNorms(p, epsilon=epsilon, center=False, bias=False)
  return _ShapeTables(p, tied)


def Pretrain(p: hyperparams.Params, learning_rate: float, warmup_steps: int) -> hyperparams.Params:
  """Muon, under a warm-up, a plateau and a linear decay, with clipping at 1."""
  update_rule = optimizer.Muon.ParamsB().Set(weight_decay=0.01)
  return options.WarmUpAndDecay(p, learning_rate, warmup_steps, update_rule)


def FineTune(p: hyperparams.Params, learning_rate: float, warmup_steps: int) -> hyperparams.Params:
  """AdamW, under the same schedule."""
  update_rule = optimizer.Adam.ParamsB().Set(weight_decay=0.01)
  return options.WarmUpAndDecay(p, learning_rate, warmup_steps, update_rule)


def _Task(dropout: float) -> hyperparams.Params:
  p = LanguageModelTask.Params().Set(params_init=weights.WeightInit.Gaussian(_INIT_STDDEV))
  p.decoder.input_dropout_prob = dropout
  tree.SetEverywhere(p.decoder.stack.Set(dropout_prob=None), 'residual_dropout_prob', dropout)
  return p


def _ShapeStack(
  p: hyperparams.Params, num_layers: int, model_dim: int, hidden_dim: int, num_heads: int
) -> hyperparams.Params:
  """Returns the template of each layer."""
  layer = p.decoder.stack.Set(
    num_layers=num_layers,
    mdl_dim=model_dim,
    hidden_dim=hidden_dim,
    num_atten_heads=num_heads,
    final_layer_norm=True,
  ).transformer_layer_params_tpl
  layer.tr_atten_tpl.atten_tpl.enable_per_dim_scale = False
  return layer


def _ShapeNorms(p: hyperparams.Params, **settings: float) -> None:
  stack = p.decoder.stack
  layer = stack.transformer_layer_params_tpl
  for norm in (stack.layernorm_tpl, layer.tr_atten_tpl.ln_tpl, layer.tr_fflayer_tpl.ln_tpl):
    norm.Set(direct_scale=True, **settings)


def _ShapeTables(p: hyperparams.Params, tied: bool) -> hyperparams.Params:
  p.softmax.softmax.Set(use_num_classes_major_weight=True, use_bias=False)
  return p.Set(emb=None if tied else layers.SimpleEmbeddingLayer.Params())
