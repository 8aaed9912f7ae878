"""FarmHash's 64-bit fingerprint of three words, in integer arithmetic.

`tf.fingerprint` gives the same numbers, but runs only on a CPU, and XLA cannot compile it.
"""

import tensorflow as tf

_K1, _K2 = 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_NUM_BYTES = 24
_MULTIPLIER = _K2 + 2 * _NUM_BYTES


def Hash(first: tf.Tensor, second: tf.Tensor, third: tf.Tensor) -> tf.Tensor:
  """Maps three int64 tensors, whose shapes broadcast, to one."""
  x, y, z = (tf.bitcast(each, tf.uint64) for each in (first, second, third))
  a, c = x * _Word(_K1), z * _Word(_MULTIPLIER)
  low = _Rotated(a + y, 43) + _Rotated(c, 30) + y * _Word(_K2)
  high = a + _Rotated(y + _Word(_K2), 18) + c
  return tf.bitcast(_Mixed(high, _Mixed(low, high)) * _Word(_MULTIPLIER), tf.int64)


def _Word(value: int) -> tf.Tensor:
  return tf.constant(value, tf.uint64)


def _Rotated(x: tf.Tensor, bits: int) -> tf.Tensor:
  right, left = tf.bitwise.right_shift(x, _Word(bits)), tf.bitwise.left_shift(x, _Word(64 - bits))
  return tf.bitwise.bitwise_or(right, left)


def _Mixed(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
  product = tf.bitwise.bitwise_xor(x, y) * _Word(_MULTIPLIER)
  return tf.bitwise.bitwise_xor(product, tf.bitwise.right_shift(product, _Word(47)))
