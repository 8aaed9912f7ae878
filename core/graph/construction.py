"""Constructing a layer: where in its model it is, and the steps that follow its `__init__`."""

import abc
import contextvars
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import attrs
import tensorflow as tf

from zoo.core import hyperparams
from zoo.core.config import tree
from zoo.core.errors import lingvo_hooks
from zoo.core.graph import weights

_Layer = TypeVar('_Layer')


@attrs.frozen
class Site(Generic[_Layer]):
  """Where in a model a layer is built.

  Attributes:
    parent: The layer being constructed around it, if any.
    key: Its path in the root's theta; None if `CreateChild` is not what builds it.
    scoped: Whether its name is part of its variables' names.
    scopes: What those names start with.
    factory: Makes its variables.
    variables: Those of the whole model so far, by name.
    adapters: By variable name, for the whole model, what changes a weight on its way into `theta`.
    always_eval: Whether it is in eval mode even while the model trains.
  """

  parent: _Layer | None = None
  key: str | None = None
  scoped: bool = True
  scopes: tuple[str, ...] = ()
  factory: weights.VariableFactory = attrs.Factory(weights.default_factory.get)
  variables: dict[str, tf.Variable] = attrs.Factory(dict)
  adapters: dict[str, list[Callable[[tf.Tensor], tf.Tensor]]] = attrs.Factory(dict)
  always_eval: bool = False


# Lingvo's `__init__(params)` has no room for the site, so it travels beside the call.
next_site: contextvars.ContextVar[Site | None] = contextvars.ContextVar('site', default=None)


class LayerMeta(abc.ABCMeta):
  """Wraps the outermost `__init__`, after which a layer gets its variables and is complete."""

  def __call__(
    cls,
    params: hyperparams.Params,
    *args: Any,
    variable_factory: weights.VariableFactory | None = None,
    **kwargs: Any,
  ) -> Any:
    lingvo_hooks.RefuseUncalled(cls)
    site = next_site.get() or Site()
    if site.parent is not None and site.key is None:
      site.parent._strays.append(cls.__name__)
    if variable_factory is not None:
      site = attrs.evolve(site, factory=variable_factory)
    layer: Any = object.__new__(cls)  # type: ignore[arg-type]
    layer.__dict__.update(
      _site=site, _strays=[], _children={}, _vars={}, _accumulators={}, _complete=False
    )
    token = next_site.set(attrs.evolve(site, parent=layer, key=None, scoped=True))
    try:
      with tree.Building(params):
        layer.__init__(params, *args, **kwargs)
        layer._CreateLayerVariables()
        layer._Complete()
    finally:
      next_site.reset(token)
    return layer
