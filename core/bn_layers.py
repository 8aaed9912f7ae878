"""Batch norm, and norms whose statistics run over the frames of a recording."""

from zoo.core.nn.normalization import BatchNormLayer
from zoo.core.speech.normalization import GroupNormLayer, UtteranceNormLayer

__all__ = ['BatchNormLayer', 'GroupNormLayer', 'UtteranceNormLayer']
