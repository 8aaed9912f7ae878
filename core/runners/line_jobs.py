"""`--mode=predict` and `--mode=score`: one line out for each line in, as the lines arrive."""

import contextlib
import itertools
import logging
import os
import pathlib
import queue
import re
import sys
import threading
from collections.abc import Iterator
from typing import Any, BinaryIO

from zoo.core import data
from zoo.core.codec_task.engine import Engine
from zoo.core.data import lines
from zoo.core.system import files, progress

_log = logging.getLogger(__name__)
_CHUNK_LINES = 1024
# A chunk is closed when no more input comes for this long.
_QUIET_SECONDS = 0.05


def Run(
  engine: Engine,
  purpose: data.Purpose,
  input_path: str | None,
  output_path: str | None,
  identity: str,
) -> None:
  """Answers a file or standard input.

  From file to file, the output is renamed into place when it is whole, and a run that was killed
  goes on where it was if the input and `identity`, which stands for the model, are the same.
  """
  numbered = enumerate(lines.Read(pathlib.Path(input_path)) if input_path else _StandardInput(), 1)
  name = input_path or 'Standard input'

  def Answers(numbered: Iterator[tuple[int, str]]) -> Iterator[list[str]]:
    return (_Answer(engine, purpose, name, chunk) for chunk in _Chunks(numbered))

  if not output_path:
    terminal = _Terminal(sys.stdout.buffer)
    streams = sys.stdout.isatty() and purpose is data.Purpose.PREDICT
    if streams and (streaming := engine.task.Streaming(terminal.Show)):
      with streaming:
        for each in numbered:
          terminal.Finish(*_Answer(engine, purpose, name, [each]))
    else:
      _Write(Answers(numbered), sys.stdout.buffer)
    return
  target = partial = pathlib.Path(output_path)
  with files.Writing(target.parent):
    done = 0
    if (
      input_path
      and pathlib.Path(input_path).is_file()
      and (target.is_file() or not target.exists())
    ):
      stamp = files.Digest(files.Stamp(pathlib.Path(input_path)), identity, purpose.value)[:12]
      partial = target.with_name(f'{target.name}.{stamp}.partial')
      done = _KeepWholeLines(partial)
    target.parent.mkdir(parents=True, exist_ok=True)
    with partial.open('ab' if done else 'wb') as stream:
      _Write(Answers(itertools.islice(numbered, done, None)), stream, done)
    if partial != target:
      partial.replace(target)


def _StandardInput() -> Iterator[str]:
  # A thread that is still blocked in `sys.stdin` itself would abort the interpreter's exit.
  with open(sys.stdin.fileno(), 'rb', closefd=False) as stream:
    yield from lines.FromStream(stream, 'Standard input')


def _KeepWholeLines(partial: pathlib.Path) -> int:
  if not partial.exists():
    return 0
  count = size = 0
  with partial.open('rb') as stream:
    for line in itertools.takewhile(lambda line: line.endswith(b'\n'), stream):
      count, size = count + 1, size + len(line)
  os.truncate(partial, size)
  _log.info('Going on after line %d of %s.', count, partial)
  return count


def _Write(chunks: Iterator[list[str]], stream: BinaryIO, done: int = 0) -> None:
  with progress.Counter('Answered', 'lines', done) as counter:
    for chunk in chunks:
      shown = chunk if stream.isatty() else [re.sub(r'\r\n|[\r\n]', r'\\n', x) for x in chunk]
      stream.write(''.join(line + '\n' for line in shown).encode())
      stream.flush()
      if not stream.isatty():
        counter.Add(len(chunk))


class _Terminal:
  """Shows an output as it grows."""

  def __init__(self, stream: BinaryIO) -> None:
    self._stream, self._shown = stream, 0

  def Show(self, text: str) -> None:
    self._stream.write(text[self._shown :].encode())
    self._stream.flush()
    self._shown = max(self._shown, len(text))

  def Finish(self, text: str) -> None:
    self.Show(text + '\n')
    self._shown = 0


def _Answer(
  engine: Engine, purpose: data.Purpose, name: str, chunk: list[tuple[int, str]]
) -> list[str]:
  records = [
    data.Record(engine.task.codec.ParseLine(line, purpose), name, number) for number, line in chunk
  ]
  if purpose is data.Purpose.PREDICT:
    found = zip(records, engine.Predict(records), strict=True)
    return ['' if record.is_blank else engine.task.FormatLine(each) for record, each in found]
  return ['' if score is None else f'{score:.6f}' for score in engine.Score(records)]


def _Chunks(items: Iterator[Any]) -> Iterator[list[Any]]:
  """Groups whatever has arrived, so that a file is batched and a person is answered at once."""
  arrived: queue.Queue[Any] = queue.Queue(_CHUNK_LINES)

  def Read() -> None:
    try:
      for item in items:
        arrived.put(item)
      arrived.put(StopIteration())
    except Exception as error:
      arrived.put(error)

  threading.Thread(target=Read, daemon=True).start()
  while True:
    chunk = [arrived.get()]
    with contextlib.suppress(queue.Empty):
      while len(chunk) < _CHUNK_LINES and not isinstance(chunk[-1], Exception):
        chunk.append(arrived.get(timeout=_QUIET_SECONDS))
    end = chunk.pop() if isinstance(chunk[-1], Exception) else None
    if chunk:
      yield chunk
    if isinstance(end, StopIteration):
      return
    if end:
      raise end
