"""Lingvo's modules for compiled ops, TPUs, GShard, GPipe and pruning, which refuse to be used."""

import types
from typing import NoReturn

from zoo.core import base_layer, errors


class _Refusing(type(base_layer.BaseLayer)):  # type: ignore[misc]
  """Makes classes that may be named, subclassed and tested for, but not called or looked into."""

  def __call__(cls, *args: object, **kwargs: object) -> NoReturn:
    raise _Refusal(cls)

  def __getattr__(cls, name: str) -> NoReturn:
    if name.startswith('_'):
      raise AttributeError(name)
    raise _Refusal(cls)


def _Refusal(cls: type) -> errors.NotSupportedError:
  origin = [each for each in cls.__mro__ if isinstance(each, _Refusing)][-1]
  return errors.NotSupportedError(
    f"Lingvo's {origin.__module__.removeprefix('zoo.core.')}.{origin.__name__} is left out of "
    f'paramzoo. See {errors.PORTING_PAGE}.'
  )


def Name(module: str, name: str) -> type:
  """What stands for a class or a function that is left out."""
  return _Refusing(name, (), {'__module__': module})


def Fill(module: types.ModuleType) -> None:
  """Gives an empty module every public name."""

  def Get(name: str) -> type:
    if name.startswith('_'):
      raise AttributeError(name)
    return vars(module).setdefault(name, Name(module.__name__, name))

  vars(module)['__getattr__'] = Get
