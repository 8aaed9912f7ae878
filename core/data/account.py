"""The account of a data set: what it was read from, and what was passed over."""

import collections
import os
import pathlib
from collections.abc import Iterable, Sequence

import attrs

from zoo.core.data import globs, labels, notes
from zoo.core.data.codec import Codec
from zoo.core.data.corpus import Corpus, Location
from zoo.core.data.store import Store

_MANY_FILES = 5


def RecordsByFile(stores: Sequence[Store]) -> dict[str, int]:
  """By folder, where each record is a file of its own."""
  counts = collections.Counter[str]()
  for summary in (each.summary for each in stores):
    by_folder = len(summary.sources) == summary.records > _MANY_FILES
    for source, count in zip(summary.sources, summary.counts, strict=True):
      counts[os.path.dirname(source) + os.sep if by_folder else source] += count
  return dict(counts)


def Of(stores: Sequence[Store]) -> notes.Notes:
  """The records of each file, and then all that the corpora and the codec noted."""
  by_file = RecordsByFile(stores)
  merged = {'Records read': notes.Tally(sum(by_file.values()), kinds=by_file)}
  for summary in (each.summary for each in stores):
    for what, tally in (*summary.read_notes.items(), *summary.encode_notes.items()):
      total = merged.setdefault(what, attrs.evolve(tally, count=0, kinds={}))
      total.count += tally.count
      for kind, count in tally.kinds.items():
        total.kinds[kind] = total.kinds.get(kind, 0) + count
  return merged


def UnusedClasses(codec: Codec, noted: notes.Notes) -> notes.Notes:
  """A warning of the classes that no training record has."""
  seen = noted.get(labels.CLASSES, notes.Tally()).kinds
  label_sets = [each for each in codec.assets if isinstance(each, labels.LabelSet)]
  unused = {name: 0 for each in label_sets for name in each.names if name not in seen}
  if not (seen and unused):
    return {}
  return {'Classes that cannot be learned, for want of records': notes.Tally(0, '', True, unused)}


def Present(corpora: Iterable[tuple[Corpus, Location]]) -> list[pathlib.Path] | None:
  """The files and folders that corpora would read; None if any does not declare its files."""
  found = [corpus._Present(location) for corpus, location in corpora]
  return None if None in found else [path for paths in found for path in paths or ()]


def Unread(data_dir: pathlib.Path, used: Iterable[pathlib.Path], lacks_dev: bool) -> notes.Notes:
  """The entries of the data folder that neither are one of the `used` paths nor hold one."""
  paths = {pathlib.Path(os.path.abspath(path)) for path in used}
  reached = paths | {parent for path in paths for parent in path.parents}
  entries = [] if data_dir in paths else sorted(data_dir.glob('[!.]*'))
  names = [each.name for each in entries if each not in reached]
  noted = {}
  if names:
    noted['Not read in the data folder'] = notes.Tally(len(names), kinds=dict.fromkeys(names, 1))
  if lacks_dev and (likely := list(filter(globs.LooksHeldOut, names))):
    what = 'Named like Dev data, but not read. Rename them to dev, or set Dev.split'
    noted[what] = notes.Tally(len(likely), warn=True, kinds=dict.fromkeys(likely, 1))
  return noted
