"""SpecAugment, which masks and warps spectrograms."""

from zoo.core.speech.augmenter import SpectrumAugmenter

__all__ = ['SpectrumAugmenter']
