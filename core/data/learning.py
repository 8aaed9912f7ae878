"""What learning subwords needs beside a library: a sample, words of bounded length, and Ctrl-C."""

import collections
import concurrent.futures
import contextvars
import itertools
import re
import threading
from collections.abc import Callable, Iterable, Iterator

LONGEST = 1000  # SentencePiece's trainer silently skips a line of over 4,192 bytes.
_LONG_RUN = re.compile(rf'(?<!\S)\S{{{LONGEST + 1},}}|(?<!\s)\s{{{LONGEST + 1},}}')
# SentencePiece sums its coverage in float32, which reaches 1 before characters as rare as this.
_RARE = 2**-24
_RESERVED = '▅'  # SentencePiece skips a line that has it.
_NEVER_PIECES = f' \t\0{_RESERVED}'
_POLL_SECONDS = 0.1


def WithShortWords(text: str) -> Iterator[str]:
  """The text, cut within any very long word, on which BPE would take quadratic time."""
  runs = _LONG_RUN.finditer(text) if len(text) > LONGEST else ()
  cuts = [cut for run in runs for cut in range(run.start() + LONGEST, run.end(), LONGEST)]
  return (text[start:stop] for start, stop in itertools.pairwise([0, *cuts, len(text)]))


def EvenSample(texts: Iterable[str], limit: int) -> tuple[list[str], list[str]]:
  """Every k-th text, and the characters that SentencePiece would not learn from those alone.

  It takes one pass. k is odd, so both sides of alternating pairs are kept.
  """
  sample, stride, characters = [], 1, set[str]()
  for i, text in enumerate(texts):
    characters.update(text)
    if i % stride == 0:
      sample.append(text)
      if len(sample) > limit:
        sample, stride = sample[::3], stride * 3
  read = (text for text in sample if _RESERVED not in text)
  counts = collections.Counter(itertools.chain.from_iterable(read))
  least = counts.total() * _RARE
  return sample, sorted(x for x in characters - set(_NEVER_PIECES) if counts[x] <= least)


def Interruptibly(work: Callable[[], None]) -> None:
  """Runs `work` in a thread, since Python handles no signal while it is inside a native call."""
  future: concurrent.futures.Future[None] = concurrent.futures.Future()

  def Run() -> None:
    try:
      work()
      future.set_result(None)
    except BaseException as error:  # It is raised again in the caller's thread.
      future.set_exception(error)

  threading.Thread(target=contextvars.copy_context().run, args=[Run], daemon=True).start()
  while not future.done():
    concurrent.futures.wait([future], _POLL_SECONDS)
  future.result()
