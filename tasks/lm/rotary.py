"""Ways to stretch rotary positions over a longer context than a model first learned."""

import math
from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import errors, hyperparams, layers
from zoo.core.config import checks
from zoo.core.nested_map import NestedMap


class LinearScaling(layers.RotaryPositionalEmbeddingLayer):
  """Position interpolation (Chen et al., 2023): every rotation is `factor` times slower."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'factor',
      1.0,
      'How many times longer the context is than the one that the model was trained with.',
      validator=checks.POSITIVE,
      fixed=True,
    )
    return p

  def Frequencies(self) -> np.ndarray:
    plain = super().Frequencies()
    slowed = self._SlowedShare(plain)
    return plain * (1 - slowed + slowed / self.params.factor)

  def _SlowedShare(self, frequencies: np.ndarray) -> np.ndarray:
    """For each frequency, from 0 to leave it alone to 1 to divide it by `factor`."""
    return np.ones_like(frequencies)


class _PartialScaling(LinearScaling):
  """Slows only the pairs that turned few times over the original context."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'original_positions',
      8192,
      'The context length that the model was trained with.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'few_turns',
      1.0,
      'Pairs of features that turn fewer times than this over the original context are slowed '
      'fully.',
      validator=checks.POSITIVE,
      fixed=True,
    )
    p.Define(
      'many_turns',
      4.0,
      'Pairs of features that turn more times than this over the original context are not slowed.',
      validator=checks.POSITIVE,
      fixed=True,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if self.params.few_turns >= self.params.many_turns:
      raise errors.BadValueError(f'{self.path}: few_turns must be less than many_turns.')


class Llama3Scaling(_PartialScaling):
  """Llama 3.1's scheme, which blends linearly in the number of turns."""

  def _SlowedShare(self, frequencies: np.ndarray) -> np.ndarray:
    p = self.params
    turns = frequencies * p.original_positions / (2 * math.pi)
    return np.interp(turns, [p.few_turns, p.many_turns], [1, 0])


class YarnScaling(_PartialScaling):
  """YaRN (Peng et al., 2023), which blends linearly in the pair's index and sharpens attention."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(many_turns=32.0)
    p.Define(
      'attention_factor',
      None,
      'A factor on the queries and the keys; None for 1 + ln(factor) / 10.',
      validator=checks.POSITIVE,
      fixed=True,
    )
    return p

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, position: tf.Tensor | None = None
  ) -> tf.Tensor:
    p = self.params
    gain = p.attention_factor or 1 + math.log(max(p.factor, 1)) / 10
    return super().FProp(theta, inputs, position) * gain

  def _SlowedShare(self, frequencies: np.ndarray) -> np.ndarray:
    p = self.params

    def PairThatTurns(times: float) -> float:
      timescale = p.original_positions / (2 * math.pi * times) / p.min_timescale
      return len(frequencies) * math.log(timescale, p.max_timescale / p.min_timescale)

    first = max(math.floor(PairThatTurns(p.many_turns)), 0)
    last = min(math.ceil(PairThatTurns(p.few_turns)), p.embedding_dim - 1)
    return np.clip((np.arange(len(frequencies)) - first) / ((last - first) or 1e-3), 0, 1)
