"""What a model asks of its parts. Shapes: B rows, S source positions, T target positions."""

import abc
from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import tensorflow as tf

from zoo.core import base_layer
from zoo.core.nested_map import NestedMap


class Encoded(NamedTuple):
  """An encoder's [B, S, D] `hidden` vectors, and their [B, S] `paddings`."""

  hidden: tf.Tensor
  paddings: tf.Tensor


class Decoded(NamedTuple):
  """A decoder's [B, T, D] `hidden` vectors, and any [B, heads, T, S] attention to its sources."""

  hidden: tf.Tensor
  source_probs: tf.Tensor | None = None


class Encoder(base_layer.BaseLayer):
  """Maps a padded sequence, of vectors or of ids, to a sequence of vectors."""

  @abc.abstractmethod
  def OutputDim(self) -> int:
    """The size D of its vectors."""

  @abc.abstractmethod
  def Encode(self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor) -> Encoded:
    """Encodes [B, time, ...] inputs with their [B, time] paddings. It may change the length."""


class Decoder(base_layer.BaseLayer):
  """Maps embedded targets to vectors, each of which sees the sources and the targets up to it."""

  @abc.abstractmethod
  def OutputDim(self) -> int:
    """The size D of its inputs and its outputs."""

  def SourceDim(self) -> int:
    """The size of the sources' vectors."""
    return self.OutputDim()

  def NumSources(self) -> int:
    """How many sources it reads."""
    return 1

  @abc.abstractmethod
  def Decode(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor, sources: Sequence[Encoded]
  ) -> Decoded:
    """Runs whole [B, T, D] targets with their [B, T] paddings, as in training."""

  @abc.abstractmethod
  def StartDecoding(
    self, theta: NestedMap, sources: Sequence[Encoded]
  ) -> tuple[NestedMap, NestedMap]:
    """Returns the state before the first step, and what all hypotheses of a row share.

    Both hold tensors with B rows. A search copies the state for each of its K hypotheses.
    """

  @abc.abstractmethod
  def DecodeStep(
    self, theta: NestedMap, inputs: tf.Tensor, state: NestedMap, shared: NestedMap, t: tf.Tensor
  ) -> tuple[tf.Tensor, NestedMap]:
    """Maps the [B * K, D] inputs of position `t` to [B * K, D] outputs and the next state."""

  def Preallocate(self, state: NestedMap, steps: tf.Tensor | int) -> NestedMap:
    """A form of `state` whose shapes stay the same for `steps` more calls of `DecodeStep`.

    The default suits a state that does not grow, such as an RNN's.
    """
    return state


@runtime_checkable
class Embedding(Protocol):
  """A layer that has a vector for each id: a table, or a softmax that shares its weights."""

  def EmbLookup(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor: ...
