"""LoRA (Hu et al., 2021): training a low-rank change to frozen weights."""

import functools
import math
import re
from collections.abc import Iterable, Sequence
from typing import Self

import tensorflow as tf

from zoo.core import errors, hyperparams
from zoo.core.config import checks, tree
from zoo.core.graph import forms, products, weights
from zoo.core.nested_map import NestedMap
from zoo.core.nn import freezing


class Lora(freezing.Freezer):
  """Adapters for the matrices of a task, which sets it as `task.lora`.

  It works on `theta`: each adapted weight w is handed to its layer as w + scale * a @ b. So it
  serves any layer that reads its weights from `theta`, and merging changes no number. In training,
  the built-in projections compute x @ w + x @ a @ b instead, which is faster.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('rank', 8, 'The rank of each adapter.', validator=checks.POSITIVE_INT)
    p.Define(
      'alpha',
      16.0,
      "LoRA's alpha: each adapter is scaled by alpha / rank.",
      validator=checks.POSITIVE,
      fixed=True,
    )
    p.Define(
      'variable_filter',
      r'/w/var$',
      'A regex that finds the names of the weights to adapt.',
      validator=checks.REGEX,
    )
    p.Define(
      'also_train',
      None,
      'A regex that finds the names of weights to train in full, such as those of a new head.',
      validator=checks.REGEX,
    )
    p.Define('shapes', {}, 'The shape of each adapted weight, by name. The task sets this.')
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
      self._site.adapters.setdefault(name, []).append(functools.partial(self._Adapted, name))

  @staticmethod
  def For(params: hyperparams.Params, variables: NestedMap) -> hyperparams.Params:
    """Returns a copy of `params` whose `shapes` list those of `variables` that get adapters.

    Raises:
      errors.BadValueError: `variable_filter` finds no matrix.
    """
    tree.StampPaths(params, 'task.lora')
    tree.Validate(params)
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
    """Returns whether a variable trains: it is an adapter, or `also_train` finds its name."""
    name, also = weights.Name(variable), self.params.also_train
    return name in self._own_names or bool(also and re.search(also, name))

  def FrozenVariables(self) -> list[tf.Variable]:
    owned = self.parent.vars.Flatten() if self.parent else []
    return [var for var in owned if var.trainable and not self.Trains(var)]

  def FProp(self, theta: NestedMap, name: str, weight: tf.Tensor) -> tf.Tensor:
    """Returns `weight`, the value of the variable `name`, plus its adapter if it has one."""
    p = self.params
    if name not in p.shapes:
      return weight
    a, b = theta[f'{_Key(name)}_a'] * (p.alpha / p.rank), theta[f'{_Key(name)}_b']
    adapted = weight + tf.cast(tf.reshape(products.MatMul(a, b), weight.shape), weight.dtype)
    if self.do_eval or a.shape[0] != weight.shape[0]:  # A search would reuse the sum at each step.
      return adapted
    parts = (tf.cast(each, weight.dtype) for each in (a, b))
    return forms.Remember(adapted, forms.LowRank(weight, *parts))

  def Factors(self, name: str) -> tuple[tf.Variable, tf.Variable]:
    """Returns the unscaled [rows, rank] a and [rank, columns] b that adapt the variable `name`."""
    return self._vars[f'{_Key(name)}_a'], self._vars[f'{_Key(name)}_b']

  def MergeInto(self, variables: Iterable[tf.Variable]) -> None:
    """Adds each adapter into its weight among `variables`, and zeroes the adapter."""
    own = self.vars
    for variable in variables:
      if (name := weights.Name(variable)) in self.params.shapes:
        variable.assign(self.FProp(own, name, variable))
        _, b = self.Factors(name)
        b.assign(tf.zeros_like(b))

  def _Adapted(self, name: str, weight: tf.Tensor) -> tf.Tensor:
    keys = f'{_Key(name)}_a', f'{_Key(name)}_b'
    return self.FProp(NestedMap({key: self._Weight(self._vars[key]) for key in keys}), name, weight)

  @functools.cached_property
  def _own_names(self) -> set[str]:
    return set(map(weights.Name, self.vars.Flatten()))


def Apply(
  task_params: hyperparams.Params, **options: float | str | Sequence[str] | None
) -> hyperparams.Params:
  """Changes the params of any task so that only LoRA adapters train.

  Args:
    task_params: The task's params, which are changed and returned.
    **options: Params of `Lora`, such as `rank=16`.
  """
  return task_params.Set(lora=Lora.Params().Set(**options))


def _Found(params: hyperparams.Params, option: str, names: Sequence[str]) -> list[str]:
  return [name for name in names if re.search(params.Get(option), name)]


def _AsMatrix(shape: Sequence[int]) -> tuple[int, int]:
  """Attention's [D, N, H] counts as [D, N * H], and a convolution's outputs are its last axis."""
  split = 1 if len(shape) <= 3 else -1
  return math.prod(shape[:split]), math.prod(shape[split:])


def _Key(variable_name: str) -> str:
  path = variable_name.removesuffix('/var').partition('/')[2]
  return re.sub(r'\W|^(?=\d)', '_', path.replace('/', '__'))
