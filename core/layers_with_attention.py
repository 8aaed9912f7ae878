"""Lingvo's `layers_with_attention`: re-exports the feed-forward half of a Transformer layer."""

from zoo.core.system import lingvo_names
from zoo.core.transformer.sublayers import TransformerFeedForwardLayer

__all__ = ['TransformerFeedForwardLayer']
__getattr__ = lingvo_names.Others(__name__)
