"""Networks that turn a picture into one vector."""

import abc
import math
from typing import Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams, layers
from zoo.core.config import checks
from zoo.core.nested_map import NestedMap
from zoo.core.transformer.trunk import TransformerTrunk


class ImageEncoder(base_layer.BaseLayer):
  """The base of networks that map a picture to one vector."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'input_shape', (0, 0, 0), 'The (height, width, channels) of the pictures. The task sets this.'
    )
    return p

  @property
  @abc.abstractmethod
  def output_dim(self) -> int:
    """The size D of the output vectors."""

  @abc.abstractmethod
  def FProp(self, theta: NestedMap, images: tf.Tensor) -> tf.Tensor:
    """Maps [B, H, W, C] normalized pixels, by default from -1 to 1, to [B, D] vectors."""


class ConvNet(ImageEncoder):
  """Convolutions, each followed by pooling, then a hidden layer: LeNet's design."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('filters', [20, 50], 'The number of filters of each convolution.')
    p.Define(
      'filter_size', 5, 'The height and the width of the filters.', validator=checks.POSITIVE_INT
    )
    p.Define(
      'hidden_dim',
      300,
      'The size of the hidden layer, which is that of the output.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'dropout_prob',
      0.0,
      'The dropout rate before and after the hidden layer.',
      validator=checks.BELOW_ONE,
    )
    conv = layers.Conv2DLayer.Params().Set(filter_stride=(1, 1), batch_norm=False, bias=True)
    p.Define('conv_tpl', conv, 'The template of each convolution.')
    pool = layers.PoolingLayer.Params().Set(window_shape=(2, 2), window_stride=(2, 2))
    p.Define('pool_tpl', pool, 'The template of the pooling after each convolution.')
    p.Define('fc_tpl', layers.FCLayer.Params(), 'The template of the hidden layer.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    *extent, channels = p.input_shape
    convs = []
    for count in p.filters:
      shape = p.filter_size, p.filter_size, channels, count
      convs.append(p.conv_tpl.Copy().Set(filter_shape=shape))
      strides = zip(extent, p.conv_tpl.filter_stride, p.pool_tpl.window_stride, strict=True)
      extent, channels = [math.ceil(size / (a * b)) for size, a, b in strides], count
    self.CreateChildren('conv', convs)
    self.CreateChild('pool', p.pool_tpl.Copy().Set(padding_algorithm='SAME'))
    fc = p.fc_tpl.Copy().Set(input_dim=math.prod(extent) * channels, output_dim=p.hidden_dim)
    self.CreateChild('fc', fc)
    self.CreateChild('dropout', layers.DropoutLayer.Params().Set(keep_prob=1 - p.dropout_prob))

  @property
  def output_dim(self) -> int:
    return self.params.hidden_dim

  def FProp(self, theta: NestedMap, images: tf.Tensor) -> tf.Tensor:
    x = images
    for conv, conv_theta in zip(self.conv, theta.conv, strict=True):
      x = self.pool.FProp(theta.pool, conv.FProp(conv_theta, x)[0])
    x = self.dropout.FProp(theta.dropout, tf.reshape(x, [-1, self.fc.params.input_dim]))
    return self.dropout.FProp(theta.dropout, self.fc.FProp(theta.fc, x))


class VisionTransformer(ImageEncoder):
  """Square patches as the tokens of a Transformer, whose outputs are averaged."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'patch_size',
      4,
      'The height and the width of a patch, in pixels. It must divide those of the pictures.',
      validator=checks.POSITIVE_INT,
    )
    trunk = TransformerTrunk.Params()
    trunk.position_tpl = layers.LearnedPositionalEmbeddingLayer.Params()
    trunk.stack.final_layer_norm = True
    p.Define('trunk', trunk, 'The params of the Transformer that reads the patches.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    height, width, channels = p.input_shape
    if height % p.patch_size or width % p.patch_size:
      raise errors.BadValueError(
        f'{self.path}: patch_size ({p.patch_size}) must divide the height ({height}) and the width '
        f'({width}).'
      )
    self._grid = height // p.patch_size, width // p.patch_size
    embedding = layers.FCLayer.Params().Set(
      input_dim=p.patch_size**2 * channels, output_dim=p.trunk.stack.mdl_dim, activation='NONE'
    )
    self.CreateChild('patch_emb', embedding)
    trunk = p.trunk.Copy()
    if 'max_positions' in (trunk.position_tpl or ()):
      trunk.position_tpl.max_positions = math.prod(self._grid)
    self.CreateChild('trunk', trunk)

  @property
  def output_dim(self) -> int:
    return self.params.trunk.stack.mdl_dim

  def FProp(self, theta: NestedMap, images: tf.Tensor) -> tf.Tensor:
    tokens = self._EmbedPatches(theta, images)
    return tf.reduce_mean(self.trunk.FProp(theta.trunk, tokens, None).hidden, axis=1)

  def _EmbedPatches(self, theta: NestedMap, images: tf.Tensor) -> tf.Tensor:
    """Maps [B, H, W, C] to [B, patches, D], row by row."""
    (rows, columns), size = self._grid, self.params.patch_size
    line = size * self.params.input_shape[2]  # The values in one line of a patch.
    grid = tf.transpose(tf.reshape(images, [-1, rows, size, columns, line]), [0, 1, 3, 2, 4])
    return self.patch_emb.FProp(
      theta.patch_emb, tf.reshape(grid, [-1, rows * columns, size * line])
    )
