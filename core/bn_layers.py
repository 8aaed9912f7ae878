"""Lingvo's `bn_layers`."""

from zoo.core.nn.normalization import BatchNormLayer
from zoo.core.speech.normalization import GroupNormLayer, UtteranceNormLayer

__all__ = ['BatchNormLayer', 'GroupNormLayer', 'UtteranceNormLayer']
