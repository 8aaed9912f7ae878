"""Affine maps of the last axis, alone and in a chain."""

import itertools
from typing import Any, Self

import tensorflow as tf

from zoo.core import activations, base_layer, errors, hyperparams, tshape
from zoo.core.config import checks
from zoo.core.graph import products, weights
from zoo.core.graph.paddings import ApplyPadding
from zoo.core.nested_map import NestedMap
from zoo.core.nn.dropout import DropoutLayer
from zoo.core.nn.normalization import BatchNormLayer


class ProjectionLayer(base_layer.BaseLayer):
  """An affine map, then optional batch norm, then an activation."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'The size of the inputs.', validator=checks.POSITIVE_INT)
    p.Define(
      'output_dim',
      0,
      'The size of the outputs, after the activation.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'activation',
      'RELU',
      'The name of the activation. A GLU doubles the width of the weights.',
      validator=activations.KNOWN,
    )
    p.Define(
      'low_precision_activation',
      False,
      'Computes the activation in fprop_dtype rather than in float32.',
    )
    p.Define(
      'batch_norm',
      None,
      'Whether to apply batch norm before the activation. It must be set to True or False.',
    )
    p.Define('bn_params', BatchNormLayer.Params(), 'The template of the batch norm.')
    p.Define('has_bias', False, 'Adds a learned bias.')
    p.Define('bias_init', 0.0, 'The initial value of the bias.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if p.batch_norm is None:
      raise RuntimeError(f'{self.path}: ProjectionLayer.batch_norm must be set to True or False.')
    width = p.output_dim * activations.DimMultiplier(p.activation)
    self.CreateVariable('w', weights.WeightParams([p.input_dim, width], p.params_init, p.dtype))
    if p.has_bias:
      init = weights.WeightInit.Constant(p.bias_init)
      self.CreateVariable('b', weights.WeightParams([width], init, p.dtype))
    if p.batch_norm:
      self.CreateChild('bn', p.bn_params.Copy().Set(dim=width), scoped=False)

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> tf.Tensor:
    """Projects the last axis.

    Args:
      theta: The layer's weights.
      inputs: [..., input_dim] vectors.
      paddings: [..., 1], or None.

    Returns:
      The [..., output_dim] outputs, which are 0 at padded positions.
    """
    p = self.params
    outputs = products.Affine(self._CastToFPropDtype(inputs), theta.w, theta.get('b'))
    if p.batch_norm:
      outputs = self._CastToFPropDtype(self.bn.FProp(theta.bn, outputs, paddings))
    outputs = activations.Apply(p.activation, outputs, p.low_precision_activation)
    return outputs if paddings is None else ApplyPadding(paddings, outputs)

  @classmethod
  def FPropMeta(
    cls, p: hyperparams.Params, inputs: tshape.Shape, paddings: tshape.Shape | None = None
  ) -> NestedMap:
    width = p.output_dim * activations.DimMultiplier(p.activation)
    activation = p.output_dim * activations.GetFlops(p.activation)
    norm = 10 * width if p.batch_norm else 0
    flops = inputs[:-1].size * (2 * p.input_dim * width + norm + activation)
    if p.has_bias:
      flops += width  # Lingvo counts a bias once.
    return NestedMap(flops=flops, out_shapes=(tshape.Shape([*inputs[:-1], p.output_dim]),))


class FCLayer(ProjectionLayer):
  """A fully connected layer: a projection with a bias and no batch norm."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(batch_norm=False, has_bias=True)


class FeedForwardNet(base_layer.BaseLayer):
  """A chain of projections, each followed by dropout. The last is activated too."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'The size of the inputs.', validator=checks.POSITIVE_INT)
    p.Define('hidden_layer_dims', [], 'The output size of each projection.')
    p.Define('projection', ProjectionLayer.Params(), 'The template of each projection.')
    p.Define(
      'activation', 'RELU', 'The name of the activation, or a list with one for each projection.'
    )
    p.Define(
      'batch_norm',
      False,
      'Whether to apply batch norm: one bool, or a list with one for each projection.',
    )
    p.Define(
      'has_bias',
      None,
      'Whether to add a bias: one bool, or a list with one for each projection; None to add one '
      'where there is no batch norm.',
    )
    p.Define(
      'dropout',
      DropoutLayer.Params(),
      'The template of the dropout, or a list with one for each projection.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    projections: list[hyperparams.Params] = []
    settings = map(self._ForEachProjection, ('activation', 'batch_norm', 'has_bias'))
    sizes = itertools.pairwise([p.input_dim, *p.hidden_layer_dims])
    for (inputs, outputs), activation, batch_norm, has_bias in zip(sizes, *settings, strict=True):
      projection = p.projection.Copy().Set(
        name=f'{p.name}_{len(projections)}',
        input_dim=inputs,
        output_dim=outputs,
        activation=activation,
        batch_norm=batch_norm,
        has_bias=not batch_norm if has_bias is None else has_bias,
      )
      projections.append(projection)
    self.CreateChildren('fc', projections)
    self.CreateChildren('dropout', self._ForEachProjection('dropout'))

  def _ForEachProjection(self, name: str) -> list[Any]:
    value, count = self.params.Get(name), len(self.params.hidden_layer_dims)
    if not isinstance(value, list | tuple):
      return [value] * count
    if len(value) != count:
      raise errors.BadValueError(f'{self.path}: {name} has {len(value)} items for {count} layers.')
    return list(value)

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> tf.Tensor:
    """Applies each projection in turn.

    Args:
      theta: The layer's weights.
      inputs: [..., input_dim] vectors.
      paddings: [..., 1], or None.

    Returns:
      The [..., hidden_layer_dims[-1]] outputs, which are 0 at padded positions.
    """
    for i, (fc, dropout) in enumerate(zip(self.fc, self.dropout, strict=True)):
      # Zeroing a hidden layer would change nothing, since the last one zeroes the same positions.
      needs_paddings = fc is self.fc[-1] or fc.params.batch_norm
      inputs = fc.FProp(theta.fc[i], inputs, paddings if needs_paddings else None)
      inputs = dropout.FProp(theta.dropout[i], inputs)
    return inputs

  @classmethod
  def FPropMeta(
    cls, p: hyperparams.Params, inputs: tshape.Shape, paddings: tshape.Shape | None = None
  ) -> NestedMap:
    flops = 0
    for fc in base_layer.Outline(p).fc:
      meta = fc.FPropMeta(fc.params, inputs)
      flops, inputs = flops + meta.flops, meta.out_shapes[0]
    return NestedMap(flops=flops, out_shapes=(inputs,))
