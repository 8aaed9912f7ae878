"""A params tree as JSON data. Unlike Lingvo's text it keeps types, so it rebuilds the tree."""

import enum
import functools
import inspect
import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from zoo.core import errors
from zoo.core.config import symbols, tree
from zoo.core.config.params import Configurable, Params
from zoo.core.system import deferred
from zoo.core.system.json_value import Json

_Resolver = Callable[[str], Any]
_IMPORTING = functools.partial(symbols.Resolve, may_import=True)


def ToJson(value: Any) -> Json:
  """Scalars and lists stand as they are; anything else is an object with one tag."""
  if isinstance(value, enum.Enum):
    return {'enum': [symbols.Name(type(value)), value.name]}
  if isinstance(value, np.generic | os.PathLike):
    return ToJson(value.item() if isinstance(value, np.generic) else os.fspath(value))
  if isinstance(value, float) and not math.isfinite(value):
    return {'float': str(value)}
  if isinstance(value, str | int | float | None):
    return value
  if isinstance(value, tree.Tree):
    return {'params': {name: ToJson(item) for name, item in value.IterParams()}}
  if type(value) is list:
    return [ToJson(item) for item in value]
  if type(value) is tuple:
    return {'tuple': ToJson(list(value))}
  if type(value) is dict:
    return {'dict': [[ToJson(key), ToJson(item)] for key, item in value.items()]}
  if deferred.IsDType(value):
    return {'dtype': value.name}
  if (inspect.isclass(value) or inspect.isfunction(value)) and '<' not in value.__qualname__:
    return {'symbol': symbols.Name(value)}
  return {'opaque': type(value).__name__}


def FromJson(data: Json, place: str = 'params.json', resolve: _Resolver = _IMPORTING) -> Any:
  """The inverse of `ToJson`. It imports the modules that the data names, and calls only `Params`.

  A param that the data does not mention keeps its default. `resolve` finds the class or the
  function of a name, and may be stricter.
  """
  try:
    return _Decode(data, None, tree.Origin(place), resolve)
  except errors.UserError:
    raise
  except (TypeError, ValueError, KeyError, AttributeError, RecursionError) as error:
    raise errors.BadValueError(f'{place} is damaged: {error!r:.200}') from None


def Survives(params: tree.Tree) -> bool:
  """Whether JSON can rebuild `params`. It cannot rebuild a lambda or a tensor, for example."""
  try:
    return bool(FromJson(ToJson(params)) == params)
  except errors.UserError:
    return False


def _Decode(data: Any, default: Any, origin: tree.Origin, resolve: _Resolver) -> Any:
  match data:
    case list():
      return [_Decode(item, None, origin, resolve) for item in data]
    case {'params': dict(fields)}:
      return _DecodeParams(fields, default, origin, resolve)
    case {'tuple': list(items)}:
      return tuple(_Decode(items, None, origin, resolve))
    case {'dict': list(pairs)}:
      return dict(_Decode(pairs, None, origin, resolve))
    case {'float': str(text)}:
      return float(text)
    case {'dtype': str(name)}:
      return deferred.AsDType(name)
    case {'symbol': str(name)}:
      return resolve(name)
    case {'enum': [str(name), str(member)]}:
      return resolve(name).__members__[member]
    case dict():
      raise errors.BadValueError(f'{origin} holds a value that cannot be rebuilt: {data!r:.200}')
  return data


def _DecodeParams(
  fields: dict[str, Any], default: Any, origin: tree.Origin, resolve: _Resolver
) -> tree.Tree:
  if 'cls' in fields:
    cls = _Decode(fields['cls'], None, origin, resolve)
    if not (isinstance(cls, type) and issubclass(cls, Configurable)):
      raise errors.BadValueError(f'{origin} names {cls!r}, which is not a class with Params.')
    params: tree.Tree = cls.Params()
  elif isinstance(default, tree.Tree) and default.GetKeys() and 'cls' not in default:
    params = default
  else:  # Its names are the user's, such as those of a multi-task model's tasks.
    params = Params()
    for name in fields:
      params.Define(name, None, '')
  for name, data in fields.items():
    entry = tree.RequireEntry(params, name, origin)
    tree.Assign(params, name, _Decode(data, entry.value, origin, resolve), origin)
  return params
