"""Checking another program's config: one error lists everything that cannot be followed."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

from zoo.core import errors

_T = TypeVar('_T')


class Config:
  """The keys of a file such as `config.json`, each read as the type that it must have.

  A value that cannot be used is noted, and a harmless one is returned in its place. Read all that
  is needed, then call `Check`.
  """

  def __init__(
    self, values: Mapping[str, Any], place: str, defaults: Mapping[str, Any] | None = None
  ) -> None:
    """Starts with no problems.

    Args:
      values: The file's content. A key that is null counts as left out.
      place: What to call the file, such as `The config.json of gpt2`.
      defaults: What the other program assumes for keys that are left out.
    """
    self.values = {**(defaults or {}), **{key: x for key, x in values.items() if x is not None}}
    self._place = place
    self._problems: list[str] = []

  def __contains__(self, key: str) -> bool:
    return key in self.values

  def Size(self, key: str, least: int = 1) -> int:
    """Returns the whole number under `key`. It is refused if it is missing or below `least`."""
    value = self.values.get(key)
    if type(value) is int and value >= least:
      return value
    self.Refuse(f'{key} must be a whole number of at least {least}, not {value!r}')
    return max(least, 1)

  def Number(self, key: str) -> float:
    """Returns the number under `key`, as a float. It is refused if it is missing."""
    value = self.values.get(key)
    if isinstance(value, int | float) and not isinstance(value, bool):
      return float(value)
    self.Refuse(f'{key} must be a number, not {value!r}')
    return 1.0

  def Rate(self, key: str) -> float:
    """Returns the number under `key`, such as a dropout rate. It is refused unless in [0, 1)."""
    rate = self.Number(key)
    if 0 <= rate < 1:
      return rate
    self.Refuse(f'{key} must be at least 0 and below 1')
    return 0.0

  def Flag(self, key: str) -> bool:
    """Returns the bool under `key`, or False if it is missing."""
    value = self.values.get(key, False)
    if not isinstance(value, bool):
      self.Refuse(f'{key} must be true or false, not {value!r}')
    return bool(value)

  def Choice(self, key: str, meanings: Mapping[str, _T]) -> _T:
    """Returns what `meanings` maps the value under `key` to. Any other value is refused."""
    self.RequireAmong({key: list(meanings)})
    if key not in self:
      self.Refuse(f'{key} is missing')
    return meanings.get(str(self.values.get(key)), next(iter(meanings.values())))

  def Section(self, key: str) -> 'Config':
    """Returns the object under `key`, which may be missing, as a `Config` that shares problems."""
    values = self.values.get(key, {})
    if not isinstance(values, Mapping):
      self.Refuse(f'{key} must be an object, not {values!r:.100}')
      values = {}
    section = Config(values, self._place)
    section._problems = self._problems
    return section

  def RequireAmong(self, implemented: Mapping[str, Sequence[Any]]) -> None:
    """Refuses each key that is there with another value than those listed for it."""
    for key, values in implemented.items():
      if key in self and self.values[key] not in values:
        there = f' (only {", ".join(map(repr, values))})' if values else ''
        self.Refuse(f'{key} = {self.values[key]!r:.100} is not implemented{there}')

  def RefuseOthers(self, known: Collection[str]) -> None:
    """Refuses each key that is not among the known ones."""
    for key, value in self.values.items():
      if key not in known:
        self.Refuse(f'{key} = {value!r:.100} is not implemented. If it does not matter, remove it')

  def Refuse(self, problem: str) -> None:
    """Notes a problem, given as a sentence without its full stop, for `Check` to report."""
    self._problems.append(problem)

  def Check(self) -> None:
    """Raises one `errors.NotSupportedError` that lists every problem, if there are any."""
    if self._problems:
      lines = [f'{self._place} cannot be followed:', *dict.fromkeys(self._problems)]
      raise errors.NotSupportedError('\n  '.join(lines))
