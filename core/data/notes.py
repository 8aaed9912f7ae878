"""Accounting for what is read: corpora and codecs note all that they leave out or find odd."""

import contextlib
import contextvars
import logging
from collections.abc import Iterator, Mapping

import attrs

from zoo.core import errors

_log = logging.getLogger(__name__)
_LISTED = 30


@attrs.define
class Tally:
  """How often something was noted, where first, and whether it deserves a warning.

  Attributes:
    kinds: How often each kind of it was, for what `Count` counts.
  """

  count: int = 0
  place: str = ''
  warn: bool = False
  kinds: dict[str, int] = attrs.Factory(dict)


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


def Count(what: str, kind: str, count: int = 1, *, warn: bool = False) -> None:
  """Counts things by their kind, such as classes by their name."""
  notes = _current.get()
  if notes is not None:
    tally = notes.get(what) or notes.setdefault(what, Tally(warn=warn))
    tally.count += count
    tally.kinds[kind] = tally.kinds.get(kind, 0) + count


@contextlib.contextmanager
def Collecting(notes: Notes) -> Iterator[Notes]:
  token = _current.set(notes)
  try:
    yield notes
  finally:
    _current.reset(token)


def Listing(counts: Mapping[str, int]) -> str:
  """`a (3), b (2)`, and of a long list only the two ends."""
  items = [f'{name} ({count:,})' for name, count in counts.items()]
  if len(items) > _LISTED:
    items[_LISTED // 2 : -_LISTED // 2] = [f'[{len(items) - _LISTED:,} more]']
  return ', '.join(items)


def Line(what: str, tally: Tally) -> str:
  if tally.kinds:
    text = Listing(dict(sorted(tally.kinds.items(), key=lambda item: -item[1])))
  else:
    text = f'{tally.count:,}' + (f' (first: {tally.place})' if tally.place else '')
  return errors.Printable(f'{what}: {text}')


def Log(notes: Notes, prefix: str = '') -> None:
  for what, tally in notes.items():
    _log.log(logging.WARNING if tally.warn else logging.INFO, '%s%s', prefix, Line(what, tally))
