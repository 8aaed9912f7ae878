"""A stack of Transformer layers."""

import functools
from typing import Any, Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams, layers, tshape
from zoo.core.config import checks, tree
from zoo.core.graph import recompute, shapes
from zoo.core.nested_map import NestedMap
from zoo.core.system import lingvo_names
from zoo.core.transformer import cache, masks
from zoo.core.transformer.layer import Given, TransformerLayer


class StackedTransformerLayers(base_layer.BaseLayer):
  """Transformer layers, one after another, and an optional final norm."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_layers', 0, 'The number of Transformer layers.', validator=checks.POSITIVE_INT)
    p.Define('mdl_dim', 0, 'The model dimension, D.', validator=checks.POSITIVE_INT)
    p.Define(
      'hidden_dim', 0, 'The hidden size of the feed-forward layers.', validator=checks.POSITIVE_INT
    )
    p.Define(
      'num_atten_heads', 0, 'The number of attention heads, N.', validator=checks.POSITIVE_INT
    )
    p.Define(
      'dropout_prob',
      None,
      'The rate of attention, activation and residual dropout in every layer; None to keep the '
      "templates' own.",
      validator=checks.BELOW_ONE,
    )
    p.Define(
      'mask_self_atten', False, 'Makes self-attention causal, so that no position sees a later one.'
    )
    p.Define('has_aux_atten', False, 'Adds cross-attention to a source, as in a decoder.')
    p.Define(
      'packed_input',
      False,
      'Whether rows hold several sequences. Segment masks then replace all other masks.',
    )
    p.Define('final_layer_norm', False, 'Applies a norm after the last layer.')
    p.Define(
      'recompute',
      False,
      'Gradient checkpointing: saves memory by computing each layer again in the backward pass.',
    )
    p.Define(
      'layernorm_tpl', layers.LayerNorm.Params(), 'The template of the norm after the last layer.'
    )
    p.Define(
      'logit_bias_tpl',
      None,
      'The template of one position bias that every self-attention shares, as in T5; None for '
      'none.',
    )
    p.Define(
      'transformer_layer_params_tpl',
      TransformerLayer.Params(),
      'The template of each layer, or a list of templates, each of which makes an equal run of '
      'consecutive layers.',
    )
    p.Define(
      'layer_pattern',
      None,
      'For each layer, the index of its template in transformer_layer_params_tpl. A short '
      'pattern, such as [0, 0, 1], repeats. None for equal runs.',
    )
    p.dropout_prob = 0.0
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    templates = list(map(self._Sized, Templates(p)))
    chosen = enumerate(TemplateIndices(p))
    self.CreateChildren('x_layers', [templates[j].Copy().Set(name=f'layer_{i}') for i, j in chosen])
    if p.logit_bias_tpl is not None:
      self.CreateChild('logit_bias', p.logit_bias_tpl.Copy().Set(num_heads=p.num_atten_heads))
    if p.final_layer_norm:
      self.CreateChild('final_ln', p.layernorm_tpl.Copy().Set(input_dim=p.mdl_dim))

  def _Sized(self, template: hyperparams.Params) -> hyperparams.Params:
    p = self.params
    layer = template.Copy().Set(
      input_dim=p.mdl_dim,
      num_heads=p.num_atten_heads,
      mask_self_atten=p.mask_self_atten,
      has_aux_atten=p.has_aux_atten,
      packed_input=p.packed_input,
    )
    layer.tr_fflayer_tpl.hidden_dim = p.hidden_dim
    if p.dropout_prob is not None:
      for name in ('atten_dropout_prob', 'relu_dropout_prob', 'residual_dropout_prob'):
        tree.SetEverywhere(layer, name, p.dropout_prob)
    return layer

  def FProp(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    paddings: tf.Tensor | None = None,
    aux_vec: masks.Sources | None = None,
    aux_paddings: masks.Sources | None = None,
    per_step_padding_override: tf.Tensor | None = None,
    segment_mask: tf.Tensor | None = None,
    aux_segment_mask: tf.Tensor | None = None,
  ) -> Any:
    """Runs the layers on whole sequences. The arguments are those of `TransformerLayer.FProp`.

    Returns:
      The [B, T, D] outputs or, if `paddings` is given, a pair of the outputs and those paddings.
    """
    x, _ = self.FPropWithProbs(
      theta,
      query_vec,
      paddings,
      aux_vec=aux_vec,
      aux_paddings=aux_paddings,
      per_step_padding_override=per_step_padding_override,
      segment_mask=segment_mask,
      aux_segment_mask=aux_segment_mask,
    )
    return x if paddings is None else (x, paddings)

  def FPropWithProbs(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    paddings: tf.Tensor | None,
    **layer_args: tf.Tensor | None,
  ) -> tuple[tf.Tensor, NestedMap | None]:
    """Like `FProp`, but returns the [B, T, D] outputs and the last layer's attention.

    That is the second result of `TransformerLayer.FProp`, or None when training with `recompute`.
    """
    given = Given(**layer_args, logit_bias=self._LogitBias(theta, query_vec, 0, None))
    x, probs = self._CastToFPropDtype(query_vec), None
    for layer, layer_theta in zip(self.x_layers, theta.x_layers, strict=True):
      if self.params.recompute and not self.do_eval:
        x = recompute.Recompute(functools.partial(_Outputs, layer), layer_theta, x, paddings, given)
      else:
        x, probs = layer.FProp(layer_theta, x, paddings, **given)
    return self._Finish(theta, x), probs

  def ProjectSource(self, theta: NestedMap, aux_vec: masks.Sources) -> NestedMap:
    """Projects a [B, S, D] source once, for `ExtendStep` to take in place of `aux_vec`."""
    each = zip(self.x_layers, theta.x_layers, strict=True)
    return NestedMap(x_layers=[layer.ProjectSource(weight, aux_vec) for layer, weight in each])

  def InitStates(
    self,
    theta: NestedMap,
    target_batch_size: tf.Tensor | int,
    target_max_length: tf.Tensor | int | None = None,
  ) -> NestedMap:
    """Returns every layer's cache before the first position, for `target_batch_size` rows."""
    each = zip(self.x_layers, theta.x_layers, strict=True)
    return NestedMap(
      x_layers=[
        layer.InitStates(weight, target_batch_size, target_max_length) for layer, weight in each
      ]
    )

  def _Preallocate(
    self, states: NestedMap, seen: tf.Tensor | int, steps: tf.Tensor | int
  ) -> NestedMap:
    """The state after `seen` positions, with room for `steps` more."""
    for layer, state in zip(self.x_layers, states.x_layers, strict=True):
      if not (isinstance(state, NestedMap) and state.keys() == {'key', 'value'}):
        raise errors.NotSupportedError(
          f'{layer.path} keeps a state of its own, which cannot be preallocated.'
        )
    return tf.nest.map_structure(lambda x: cache.Preallocate(x, 2, seen, steps), states)

  @lingvo_names.AlsoAsInLingvo('ExtendStack')
  def ExtendStep(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    aux_vec: masks.Sources | NestedMap | None,
    aux_paddings: masks.Sources | None,
    cached_states: NestedMap,
    time_step: tf.Tensor | int,
    paddings: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, NestedMap]:
    """Runs the layers on T more positions, for K hypotheses of each of the source's B rows.

    Args:
      theta: The stack's weights.
      query_vec: The [B * K, T, D] inputs at the new positions.
      aux_vec: The [B, S, D] source or, faster, what `ProjectSource` made of it; None without one.
      aux_paddings: The source's [B, S] paddings, or None.
      cached_states: The state from `InitStates`, or from the call before.
      time_step: The position of the first new input.
      paddings: [B * K, time_step + T], for the cached and the new positions; or None. With a
        preallocated cache it is required, and covers every slot.

    Returns:
      The [B * K, T, D] outputs, and the next state.
    """
    logit_bias = self._LogitBias(theta, query_vec, time_step, paddings)
    given = Given(paddings=paddings, logit_bias=logit_bias)
    x, states = query_vec, []
    for i, layer in enumerate(self.x_layers):
      source = aux_vec.x_layers[i] if isinstance(aux_vec, NestedMap) else aux_vec
      x, state = layer.ExtendStep(
        theta.x_layers[i], x, source, aux_paddings, cached_states.x_layers[i], time_step, **given
      )
      states.append(state)
    return self._Finish(theta, x), NestedMap(x_layers=states)

  def _LogitBias(
    self, theta: NestedMap, query_vec: tf.Tensor, start: tf.Tensor | int, paddings: tf.Tensor | None
  ) -> tf.Tensor | None:
    if self.params.logit_bias_tpl is None:
      return None
    start, length = tf.cast(start, tf.int32), shapes.GetShape(query_vec)[1]
    keys = tf.range(start + length if paddings is None else shapes.GetShape(paddings)[1])
    return self.logit_bias.FProp(theta.logit_bias, start + tf.range(length), keys)

  def _Finish(self, theta: NestedMap, x: tf.Tensor) -> tf.Tensor:
    if self.params.final_layer_norm:
      x = self.final_ln.FProp(theta.final_ln, x)
    return self._CastToFPropDtype(x)

  @classmethod
  def FPropMeta(
    cls,
    p: hyperparams.Params,
    query_vec: tshape.Shape,
    paddings: tshape.Shape | None = None,
    aux_vec: tshape.Shape | None = None,
    *_: tshape.Shape | None,
  ) -> NestedMap:
    stacked = base_layer.Outline(p).x_layers
    flops = sum(x.FPropMeta(x.params, query_vec, paddings, aux_vec).flops for x in stacked)
    return NestedMap(
      flops=flops, out_shapes=(query_vec,) if paddings is None else (query_vec, paddings)
    )


def Templates(p: hyperparams.Params) -> list[hyperparams.Params]:
  """The layer templates in a stack's params, be they one or several."""
  given = p.transformer_layer_params_tpl
  return list(given) if isinstance(given, list | tuple) else [given]


def TemplateIndices(p: hyperparams.Params) -> list[int]:
  """For each layer of a stack, which of `Templates(p)` it is made from."""
  count, pattern, place = len(Templates(p)), p.layer_pattern, tree.PathOf(p) or p.name
  if pattern is None:
    if not count or p.num_layers % count:
      raise errors.BadValueError(
        f'{place}: {count} layer templates cannot share {p.num_layers} layers evenly.'
      )
    return [i * count // p.num_layers for i in range(p.num_layers)]
  is_list = isinstance(pattern, list | tuple) and len(pattern) > 0
  if not (is_list and all(type(i) is int and 0 <= i < count for i in pattern)):
    raise errors.BadValueError(
      f'{place}: layer_pattern must list indices of its {count} layer templates, not {pattern!r}.'
    )
  return [pattern[i % len(pattern)] for i in range(p.num_layers)]


def _Outputs(
  layer: TransformerLayer,
  theta: NestedMap,
  x: tf.Tensor,
  paddings: tf.Tensor | None,
  given: dict[str, tf.Tensor],
) -> tf.Tensor:
  return layer.FProp(theta, x, paddings, **given)[0]
