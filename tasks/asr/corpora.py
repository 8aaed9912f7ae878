"""Corpora whose records are the name of a recording and its transcript."""

import contextlib
import hashlib
import json
import math
import os
import pathlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from zoo.core import data, errors, hyperparams
from zoo.core.config import checks, code_digest, tree
from zoo.core.data import notes, rows, tables
from zoo.core.data.corpus import BLANK_ROWS, FilePattern
from zoo.core.system import cache, files
from zoo.tasks.asr import audio

_COMMON_VOICE = ('path', 'sentence')
_CLIPS = 'clips'  # Common Voice's folder of recordings.
# Those of NeMo, Common Voice, Hugging Face's AudioFolder and DeepSpeech.
_KNOWN_COLUMNS = (
  ('audio_filepath', 'text'),
  _COMMON_VOICE,
  ('file_name', 'transcription'),
  ('wav_filename', 'transcript'),
)
_AN4_LINE = re.compile(r'(?:<s>)?(.*?)(?:</s>)?\s*\((\S+)\)')


class _Listing(NamedTuple):
  """What one pass over a corpus finds: a digest of its records, and their recordings' names."""

  digest: str
  names: list[str]


class _Recordings(data.Corpus):
  """Records that name files, and so change when those files do."""

  def _Stamps(self, location: data.Location) -> Iterable[str]:
    listing, of_files = self._List(location), hashlib.sha256()
    for name in listing.names:
      with contextlib.suppress(OSError):  # The codec reports a file that is missing.
        stat = os.stat(audio.FileOf(name))
        of_files.update(repr((name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode())
    return [listing.digest, of_files.hexdigest()]

  def _Present(self, location: data.Location) -> list[pathlib.Path] | None:
    """The lists, and the folders of the recordings that they name, as far as they exist."""
    folders = set[str]()
    with contextlib.suppress(errors.UserError):  # Reading the records reports it.
      folders.update(map(os.path.dirname, self._List(location).names))
    present = map(pathlib.Path, sorted(filter(os.path.isdir, folders)))
    return [*(super()._Present(location) or []), *present]

  def _List(self, location: data.Location) -> _Listing:
    digest, names = hashlib.sha256(), []
    with notes.Collecting({}) as noted:
      for record in self._Read(location):
        digest.update(repr(record).encode())
        names.append(record.fields[0])
    # The counts of skipped rows are cached with the examples, so they must be in the digest too.
    digest.update(repr({what: tally.count for what, tally in noted.items()}).encode())
    return _Listing(digest.hexdigest(), names)

  def _WithoutPlace(self, record: data.Record, location: data.Location) -> data.Record:
    folder = f'{pathlib.Path(location.data_dir).absolute()}{os.sep}'
    return record._replace(fields=(record.fields[0].removeprefix(folder), *record.fields[1:]))

  def _Entries(self, path: pathlib.Path) -> Iterator[data.Record]:
    """The lines of a file, each as its first word and the rest."""
    for number, line in enumerate(self.ReadLines(path), 1):
      if words := line.split(maxsplit=1):
        yield data.Record((words[0], ''.join(words[1:]).strip()), str(path), number)
      else:
        data.Note(BLANK_ROWS, f'{path}, line {number}')


class Manifest(_Recordings, data.Table):
  """JSON Lines, CSV, TSV or a workbook with a row for each recording.

  With `columns` left as it is, those of Common Voice, of Hugging Face's AudioFolder and of
  DeepSpeech serve too. A row that has an `offset` means the `duration` seconds from there on.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(files='{split}.jsonl', columns=list(_KNOWN_COLUMNS[0]))
    p.Define(
      'audio_dir',
      '',
      "The folder from which recordings' relative names start, itself relative to the manifest's "
      "folder. Common Voice's is clips.",
    )
    return p

  def _Candidates(self, name: str) -> list[str]:
    candidates = super()._Candidates(name)
    if name.endswith('.jsonl') and self.params.files == '{split}.jsonl':
      for suffix in ('json', '[ct]sv'):
        candidates += super()._Candidates(name.removesuffix('jsonl') + suffix)
    return candidates

  def _List(self, location: data.Location) -> _Listing:
    """Each start asks several times, and a large manifest is slow to parse, so this is cached."""
    read = super()._List
    with notes.Collecting({}):
      paths = self.Find(self.params.files, location)
    key = files.Digest(
      self.params.ToText(),
      code_digest.Of(self.params),
      cache.ContentDigest(paths),
      # What else decides the folder that the recordings' names start from.
      repr([(path.absolute(), (path.parent / _CLIPS).is_dir()) for path in paths]),
      os.path.expanduser('~'),
    )
    stored = cache.Remembered('digests', key, lambda: json.dumps(read(location)).encode())
    return _Listing(*json.loads(stored))

  def _ReadFile(self, path: pathlib.Path) -> Iterator[data.Record]:
    if len(self.params.columns) != 2:
      raise errors.BadValueError(
        f"{self._Param('columns')} must name two columns: the recording's, then the transcript's."
      )
    for record, *_ in self._RowsBy(self._ReaderOf(path), path, path.absolute().parent):
      if record.is_blank:
        data.Note(BLANK_ROWS, record.place)
      elif not record.fields[0].strip():
        data.Note('Rows that name no recording, and are left out', record.place, warn=True)
      else:
        yield record

  def _RowsBy(
    self, reader: tables._Columns, path: pathlib.Path, folder: pathlib.Path
  ) -> Iterator[tables.WholeRow]:
    folder /= self.params.audio_dir
    columns = tuple(reader.params.columns)
    reads_path = columns == _COMMON_VOICE[: len(columns)]
    has_clips = reads_path and not self.params.audio_dir and (folder / _CLIPS).is_dir()
    for row in reader._Rows(path):
      name, *transcript = row.record.fields or ['']
      if name.strip():
        is_common_voice = has_clips and _COMMON_VOICE[1] in map(rows.Fold, row.names)
        start = folder / _CLIPS if is_common_voice else folder
        file = os.path.join(start, os.path.expanduser(name.strip()))
        row = row._replace(record=row.record._replace(fields=(_PartOfRow(file, row), *transcript)))
      yield row

  def _ReaderOf(self, path: pathlib.Path, given: str = '') -> tables._Columns:
    """The reader of a file, with whichever of the known columns that file has.

    To predict, only a recording's column is read. It is that of a whole pair, if the file has one.
    """
    own, count = super()._ReaderOf(path, given), len(self.params.columns)
    if tuple(self.params.columns) != _KNOWN_COLUMNS[0][:count]:
      return own

    def Reading(columns: Sequence[str]) -> tables._Columns:
      params = own.params.Copy().Set(columns=list(columns))
      tree.StampPaths(params, tree.PathOf(self.params))
      return params.Instantiate()

    lone = [pair[:1] for pair in _KNOWN_COLUMNS] if count == 1 else []
    for columns in (*_KNOWN_COLUMNS, *lone):
      if not Reading(columns)._LacksColumns(path):
        return Reading(columns[:count])
    return own


def _PartOfRow(file: str, row: tables.WholeRow) -> str:
  cells = {rows.Fold(name): value for name, value in zip(row.names, row.values, strict=False)}
  offset, duration = ('' if (x := cells.get(key)) is None else x for key in ('offset', 'duration'))
  if offset == '':
    return file
  start = _Seconds(str(offset), row.record.place)
  end = None if duration == '' else start + _Seconds(str(duration), row.record.place)
  return audio.Part(file, start, end)


def _Seconds(text: str, place: str) -> float:
  with contextlib.suppress(ValueError):
    if 0 <= float(text) < math.inf:
      return float(text)
  raise errors.BadValueError(f'{place}, has {text!r:.60} where a time in seconds is expected.')


class _Folders(_Recordings):
  """Recordings that are listed by files within a folder."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('folder', '{split}', 'The folders to read: a name, a glob or a list of those.')
    return p

  def _Patterns(self, location: data.Location) -> list[FilePattern]:
    return [self.params.folder]

  def _OnFiles(self, names: list[str]) -> hyperparams.Params:
    return self.params.Copy().Set(folder=names)


class LibriSpeech(_Folders):
  """Folders that hold, at any depth, `*.trans.txt` with the recordings that those list."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('suffix', '.flac', 'The file suffix of the recordings.')
    return p

  def _Read(self, location: data.Location) -> Iterator[data.Record]:
    for folder in self.Find(self.params.folder, location):
      found = (
        pathlib.Path(parent, name)
        for parent, _, names in os.walk(folder.absolute(), followlinks=True)
        for name in names
        if name.endswith('.trans.txt') and not name.startswith('.')
      )
      if not (paths := sorted(found)):
        raise errors.NotFoundError(f'{folder} holds no transcripts, such as 19-198.trans.txt.')
      for path in paths:
        for entry in self._Entries(path):
          key, text = entry.fields
          yield entry._replace(fields=(str(path.parent / (key + self.params.suffix)), text))


class Kaldi(_Folders):
  """Folders with `wav.scp`, `text` and perhaps `segments`. A command in `wav.scp` is refused."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'audio_dir',
      '',
      'The folder from which the relative names in wav.scp start, itself relative to the data '
      'folder.',
    )
    return p

  def _Read(self, location: data.Location) -> Iterator[data.Record]:
    for folder in self.Find(self.params.folder, location):
      start = pathlib.Path(location.data_dir, self.params.audio_dir).absolute()
      recordings = {
        key: _KaldiFile(entry, start) for key, entry in self._Keyed(folder, 'wav.scp').items()
      }
      if self._Matches('segments', data.Location('', str(folder)))[1]:
        segments = self._Keyed(folder, 'segments')
        recordings = {key: _KaldiSegment(entry, recordings) for key, entry in segments.items()}
      for key, entry in self._Keyed(folder, 'text').items():
        if key in recordings:
          yield entry._replace(fields=(recordings.pop(key), entry.fields[1]))
        else:
          data.Note('Transcripts that have no recording, and are left out', entry.place, warn=True)
      for key in recordings:
        data.Note('Recordings that have no transcript, and are left out', key, warn=True)

  def _Keyed(self, folder: pathlib.Path, name: str) -> dict[str, data.Record]:
    [path] = self.Find(name, data.Location('', str(folder)))
    keyed: dict[str, data.Record] = {}
    for entry in self._Entries(path):
      first = keyed.setdefault(entry.fields[0], entry)
      if first is not entry:
        raise errors.BadValueError(
          f'{entry.place}, repeats the id {entry.fields[0]} of line {first.line}. Remove one.'
        )
    return keyed


def _KaldiFile(entry: data.Record, start: pathlib.Path) -> str:
  name = entry.fields[1]
  if name.endswith('|'):
    raise errors.BadValueError(
      f'{entry.place}, is a command, and those are never run. Give the name of a WAV, FLAC, MP3, '
      'Ogg or uncompressed SPHERE file.'
    )
  if not name or re.search(r'\.ark:\d+$', name):
    raise errors.BadValueError(f'{entry.place}, must give an id and then an audio file.')
  return os.path.join(start, os.path.expanduser(name))


def _KaldiSegment(entry: data.Record, recordings: dict[str, str]) -> str:
  cells = entry.fields[1].split()
  if len(cells) != 3 or cells[0] not in recordings:
    raise errors.BadValueError(
      f'{entry.place}, must give an id, a recording that wav.scp lists, a start and an end.'
    )
  key, start, end = cells
  last = None if end in ('-1', '-1.0') else _Seconds(end, entry.place)
  return audio.Part(recordings[key], _Seconds(start, entry.place), last)


class An4(_Recordings):
  """A checkout of cmusphinx/an4. It has no Dev of its own, so that is some speakers of Train."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'speakers_per_dev_speaker',
      10,
      "One in this many of Train's speakers, in the order of their names, is held out for Dev.",
      validator=checks.That(lambda n: isinstance(n, int) and n > 1, 'a whole number above 1'),
    )
    return p

  def _Patterns(self, location: data.Location) -> list[FilePattern]:
    part = 'train' if location.split == 'dev' else location.split
    return [f'etc/an4_{part}.fileids', f'etc/an4_{part}.transcription', 'wav']

  def _Read(self, location: data.Location) -> Iterator[data.Record]:
    [ids], [transcripts], [folder] = (self.Find(x, location) for x in self._Patterns(location))
    names = (pathlib.PurePosixPath(entry.fields[0]) for entry in self._Entries(ids))
    by_id = {name.name: name for name in names}
    speakers = sorted({name.parent.name for name in by_id.values()})
    every = self.params.speakers_per_dev_speaker
    held_out = speakers[every - 1 :: every] if location.split in ('train', 'dev') else []
    for entry in self._Entries(transcripts):
      match = _AN4_LINE.fullmatch(' '.join(entry.fields))
      if match is None or match[2] not in by_id:
        raise errors.BadValueError(f'{entry.place}, must end in (an id that {ids} lists).')
      name = by_id[match[2]]
      if (name.parent.name in held_out) == (location.split == 'dev'):
        yield entry._replace(fields=(str(folder.absolute() / f'{name}.wav'), match[1].strip()))
