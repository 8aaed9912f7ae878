"""Seeds as hashes of what they are for, so that randomness has no state to save."""

import hashlib

import numpy as np


def Hash(*parts: int | str | None) -> int:
  """A stable 63-bit number that depends on every part."""
  digest = hashlib.blake2b('\0'.join(map(str, parts)).encode(), digest_size=8).digest()
  return int.from_bytes(digest, 'little') >> 1


def Pair(*parts: int | str | None) -> np.ndarray:
  """An int64 [2] seed for TensorFlow's stateless random ops."""
  return np.array([Hash(0, *parts), Hash(1, *parts)], np.int64)
