"""Lingvo's `rnn_layers`: re-exports the layers of `rnn/`."""

from zoo.core.rnn.attending import FRNNWithAttention
from zoo.core.rnn.layers import (
  FRNN,
  BidirectionalFRNN,
  StackedBiFRNNLayerByLayer,
  StackedFRNNLayerByLayer,
)

__all__ = [
  'FRNN',
  'BidirectionalFRNN',
  'FRNNWithAttention',
  'StackedBiFRNNLayerByLayer',
  'StackedFRNNLayerByLayer',
]
