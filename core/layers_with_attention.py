"""The Transformer's feed-forward layer, and Lingvo's time-major Transformer layers."""

from zoo.core.system import lingvo_names
from zoo.core.transformer.sublayers import TransformerFeedForwardLayer

__all__ = ['TransformerFeedForwardLayer']
__getattr__ = lingvo_names.Others(__name__)
