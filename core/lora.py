"""LoRA (Hu et al., 2021): training a low-rank change to frozen weights."""

import functools
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams
from zoo.core.config import checks
from zoo.core.graph import weights
from zoo.core.nested_map import NestedMap


class Lora(base_layer.BaseLayer):
  """Adapters for the matrices of a task, which sets it as `task.lora`.

  It works on `theta`: each adapted weight w is handed to its layer as w + scale * a @ b. So it
  serves any layer that reads its weights from `theta`, and merging changes no number.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('rank', 8, 'The inner size of each adapter.', validator=checks.POSITIVE_INT)
    p.Define('alpha', 16.0, 'The scale is alpha / rank.', validator=checks.POSITIVE)
    p.Define('variable_filter', r'/w/var$', 'A regex that finds the names of the weights to adapt.')
    p.Define('also_train', None, 'A regex that finds weights to train whole, such as a new head.')
    p.Define('shapes', {}, 'The shape of each adapted weight, by name; the task sets it.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    zeros = weights.WeightInit.Constant(0.0)
    for name, shape in p.shapes.items():
      rows, columns = _AsMatrix(shape)
      a = weights.WeightParams([rows, p.rank], weights.WeightInit.UniformSqrtDim(), p.dtype)
      self.CreateVariable(f'{_Key(name)}_a', a)
      self.CreateVariable(
        f'{_Key(name)}_b', weights.WeightParams([p.rank, columns], zeros, p.dtype)
      )

  @staticmethod
  def For(params: Any, variables: NestedMap) -> Any:
    """`params`, completed for these variables."""
    named = {weights.Name(var): var for var in variables.Flatten() if var.trainable}
    matrices = [name for name, var in named.items() if len(var.shape) > 1]
    whole = _Found(params, 'also_train', list(named)) if params.also_train else []
    adapted = _Found(params, 'variable_filter', matrices)
    if not adapted:
      raise errors.BadValueError(
        f'task.lora.variable_filter ({params.variable_filter}) finds no matrix. '
        '--mode=inspect_model lists the names.'
      )
    shapes = {name: tuple(named[name].shape) for name in adapted if name not in whole}
    return params.Copy().Set(shapes=shapes)

  def Trains(self, variable: tf.Variable) -> bool:
    name, also = weights.Name(variable), self.params.also_train
    return name in self._own_names or bool(also and re.search(also, name))

  def FProp(self, theta: NestedMap, name: str, weight: tf.Tensor) -> tf.Tensor:
    """The weight of that name with its adapter, if it has one, added."""
    p = self.params
    if name not in p.shapes:
      return weight
    change = tf.matmul(theta[f'{_Key(name)}_a'] * (p.alpha / p.rank), theta[f'{_Key(name)}_b'])
    return weight + tf.cast(tf.reshape(change, weight.shape), weight.dtype)

  def MergeInto(self, variables: Iterable[tf.Variable]) -> None:
    """Adds each adapter to its weight for good, and zeroes the adapter."""
    own = self.vars
    for variable in variables:
      if (name := weights.Name(variable)) in self.params.shapes:
        variable.assign(self.FProp(own, name, variable))
        own[f'{_Key(name)}_b'].assign(tf.zeros_like(own[f'{_Key(name)}_b']))

  @functools.cached_property
  def _own_names(self) -> set[str]:
    return set(map(weights.Name, self.vars.Flatten()))


def Apply(task_params: Any, **options: Any) -> Any:
  """Rewrites any task's params so that only adapters train. `options` are `Lora`'s params."""
  return task_params.Set(lora=Lora.Params().Set(**options))


def _Found(params: Any, option: str, names: Sequence[str]) -> list[str]:
  pattern = params.Get(option)
  try:
    return [name for name in names if re.search(pattern, name)]
  except (re.error, TypeError) as error:
    raise errors.BadValueError(f'task.lora.{option} ({pattern}) is no regex: {error}.') from None


def _AsMatrix(shape: Sequence[int]) -> tuple[int, int]:
  """Attention's [D, N, H] counts as [D, N * H], and a convolution's outputs are its last axis."""
  split = 1 if len(shape) <= 3 else -1
  return math.prod(shape[:split]), math.prod(shape[split:])


def _Key(variable_name: str) -> str:
  path = variable_name.removesuffix('/var').partition('/')[2]
  return re.sub(r'\W|^(?=\d)', '_', path.replace('/', '__'))
