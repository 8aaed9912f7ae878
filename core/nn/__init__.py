"""The interfaces of a model's parts, and the classes that `layers` and `optimizer` re-export."""

from zoo.core.nn.interfaces import Decoded, Decoder, Encoded, Encoder

__all__ = ['Decoded', 'Decoder', 'Encoded', 'Encoder']
