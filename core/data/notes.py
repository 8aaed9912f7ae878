"""Accounting for what is read: corpora and codecs note all that they leave out or find odd."""

import contextlib
import contextvars
import logging
from collections.abc import Iterator

import attrs

_log = logging.getLogger(__name__)


@attrs.define
class Tally:
  """How often something was noted, where first, and whether it deserves a warning."""

  count: int = 0
  place: str = ''
  warn: bool = False


Notes = dict[str, Tally]
_current: contextvars.ContextVar[Notes | None] = contextvars.ContextVar('notes', default=None)


def Note(what: str, place: str = '', count: int = 1, *, warn: bool = False) -> None:
  """Counts something that a corpus or a codec passes over, changes or finds odd.

  The counts are kept with the cached examples, and shown at each start and by `check_data`, as
  `<what>: 12 (first: <place>)`.

  Args:
    what: A heading that is the same each time, such as `Files that are not pictures`.
    place: Where this one is, such as `record.place`.
    count: How many there are at that place.
    warn: Whether it is likely to be a mistake. Then say in `what` how to mend it.
  """
  notes = _current.get()
  if notes is not None and count:
    notes.setdefault(what, Tally(0, place, warn)).count += count


@contextlib.contextmanager
def Collecting(notes: Notes) -> Iterator[Notes]:
  token = _current.set(notes)
  try:
    yield notes
  finally:
    _current.reset(token)


def Line(what: str, tally: Tally) -> str:
  return f'{what}: {tally.count:,}' + (f' (first: {tally.place})' if tally.place else '')


def Log(notes: Notes, prefix: str = '') -> None:
  for what, tally in notes.items():
    _log.log(logging.WARNING if tally.warn else logging.INFO, '%s%s', prefix, Line(what, tally))
