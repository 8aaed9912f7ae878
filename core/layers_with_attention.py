"""Lingvo's `layers_with_attention`: re-exports the feed-forward half of a Transformer layer."""

from zoo.core.transformer.sublayers import TransformerFeedForwardLayer

__all__ = ['TransformerFeedForwardLayer']
