"""The Conformer's block, and its convolution module."""

from zoo.core.speech.conformer import ConformerLayer
from zoo.core.speech.light_convolution import LConvLayer

__all__ = ['ConformerLayer', 'LConvLayer']
