"""Layers that involve no attention: projections, embeddings, norms, convolutions and softmaxes."""

from zoo.core.nn.convolution import Conv2DLayer, PoolingLayer
from zoo.core.nn.dropout import DropoutLayer
from zoo.core.nn.embedding import SimpleEmbeddingLayer
from zoo.core.nn.experts import MixtureOfExperts
from zoo.core.nn.normalization import BatchNormLayer, LayerNorm
from zoo.core.nn.positions import (
  LearnedPositionalEmbeddingLayer,
  PositionalEmbeddingLayer,
  RotaryPositionalEmbeddingLayer,
)
from zoo.core.nn.projection import FCLayer, FeedForwardNet, ProjectionLayer
from zoo.core.nn.softmax import SharedSoftmaxLayer, SimpleFullSoftmax, SoftmaxLayer
from zoo.core.system import lingvo_names

__all__ = [
  'BatchNormLayer',
  'Conv2DLayer',
  'DropoutLayer',
  'FCLayer',
  'FeedForwardNet',
  'LayerNorm',
  'LearnedPositionalEmbeddingLayer',
  'MixtureOfExperts',
  'PoolingLayer',
  'PositionalEmbeddingLayer',
  'ProjectionLayer',
  'RotaryPositionalEmbeddingLayer',
  'SharedSoftmaxLayer',
  'SimpleEmbeddingLayer',
  'SimpleFullSoftmax',
  'SoftmaxLayer',
]
__getattr__ = lingvo_names.Others(__name__)
