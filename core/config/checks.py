"""Validators for `Params.Define` that check type and range together, with plain messages."""

import math
import numbers
import re
from collections.abc import Callable, Collection, Hashable
from typing import Any

from zoo.core import errors
from zoo.core.config import tree
from zoo.core.system import deferred


def That(holds: Callable[[Any], Any], expectation: str) -> tree.Validator:
  """A validator whose message reads "<path> must be <expectation>"."""

  def Check(_: None, attribute: tree.Named, value: Any) -> None:
    if not holds(value):
      raise ValueError(f'{attribute.name} must be {expectation}, not {value!r}')

  return Check


def OneOf(choices: Collection[Hashable]) -> tree.Validator:
  """`choices` is read at each check, so it may be a registry that grows."""

  def Check(_: None, attribute: tree.Named, value: Any) -> None:
    if value not in choices:
      hint = errors.Suggest(str(value), map(str, choices))
      raise ValueError(f'{attribute.name} cannot be {value!r}. {hint}')

  return Check


def _IsInt(value: Any) -> bool:
  return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _IsNumber(value: Any) -> bool:
  return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def _IsRegex(pattern: str) -> bool:
  try:
    return bool(re.compile(pattern))
  except (re.error, TypeError):
    return False


# These three also tell overrides whether a word such as LayerNorm is a class or a text.
TEMPLATE = That(lambda x: not isinstance(x, str), 'the params of a class')
TEXT = That(lambda x: isinstance(x, str), 'a text')
REGEX = That(_IsRegex, 'a regular expression')
POSITIVE_INT = That(lambda x: _IsInt(x) and x > 0, 'a whole number above 0')
NON_NEGATIVE_INT = That(lambda x: _IsInt(x) and x >= 0, 'a whole number, 0 or more')
POSITIVE = That(lambda x: _IsNumber(x) and x > 0, 'a number above 0')
NON_NEGATIVE = That(lambda x: _IsNumber(x) and x >= 0, 'a number, 0 or more')
FRACTION = That(lambda x: _IsNumber(x) and 0 <= x <= 1, 'between 0 and 1')
BELOW_ONE = That(lambda x: _IsNumber(x) and 0 <= x < 1, 'at least 0 and below 1')
ABOVE_ZERO_TO_ONE = That(lambda x: _IsNumber(x) and 0 < x <= 1, 'above 0 and at most 1')
FLOAT_DTYPE = That(lambda x: deferred.IsDType(x) and x.is_floating, 'a floating-point dtype')
