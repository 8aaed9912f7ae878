"""Time-major attention from one query a row, as recurrent decoders use it."""

from zoo.core.rnn.attention import AdditiveAttention, BaseAttentionLayer, DotProductAttention
from zoo.core.rnn.multi_headed import MultiHeadedAttention

__all__ = ['AdditiveAttention', 'BaseAttentionLayer', 'DotProductAttention', 'MultiHeadedAttention']
