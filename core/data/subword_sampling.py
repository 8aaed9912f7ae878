"""Subword sampling: a text is split into tokens differently each time that it is trained on."""

from collections.abc import Sequence

import numpy as np

from zoo.core import errors
from zoo.core.data.tokenizer import Tokenizer


class SubwordSampler:
  """Splits tokens at random into two that spell the same text, and those again.

  Like BPE-dropout (Provilkov et al., 2020) it shows a model what its tokens are made of. It works
  on ids, so it suits cached examples, and BPE and unigram vocabularies alike.
  """

  def __init__(self, tokenizer: Tokenizer) -> None:
    """Finds the ways in which each token of `tokenizer` can be split.

    Raises:
      errors.NotSupportedError: No token is spelled by two others.
    """
    ids = {piece: i for i, piece in enumerate(tokenizer.pieces)}
    self._halves: dict[int, list[tuple[int, int]]] = {}
    for piece, whole in ids.items():
      cuts = ((piece[:i], piece[i:]) for i in range(1, len(piece)))
      pairs = [(ids[left], ids[right]) for left, right in cuts if left in ids and right in ids]
      # A special token, for one, is not the text of its name.
      if same := [pair for pair in pairs if tokenizer.Decode(pair) == tokenizer.Decode([whole])]:
        self._halves[whole] = same
    if not self._halves:
      raise errors.NotSupportedError(
        f'Subword sampling needs tokens that two others spell, and {tokenizer.description} has '
        'none. Use a SentencePiece or byte-level BPE vocabulary, or turn the sampling off.'
      )

  def Sample(self, ids: Sequence[int], split_prob: float, rng: np.random.Generator) -> list[int]:
    """Returns ids that decode to the same text.

    Args:
      ids: The token ids of one text.
      split_prob: The chance that a token is split, if it can be. Each half has that chance again.
      rng: The only source of randomness, such as the one that `Codec.Collate` is given.
    """
    sampled: list[int] = []
    pending = [int(each) for each in reversed(ids)]
    while pending:
      token = pending.pop()
      choices = self._halves.get(token)
      if choices and rng.random() < split_prob:
        left, right = choices[rng.integers(len(choices))]
        pending += [right, left]
      else:
        sampled.append(token)
    return sampled
