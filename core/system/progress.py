"""Progress on standard error: a bar on a terminal, and calm lines elsewhere."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Iterator
from typing import Self

import tqdm

from zoo.core import errors
from zoo.core.system import process

_log = logging.getLogger(__name__)
_SECONDS_BETWEEN_LINES = 10
_SECONDS_OF_SILENCE = 1.5


class _AboveTheBar(logging.Handler):
  def emit(self, record: logging.LogRecord) -> None:
    prefix = 'Warning: ' if record.levelno == logging.WARNING else ''
    tqdm.tqdm.write(prefix + errors.Printable(record.getMessage()), file=process.StandardError())


@contextlib.contextmanager
def ShowMessages() -> Iterator[None]:
  """Within this context, the library's messages go to standard error."""
  logger, handler = logging.getLogger('zoo'), _AboveTheBar()
  before = logger.level, logger.propagate
  logger.addHandler(handler)
  logger.setLevel(logger.level or logging.INFO)
  logger.propagate = False
  try:
    yield
  finally:
    logger.removeHandler(handler)
    logger.setLevel(before[0])
    logger.propagate = before[1]


@contextlib.contextmanager
def Doing(what: str) -> Iterator[None]:
  """Says what is going on, such as `Saving a checkpoint`, if it is not done at once."""
  timer = threading.Timer(_SECONDS_OF_SILENCE, _log.info, ['%s...', what])
  timer.daemon = True
  timer.start()
  try:
    yield
  finally:
    timer.cancel()


def Print(*lines: object, end: str = '\n') -> None:
  """Writes a report, which may quote users' text, to standard output."""
  print(errors.Printable('\n'.join(map(str, lines))), end=end, flush=True)


class Status:
  """One line that says how far some work is."""

  def __init__(self, bar_format: str = '{percentage:3.0f}%|{bar:12}| {desc}') -> None:
    on_terminal = sys.stderr.isatty() and _log.isEnabledFor(logging.INFO)
    self._bar = tqdm.tqdm(
      total=1.0,
      bar_format=bar_format,
      disable=not on_terminal,
      leave=False,
      dynamic_ncols=True,
      delay=0.5,
    )
    self._next_line = time.monotonic() + _SECONDS_OF_SILENCE

  def Show(self, text: str, share: float = 0.0, always: bool = False) -> None:
    if not self._bar.disable:
      self._bar.set_description_str(text, refresh=False)
      self._bar.update(min(share, 1.0) - self._bar.n)
    elif always or time.monotonic() >= self._next_line:
      self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
      _log.info('%s', text)

  def __enter__(self) -> Self:
    return self

  def __exit__(self, *_: object) -> None:
    self._bar.close()


class Counter(Status):
  """The status of work whose size is not known."""

  def __init__(self, title: str, unit: str, count: int = 0) -> None:
    super().__init__('{desc}')
    self._title, self._unit, self._count = title, unit, count

  def Add(self, count: int) -> None:
    self._count += count
    self.Show(f'{self._title}: {self._count:,} {self._unit}')
