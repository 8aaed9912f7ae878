"""A layer with sample inputs, and what can be told about them from names and shapes."""

import collections
import copy
import inspect
import math
import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from zoo.core import base_layer, hyperparams
from zoo.core.config import tree
from zoo.core.graph import seeds, step_context, weights
from zoo.core.graph.outputs import Outputs
from zoo.core.nested_map import NestedMap

_CAUSAL_FLAGS = ('is_masked', 'mask_self_atten', 'causal_convolution', 'causal', 'is_causal')
_STRUCTURAL = re.compile(r'padding|mask|segment|weights$|position')


Tensors: TypeAlias = tf.Tensor | NestedMap | Sequence[tf.Tensor | NestedMap]


class Inapplicable(Exception):
  """A property that cannot be checked for this layer. The message says why."""


class Subject:
  """What the checks share.

  Attributes:
    layer: Its weights are moved off their initial values, since zeros hide mistakes.
    inputs: The arguments by name. They and the outputs are batch-major, whatever the layer is.
    data: The paths of the inputs that are content, as opposed to paddings, masks and positions.
    is_repeatable: Whether two runs on the same inputs agree.
  """

  def __init__(
    self,
    params: hyperparams.Params,
    inputs: Sequence[Tensors],
    method: str,
    causal: bool | None,
    time_major: bool | None = None,
  ) -> None:
    self.params = params.Copy().Set(name=params.name or 'layer')
    self.method = method
    self.layer = self.Build(self.params)
    rng = np.random.default_rng(0)
    for var in self.layer.vars.Flatten():
      if var.dtype.is_floating:
        var.assign_add(rng.uniform(-0.2, 0.2, var.shape).astype(var.dtype.as_numpy_dtype))
    self._signature = inspect.signature(getattr(self.layer, method))
    bound = self._signature.bind(None, *inputs).arguments
    named = {name: list(x) if isinstance(x, tuple) else x for name, x in list(bound.items())[1:]}
    self.is_time_major = self.layer.TIME_MAJOR if time_major is None else time_major
    self.inputs = self.InOtherLayout(
      NestedMap(named).Transform(
        lambda x: tf.convert_to_tensor(x) if isinstance(x, np.ndarray) else x
      )
    )
    self.tensors = {path: x for path, x in self.inputs.FlattenItems() if tf.is_tensor(x)}
    self.data = [
      path for path, x in self.tensors.items() if x.shape.rank and not _STRUCTURAL.search(path)
    ]
    order = list(named)
    self.data.sort(key=lambda path: order.index(str(tree.SplitPath(path)[0])))
    self.is_causal = self._DeclaresCausality() if causal is None else causal
    self.do_eval = self.is_repeatable = True
    self.outputs, self.reports = self.RunWithReports()

  @staticmethod
  def Build(params: hyperparams.Params, seed: int = 0) -> base_layer.BaseLayer:
    return params.Copy().Instantiate(variable_factory=weights.RandomValues(seed))

  def Twin(self, params: hyperparams.Params) -> base_layer.BaseLayer:
    """A layer of other params with the same weights."""
    twin = self.Build(params)
    for theirs, mine in zip(twin.vars.Flatten(), self.layer.vars.Flatten(), strict=True):
      theirs.assign(tf.cast(mine, theirs.dtype))
    return twin

  def InTrainingMode(self) -> 'Subject':
    """The same layer and inputs. Each run then draws the same seeds, and moves no variable."""
    twin = copy.copy(self)
    twin.do_eval = False
    twin.outputs, twin.reports = twin.RunWithReports()
    twin.is_repeatable = _AreEqual(twin.Run(), twin.outputs)
    return twin

  def Run(
    self,
    changed: Mapping[str, tf.Tensor] | None = None,
    layer: base_layer.BaseLayer | None = None,
    theta: NestedMap | None = None,
  ) -> Tensors:
    """The outputs, with some inputs, the layer or its theta replaced."""
    return self.RunWithReports(changed, layer, theta)[0]

  def RunWithReports(
    self,
    changed: Mapping[str, tf.Tensor] | None = None,
    layer: base_layer.BaseLayer | None = None,
    theta: NestedMap | None = None,
  ) -> tuple[Tensors, Outputs]:
    """Like `Run`, and also gives the summaries and the auxiliary losses."""
    layer = layer or self.layer
    inputs = self.InOtherLayout(self.inputs.TransformWithKey(dict(changed or {}).get))
    arguments: list[Tensors] = []
    for name, parameter in list(self._signature.parameters.items())[1:]:
      if name in inputs:
        arguments += inputs[name] if parameter.kind is parameter.VAR_POSITIONAL else [inputs[name]]
    reports, seed = Outputs(), None if self.do_eval else seeds.Pair('training')
    with step_context.Open(
      do_eval=self.do_eval, seed=seed, draws=collections.Counter(), outputs=reports, updates=[]
    ):
      outputs = getattr(layer, self.method)(layer.theta if theta is None else theta, *arguments)
    if self.is_time_major:
      outputs = tf.nest.map_structure(lambda x: _Swapped(x, least_rank=3), outputs)
    return outputs, reports

  def InOtherLayout(self, inputs: NestedMap) -> NestedMap:
    """For a time-major layer, swaps time and batch in all arguments but its states."""
    if not self.is_time_major:
      return inputs
    return inputs.TransformWithKey(lambda path, x: x if 'state' in path else _Swapped(x, 2))

  def RequireRepeatable(self) -> None:
    if not self.is_repeatable:
      raise Inapplicable('it draws random numbers that do not come from DrawSeed')

  def PaddingsOf(self, path: str) -> np.ndarray | None:
    """The [B, T] mask of the padded positions of an input: `aux_vec` goes with `aux_paddings`."""
    found = [
      (len(prefix), x.numpy().reshape(x.shape[:2]) > 0)
      for name, x in self.tensors.items()
      if 'padding' in name
      and 'per_step' not in name
      and x.shape.rank >= 2
      and math.prod(x.shape[2:]) == 1
      if x.shape[:2] == self.tensors[path].shape[:2]
      and path.startswith(prefix := name.partition('padding')[0])
    ]
    return max(found, key=lambda pair: pair[0])[1] if found else None

  def Disturbed(self, path: str, where: np.ndarray) -> tf.Tensor:
    """An input with other valid values wherever the leading axes `where` are true."""
    value = self.tensors[path].numpy()
    if value.dtype.kind == 'f':
      other = value + np.random.default_rng(1).normal(0, 2, value.shape).astype(value.dtype)
    else:
      seen, ranks = np.unique(value, return_inverse=True)
      other = np.roll(seen, 1)[ranks].reshape(value.shape)
    return tf.constant(np.where(Leading(where, value.ndim), other, value))

  def _DeclaresCausality(self) -> bool:
    flags = [
      getattr(node, name)
      for node in (self.params, getattr(self.params, 'stack', ()))
      for name in _CAUSAL_FLAGS
      if name in node
    ]
    return (
      any(flags) if flags else hasattr(self.layer, 'ExtendStep') and 'key_vec' not in self.inputs
    )


def _Swapped(x: tf.Tensor, least_rank: int) -> tf.Tensor:
  if not tf.is_tensor(x) or x.shape.rank < least_rank:
    return x
  return tf.transpose(x, [1, 0, *range(2, x.shape.rank)])


def _AreEqual(a: Tensors, b: Tensors) -> bool:
  pairs = zip(Floats(a), Floats(b), strict=True)
  return all(np.array_equal(x, y, equal_nan=True) for x, y in pairs)


def Leading(mask: np.ndarray, rank: int) -> np.ndarray:
  """`mask` with axes added at the end, to broadcast against an array of that rank."""
  return mask.reshape(mask.shape + (1,) * (rank - mask.ndim))


def Floats(outputs: Tensors) -> list[tf.Tensor]:
  return [x for x in tf.nest.flatten(outputs) if tf.is_tensor(x) and x.dtype.is_floating]


def Main(outputs: Tensors) -> np.ndarray:
  """The first output or, of a map, the first that is a sequence of vectors."""
  first = outputs[0] if isinstance(outputs, tuple | list) else outputs
  leaves = Floats(first) or tf.nest.flatten(first)
  return np.asarray(max(leaves, key=lambda x: min(x.shape.rank, 3)), np.float64)


def RequireClose(
  got: Tensors, want: Tensors, what: str, where: np.ndarray | None = None, tolerance: float = 1e-4
) -> None:
  """Compares two structures, if need be only `where` their leading axes say."""
  for i, (a, b) in enumerate(zip(tf.nest.flatten(got), tf.nest.flatten(want), strict=True)):
    if b is None or np.asarray(b).dtype == object:
      continue
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    if a.shape != b.shape:
      raise AssertionError(f'{what}: output {i} has shape {a.shape}, not {b.shape}.')
    with np.errstate(invalid='ignore'):
      error = np.where(a == b, 0, np.nan_to_num(np.abs(a - b), nan=np.inf))
    if where is not None:
      error = np.where(Leading(where, error.ndim), error, 0)
    if (error > tolerance * (1 + np.abs(np.nan_to_num(b)))).any():
      position = [int(axis) for axis in np.unravel_index(error.argmax(), error.shape)]
      raise AssertionError(f'{what}: output {i} is off by {error.max():.3g} at {position}.')
