"""Lingvo's `spectrum_augmenter`."""

from zoo.core.speech.augmenter import SpectrumAugmenter

__all__ = ['SpectrumAugmenter']
