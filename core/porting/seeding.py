"""The initial weights that Lingvo draws once TensorFlow's seed is set."""

import hashlib

import attrs
import numpy as np
import tensorflow as tf

from zoo.core.graph import weights

_MOST = 2**31 - 1


def SetSeed(seed: int | None) -> None:
  """`tf.random.set_seed`, after which layers built outside a run start at Lingvo's values."""
  tf.random.set_seed(seed)
  weights.default_factory.set(weights.RandomValues() if seed is None else _LingvoValues(seed))


@attrs.frozen
class _LingvoValues:
  """Gives what a stateful op would first draw, from the graph's seed and the variable's."""

  graph_seed: int

  def __call__(self, spec: weights.VariableSpec) -> tf.Variable:
    method = spec.init.method
    if spec.source is not None or method == 'constant':
      return weights.RandomValues()(spec)
    if method.startswith('truncated'):
      sampler = tf.raw_ops.StatelessTruncatedNormalV2
    elif method.startswith('gaussian'):
      sampler = tf.raw_ops.StatelessRandomNormalV2
    else:
      sampler = tf.raw_ops.StatelessRandomUniformV2
    key, counter = self.graph_seed % _MOST, _OpSeed(spec) % _MOST
    draws = sampler(
      shape=tf.constant(spec.shape, tf.int64),
      key=np.array([key], np.uint64),
      counter=np.array([0, counter if key or counter else _MOST], np.uint64),
      alg=tf.random.Algorithm.PHILOX.value,
      dtype=spec.dtype,
    ).numpy()
    is_as_drawn = 'gaussian' in method or method == 'uniform_positive'
    return weights.Scaled(spec, np.asarray(draws if is_as_drawn else 2 * draws - 1))


def _OpSeed(spec: weights.VariableSpec) -> int:
  name = spec.name.removesuffix('/var').encode()
  of_name = int(hashlib.md5(name, usedforsecurity=False).hexdigest(), 16)
  return next(seed for seed in (spec.init.seed, spec.seed, of_name) if seed is not None)
