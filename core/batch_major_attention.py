"""The Transformer: attention, layers and stacks, on [batch, time, ...] tensors."""

from zoo.core.system import lingvo_names
from zoo.core.transformer.attention import MultiHeadedAttention
from zoo.core.transformer.heads import MultiHeadedProjectionLayer, PerDimScaleLayer
from zoo.core.transformer.layer import TransformerDecoderLayer, TransformerLayer
from zoo.core.transformer.masks import CausalPadding, CausalSegmentMask, SegmentMask
from zoo.core.transformer.multi_source import MultiSourceAttentionLayer
from zoo.core.transformer.relative import MultiHeadedAttentionXL
from zoo.core.transformer.relative_bias import RelativePositionBias
from zoo.core.transformer.stack import StackedTransformerLayers
from zoo.core.transformer.sublayers import TransformerAttentionLayer
from zoo.core.transformer.trunk import TransformerTrunk
from zoo.core.transformer.windowed import (
  ChunkwiseSelfAttention,
  ChunkwiseSelfAttentionXL,
  LocalSelfAttention,
  LocalSelfAttentionXL,
)

__all__ = [
  'CausalPadding',
  'CausalSegmentMask',
  'ChunkwiseSelfAttention',
  'ChunkwiseSelfAttentionXL',
  'LocalSelfAttention',
  'LocalSelfAttentionXL',
  'MultiHeadedAttention',
  'MultiHeadedAttentionXL',
  'MultiHeadedProjectionLayer',
  'MultiSourceAttentionLayer',
  'PerDimScaleLayer',
  'RelativePositionBias',
  'SegmentMask',
  'StackedTransformerLayers',
  'TransformerAttentionLayer',
  'TransformerDecoderLayer',
  'TransformerLayer',
  'TransformerTrunk',
]
__getattr__ = lingvo_names.Others(__name__)
