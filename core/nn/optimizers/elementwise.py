"""Optimizers that treat each element of a weight on its own, on TensorFlow's fused kernels."""

from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import hyperparams
from zoo.core.config import checks
from zoo.core.graph import weights
from zoo.core.nn.optimizers import base

_Slots = dict[str, tf.Variable]


class _Elementwise(base.Base):
  def _IsElementwise(self, var: tf.Variable) -> bool:
    """Nothing is known of a subclass elsewhere, which may use a weight's norm, as LAMB does."""
    return type(self).__module__ == __name__


class SGD(_Elementwise):
  """Plain gradient descent."""

  def _Update(self, lr: tf.Tensor, var: tf.Variable, grad: tf.Tensor, slots: _Slots) -> None:
    var.assign_sub(lr * grad)


class Momentum(_Elementwise):
  """Gradient descent along m = alpha * m + g."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'alpha',
      0.9,
      'The momentum: the decay of the accumulated gradient.',
      validator=checks.FRACTION,
    )
    p.Define('use_nesterov', False, 'Uses Nesterov momentum.')
    return p

  def _SlotValues(self, var: tf.Variable) -> dict[str, np.ndarray]:
    return {'Momentum': np.zeros(var.shape, np.float32)}

  def _Update(self, lr: tf.Tensor, var: tf.Variable, grad: tf.Tensor, slots: _Slots) -> None:
    p = self.params
    tf.raw_ops.ResourceApplyMomentum(
      var=var.handle,
      accum=slots['Momentum'].handle,
      lr=lr,
      grad=grad,
      momentum=p.alpha,
      use_nesterov=p.use_nesterov,
    )


class Adam(_Elementwise):
  """Adam, with optional decoupled weight decay (AdamW)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'beta1', 0.9, 'The decay of the moving average of the gradients.', validator=checks.BELOW_ONE
    )
    p.Define(
      'beta2',
      0.999,
      'The decay of the moving average of the squared gradients.',
      validator=checks.BELOW_ONE,
    )
    p.Define(
      'epsilon',
      1e-6,
      'A small number that is added to the square root of the second moment.',
      validator=checks.NON_NEGATIVE,
    )
    p.Define(
      'weight_decay',
      0.0,
      'Decoupled weight decay, as in AdamW: each step shrinks matrices, but not vectors, by this '
      'times the learning rate.',
      validator=checks.NON_NEGATIVE,
    )
    return p

  @classmethod
  def ParamsA(cls) -> hyperparams.InstantiableParams[Self]:
    """Returns params with Lingvo's first preset: `beta2` is 0.997 and `epsilon` 1e-9."""
    return cls.Params().Set(beta2=0.997, epsilon=1e-9)

  @classmethod
  def ParamsB(cls) -> hyperparams.InstantiableParams[Self]:
    """Returns params as in the Transformer paper: `beta2` is 0.98 and `epsilon` 1e-9."""
    return cls.Params().Set(beta2=0.98, epsilon=1e-9)

  def _SlotValues(self, var: tf.Variable) -> dict[str, np.ndarray]:
    return {'Adam': np.zeros(var.shape, np.float32), 'Adam_1': np.zeros(var.shape, np.float32)}

  def _SharedValues(self) -> dict[str, float]:
    return {'beta1_power': self.params.beta1, 'beta2_power': self.params.beta2}

  def _Update(self, lr: tf.Tensor, var: tf.Variable, grad: tf.Tensor, slots: _Slots) -> None:
    p = self.params
    if p.weight_decay and var.shape.rank > 1 and weights.IsRegularized(var):
      var.assign(var * (1 - lr * p.weight_decay), read_value=False)
    powers = {name: tf.cast(power, var.dtype) for name, power in self._shared.items()}
    tf.raw_ops.ResourceApplyAdam(
      var=var.handle,
      m=slots['Adam'].handle,
      v=slots['Adam_1'].handle,
      lr=lr,
      beta1=p.beta1,
      beta2=p.beta2,
      epsilon=p.epsilon,
      grad=grad,
      **powers,
    )

  def _Advance(self) -> None:
    for name, beta in self._SharedValues().items():
      self._shared[name].assign(self._shared[name] * beta)


class Adagrad(_Elementwise):
  """Adagrad: divides each gradient by the square root of the sum of its squares so far."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'initial_accumulator_value',
      1.0,
      'The initial value of the sum of squared gradients.',
      validator=checks.POSITIVE,
    )
    return p

  def _SlotValues(self, var: tf.Variable) -> dict[str, np.ndarray]:
    return {'Adagrad': np.full(var.shape, self.params.initial_accumulator_value)}

  def _Update(self, lr: tf.Tensor, var: tf.Variable, grad: tf.Tensor, slots: _Slots) -> None:
    tf.raw_ops.ResourceApplyAdagrad(var=var.handle, accum=slots['Adagrad'].handle, lr=lr, grad=grad)


class RMSProp(_Elementwise):
  """RMSProp: divides each gradient by the square root of a moving mean square that starts at 1."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'decay',
      0.9,
      'The decay of the moving average of the squared gradients.',
      validator=checks.FRACTION,
    )
    p.Define(
      'momentum',
      0.9,
      'The momentum: the decay of the accumulated update.',
      validator=checks.FRACTION,
    )
    p.Define(
      'epsilon',
      1.0,
      'A number that is added to the mean square before its square root is taken.',
      validator=checks.NON_NEGATIVE,
    )
    return p

  def _SlotValues(self, var: tf.Variable) -> dict[str, np.ndarray]:
    return {'RMSProp': np.ones(var.shape), 'RMSProp_1': np.zeros(var.shape, np.float32)}

  def _Update(self, lr: tf.Tensor, var: tf.Variable, grad: tf.Tensor, slots: _Slots) -> None:
    p = self.params
    tf.raw_ops.ResourceApplyRMSProp(
      var=var.handle,
      ms=slots['RMSProp'].handle,
      mom=slots['RMSProp_1'].handle,
      lr=lr,
      rho=p.decay,
      momentum=p.momentum,
      epsilon=p.epsilon,
      grad=grad,
    )
