"""Layers that run recurrent cells over [time, batch, ...] sequences."""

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
