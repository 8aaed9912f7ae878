"""Activation functions by name, with their costs and their effect on width."""

import functools
from collections.abc import Callable
from typing import Self

import attrs
import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams, tshape
from zoo.core.config import checks
from zoo.core.graph import kernels
from zoo.core.nested_map import NestedMap

ActivationFn = Callable[[tf.Tensor], tf.Tensor]


@attrs.frozen
class _Activation:
  fn: ActivationFn
  flops: int
  dim_multiplier: int
  exact_in_low_precision: bool


_REGISTRY: dict[str, _Activation] = {}
KNOWN = checks.OneOf(_REGISTRY)


def Register(
  name: str,
  fn: ActivationFn,
  *,
  flops: int,
  dim_multiplier: int = 1,
  exact_in_low_precision: bool = False,
) -> None:
  """Makes `name` usable wherever an activation is named.

  Args:
    name: By convention in upper case.
    fn: Maps [..., dim_multiplier * D] to [..., D].
    flops: The cost for each element.
    dim_multiplier: How many times wider the input is than the output.
    exact_in_low_precision: Whether `fn` gains nothing from computing in float32.
  """
  if name in _REGISTRY:
    raise ValueError(f'The activation {name} is already registered.')
  _REGISTRY[name] = _Activation(fn, flops, dim_multiplier, exact_in_low_precision)


def _Find(name: str) -> _Activation:
  if name not in _REGISTRY:
    raise KeyError(f'{name} is not an activation. {errors.Suggest(str(name), _REGISTRY)}')
  return _REGISTRY[name]


def GetFn(activation_name: str) -> ActivationFn:
  """Returns the function that is registered under a name, or raises KeyError."""
  return _Find(activation_name).fn


def GetFlops(activation_name: str) -> int:
  """Returns the floating-point operations that an activation takes for each element."""
  return _Find(activation_name).flops


def IsSupported(activation_name: str) -> bool:
  """Returns whether an activation is registered under this name."""
  return activation_name in _REGISTRY


def DimMultiplier(activation_name: str) -> int:
  """Returns how many times wider an activation's input is than its output: 2 for a GLU."""
  return _Find(activation_name).dim_multiplier


def GLUVariants(x: tf.Tensor, activation_name: str) -> tf.Tensor:
  """Maps [..., 2 * D] to [..., D]: the first half times the named function of the second."""
  linear, gate = tf.split(x, 2, axis=-1)
  return linear * GetFn(activation_name)(gate)


def Apply(name: str, x: tf.Tensor, low_precision: bool = False) -> tf.Tensor:
  """Applies an activation by its name.

  Args:
    name: The name of the activation, such as `GELU`.
    x: The [..., DimMultiplier(name) * D] inputs.
    low_precision: Computes in the type of `x`, even if that is narrower than float32.

  Returns:
    The [..., D] outputs, in the type of `x`.
  """
  activation = _Find(name)
  if low_precision or activation.exact_in_low_precision:
    return activation.fn(x)
  return tf.cast(activation.fn(kernels.Widen(x)), x.dtype)


def _RegisterBuiltIns() -> None:
  gelu_tanh = functools.partial(tf.nn.gelu, approximate=True)
  Register('NONE', tf.identity, flops=0, exact_in_low_precision=True)
  Register('RELU', tf.nn.relu, flops=1, exact_in_low_precision=True)
  Register('RELU6', tf.nn.relu6, flops=1, exact_in_low_precision=True)
  Register('LEAKY_RELU', tf.nn.leaky_relu, flops=5)
  Register('SQUARED_RELU', lambda x: tf.square(tf.nn.relu(x)), flops=2)
  Register('SIGMOID', tf.sigmoid, flops=4)
  Register('TANH', tf.tanh, flops=7)
  Register('SOFTPLUS', tf.nn.softplus, flops=3)
  Register('GELU', kernels.Gelu, flops=15)
  Register('GELU_APPROXIMATE', gelu_tanh, flops=6)
  Register('GELU_RAW', gelu_tanh, flops=15)
  Register('SWISH', kernels.Swish, flops=5)
  Register('SILU', kernels.Swish, flops=5)
  gates = {'GLU': 'SIGMOID', 'BILINEAR_GLU': 'NONE'}
  gates |= {f'{gate}_GLU': gate for gate in ('RELU', 'GELU', 'GELU_APPROXIMATE', 'SWISH')}
  for name, gate in gates.items():
    fn = functools.partial(GLUVariants, activation_name=gate)
    Register(name, fn, flops=GetFlops(gate) + 1, dim_multiplier=2)


_RegisterBuiltIns()


class ActivationLayer(base_layer.BaseLayer):
  """An activation function as a layer."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('activation', 'RELU', 'The name of the activation function.', validator=KNOWN)
    p.Define(
      'low_precision', False, 'Computes the activation in fprop_dtype rather than in float32.'
    )
    return p

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
    """Applies the activation to [..., D] inputs. Given paddings, it returns (outputs, paddings)."""
    p = self.params
    outputs = Apply(
      p.activation, tf.convert_to_tensor(self._CastToFPropDtype(inputs)), p.low_precision
    )
    return outputs if paddings is None else (outputs, paddings)

  @classmethod
  def FPropMeta(
    cls, p: hyperparams.Params, inputs: tshape.Shape, paddings: tshape.Shape | None = None
  ) -> NestedMap:
    outputs = tshape.Shape([*inputs[:-1], inputs[-1] // DimMultiplier(p.activation)])
    shapes = (outputs,) if paddings is None else (outputs, paddings)
    return NestedMap(flops=inputs.size * GetFlops(p.activation), out_shapes=shapes)
