"""An output in pieces, as it is made."""

import contextlib
import queue
import threading
from collections.abc import Callable, Generator
from concurrent import futures

from zoo.core.codec_task.answering import Answerer


class Streamer:
  """Runs streams on an engine that nothing else uses, one after another."""

  def __init__(self, engine: Answerer) -> None:
    self.engine = engine
    self._lock = threading.Lock()

  def Pieces(self, answer: Callable[[], str]) -> Generator[str, None, None]:
    """Yields texts that add up to `answer()`, which predicts one record with the engine.

    The search runs ahead in a thread, so a slow reader holds up no other stream. It ends when the
    generator is closed.
    """
    texts: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    closed = threading.Event()

    def Listen(text: str) -> bool:
      texts.put(text)
      return closed.is_set()

    def Search() -> None:
      try:
        with self._lock, self.engine.Streaming(Listen) or contextlib.nullcontext():
          texts.put(answer())
      finally:
        texts.put(None)

    with futures.ThreadPoolExecutor(1) as pool:
      search, shown = pool.submit(Search), 0
      try:
        for text in iter(texts.get, None):
          if len(text) > shown:
            yield text[shown:]
            shown = len(text)
        search.result()
      finally:
        closed.set()
