"""Lingvo's `conv_layers_with_time_padding`."""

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
