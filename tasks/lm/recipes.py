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
  """Returns the params of a task of GPT-2's design. `shape` has the arguments of `ShapeAsGpt2`."""
  return ShapeAsGpt2(_Task(dropout), **shape)


def Llama(*, dropout: float = 0.0, **shape: Any) -> hyperparams.Params:
  """Returns the params of a task of Llama's design. `shape` has the arguments of `ShapeAsLlama`."""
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
  """Gives a task GPT-2's learned positions, layer norm and biases. Its training stays as it is.

  Args:
    p: The task's params, which are changed and returned.
    num_layers: The number of Transformer layers.
    model_dim: The model dimension.
    num_heads: The number of attention heads.
    hidden_dim: The hidden size of the feed-forward layers; None for 4 times `model_dim`.
    activation: The activation of the feed-forward layers.
    epsilon: The epsilon of the norms.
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
  """Gives a task Llama's rotary positions, RMS norm and GLUs. Its training stays as it is.

  Args:
    p: The task's params, which are changed and returned.
    num_layers: The number of Transformer layers.
    model_dim: The model dimension.
    num_heads: The number of query heads.
    hidden_dim: The hidden size of the feed-forward layers, after the gate.
    num_kv_heads: The number of key and value heads; None for `num_heads`.
    dim_per_head: The size of each head; None for `model_dim / num_heads`.
    rope: The params of the rotary embeddings, such as a scaled kind; None for the plain ones.
    activation: The activation of the feed-forward layers.
    epsilon: The epsilon of the norms.
    atten_bias: Gives the attention's projections biases.
    feed_forward_bias: Gives the feed-forward projections biases.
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
  """Gives some layers sliding-window attention, which also bounds their caches.

  Args:
    p: The params of a task whose layers have one template. They are changed and returned. If only
      some layers slide, they get two templates: that of full attention, then that of the window.
    window: How many positions a query sees, its own among them.
    slides: For each layer, whether it has the window. The list repeats.
    rope: The params of the rotary embeddings in those layers; None for those of the others.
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
  """Returns the params of a task that trains the same model on preferences, by DPO with LoRA.

  Args:
    p: The params of a language model. If they have no `lora`, the result gets the default one.
    beta: DPO's beta. A larger one keeps the model nearer to what it was.
  """
  dpo = preference.DpoTask.Params().MergeCommonKeysFrom(p).Set(beta=beta)
  dpo.codec = preference.PreferenceCodec.Params().MergeCommonKeysFrom(p.codec)
  return lora.Apply(dpo) if dpo.lora is None else dpo


def Pretrain(p: hyperparams.Params, learning_rate: float, warmup_steps: int) -> hyperparams.Params:
  """Makes the task `p` train with Muon, under a warm-up, a plateau and a linear decay."""
  update_rule = optimizer.Muon.ParamsB().Set(weight_decay=0.01)
  return options.WarmUpAndDecay(p, learning_rate, warmup_steps, update_rule)


def FineTune(p: hyperparams.Params, learning_rate: float, warmup_steps: int) -> hyperparams.Params:
  """Makes the task `p` train with AdamW, under a warm-up, a plateau and a linear decay."""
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
