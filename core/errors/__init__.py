"""Errors that are a user's mistake. The trainer prints them without a traceback.

Each also has the built-in type that Lingvo raises in its place, so ported `except` clauses work.
"""

import difflib
import importlib
import re
import types
from collections.abc import Iterable

PORTING_PAGE = 'docs/porting.md'
# Control characters but tab and LF, and the bytes of a file name that are not UTF-8.
_UNPRINTABLE = re.compile('[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]')


class UserError(Exception):
  """A user's mistake. The message says where it is, what is wrong and how to fix it."""

  def __str__(self) -> str:
    return Printable(super().__str__())


class BadValueError(UserError, ValueError):
  """A value, or the content of a file, that cannot be used."""


class TooLongError(BadValueError):
  """An input with more tokens than the model reads."""


class UnknownParamError(UserError, AttributeError):
  """An assignment to a param that was never defined."""


class NotFoundError(UserError, LookupError):
  """A model, file or checkpoint that is not there."""


class NotSupportedError(UserError, NotImplementedError):
  """A request for something that this library does not do."""


def Printable(text: str) -> str:
  """Returns `text` with Python's escapes for the characters that would control a terminal."""
  return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def Suggest(name: str, known: Iterable[str]) -> str:
  """Returns a sentence with the known names nearest to `name`, or all of them if none is near."""
  by_lower_case = {key.lower(): key for key in known}
  nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=3)
  if nearest:
    return f'Did you mean {" or ".join(by_lower_case[key] for key in nearest)}?'
  return f'Choose from: {", ".join(sorted(by_lower_case.values())) or "(nothing)"}.'


def ImportExtra(module: str, extra: str) -> types.ModuleType:
  """Imports and returns an optional dependency.

  Args:
    module: The name of the module.
    extra: The extra of paramzoo that installs it, such as `speech`.

  Raises:
    NotSupportedError: It is not installed. The message has the command that installs it.
  """
  try:
    return importlib.import_module(module)
  except ModuleNotFoundError as error:
    raise NotSupportedError(
      f'This needs the package {error.name}, of the extra {extra}. In a clone of paramzoo, run: '
      f'pip install ".[{extra}]". For a wheel, put its path in place of the dot.'
    ) from error
