"""Turning SIGTERM and Ctrl-C into a request to stop at a safe point."""

import os
import signal
import threading
from typing import Any, Self


class Interrupted(Exception):
  """Training was stopped by a signal, and saved."""

  def __init__(self, signal_number: int, step: int = 0) -> None:
    super().__init__(f'Stopped and saved at step {step}.')
    self.signal_number = signal_number


class StopRequest:
  """While it is open, the first signal is only noted. A second Ctrl-C ends the process at once."""

  def __init__(self) -> None:
    self.signal_number = 0
    self._previous: dict[int, Any] = {}

  def __enter__(self) -> Self:
    if threading.current_thread() is threading.main_thread():
      self._previous = {
        number: signal.signal(number, self._Note) for number in (signal.SIGINT, signal.SIGTERM)
      }
    return self

  def __exit__(self, *_: object) -> None:
    for number, handler in self._previous.items():
      signal.signal(number, handler or signal.SIG_DFL)

  def _Note(self, number: int, _: Any) -> None:
    self.signal_number = number
    if number == signal.SIGINT:
      # The system's own handler acts even while the main thread is inside TensorFlow.
      signal.signal(signal.SIGINT, signal.SIG_DFL)
      os.write(2, b'\nSaving after this step. Press Ctrl-C again to quit at once.\n')
