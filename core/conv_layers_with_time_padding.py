"""Convolutions and pooling that never read a padded frame, and can stream if they are causal."""

from zoo.core.speech.convolution import (
  CausalConv2DLayerWithPadding,
  CausalDepthwiseConv2DLayer,
  Conv2DLayerWithPadding,
  DepthwiseConv2DLayer,
  GlobalPoolingLayer,
)

__all__ = [
  'CausalConv2DLayerWithPadding',
  'CausalDepthwiseConv2DLayer',
  'Conv2DLayerWithPadding',
  'DepthwiseConv2DLayer',
  'GlobalPoolingLayer',
]
