"""Lingvo's `GradNormTracker`."""

from typing import Self

import tensorflow as tf

from zoo.core import base_layer, hyperparams
from zoo.core.config import checks
from zoo.core.graph import weights
from zoo.core.nested_map import NestedMap

_TINY = 1e-6
_SETTLED = 0.75  # The weight that the averages need before they reject anything.


class GradNormTracker(base_layer.BaseLayer):
  """Zeroes a gradient whose norm is far above the moving average, in logarithms."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'decay',
      0.995,
      'The decay of the moving averages of the log norm.',
      validator=checks.BELOW_ONE,
    )
    p.Define('grad_norm_lower_cap', 0.01, 'A gradient norm below this counts as this.')
    p.Define(
      'clip_threshold',
      4.0,
      'The limit on the log norm, in standard deviations above its moving average.',
    )
    p.Define(
      'grad_norm_clip_cap_min', 0.0, 'The lowest value that the limit on the log norm can have.'
    )
    p.Define(
      'dry_run', False, 'Only counts the gradients that would be rejected, and rejects none.'
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    zero = weights.WeightParams([], weights.WeightInit.Constant(0.0), tf.float32)
    for name in ('log_mean', 'log_mean_squared', 'total_weight', 'total_rejections'):
      self.CreateVariable(name, zero, trainable=False)

  def FProp(
    self, theta: NestedMap, grad_norm: tf.Tensor, has_nan: tf.Tensor | None = None
  ) -> tf.Tensor:
    """Judges one step's gradient, and updates the moving averages.

    Args:
      theta: Unused: the averages are read from the variables.
      grad_norm: The scalar global norm of the gradient.
      has_nan: A scalar bool. If it is true, the gradient is rejected and the averages stay.

    Returns:
      The factor on the gradient: 0 to reject it, or 1.
    """
    p, state = self.params, self.vars
    weight = p.decay * state.total_weight + (1 - p.decay)  # Lingvo counts this step already.
    mean = state.log_mean / (weight + _TINY)
    variance = state.log_mean_squared / (weight + _TINY) - mean**2
    limit = mean + p.clip_threshold * tf.sqrt(tf.maximum(variance, _TINY))
    limit = tf.maximum(limit, p.grad_norm_clip_cap_min)
    log_norm = tf.math.log1p(tf.maximum(tf.cast(grad_norm, tf.float32), p.grad_norm_lower_cap))
    is_bad = tf.constant(False) if has_nan is None else has_nan
    rejected = tf.cast(is_bad | ((log_norm > limit) & (weight > _SETTLED)), tf.float32)
    seen = tf.minimum(log_norm, limit)
    for name, value in (('log_mean', seen), ('log_mean_squared', seen**2), ('total_weight', 1.0)):
      state[name].assign_add(tf.where(is_bad, 0.0, (1 - p.decay) * (value - state[name])))
    state.total_rejections.assign_add(tf.where(is_bad, 0.0, rejected))
    return tf.ones([]) if p.dry_run else 1 - rejected
