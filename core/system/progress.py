"""Progress: a bar on a terminal or in a notebook, and calm lines on standard error elsewhere."""

import contextlib
import importlib
import logging
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Self

import tqdm

from zoo.core import errors
from zoo.core.system import html_tree, process

_log = logging.getLogger(__name__)
_SECONDS_BETWEEN_LINES = 10
_SECONDS_OF_SILENCE = 1.5
_SECONDS_BEFORE_A_BAR, _SECONDS_BETWEEN_DRAWINGS = 0.5, 0.25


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


class _TerminalBar:
  def __init__(self, has_share: bool) -> None:
    self._bar = tqdm.tqdm(
      total=1.0,
      bar_format='{percentage:3.0f}%|{bar:12}| {desc}' if has_share else '{desc}',
      leave=False,
      dynamic_ncols=True,
      delay=_SECONDS_BEFORE_A_BAR,
    )

  def Show(self, text: str, share: float) -> None:
    self._bar.set_description_str(text, refresh=False)
    self._bar.update(share - self._bar.n)

  def Close(self) -> None:
    self._bar.close()


class _NotebookBar:
  """An output of the cell that is redrawn in place. Unlike tqdm's, it needs no widgets."""

  def __init__(self, has_share: bool) -> None:
    self._has_share, self._id = has_share, uuid.uuid4().hex
    self._is_drawn, self._due = False, time.monotonic() + _SECONDS_BEFORE_A_BAR

  def Show(self, text: str, share: float) -> None:
    if time.monotonic() >= self._due:
      self._due = time.monotonic() + _SECONDS_BETWEEN_DRAWINGS
      bar = f'<progress value="{share:.3f}"></progress> {share:.0%} ' if self._has_share else ''
      self._Draw(text, f'{bar}<code>{html_tree.Escaped(text)}</code>')

  def Close(self) -> None:
    if self._is_drawn:
      self._Draw('', '')

  def _Draw(self, text: str, markup: str) -> None:
    content = {'text/plain': text, 'text/html': markup}
    display = importlib.import_module('IPython.display').display
    display(content, raw=True, display_id=self._id, update=self._is_drawn)
    self._is_drawn = True


def _IsInNotebook() -> bool:
  """A notebook has a kernel, which IPython on a terminal has not."""
  return 'IPython' in sys.modules and hasattr(sys.modules['IPython'].get_ipython(), 'kernel')


class Status:
  """One line that says how far some work is."""

  def __init__(self, has_share: bool = True) -> None:
    kind = _NotebookBar if _IsInNotebook() else _TerminalBar if sys.stderr.isatty() else None
    self._bar = kind(has_share) if kind and _log.isEnabledFor(logging.INFO) else None
    self._next_line = time.monotonic() + _SECONDS_OF_SILENCE

  def Show(self, text: str, share: float = 0.0, always: bool = False) -> None:
    if self._bar:
      self._bar.Show(text, min(share, 1.0))
    elif always or time.monotonic() >= self._next_line:
      self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
      _log.info('%s', text)

  def __enter__(self) -> Self:
    return self

  def __exit__(self, *_: object) -> None:
    if self._bar:
      self._bar.Close()


class Counter(Status):
  """The status of work whose size is not known."""

  def __init__(self, title: str, unit: str, count: int = 0) -> None:
    super().__init__(has_share=False)
    self._title, self._unit, self._count = title, unit, count

  def Add(self, count: int) -> None:
    self._count += count
    self.Show(f'{self._title}: {self._count:,} {self._unit}')
