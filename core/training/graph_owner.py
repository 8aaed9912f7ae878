"""What decides a model's graphs, so that a stored one is used only while it is right."""

import functools
import logging
import re
from collections.abc import Mapping
from typing import Any

import attrs
import tensorflow as tf

from zoo.core import activations, base_input_generator, base_layer, data, hyperparams
from zoo.core.config import code_digest, tree
from zoo.core.graph import step_context, stored, weights
from zoo.core.system import files

_PLACES = ('assets_dir', 'data_dir')
# The params that only the training loop reads, unless a user's code does.
_OF_THE_LOOP = re.compile(
  r'min_steps|max_(steps|epochs|tokens)|\w+_interval_\w+|save_\w+|early_stop'
)
# What every layer keeps, and what its params or its variables already tell.
_BOOKKEEPING = re.compile(
  '_(site|strays|children|vars|complete|params|stepper)|clock|import_report'
)
_SAME_FOR_ANY_GRAPH = (tf.Variable, logging.Logger, base_layer.BaseLayer)


def Of(model: base_layer.BaseLayer, more: Mapping[str, tf.Variable] | None = None) -> stored.Owner:
  """The model's variables, and a digest of the code, params and attributes that its graphs use.

  `more` has any variables besides the model's own, such as an optimizer's.
  """
  variables = {'global_step': step_context.GetOrCreateGlobalStepVar()}
  variables |= {**weights.ByName(model.vars), **(more or {})}
  layers = list(base_layer.Descendants(model))
  states = list(map(_State, layers))
  callbacks = {
    f'{i}/{name}': value
    for i, state in enumerate(states)
    for name, value in state.items()
    if isinstance(value, stored.Callback)
  }
  params, of_the_loop = _Split(model.params)
  roots = [*dict.fromkeys(map(type, layers)), params, states, list(map(_Settings, layers[1:]))]
  roots.append(activations._REGISTRY)  # Params hold only the names of these functions.
  digest, has_users_code = code_digest.OfModel(roots, _Identity)
  shapes = [(name, tuple(x.shape), x.dtype.name, x.trainable) for name, x in variables.items()]
  rest = repr(shapes), of_the_loop if has_users_code else ''
  return stored.Owner(digest and files.Digest(digest, *rest), variables, callbacks)


def _Split(params: hyperparams.Params) -> tuple[hyperparams.Params, str]:
  """The params without places and without those of the loop, and the latter as text."""
  params = _WithoutPlaces(params)
  if not isinstance(getattr(params, 'train', None), hyperparams.Params):
    return params, ''
  text = params.train.ToText()
  params.train.Delete(*filter(_OF_THE_LOOP.fullmatch, params.train.GetKeys()))
  return params, text


def _WithoutPlaces(params: hyperparams.Params) -> hyperparams.Params:
  params = params.Copy()
  for name in _PLACES:
    tree.SetEverywhere(params, name, '')
  return params


def _Settings(layer: base_layer.BaseLayer) -> str:
  """Its plain params, which a caller may have changed since it was built."""
  items = layer.params.IterParams()
  plain = [x for name, x in items if isinstance(x, str | float | int) and name not in _PLACES]
  return repr([plain, base_layer.IsInEvalModeForGood(layer)])


def _State(layer: base_layer.BaseLayer) -> dict[str, Any]:
  """The attributes that a layer has set for itself. An input's play no part in a graph."""
  if isinstance(layer, base_input_generator.BaseInputGenerator):
    return {}
  return {
    name: value
    for name, value in vars(layer).items()
    if not _BOOKKEEPING.fullmatch(name)
    and not isinstance(getattr(type(layer), name, None), functools.cached_property)
  }


def _Identity(value: Any) -> Any:
  """What a graph may take from an object that is not the user's; None if that is not known."""
  if isinstance(value, data.Codec):
    return value.Fingerprint()
  if isinstance(value, _SAME_FOR_ANY_GRAPH):
    return ''
  if isinstance(value, hyperparams.Configurable):
    content = value.content if isinstance(value, data.Asset) and value.is_ready else b''
    return [_WithoutPlaces(value.params), files.Digest(content)]
  if isinstance(value, tf.DType | tf.TensorShape | tf.TensorSpec):
    return repr(value)
  if isinstance(value, tf.Tensor) and not tf.is_symbolic_tensor(value):
    return [value.dtype.name, value.numpy()]
  if not type(value).__module__.startswith('zoo.'):
    return None
  return attrs.astuple(value, recurse=False) if attrs.has(type(value)) else ''
