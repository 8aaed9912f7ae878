"""`BaseLayer`: the contract that every layer, task and optimizer follows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self, TypeVar

import attrs
import tensorflow as tf

from zoo.core import errors, hyperparams
from zoo.core.config import checks, tree
from zoo.core.graph import (
  accumulators,
  construction,
  layer_tree,
  noise,
  step_context,
  structures,
  weights,
)
from zoo.core.nested_map import NestedMap
from zoo.core.system import html_tree, lingvo_names

__all__ = ['BaseLayer', 'Descendants', 'IsLayerParams', 'Outline', 'ThetaPath']
__getattr__ = lingvo_names.Others(__name__)

NestedParams = hyperparams.Params | Sequence['NestedParams'] | Mapping[str, 'NestedParams']
ScopeOverrides = Mapping[str, Sequence[str]]
_Layer = TypeVar('_Layer', bound='BaseLayer')
_Nest = TypeVar('_Nest')
_Site = construction.Site['BaseLayer']
_INHERITED_IF_NONE = ('fprop_dtype', 'random_seed', 'is_inference', 'skip_lp_regularization')


class SharedScope(str):
  """A part of variables' names under which layers share those that have the same name."""


class BaseLayer(hyperparams.Configurable, metaclass=construction.LayerMeta):
  """A function with weights, built from params.

  A subclass declares its options in `Params`, makes its children and variables in `__init__`, and
  computes in `FProp`, reading weights only from the `theta` that it is given.

  `params.Instantiate(variable_factory=...)` chooses where the values of all variables come from.

  Attributes:
    TIME_MAJOR: Declares that its sequences are [T, B, ...], for `CheckLayer`.
  """

  TIME_MAJOR: ClassVar[bool] = False
  _HAS_NOISY_WEIGHTS: ClassVar[bool] = False

  _site: _Site
  _strays: list[str]
  _children: dict[str, Any]
  _vars: dict[str, tf.Variable]
  _accumulators: dict[str, accumulators.Accumulator]
  _complete: bool

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('name', '', "The layer's name, which is part of its variables' names.")
    p.Define('dtype', tf.float32, "The type in which the layer's weights are stored.")
    p.Define(
      'fprop_dtype',
      None,
      "The type in which the layer computes; None for its parent's, or else dtype.",
      validator=checks.FLOAT_DTYPE,
    )
    p.Define(
      'random_seed',
      None,
      "A seed for the layer's initial weights and dropout; None for its parent's.",
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define(
      'is_inference', None, 'A hint to your own layers that they are built only for inference.'
    )
    p.Define(
      'params_init',
      weights.DefaultParamInit(),
      'The initializer of the weights: a py_utils.WeightInit.',
    )
    p.Define(
      'skip_lp_regularization', None, "Exempts the layer's weights from L1 and L2 penalties."
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    if not params.name:
      raise AssertionError(f'{type(self).__name__} needs a name: set params.name.')
    super().__init__(params)

  @staticmethod
  def CopyBaseParams(
    from_params: hyperparams.Params, to_params: hyperparams.Params
  ) -> hyperparams.Params:
    """Copies base params, such as `fprop_dtype`, to a child that leaves them unset.

    Args:
      from_params: The parent's params.
      to_params: The child's params, which are changed and returned.
    """
    inherited = {n: from_params.Get(n) for n in _INHERITED_IF_NONE if to_params.Get(n) is None}
    if to_params.dtype == tf.float32:
      inherited['dtype'] = from_params.dtype
    if weights.IsDefaultParamInit(to_params.params_init):
      inherited['params_init'] = from_params.params_init.Copy()
    for name, value in inherited.items():
      tree.Assign(
        to_params, name, value, attrs.evolve(tree.Entries(from_params)[name].origin, derived=False)
      )
    noise.Inherit(from_params, to_params)
    return to_params

  def CreateChild(self, name: str, params: hyperparams.Params, *, scoped: bool = True) -> None:
    """Builds the child layer `self.<name>`, whose weights are `theta.<name>`.

    Args:
      name: The child's key, and its `params.name` if that is empty.
      params: The child's params. They are copied, and inherit as `CopyBaseParams` says.
      scoped: Whether the child's name is part of its variables' names.

    Raises:
      ValueError: The layer is already constructed. Call this in `__init__`.
      AssertionError: A child or a variable already has that name.
    """
    self._RequireFreeName(name)
    self._children[name] = self._Build(params, name, name, self._ChildSite(name, scoped))

  def CreateChildren(self, name: str, params: NestedParams) -> None:
    """Builds a list or a dict of child layers, as `CreateChild` builds one.

    Args:
      name: The key under which `self` and `theta` hold them, in the structure of `params`.
      params: Their params, nested to any depth. Unnamed ones are called `<name>_0` and so on.
    """
    self._RequireFreeName(name)
    nested = NestedMap(
      {name: NestedMap.FromNestedDict(list(params) if isinstance(params, tuple) else params)}
    )
    children = [
      self._Build(each, key, f'{name}_{i}', self._ChildSite(name))
      for i, (key, each) in enumerate(nested.FlattenItems())
    ]
    self._children[name] = nested.Pack(children)[name]

  def CreateVariable(
    self,
    name: str,
    var_params: hyperparams.Params,
    trainable: bool = True,
    *,
    init_shape: Sequence[int] | None = None,
  ) -> None:
    """Makes the variable `vars.<name>`, whose value `FProp` reads as `theta.<name>`.

    Args:
      name: A name that no child or variable of this layer has.
      var_params: Its shape, initializer and type, from `py_utils.WeightParams`.
      trainable: Whether learners may update it.
      init_shape: The shape whose fan-in and fan-out scale the initializer, if not its own.

    Raises:
      ValueError: The layer is already constructed, or another variable has the same full name.
    """
    self._RequireFreeName(name)
    p = self.params
    full_name = '/'.join([*self._Scopes(), name, 'var'])
    exempt = p.skip_lp_regularization or weights.SKIP_LP_REGULARIZATION in var_params.collections
    shape = tuple(int(size) for size in var_params.shape)
    spec = weights.VariableSpec(
      name=full_name,
      shape=shape,
      dtype=var_params.dtype,
      init=var_params.init,
      seed=p.random_seed,
      trainable=trainable,
      regularized=not exempt,
      init_shape=tuple(init_shape or shape),
    )
    made = self._site.variables
    if full_name not in made:
      made[full_name] = self._site.factory(spec)
    elif made[full_name].shape != shape or not self._SharesVariables():
      raise errors.BadValueError(f'Two variables are named {full_name}. Name their layers apart.')
    self._vars[name] = made[full_name]

  def RegisterAccumulator(self, name: str, acc: accumulators.Accumulator) -> None:
    """Adds an accumulator as `self.accumulators.<name>`. Call this in `__init__`."""
    self._RequireFreeName(name)
    self._accumulators[name] = acc

  def _CreateLayerVariables(self) -> None:
    """Runs once after `__init__`. A subclass may make its variables in either."""

  def _child_variable_scope_override(self) -> ScopeOverrides:
    """Returns, by child, the scopes that replace this layer's name in its variables' names."""
    return {}

  def FProp(self, theta: NestedMap, *args: Any, **kwargs: Any) -> Any:
    """Computes the layer's function. A subclass defines the inputs and the results.

    Args:
      theta: The weights of this layer and its children, in the structure of `self.theta`.
      *args: The inputs.
      **kwargs: Further inputs, by name.
    """
    raise NotImplementedError(f'{type(self).__name__} does not implement FProp.')

  def PostTrainingStepUpdate(self) -> tf.Operation | None:
    """Runs after each step that moved the weights. An override may assign to variables."""
    for child in self.children.Flatten():
      child.PostTrainingStepUpdate()
    return tf.group()

  def AddGlobalVN(self, theta: NestedMap) -> NestedMap:
    """Returns `theta`, with weight noise if the layer has any. An override may call `AddVN`."""
    if self._HAS_NOISY_WEIGHTS and noise.IsOn(self.params):
      theta.update({name: self.AddVN(theta[name]) for name in self._vars})
    return theta

  def AddVN(self, value: tf.Tensor, per_step: bool = False) -> tf.Tensor:
    """Returns `value` with variational noise, in training and if `params.vn` asks for it.

    Per-step noise is not supported, so with `per_step` it returns `value` as it is.
    """
    if per_step or self.do_eval or not noise.IsOn(self.params):
      return value
    return noise.Add(self.params.vn, value, self.DrawSeed())

  def FPropDefaultTheta(self, *args: Any, **kwargs: Any) -> Any:
    """Calls `FProp` with the layer's own weights."""
    return self.FProp(self.theta, *args, **kwargs)

  def __call__(self, *args: Any, **kwargs: Any) -> Any:
    """Calls `FPropDefaultTheta`."""
    return self.FPropDefaultTheta(*args, **kwargs)

  @classmethod
  def FPropMeta(cls, *args: Any, **kwargs: Any) -> NestedMap:
    """Estimates the cost and the output shapes of `FProp`, without running it.

    Args:
      *args: The layer's params, then a `tshape.Shape` for each input of `FProp`.
      **kwargs: The shapes of further inputs, by name.

    Returns:
      A map of `flops` and `out_shapes`, a tuple with a shape for each result.
    """
    raise NotImplementedError(f'{cls.__name__} does not implement FPropMeta.')

  @property
  def vars(self) -> NestedMap:
    """The variables of this layer and its children."""
    return NestedMap(self.children.Transform(lambda child: child.vars), **self._vars)

  @property
  def theta(self) -> NestedMap:
    """`vars`, cast to the type in which each layer computes. Read it inside the gradient tape."""
    own = {name: self._Weight(variable) for name, variable in self._vars.items()}
    return self.AddGlobalVN(NestedMap(self.children.Transform(lambda child: child.theta), **own))

  @property
  def children(self) -> NestedMap:
    """The child layers, by the names that they were created under."""
    return NestedMap(self._children)

  @property
  def parent(self) -> 'BaseLayer | None':
    """The layer that created this one; None for the root."""
    return self._site.parent

  @property
  def path(self) -> str:
    """The `params.name` of each layer from the root to this one, joined by dots."""
    return tree.Join(self.parent.path if self.parent else '', self.params.name)

  @property
  def do_eval(self) -> bool:
    """Whether the layer is in eval mode now, so that it applies no dropout."""
    return self._site.always_eval or step_context.Current().do_eval

  def DrawSeed(self) -> tf.Tensor:
    """Returns a new int64 [2] seed for `tf.random.stateless_*`.

    Randomness that comes from it is the same after a resume, and when activations are recomputed.
    """
    return step_context.DrawSeed(ThetaPath(self), self.params.random_seed)

  def GetDescendant(self, path: str) -> Any:
    """Returns the layer at a path such as `a.b[0]`, or this layer for an empty path."""
    if not path:
      return self
    node: Any = self
    for step in tree.SplitPath(path):
      if isinstance(node, BaseLayer) and isinstance(step, int):
        raise TypeError(f'{path}: {node.path} is a layer, not a list.')
      node = node.children[str(step)] if isinstance(node, BaseLayer) else node[step]
    return node

  def __getattr__(self, name: str) -> Any:
    if name in self.__dict__.get('_children', ()):
      return self._children[name]
    if hasattr(type(self), name):
      return object.__getattribute__(self, name)  # A property failed: show its own error.
    if member := lingvo_names.Find('layer_members', name):
      return member.__get__(self)  # type: ignore[attr-defined]
    raise AttributeError(f'{name} is not a sub-layer or an attribute of {type(self).__name__}.')

  def _repr_html_(self) -> str:
    return html_tree.Html(layer_tree.Of(self, self.path))

  def _CastToFPropDtype(self, value: _Nest) -> _Nest:
    """Casts the floating-point tensors in `value` to the type in which this layer computes."""
    dtype = structures.FPropDtype(self.params)

    def Cast(x: tf.Tensor) -> tf.Tensor:
      differs = hasattr(x, 'dtype') and x.dtype != dtype and tf.as_dtype(x.dtype).is_floating
      return tf.cast(x, dtype) if differs else x

    return tf.nest.map_structure(Cast, value)

  def _Weight(self, variable: tf.Variable) -> tf.Tensor:
    """What `theta` holds for one of this layer's variables."""
    name = weights.Name(variable)
    value = self._CastToFPropDtype(step_context.Current().weights.get(name, variable))
    for adapt in self._site.adapters.get(name, ()):
      value = adapt(value)
    return value

  def _Build(
    self, params: hyperparams.Params, key: str, default_name: str, site: _Site
  ) -> 'BaseLayer':
    if not IsLayerParams(params):
      where = tree.Join(tree.PathOf(self.params), key)
      raise errors.BadValueError(f'{where} must be the params of a layer, not {params!r}.')
    child = self.CopyBaseParams(self.params, params.Copy())
    child.name = child.name or default_name
    tree.StampPaths(child, tree.Join(tree.PathOf(self.params), key))
    key = tree.Join(ThetaPath(self), key)
    token = construction.next_site.set(attrs.evolve(site, parent=self, key=key))
    try:
      return child.Instantiate()
    finally:
      construction.next_site.reset(token)

  def _Scopes(self) -> tuple[str, ...]:
    return (*self._site.scopes, self.params.name) if self._site.scoped else self._site.scopes

  def _SharesVariables(self) -> bool:
    return any(isinstance(scope, SharedScope) for scope in self._Scopes())

  def _ChildSite(self, name: str, scoped: bool = True) -> _Site:
    instead = self._child_variable_scope_override().get(name)
    scopes = self._Scopes() if instead is None else (*self._site.scopes, *instead)
    return attrs.evolve(self._site, scoped=scoped, scopes=scopes)

  def _RequireFreeName(self, name: str) -> None:
    if self._complete:
      raise ValueError(f'Cannot add {name} to {self.path}: the layer is already constructed.')
    if name in self._children or name in self._vars:
      raise AssertionError(f'{name} is already a child or a variable of {self.path}.')

  def _Complete(self) -> None:
    if self._strays:
      raise ValueError(
        f'{self.path} instantiated a {self._strays[0]} without registering it. Use CreateChild.'
      )
    self._complete = True


def IsLayerParams(x: Any) -> bool:
  """Returns whether `x.Instantiate()` would give a layer."""
  return (
    isinstance(x, hyperparams.InstantiableParams)
    and isinstance(x.cls, type)
    and issubclass(x.cls, BaseLayer)
  )


def Descendants(layer: BaseLayer) -> Iterator[BaseLayer]:
  """Yields `layer` and every layer inside it, parents first."""
  yield layer
  for child in layer.children.Flatten():
    yield from Descendants(child)


def DescendantsOfType(layer: BaseLayer, kind: type[_Layer]) -> list[_Layer]:
  return [each for each in Descendants(layer) if isinstance(each, kind)]


def Accumulators(layer: BaseLayer) -> NestedMap:
  """Those of a layer and its children, in the structure of its `theta`."""
  return NestedMap(layer.children.Transform(Accumulators), **layer._accumulators)


def Overrides(layer: BaseLayer, owner: type, method: str) -> bool:
  """Whether the layer has another such method than its base class `owner`."""
  return getattr(type(layer), method) is not getattr(owner, method)


def ThetaPath(layer: BaseLayer) -> str:
  """Returns the path of a layer's weights in the root's `theta`; empty for the root."""
  return layer._site.key or ''


def IsInEvalModeForGood(layer: BaseLayer) -> bool:
  return layer._site.always_eval


def _KeepInEvalMode(model: BaseLayer) -> None:
  for layer in Descendants(model):
    layer.__dict__['_site'] = attrs.evolve(layer._site, always_eval=True)


def Outline(params: hyperparams.Params) -> Any:
  """Builds an abstract model: the layer and its children, with no weights allocated.

  Its `vars` hold specs, each with a `name`, a `shape` and a `dtype`, in place of variables.
  """
  token = construction.next_site.set(None)
  try:
    named = params.Copy().Set(name=params.name or 'layer')
    return named.Instantiate(variable_factory=weights.ShapesOnly)
  finally:
    construction.next_site.reset(token)
