"""SIGTERM and Ctrl-C: a request to stop at a safe point in training, and else a prompt end."""

import contextlib
import os
import signal
import socket
import threading
import types
from collections.abc import Callable, Iterator
from typing import Self

_CTRL_C_SECONDS = 1.5


class Interrupted(Exception):
  """Training was stopped by a signal, and saved."""

  def __init__(self, signal_number: int, step: int = 0) -> None:
    super().__init__(f'Stopped and saved at step {step}.')
    self.signal_number = signal_number


class StopRequest:
  """While it is open, the first signal is only noted. A second Ctrl-C ends the process at once."""

  def __init__(self) -> None:
    self.signal_number = 0
    self._previous: dict[int, Callable[[int, types.FrameType | None], None] | int | None] = {}

  def __enter__(self) -> Self:
    if threading.current_thread() is threading.main_thread():
      self._previous = {
        number: signal.signal(number, self._Note) for number in (signal.SIGINT, signal.SIGTERM)
      }
    return self

  def __exit__(self, *_: object) -> None:
    for number, handler in self._previous.items():
      signal.signal(number, handler or signal.SIG_DFL)

  def _Note(self, number: int, _: types.FrameType | None) -> None:
    self.signal_number = number
    if number == signal.SIGINT:
      # The system's own handler acts even while the main thread is inside TensorFlow.
      signal.signal(signal.SIGINT, signal.SIG_DFL)
      os.write(2, b'\nSaving after this step. Press Ctrl-C again to quit at once.\n')


@contextlib.contextmanager
def InstantCtrlC() -> Iterator[None]:
  """Lets the system end the process at Ctrl-C, during a native call that blocks every thread."""
  with contextlib.ExitStack() as undo:
    if threading.current_thread() is threading.main_thread():
      undo.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_DFL))
    yield


@contextlib.contextmanager
def PromptCtrlC() -> Iterator[None]:
  """Ends the process if a long native call keeps Python from acting on Ctrl-C."""
  if threading.current_thread() is not threading.main_thread() or (
    signal.getsignal(signal.SIGINT) is not signal.default_int_handler
  ):
    yield
    return
  handled = threading.Event()

  def Handle(number: int, frame: types.FrameType | None) -> None:
    handled.set()
    signal.default_int_handler(number, frame)

  def Watch() -> None:
    with receiver:
      while arrived := receiver.recv(1):
        is_ours = arrived[0] == signal.SIGINT and signal.getsignal(signal.SIGINT) is Handle
        if is_ours and not handled.wait(_CTRL_C_SECONDS):
          os._exit(128 + signal.SIGINT)

  receiver, sender = socket.socketpair()
  sender.setblocking(False)
  threading.Thread(target=Watch, daemon=True).start()
  signal.signal(signal.SIGINT, Handle)
  before = signal.set_wakeup_fd(sender.fileno())
  try:
    yield
  finally:
    signal.set_wakeup_fd(before)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sender.close()
