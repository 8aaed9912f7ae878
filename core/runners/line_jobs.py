"""`--mode=predict` and `--mode=score`: one line out for each line in, as the lines arrive."""

import contextlib
import itertools
import logging
import pathlib
import queue
import re
import sys
import threading
from collections.abc import Callable, Iterator
from typing import BinaryIO

from zoo.core import data, errors
from zoo.core.codec_task.answering import Answerer
from zoo.core.codec_task.readout import Prediction
from zoo.core.data import lines, notes
from zoo.core.system import files, progress
from zoo.core.system.output import Output

_log = logging.getLogger(__name__)
_CHUNK_LINES = 1024
# A chunk is closed when no more input comes for this long.
_QUIET_SECONDS = 0.05

_Line = tuple[int, str]


def Run(engine: Answerer, purpose: data.Purpose, path: pathlib.Path | None, output: Output) -> None:
  """Answers a file or standard input.

  From file to file, a run that was killed goes on where it was, if the input, the weights and the
  params are the same.
  """
  name = str(path or 'Standard input')
  is_typed = not path and sys.stdin.isatty()
  if is_typed:
    _log.info('Type a line and press Enter. Ctrl-D ends.')
  numbered = enumerate(lines.Read(path) if path else _StandardInput(), 1)
  key = _Identity(engine, purpose, path) if path and path.is_file() and output.path else ''
  with output.Open(key) as (stream, done):
    terminal = _Terminal(stream)
    streams = stream.isatty() and purpose is data.Purpose.PREDICT
    streaming = engine.Streaming(terminal.Show) if streams else None
    if streams and is_typed and engine.codec._is_chat:
      with streaming or contextlib.nullcontext():
        _Chat(engine, name, numbered, terminal)
    elif streaming:
      with streaming:
        for each in numbered:
          terminal.Finish(*_Answer(engine, purpose, name, [each]))
    else:
      chunks = _Chunks(itertools.islice(numbered, done, None))
      _Write((_Answer(engine, purpose, name, chunk) for chunk in chunks), stream, done)


def RunOne(
  engine: Answerer, write: Callable[[Prediction], str], path: pathlib.Path | None, output: Output
) -> None:
  """Predicts a lone line, whose answer `write` turns into the whole output."""
  name = str(path or 'Standard input')
  numbered = enumerate(lines.Read(path) if path else _StandardInput(), 1)
  filled = list(itertools.islice((each for each in numbered if each[1].strip()), 2))
  if len(filled) != 1:
    raise errors.BadValueError(
      f'{output.path} holds the answer to one input, so {name} must have exactly one line.'
    )
  [predictions] = engine.Predict(_Records(engine, data.Purpose.PREDICT, name, filled))
  output.Write(write(predictions[0]).encode())


def _Identity(engine: Answerer, purpose: data.Purpose, path: pathlib.Path) -> str:
  """Of all that decides the answers."""
  return files.Digest(files.Stamp(path), purpose.value, engine.Identity())


def _StandardInput() -> Iterator[str]:
  # A thread that is still blocked in `sys.stdin` itself would abort the interpreter's exit.
  with open(sys.stdin.fileno(), 'rb', closefd=False) as stream:
    yield from lines.FromStream(stream, 'Standard input')


def _Write(chunks: Iterator[list[str]], stream: BinaryIO, done: int = 0) -> None:
  with progress.Counter('Answered', 'lines', done) as counter:
    for chunk in chunks:
      shown = map(errors.Printable if stream.isatty() else _AsOneLine, chunk)
      stream.write(''.join(line + '\n' for line in shown).encode())
      stream.flush()
      if not stream.isatty():
        counter.Add(len(chunk))


def _AsOneLine(text: str) -> str:
  return re.sub(r'\r\n|[\r\n]', r'\\n', text)


class _Terminal:
  """Shows an output as it grows."""

  def __init__(self, stream: BinaryIO) -> None:
    self._stream, self._shown = stream, 0

  def Show(self, text: str) -> None:
    self._stream.write(errors.Printable(text[self._shown :]).encode())
    self._stream.flush()
    self._shown = max(self._shown, len(text))

  def Finish(self, text: str) -> None:
    self.Show(text + '\n')
    self._shown = 0


def _Chat(engine: Answerer, name: str, numbered: Iterator[_Line], terminal: _Terminal) -> None:
  """Answers each line as the next turn of one conversation."""
  _log.info('The model remembers the conversation. An empty line starts a new one.')
  turns: tuple[str, ...] = ()
  for number, line in numbered:
    if not line.strip():
      turns = ()
      continue
    record = _Fitting(engine.codec, data.Record((*turns, line), name, number))
    (predictions,) = engine.Predict([record])
    terminal.Finish(engine.FormatLine(predictions))
    turns = (*record.fields, predictions[0].text)


def _Fitting(codec: data.Codec, chat: data.Record) -> data.Record:
  """The chat without as many of its first exchanges as the model has no room for."""
  while len(chat.fields) > 1:
    try:
      with notes.Collecting({}):
        codec.Encode([chat], data.Purpose.PREDICT)
      break
    except errors.TooLongError:
      _log.info('The conversation is too long for the model, which forgets its first exchange.')
      chat = chat._replace(fields=chat.fields[2:])
  return chat


def _Records(
  engine: Answerer, purpose: data.Purpose, name: str, chunk: list[_Line]
) -> list[data.Record]:
  return [
    data.Record(engine.codec.ParseLine(line, purpose), name, number) for number, line in chunk
  ]


def _Answer(engine: Answerer, purpose: data.Purpose, name: str, chunk: list[_Line]) -> list[str]:
  records = _Records(engine, purpose, name, chunk)
  if purpose is data.Purpose.PREDICT:
    found = zip(records, engine.Predict(records), strict=True)
    return ['' if record.is_blank else engine.FormatLine(each) for record, each in found]
  return ['' if score is None else f'{score:.6f}' for score in engine.Score(records)]


def _Chunks(items: Iterator[_Line]) -> Iterator[list[_Line]]:
  """Groups whatever has arrived, so that a file is batched and a person is answered at once."""
  arrived: queue.Queue[_Line | Exception] = queue.Queue(_CHUNK_LINES)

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
    if whole := [each for each in chunk if not isinstance(each, Exception)]:
      yield whole
    end = chunk[-1]
    if isinstance(end, StopIteration):
      return
    if isinstance(end, Exception):
      raise end
