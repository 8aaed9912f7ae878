"""The parts of the published Vision Transformers: a class token, and DINOv2's LayerScale."""

import math
from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import hyperparams
from zoo.core.graph import kernels, weights
from zoo.core.nested_map import NestedMap
from zoo.core.nn.convolution import Sizes
from zoo.core.transformer import sublayers
from zoo.tasks.image.encoders import VisionTransformer

# The parameter of Keys' cubic kernel, as PyTorch has it.
_CUBIC = -0.75


class ClassTokenTransformer(VisionTransformer):
  """A Vision Transformer whose output is that of a learned token before the patches."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'position_grid',
      (14, 14),
      'The rows and columns of the table of positions, which is interpolated to fit the patches.',
      validator=Sizes(2),
    )
    p.Define(
      'append_patch_mean',
      False,
      "Appends the mean of the patches to the class token, which doubles the output's size.",
    )
    p.trunk.position_tpl = None
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    for name, rows in (('class_token', 1), ('positions', 1 + math.prod(p.position_grid))):
      shape = [rows, p.trunk.stack.mdl_dim]
      self.CreateVariable(name, weights.WeightParams(shape, p.params_init, p.dtype))

  @property
  def output_dim(self) -> int:
    return super().output_dim * (2 if self.params.append_patch_mean else 1)

  def Positions(self, theta: NestedMap) -> tf.Tensor:
    """The [1 + patches, D] vectors that are added to the class token and the patches."""
    stored, table = tuple(self.params.position_grid), kernels.Widen(theta.positions)
    if stored == self._grid:
      return table
    down, across = (
      tf.constant(_Bicubic(*sizes), table.dtype) for sizes in zip(stored, self._grid, strict=True)
    )
    grid = tf.einsum('yh,hwd->ywd', down, tf.reshape(table[1:], [*stored, -1]))
    grid = tf.einsum('xw,ywd->yxd', across, grid)
    return tf.concat([table[:1], tf.reshape(grid, [math.prod(self._grid), -1])], axis=0)

  def FProp(self, theta: NestedMap, images: tf.Tensor) -> tf.Tensor:
    patches = self._EmbedPatches(theta, images)
    first = tf.tile(theta.class_token[None], [tf.shape(patches)[0], 1, 1])
    tokens = tf.concat([first, patches], axis=1) + self._CastToFPropDtype(self.Positions(theta))
    hidden = self.trunk.FProp(theta.trunk, tokens, None).hidden
    if self.params.append_patch_mean:
      return tf.concat([hidden[:, 0], tf.reduce_mean(hidden[:, 1:], axis=1)], axis=1)
    return hidden[:, 0]


class _LayerScale(sublayers._Residual):
  """Multiplies each feature of the branch by a learned factor (Touvron et al., 2021)."""

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, ones = self.params, weights.WeightInit.Constant(1.0)
    factors = weights.WeightParams([p.input_dim], ones, p.dtype, [weights.SKIP_LP_REGULARIZATION])
    self.CreateVariable('layer_scale', factors)

  def _Leave(
    self, theta: NestedMap, skip: tf.Tensor, branch: tf.Tensor, weight: float = 1.0
  ) -> tf.Tensor:
    return super()._Leave(theta, skip, branch * theta.layer_scale, weight)


class ScaledAttentionLayer(_LayerScale, sublayers.TransformerAttentionLayer):
  """x + LayerScale(Attention(norm(x)))."""


class ScaledFeedForwardLayer(_LayerScale, sublayers.TransformerFeedForwardLayer):
  """x + LayerScale(FF(norm(x)))."""


def _Bicubic(before: int, after: int) -> np.ndarray:
  """The [after, before] matrix that resamples one axis, repeating its ends and with no blur."""
  centers = (np.arange(after) + 0.5) * before / after - 0.5
  taps = np.floor(centers).astype(int)[:, None] + np.arange(-1, 3)  # [after, 4]
  x = np.abs(taps - centers[:, None])
  near, far = ((_CUBIC + 2) * x - _CUBIC - 3) * x**2 + 1, _CUBIC * (x - 1) * (x - 2) ** 2
  sources = np.eye(before)[taps.clip(0, before - 1)]  # [after, 4, before]
  return np.einsum('at,atb->ab', np.where(x <= 1, near, far), sources)
