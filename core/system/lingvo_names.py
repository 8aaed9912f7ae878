"""The one door to `porting/`, which is loaded only when a user's code asks for a name in it."""

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from zoo.core import errors

_P = ParamSpec('_P')
_Result = TypeVar('_Result')
PACKAGE = 'zoo.core.porting'
_ONLY_LINGVOS = frozenset({'use_short_seq_opt', 'per_step_padding', 'compute_atten_probs'})


def Find(module: str, name: str) -> object:
  """A public name of a module in `porting/`; None if it has none such."""
  if name.startswith('_'):
    return None
  found = importlib.import_module(f'{PACKAGE}.{module}')
  return getattr(found, name) if name in found.__all__ else None


def Others(module: str) -> Callable[[str], object]:
  """The `__getattr__` of a module of Lingvo's, whose further names are in `porting/`."""

  def Get(name: str) -> object:
    if (found := Find(module.rpartition('.')[2], name)) is None:
      raise AttributeError(f'{module} has no {name}. See {errors.PORTING_PAGE} for what it has.')
    return found

  return Get


def AlsoAsInLingvo(adapter: str) -> Callable[[Callable[_P, _Result]], Callable[_P, _Result]]:
  """Sends those calls of a method that have Lingvo's arguments to `porting.calls.<adapter>`."""

  def Decorate(method: Callable[_P, _Result]) -> Callable[_P, _Result]:
    signature = inspect.signature(method)

    def IsOurs(*args: object, **kwargs: object) -> bool:
      try:
        signature.bind(*args, **kwargs)
      except TypeError:
        return False
      return _ONLY_LINGVOS.isdisjoint(kwargs) and bool not in map(type, args)

    @functools.wraps(method)
    def Either(*args: _P.args, **kwargs: _P.kwargs) -> _Result:
      if IsOurs(*args, **kwargs):
        return method(*args, **kwargs)
      calls = importlib.import_module(f'{PACKAGE}.calls')
      return getattr(calls, adapter)(method, *args, **kwargs)

    return Either

  return Decorate
