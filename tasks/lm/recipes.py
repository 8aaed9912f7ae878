"""Language models as params."""

from collections.abc import Sequence
from typing import Any

from zoo.core import hyperparams, layers, optimizer
from zoo.core.config import tree
from zoo.core.graph import weights
from zoo.core.nn import lora
from zoo.core.training import options
from zoo.core.transformer import attention, stack, windowed
from zoo.tasks.lm import preference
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


def NormalizeQueriesAndKeys(p: hyperparams.Params) -> hyperparams.Params:
  """Gives each query and key head a norm like the task's others, as in Qwen3 and Gemma 3."""
  for layer in stack.Templates(p.decoder.stack):
    layer.tr_atten_tpl.atten_tpl.qk_norm_tpl = layer.tr_atten_tpl.ln_tpl.Copy()
  return p


def SlideWindow(
  p: hyperparams.Params,
  window: int,
  *,
  slides: Sequence[bool] = (True,),
  rope: hyperparams.Params | None = None,
) -> hyperparams.Params:
  """Limits how far back some layers see, which also bounds their caches.

  Args:
    p: The params of a task whose layers have one template. If only some layers slide, it gets two:
      that of full attention, then that of the window.
    window: How many positions a query sees, its own among them.
    slides: For each layer, whether it has the window. The list repeats.
    rope: The rotation in those layers; None for that of the others.
  """
  (full,) = stack.Templates(p.decoder.stack)
  local = full.Copy()
  atten = windowed.LocalSelfAttention.Params().MergeCommonKeysFrom(full.tr_atten_tpl.atten_tpl)
  atten.Set(left_context=window, rope_tpl=atten.rope_tpl if rope is None else rope)
  local.tr_atten_tpl.atten_tpl = atten
  if all(slides):
    p.decoder.stack.transformer_layer_params_tpl = local
  elif any(slides):
    pattern = list(map(int, slides))
    p.decoder.stack.Set(transformer_layer_params_tpl=[full, local], layer_pattern=pattern)
  return p


def Dpo(p: hyperparams.Params, beta: float = 0.1) -> hyperparams.Params:
  """The params of a task that trains the same model on preferences, through LoRA.

  Args:
    p: Those of a language model. If it has no `lora`, it gets the default one.
    beta: A larger one keeps the model nearer to what it was.
  """
  dpo = preference.DpoTask.Params().MergeCommonKeysFrom(p).Set(beta=beta)
  dpo.codec = preference.PreferenceCodec.Params().MergeCommonKeysFrom(p.codec)
  return lora.Apply(dpo) if dpo.lora is None else dpo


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
  """Returns the template of each layer, without what an earlier shape added to it."""
  layer = stack.Templates(p.decoder.stack)[0]
  p.decoder.stack.Set(
    transformer_layer_params_tpl=layer,
    layer_pattern=None,
    num_layers=num_layers,
    mdl_dim=model_dim,
    hidden_dim=hidden_dim,
    num_atten_heads=num_heads,
    final_layer_norm=True,
  )
  atten = layer.tr_atten_tpl.atten_tpl
  if atten.cls is windowed.LocalSelfAttention:
    atten = attention.MultiHeadedAttention.Params().MergeCommonKeysFrom(atten)
  atten.Set(enable_per_dim_scale=False, query_scale=None, qk_norm_tpl=None, use_output_bias=True)
  layer.tr_atten_tpl.Set(atten_tpl=atten, primer_hybrid_norm=False)
  layer.tr_fflayer_tpl.Set(primer_hybrid_norm=False, experts_tpl=None)
  return layer


def _ShapeNorms(p: hyperparams.Params, **settings: float) -> None:
  layer, final = p.decoder.stack.transformer_layer_params_tpl, p.decoder.stack.layernorm_tpl
  for norm in (final, layer.tr_atten_tpl.ln_tpl, layer.tr_fflayer_tpl.ln_tpl):
    norm.Set(direct_scale=True, **settings)


def _ShapeTables(p: hyperparams.Params, tied: bool) -> hyperparams.Params:
  p.softmax.Set(scale_sqrt_depth=False, logits_soft_max=0.0)
  p.softmax.softmax.Set(use_num_classes_major_weight=True, use_bias=False)
  return p.Set(emb=None if tied else layers.SimpleEmbeddingLayer.Params())
