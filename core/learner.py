"""`Learner`: which weights learn from which loss, and how their gradients are treated."""

import copy
import re
from collections.abc import Callable
from typing import Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams, optimizer, schedule
from zoo.core.config import checks, dormant
from zoo.core.graph import forms, structures, weights
from zoo.core.metrics import Metrics
from zoo.core.nested_map import NestedMap


class Learner(base_layer.BaseLayer):
  """Regularizes and clips gradients, then hands them to an optimizer at the scheduled rate."""

  _norm: Callable[[list[tf.Tensor]], tf.Tensor] = staticmethod(tf.linalg.global_norm)

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'loss_name',
      None,
      "The name of the metric to minimize; None for the learner's name.",
      validator=checks.TEXT,
    )
    cls.DefineOptions(p)
    return p

  @staticmethod
  def DefineOptions(p: hyperparams.Params) -> None:
    """Defines in `p` the params that a learner shares with a task's `train`."""
    p.Define(
      'learning_rate',
      0.0,
      'The base learning rate, which the value of lr_schedule multiplies.',
      validator=checks.NON_NEGATIVE,
    )
    p.Define('optimizer', optimizer.Adam.Params(), 'The params of the optimizer.')
    p.Define(
      'lr_schedule',
      schedule.ContinuousSchedule.Params(),
      'The schedule whose value at each step multiplies learning_rate.',
    )
    p.Define(
      'l2_regularizer_weight',
      None,
      'The L2 penalty: this times each weight is added to its gradient.',
      validator=checks.NON_NEGATIVE,
    )
    p.Define(
      'l1_regularizer_weight',
      None,
      "The L1 penalty: this times each weight's sign is added to its gradient.",
      validator=checks.NON_NEGATIVE,
    )
    p.Define(
      'clip_gradient_norm_to_value',
      0.0,
      'Clips the global norm of the gradients to this; 0 for no clipping.',
      validator=checks.NON_NEGATIVE,
    )
    p.Define(
      'clip_gradient_single_norm_to_value',
      0.0,
      "Clips the norm of each variable's gradient to this; 0 for no clipping.",
      validator=checks.NON_NEGATIVE,
    )
    p.Define(
      'grad_norm_to_clip_to_zero',
      0.0,
      'Zeroes the gradients of a step whose global norm reaches this; 0 for never.',
      validator=checks.NON_NEGATIVE,
    )
    p.Define(
      'bprop_variable_filter',
      None,
      'A regex. If it is set, only variables whose names contain a match are trained.',
      validator=checks.REGEX,
    )
    p.Define(
      'bprop_variable_exclusion',
      None,
      'A regex. Variables whose names contain a match are not trained.',
      validator=checks.REGEX,
    )

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if p.clip_gradient_norm_to_value and p.clip_gradient_single_norm_to_value:
      raise errors.BadValueError(
        'Set clip_gradient_norm_to_value or clip_gradient_single_norm_to_value, not both.'
      )
    self.CreateChild('optimizer', p.optimizer)
    self.CreateChild('lr_schedule', p.lr_schedule)
    if dormant.Given(p, 'grad_norm_tracker') and p.grad_norm_tracker is not None:
      self.CreateChild('grad_norm_tracker', p.grad_norm_tracker)
    self._tracker = self.children.get('grad_norm_tracker')
    # The task sets this if it overrides AdjustGradients.
    self._adjust_gradients: Callable[[NestedMap], NestedMap] | None = None

  @property
  def loss_name(self) -> str:
    """The name of the metric that this learner minimizes."""
    return self.params.loss_name or self.params.name

  def LearningRate(self) -> tf.Tensor:
    """Returns the scalar learning rate at the global step."""
    return self.params.learning_rate * self.lr_schedule.Value()

  def GetTrainableVariables(self, vmap: NestedMap) -> NestedMap:
    """Returns the part of `vmap`, a map of variables, that this learner updates."""
    return vmap.Filter(self._Learns)

  def _Learns(self, var: tf.Variable) -> bool:
    p = self.params
    return bool(
      var.trainable
      and (not p.bprop_variable_filter or re.search(p.bprop_variable_filter, var.name))
      and not (p.bprop_variable_exclusion and re.search(p.bprop_variable_exclusion, var.name))
    )

  def ApplyGradients(self, var_grads: NestedMap) -> NestedMap:
    """Takes one step of the optimizer, or none at all if a gradient is not finite.

    Args:
      var_grads: A map of `VarGrad`. Variables that this learner does not update are passed over.

    Returns:
      A map of the scalars `grad_norm` (before clipping), `learning_rate` and `applied`.
    """
    return self._ApplyIf(True, var_grads)

  def _TakeStep(self, var_grads: NestedMap, loss_weight: tf.Tensor) -> tuple[tf.Tensor, Metrics]:
    """Does this learner's part of a training step, in which its loss had `loss_weight`.

    Returns:
      A scalar bool that is false if the step must count as skipped, and the metrics to log.
    """
    outcome = self.ApplyGradients(var_grads)
    return outcome.pop('applied'), {name: (value, 1.0) for name, value in outcome.items()}

  def _ApplyIf(self, is_wanted: tf.Tensor | bool, var_grads: NestedMap) -> NestedMap:
    """`ApplyGradients`, which changes no weight and no slot unless the scalar bool is true."""
    var_grads = var_grads.Filter(lambda pair: pair.grad is not None and self._Learns(pair.var))
    var_grads = var_grads.Transform(self._Regularized)
    if self._adjust_gradients is not None:
      var_grads = self._adjust_gradients(var_grads)
    variables = [var for var, _ in var_grads.Flatten()]
    grads = [grad for _, grad in var_grads.Flatten()]
    bases, factor = _WithoutCommonFactor(grads)
    norm, rate = tf.cast(self._norm(bases), tf.float32) * factor, self.LearningRate()
    if self.params.clip_gradient_single_norm_to_value:
      limit = self.params.clip_gradient_single_norm_to_value
      bases, factor = [tf.clip_by_norm(grad, limit) for grad in grads], 1.0
    applied = tf.math.is_finite(norm) & is_wanted
    scale = factor * self._ClippingScale(norm, applied)
    pairs = (structures.VarGrad(*x) for x in zip(variables, _Times(bases, scale), strict=True))
    clipped = var_grads.Pack(pairs)
    self.optimizer.CreateSlots(variables)
    tf.cond(applied, lambda: self.optimizer.Apply(rate, clipped), lambda: None)
    return NestedMap(grad_norm=norm, learning_rate=rate, applied=applied)

  def _IsElementwise(self, var: tf.Variable) -> bool:
    """Whether some rows of the variable can be updated without the others."""
    return self.optimizer._IsElementwise(var) and not self.params.clip_gradient_single_norm_to_value

  def _ForPieces(self, norm: Callable[[list[tf.Tensor]], tf.Tensor]) -> Self:
    """A copy with slots of its own, for one replica's pieces of sharded variables.

    `norm` maps the gradients of those pieces to the norm of the whole gradient.
    """
    twin = copy.copy(self)
    twin._norm = norm
    twin._children = self._children | {'optimizer': self.optimizer._WithoutState()}
    return twin

  def _Regularized(self, pair: structures.VarGrad) -> structures.VarGrad:
    p, var, grad = self.params, pair.var, tf.convert_to_tensor(pair.grad)
    if p.l2_regularizer_weight and weights.IsRegularized(var):
      grad += p.l2_regularizer_weight * var
    if p.l1_regularizer_weight and weights.IsRegularized(var):
      grad += p.l1_regularizer_weight * tf.sign(var)
    return structures.VarGrad(var, grad)

  def _ClippingScale(self, norm: tf.Tensor, applied: tf.Tensor) -> tf.Tensor | float:
    p, scale = self.params, 1.0
    if p.clip_gradient_norm_to_value:
      scale = tf.minimum(scale, p.clip_gradient_norm_to_value / norm)
    if p.grad_norm_to_clip_to_zero:
      scale *= tf.cast(norm < p.grad_norm_to_clip_to_zero, tf.float32)
    if self._tracker is not None:
      scale *= self._tracker.FPropDefaultTheta(norm, ~applied)
    return scale


def _WithoutCommonFactor(grads: list[tf.Tensor]) -> tuple[list[tf.Tensor], tf.Tensor | float]:
  """Splits off the factor by which the step has averaged all the gradients, or else 1.

  Averaging and clipping then take one multiplication of each gradient, and not two.
  """
  scaled = [form for grad in grads if (form := forms.Of(grad, forms.Scaled))]
  if len(scaled) == len(grads) and len({id(each.factor) for each in scaled}) == 1:
    return [each.base for each in scaled], scaled[0].factor
  return grads, 1.0


def _Times(grads: list[tf.Tensor], scale: tf.Tensor | float) -> list[tf.Tensor]:
  return [grad * tf.cast(scale, grad.dtype) for grad in grads] if tf.is_tensor(scale) else grads
