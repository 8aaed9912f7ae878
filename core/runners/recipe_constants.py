"""The constants of a registered model: which class sets each, and what they were in earlier runs.

A built-in class whose constant changes lists the old value in `_UNTIL_VERSION`. For example,
`{1: {'EPOCHS': 3}}` keeps 3 epochs for the runs that began with a version up to 1.
"""

from typing import TypeVar

from zoo.core.base_model_params import SingleTaskModelParams

# It rises with each release in which a built-in recipe trains differently.
VERSION = 2
_Recipe = TypeVar('_Recipe', bound=SingleTaskModelParams)


def AsOfVersion(cls: type[_Recipe], version: int) -> _Recipe:
  """An instance with the constants that it inherited when a run of that version began."""
  recipe = cls()
  for owner in cls.__mro__:
    for until, values in sorted(vars(owner).get('_UNTIL_VERSION', {}).items(), reverse=True):
      for name, value in values.items():
        if version <= until and _Owner(cls, name) is owner:
          setattr(recipe, name, value)
  return recipe


def IsUsersChoice(recipe: SingleTaskModelParams, name: str) -> bool:
  """Whether a class outside paramzoo sets that constant, which must then hold exactly."""
  return not _Owner(type(recipe), name).__module__.startswith('zoo.')


def _Owner(cls: type, name: str) -> type:
  return next(each for each in cls.__mro__ if name in vars(each))
