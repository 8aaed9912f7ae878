"""The limit: the tokens that the reference work would reach if it were one large matrix product."""

import time
from collections.abc import Callable

import harness
import numpy as np

from zoo.core.system import process

_SIZE, _SECONDS = 2048, 3
_FLOPS_A_TOKEN = 45.2e6


def _Seconds(multiply: Callable[[], object]) -> float:
  """What one product takes, when they are sustained."""
  multiply()
  start, count = time.monotonic(), 0
  while time.monotonic() < start + _SECONDS:
    multiply()
    count += 1
  return (time.monotonic() - start) / count


def Main() -> None:
  process.Tune()
  import tensorflow as tf

  array = np.random.default_rng(0).random((_SIZE, _SIZE), np.float32)
  tensor = tf.constant(array)
  fastest = min([lambda: array @ array, lambda: tensor @ tensor], key=_Seconds)
  for i in range(int(_SECONDS / _Seconds(fastest))):
    fastest()
    harness.Log('training', round(i * 2 * _SIZE**3 / _FLOPS_A_TOKEN))


if __name__ == '__main__':
  Main()
