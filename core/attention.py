"""Lingvo's `attention`: re-exports the time-major attention of `rnn/`."""

from zoo.core.rnn.attention import AdditiveAttention, BaseAttentionLayer, DotProductAttention
from zoo.core.rnn.multi_headed import MultiHeadedAttention

__all__ = ['AdditiveAttention', 'BaseAttentionLayer', 'DotProductAttention', 'MultiHeadedAttention']
