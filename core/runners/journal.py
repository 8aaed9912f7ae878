"""The logs of a run, which a resume cuts back so that each step appears once."""

import contextlib
import json
import math
import mmap
import os
import pathlib
import time
from collections.abc import Iterable, Mapping

import tensorflow as tf

from zoo.core import metrics
from zoo.core.system import files

_RECORD_OVERHEAD = 16  # A TFRecord's length and two checksums.
_EVENTS_A_FILE = 1000  # Bounds what a resume must read.


class Events:
  """TensorBoard events. `owner` keeps the files of a trainer and an evaler apart."""

  def __init__(self, folder: pathlib.Path, owner: str) -> None:
    self.folder, self._owner = folder, owner
    self._writer: tf.io.TFRecordWriter | None = None
    self._count = 0

  def Write(self, step: int, summaries: Iterable[metrics.Summary]) -> None:
    summary = metrics.Summary(value=[value for each in summaries for value in each.value])
    try:
      if self._writer is None or self._count % _EVENTS_A_FILE == 0:
        self.close()
        self.folder.mkdir(parents=True, exist_ok=True)
        name = f'events.out.tfevents.{time.time():.6f}.{self._owner}'
        self._writer = tf.io.TFRecordWriter(str(files.ForTensorFlow(self.folder) / name))
        _Append(self._writer, tf.compat.v1.Event(file_version='brain.Event:2'))
      _Append(self._writer, tf.compat.v1.Event(step=step, summary=summary))
      self._writer.flush()
    except tf.errors.OpError as error:
      raise files.AsOsError(error.message, self.folder) from None
    self._count += 1

  def Rewind(self, step: int) -> None:
    """Removes the events after `step`."""
    for path in sorted(self.folder.glob(f'events.out.tfevents.*.{self._owner}'), reverse=True):
      size = kept = 0
      with contextlib.suppress(tf.errors.DataLossError):
        records = tf.data.TFRecordDataset(str(files.ForTensorFlow(path.parent) / path.name))
        for record in records.as_numpy_iterator():
          event = tf.compat.v1.Event.FromString(record)
          if event.step > step:
            break
          size, kept = size + len(record) + _RECORD_OVERHEAD, kept + event.HasField('summary')
      if kept:
        os.truncate(path, size)
        return
      path.unlink()

  def close(self) -> None:
    if self._writer is not None:
      with contextlib.suppress(tf.errors.OpError):  # Each write has already reported its failure.
        self._writer.close()
    self._writer, self._count = None, 0


def _Append(writer: tf.io.TFRecordWriter, event: tf.compat.v1.Event) -> None:
  event.wall_time = time.time()
  writer.write(event.SerializeToString())


def Scalars(values: Mapping[str, float]) -> metrics.Summary:
  return metrics.Summary(
    value=[metrics.Summary.Value(tag=name, simple_value=x) for name, x in values.items()]
  )


def WriteHparams(folder: pathlib.Path, values: Mapping[str, str | float]) -> None:
  """Lists a run in TensorBoard's HParams tab, with the scalars of the folders inside `folder`."""
  from tensorboard.plugins.hparams import summary_v2

  with contextlib.closing(Events(folder, 'hparams')) as events:
    events.Rewind(-1)
    summary = summary_v2.hparams_pb(dict(values)).SerializeToString()
    events.Write(0, [metrics.Summary.FromString(summary)])


class MetricsFile:
  """`metrics.jsonl`: one JSON object for each logged step."""

  def __init__(self, path: pathlib.Path) -> None:
    self._path = path

  def Write(self, row: Mapping[str, float]) -> None:
    self._path.parent.mkdir(parents=True, exist_ok=True)
    finite = {name: x if math.isfinite(x) else None for name, x in row.items()}
    with self._path.open('a') as stream:
      stream.write(json.dumps(finite) + '\n')

  def Rows(self) -> list[dict[str, float]]:
    """All but a last line that is still being written."""
    text = self._path.read_text() if self._path.exists() else ''
    return list(map(json.loads, text.split('\n')[:-1]))

  def Sync(self) -> None:
    if self._path.exists():
      files.Sync(self._path)

  def Rewind(self, step: int) -> dict[str, float]:
    """Removes the rows after `step`, reading from the end, and returns the last that stays."""
    if not self._path.exists() or not self._path.stat().st_size:
      return {}
    with self._path.open('rb+') as stream, mmap.mmap(stream.fileno(), 0) as text:
      end, row = _LastRowUpTo(text, step)
    os.truncate(self._path, end)
    return row


def _LastRowUpTo(text: mmap.mmap, step: int) -> tuple[int, dict[str, float]]:
  """Where the last whole row of at most that step ends, and the row."""
  end = len(text)
  while end:
    start = text.rfind(b'\n', 0, end - 1) + 1
    line = text[start:end]
    with contextlib.suppress(ValueError, KeyError, TypeError):  # A crash may have torn it.
      if line.endswith(b'\n') and (row := json.loads(line))['step'] <= step:
        return end, row
    end = start
  return 0, {}
