"""A generating task as other engines see it: trunks, tables and a softmax."""

from typing import NamedTuple

from zoo.core import base_layer, data, layers
from zoo.core.transformer.trunk import TransformerTrunk


class Side(NamedTuple):
  """An encoder or a decoder.

  Attributes:
    trunk: A `TransformerTrunk`.
    embedding: The layer whose `EmbLookup` feeds it.
    tokenizer: What its ids stand for.
  """

  trunk: TransformerTrunk
  embedding: base_layer.BaseLayer
  tokenizer: data.Tokenizer


class Network(NamedTuple):
  """The layers that a search runs.

  Attributes:
    encoder: None for a model that continues its input.
    decoder: What generates.
    softmax: The output layer.
    max_positions: The longest sequence that either side reads.
    source_bos: The id that goes before each source, if any does.
  """

  encoder: Side | None
  decoder: Side
  softmax: layers.SoftmaxLayer
  max_positions: int
  source_bos: int | None = None

  def Sides(self) -> list[Side]:
    return [self.decoder] if self.encoder is None else [self.encoder, self.decoder]

  def Layers(self) -> list[base_layer.BaseLayer]:
    """The softmax, and the trunk and the embeddings of each side."""
    return [self.softmax, *(x for side in self.Sides() for x in (side.trunk, side.embedding))]
