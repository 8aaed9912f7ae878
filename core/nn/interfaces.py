"""What a model asks of its parts. Shapes: B rows, S source positions, T target positions."""

import abc
from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import tensorflow as tf

from zoo.core import base_layer
from zoo.core.nested_map import NestedMap


class Encoded(NamedTuple):
  """What an `Encoder` returns.

  Attributes:
    hidden: The [B, S, D] vectors.
    paddings: [B, S], with 1 at padded positions.
  """

  hidden: tf.Tensor
  paddings: tf.Tensor


class Decoded(NamedTuple):
  """What `Decoder.Decode` returns.

  Attributes:
    hidden: The [B, T, D] vectors.
    source_probs: The [B, heads, T, S] cross-attention weights, or None.
  """

  hidden: tf.Tensor
  source_probs: tf.Tensor | None = None


class Encoder(base_layer.BaseLayer):
  """Maps a padded sequence, of vectors or of ids, to a sequence of vectors."""

  @abc.abstractmethod
  def OutputDim(self) -> int:
    """Returns the size D of the output vectors."""

  @abc.abstractmethod
  def Encode(self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor) -> Encoded:
    """Encodes a batch of sequences.

    Args:
      theta: The encoder's weights.
      inputs: [B, time, ...] vectors or ids.
      paddings: [B, time], with 1 at padded positions.

    Returns:
      The [B, S, D] vectors and their [B, S] paddings. S may differ from the input's length.
    """


class Decoder(base_layer.BaseLayer):
  """Maps embedded targets to vectors, each of which sees the sources and the targets up to it."""

  @abc.abstractmethod
  def OutputDim(self) -> int:
    """Returns the size D of the input and output vectors."""

  def SourceDim(self) -> int:
    """Returns the size that the sources' vectors must have, by default `OutputDim()`."""
    return self.OutputDim()

  def NumSources(self) -> int:
    """Returns how many sources the decoder attends to, by default 1."""
    return 1

  @abc.abstractmethod
  def Decode(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor, sources: Sequence[Encoded]
  ) -> Decoded:
    """Runs the decoder on whole targets, with teacher forcing.

    Args:
      theta: The decoder's weights.
      inputs: The [B, T, D] embedded targets, starting with BOS.
      paddings: [B, T], with 1 at padded positions.
      sources: The encoding of each source.

    Returns:
      The [B, T, D] vectors, and any cross-attention weights.
    """

  @abc.abstractmethod
  def StartDecoding(
    self, theta: NestedMap, sources: Sequence[Encoded]
  ) -> tuple[NestedMap, NestedMap]:
    """Prepares to decode step by step.

    Args:
      theta: The decoder's weights.
      sources: The encoding of each source.

    Returns:
      The state before the first step, and what all hypotheses of a row share, such as the projected
      sources. Both hold tensors with B rows. A search copies the state for each of its K
      hypotheses.
    """

  @abc.abstractmethod
  def DecodeStep(
    self, theta: NestedMap, inputs: tf.Tensor, state: NestedMap, shared: NestedMap, t: tf.Tensor
  ) -> tuple[tf.Tensor, NestedMap]:
    """Decodes one position, for K hypotheses of each of B rows.

    Args:
      theta: The decoder's weights.
      inputs: The [B * K, D] embeddings of the latest tokens.
      state: The state after the step before, with B * K rows.
      shared: The second result of `StartDecoding`, with B rows.
      t: The scalar position, counted from 0.

    Returns:
      The [B * K, D] outputs, and the next state.
    """

  def Preallocate(self, state: NestedMap, steps: tf.Tensor | int) -> NestedMap:
    """Returns a form of `state` whose shapes stay fixed for `steps` more calls of `DecodeStep`.

    The default suits a state that does not grow, such as an RNN's.
    """
    return state


@runtime_checkable
class Embedding(Protocol):
  """A layer that has a vector for each id: a table, or a softmax that shares its weights."""

  def EmbLookup(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor: ...
