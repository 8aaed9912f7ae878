"""How weights are described, and the factories that turn descriptions into variables."""

import contextvars
import math
from collections.abc import Callable, Iterable, Sequence

import attrs
import numpy as np
import tensorflow as tf

from zoo.core import errors, hyperparams
from zoo.core.config import checks
from zoo.core.graph import seeds
from zoo.core.nested_map import NestedMap
from zoo.core.system import files

SKIP_LP_REGULARIZATION = '__lingvo_skip_lp_regularization'
_UNSET_SCALE = 1.000001

_Sampler = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]
_Divisor = Callable[[tuple[int, ...]], float]


def _Gaussian(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
  return rng.standard_normal(shape, np.float32)


def _Truncated(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
  values = _Gaussian(rng, shape)
  while (outside := np.abs(values) > 2).any():
    values[outside] = _Gaussian(rng, (int(outside.sum()),))
  return values


def _Positive(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
  return rng.random(shape, np.float32)


def _Uniform(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
  return 2 * _Positive(rng, shape) - 1


def _Fans(shape: tuple[int, ...]) -> tuple[int, int]:
  if len(shape) < 2:
    return math.prod(shape), math.prod(shape)
  field = math.prod(shape[:-2])
  return shape[-2] * field, shape[-1] * field


# Each method draws from a sampler, then multiplies by scale / sqrt(divisor(shape)).
_METHODS: dict[str, tuple[_Sampler, _Divisor]] = {
  'constant': (lambda _, shape: np.ones(shape), lambda _: 1),
  'gaussian': (_Gaussian, lambda _: 1),
  'gaussian_sqrt_dim': (_Gaussian, lambda shape: shape[0]),
  'gaussian_sqrt_fanin': (_Gaussian, lambda shape: _Fans(shape)[0]),
  'gaussian_sqrt_fanout': (_Gaussian, lambda shape: _Fans(shape)[1]),
  'gaussian_sqrt_fanavg': (_Gaussian, lambda shape: sum(_Fans(shape)) / 2),
  'geo_mean_xavier': (_Uniform, lambda shape: math.sqrt(math.prod(_Fans(shape))) / 3),
  'truncated_gaussian': (_Truncated, lambda _: 1),
  'truncated_gaussian_sqrt_dim': (_Truncated, lambda shape: shape[0]),
  'truncated_gaussian_sqrt_fanin': (_Truncated, lambda shape: _Fans(shape)[0]),
  'truncated_gaussian_sqrt_fanout': (_Truncated, lambda shape: _Fans(shape)[1]),
  'uniform': (_Uniform, lambda _: 1),
  'uniform_positive': (_Positive, lambda _: 1),
  'uniform_sqrt_dim': (_Uniform, lambda shape: shape[0]),
  'uniform_unit_scaling': (_Uniform, lambda shape: _Fans(shape)[0] / 3),
  'xavier': (_Uniform, lambda shape: sum(_Fans(shape)) / 6),
}


def _Initializer(method: str) -> 'staticmethod[..., hyperparams.Params]':
  def Make(scale: float = 1.0, seed: int | None = None) -> hyperparams.Params:
    """Returns the frozen params of this initializer, with a `scale` and perhaps a `seed`."""
    p = hyperparams.Params()
    p.Define(
      'method',
      method,
      'The name of the distribution to draw from.',
      validator=checks.OneOf(_METHODS),
    )
    p.Define('scale', scale, 'A factor on the values that are drawn.')
    p.Define('seed', None, "A seed for this initializer, in place of the run's.")
    p.seed = seed
    p.Freeze()
    return p

  return staticmethod(Make)


class WeightInit:
  """The initializers of weights. Each takes `(scale=1.0, seed=None)` and returns frozen params.

  `Gaussian` draws from N(0, 1), `TruncatedGaussian` from its part within [-2, 2], `Uniform` from
  [-1, 1] and `UniformPositive` from [0, 1], and `Constant` gives 1. The values are then multiplied
  by `scale`.

  A name that ends in `SqrtDim` also divides by the square root of the weight's first size, and one
  in `SqrtFanIn`, `SqrtFanOut` or `SqrtFanAvg` by that of its fan-in, its fan-out or their mean.
  `Xavier`, `GeoMeanXavier` and `UniformUnitScaling` are uniform, with a variance of 1 over the mean
  of the fans, their geometric mean and the fan-in.
  """

  Constant = _Initializer('constant')
  Gaussian = _Initializer('gaussian')
  GaussianSqrtDim = _Initializer('gaussian_sqrt_dim')
  GaussianSqrtFanIn = _Initializer('gaussian_sqrt_fanin')
  GaussianSqrtFanOut = _Initializer('gaussian_sqrt_fanout')
  GaussianSqrtFanAvg = _Initializer('gaussian_sqrt_fanavg')
  GeoMeanXavier = _Initializer('geo_mean_xavier')
  TruncatedGaussian = _Initializer('truncated_gaussian')
  TruncatedGaussianSqrtDim = _Initializer('truncated_gaussian_sqrt_dim')
  TruncatedGaussianSqrtFanIn = _Initializer('truncated_gaussian_sqrt_fanin')
  TruncatedGaussianSqrtFanOut = _Initializer('truncated_gaussian_sqrt_fanout')
  Uniform = _Initializer('uniform')
  UniformPositive = _Initializer('uniform_positive')
  UniformSqrtDim = _Initializer('uniform_sqrt_dim')
  UniformUnitScaling = _Initializer('uniform_unit_scaling')
  Xavier = _Initializer('xavier')


def DefaultParamInit() -> hyperparams.Params:
  """Returns the Xavier initializer that counts as unset, so that a parent's takes its place."""
  return WeightInit.Xavier(_UNSET_SCALE)


def IsDefaultParamInit(init: hyperparams.Params) -> bool:
  """Returns whether `init` is the initializer of `DefaultParamInit`."""
  return init.method == 'xavier' and abs(init.scale - _UNSET_SCALE) < 1e-7 and init.seed is None


def WeightParams(
  shape: Sequence[int],
  init: hyperparams.Params | None = None,
  dtype: tf.DType | None = None,
  collections: Iterable[str] | None = None,
  device_mesh: None = None,
  tensor_split_dims_mapping: Sequence[int] | None = None,
) -> hyperparams.Params:
  """Describes a weight, for `BaseLayer.CreateVariable`.

  Args:
    shape: The shape of the weight.
    init: A `WeightInit`, by default Xavier. A layer usually passes its `params_init`.
    dtype: The type in which it is stored, by default float32.
    collections: Tags. `SKIP_LP_REGULARIZATION` exempts it from L1 and L2 penalties.
    device_mesh: Lingvo's argument for sharding, which must be None.
    tensor_split_dims_mapping: Lingvo's argument for sharding, which is ignored.
  """
  if device_mesh is not None:
    raise errors.NotSupportedError(f'device_mesh must be None. See {errors.PORTING_PAGE}.')
  p = hyperparams.Params()
  p.Define('shape', shape, 'The shape of the weight.')
  p.Define('init', DefaultParamInit() if init is None else init, 'The initializer: a WeightInit.')
  p.Define('dtype', dtype or tf.float32, 'The type in which the weight is stored.')
  p.Define('collections', list(collections or ()), 'Tags, such as SKIP_LP_REGULARIZATION.')
  return p


@attrs.frozen(eq=False)
class VariableSpec:
  """All that is known of a variable before it has a value.

  Attributes:
    init_shape: The shape whose fans scale the initializer, where that differs from `shape`.
    source: Reads the value with which it starts, in place of a random one.
  """

  name: str
  shape: tuple[int, ...]
  dtype: tf.DType
  init: hyperparams.Params
  seed: int | None
  trainable: bool
  regularized: bool
  init_shape: tuple[int, ...]
  source: Callable[[], np.ndarray] | None = None


VariableFactory = Callable[[VariableSpec], tf.Variable]


def ShapesOnly(spec: VariableSpec) -> VariableSpec:
  """The factory that allocates nothing: `layer.vars` then holds the specs."""
  return spec


def FromValue(spec: VariableSpec, value: np.ndarray) -> tf.Variable:
  if tuple(value.shape) != spec.shape:
    raise errors.BadValueError(f'{spec.name} has shape {spec.shape}, but its value {value.shape}.')
  if value.dtype.itemsize == 2 and value.dtype.kind not in 'iu':  # NumPy is slow to widen these.
    value = tf.cast(tf.convert_to_tensor(value), spec.dtype)
  else:
    value = value.astype(spec.dtype.as_numpy_dtype, copy=False)
  variable = tf.Variable(value, name=spec.name, trainable=spec.trainable)
  variable.zoo_spec = spec
  return variable


def Zeros(spec: VariableSpec) -> tf.Variable:
  """The factory for a model that a checkpoint is about to fill."""
  return FromValue(spec, np.zeros(spec.shape, np.float32))


@attrs.frozen
class RandomValues:
  """The factory that initializes as the spec says, from a hash of a seed and the name.

  With no seed here, in the initializer or in the layer's `random_seed`, values are fresh.
  """

  seed: int | None = None

  def __call__(self, spec: VariableSpec) -> tf.Variable:
    if spec.source is not None:
      return FromValue(spec, spec.source())
    seed = next((s for s in (spec.init.seed, spec.seed, self.seed) if s is not None), None)
    rng = np.random.default_rng(None if seed is None else seeds.Hash(seed, spec.name))
    return Scaled(spec, np.asarray(_METHODS[spec.init.method][0](rng, spec.shape)))


def Scaled(spec: VariableSpec, draws: np.ndarray) -> tf.Variable:
  """The variable that starts from draws of its initializer's distribution at a scale of 1."""
  divisor = _METHODS[spec.init.method][1]
  scale = np.asarray(spec.init.scale) / math.sqrt(divisor(spec.init_shape))
  return FromValue(spec, np.asarray(draws * scale.astype(draws.dtype)))


# For a layer that is built outside a run, with no factory given.
default_factory = contextvars.ContextVar[VariableFactory]('factory', default=RandomValues())  # noqa: B039


def Name(variable: tf.Variable | VariableSpec) -> str:
  """The key of a variable in a checkpoint."""
  return variable.name.removesuffix(':0')


def ByName(variables: NestedMap) -> dict[str, tf.Variable]:
  return {Name(variable): variable for variable in variables.Flatten()}


def IsRegularized(variable: tf.Variable) -> bool:
  """Whether L1 and L2 penalties apply."""
  return not hasattr(variable, 'zoo_spec') or variable.zoo_spec.regularized


def Digest(variables: Iterable[tf.Variable]) -> str:
  """Identifies their values."""
  return files.Digest(*(files.Digest(each.numpy().tobytes()) for each in variables))
