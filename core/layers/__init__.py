"""Lingvo's `layers`: the building blocks that involve no attention."""

from zoo.core.layers.convolution import Conv2DLayer, PoolingLayer
from zoo.core.layers.dropout import DropoutLayer
from zoo.core.layers.embedding import SimpleEmbeddingLayer
from zoo.core.layers.normalization import BatchNormLayer, LayerNorm
from zoo.core.layers.positions import (
  LearnedPositionalEmbeddingLayer,
  PositionalEmbeddingLayer,
  RotaryPositionalEmbeddingLayer,
)
from zoo.core.layers.projection import FCLayer, FeedForwardNet, ProjectionLayer
from zoo.core.layers.softmax import SharedSoftmaxLayer, SimpleFullSoftmax, SoftmaxLayer

__all__ = [
  'BatchNormLayer',
  'Conv2DLayer',
  'DropoutLayer',
  'FCLayer',
  'FeedForwardNet',
  'LayerNorm',
  'LearnedPositionalEmbeddingLayer',
  'PoolingLayer',
  'PositionalEmbeddingLayer',
  'ProjectionLayer',
  'RotaryPositionalEmbeddingLayer',
  'SharedSoftmaxLayer',
  'SimpleEmbeddingLayer',
  'SimpleFullSoftmax',
  'SoftmaxLayer',
]
