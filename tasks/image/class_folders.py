"""Finding the splits, the classes and the pictures in folders as people arrange them."""

import os
import pathlib
import re
from collections.abc import Iterator

from zoo.core import data, errors
from zoo.tasks.image import pictures

_SPLIT_NAMES = {
  'train': {'train', 'training'},
  'dev': {'dev', 'val', 'valid', 'validation'},
  'test': {'test', 'testing'},
}
_SYSTEM_NAMES = ('__MACOSX', '@eaDir')
_AVIF = {'.avif', '.avifs'}
_OTHER_PICTURES = _AVIF | {'.heic', '.heif', '.jxl', '.jp2', '.svg', '.dcm', '.dng', '.cr2', '.nef'}


def OfSplit(data_dir: pathlib.Path, split: str) -> str:
  """Names the folder that holds the classes of a split, relative to `data_dir`; empty for none."""
  if (data_dir / split).exists():
    return split
  names = _SPLIT_NAMES.get(split, set())
  found = [
    folder
    for folder in _Subfolders(data_dir)
    if names.intersection(re.findall('[a-z]+', folder.name.lower())) and _Subfolders(folder)
  ]
  found = [folder for folder in found if folder.name.lower() in names] or found
  if split == 'train':
    if len(found) > 1:
      raise errors.BadValueError(
        f'Both {found[0]} and {found[1]} may be Train. Rename one of them to train.'
      )
    if found:
      return found[0].name
    return '.' if any(map(_IsClass, _Subfolders(data_dir))) else ''
  if train := OfSplit(data_dir, 'train'):  # A folder such as `val/images` has no labels.
    classes = {each.name for each in _Subfolders(data_dir / train)}
    found = [x for x in found if classes.intersection(y.name for y in _Subfolders(x))]
  return found[0].name if found else ''


def _IsClass(folder: pathlib.Path) -> bool:
  """Whether a folder has pictures directly in it, and is not named for a split."""
  suffixes = pictures.Suffixes()
  return not _IsSplitName(folder.name) and any(
    x.suffix.lower() in suffixes for x in _Sorted(folder)
  )


def Pictures(
  root: pathlib.Path, legacy: bool, beside_splits: bool
) -> list[tuple[pathlib.Path, str]]:
  """Lists each picture with its class, and notes all that is passed over.

  Args:
    root: The folder that holds those of the classes.
    legacy: Whether to pass over AVIF files, classes that start with `_`, and links to folders
      within a class, as `legacy_reading` does.
    beside_splits: Whether `root` may also hold the folders of Dev and Test.
  """
  suffixes = pictures.Suffixes() - _AVIF if legacy else pictures.Suffixes()
  splits = {OfSplit(root, split) for split in ('dev', 'test')} if beside_splits else set()
  listed = []
  entries = _Entries(root) if root.is_dir() else []
  for entry in entries:
    if not entry.is_dir():
      if _IsPicture(entry, suffixes):
        data.Note("Pictures outside any class's folder (move them into one)", str(entry), warn=True)
    elif legacy and entry.name.startswith('_'):
      data.Note('Classes that legacy_reading passes over', str(entry), warn=True)
    elif beside_splits and (entry.name in splits or _IsSplitName(entry.name)):
      data.Note('Folders that are named for a split, and so are not classes', str(entry))
    else:
      found = [path for path in _Files(entry, legacy, ()) if _IsPicture(path, suffixes)]
      if not found:
        data.Note('Classes that have no readable pictures, and are left out', str(entry), warn=True)
      if any(_IsSplitName(each.name) for each in _Subfolders(entry)):
        what = 'Classes that hold a folder named for a split (is the data folder one too high?)'
        data.Note(what, str(entry), warn=True)
      listed += [(path, entry.name) for path in found]
  return listed


def _IsSplitName(name: str) -> bool:
  return any(name.lower() in names for names in _SPLIT_NAMES.values())


def _IsPicture(path: pathlib.Path, suffixes: set[str]) -> bool:
  """Whether a file is a picture to read. Any other is noted."""
  suffix = path.suffix.lower()
  if not path.exists():
    data.Note('Links that lead nowhere (mend or remove them)', str(path), warn=True)
  elif suffix in suffixes and path.is_file():
    if not os.access(path, os.R_OK):
      raise errors.NotFoundError(f'Cannot read {path}. Check its permissions.')
    return True
  elif suffix in _OTHER_PICTURES:
    what = f'Pictures in {suffix} files, which are not read (convert them to PNG or JPEG)'
    data.Note(what, str(path), warn=True)
  else:
    data.Note('Files that are not named as pictures', str(path))
  return False


def _Files(
  folder: pathlib.Path, legacy: bool, above: tuple[pathlib.Path, ...]
) -> Iterator[pathlib.Path]:
  """Yields the files at any depth, in order. `above` has the real folders that lead here."""
  above = (*above, folder.resolve())
  for entry in _Entries(folder):
    if not entry.is_dir():
      yield entry
    elif entry.is_symlink() and (legacy or any(x.is_relative_to(entry.resolve()) for x in above)):
      data.Note('Links to folders that are not followed', str(entry), warn=True)
    else:
      yield from _Files(entry, legacy, above)


def _Entries(folder: pathlib.Path) -> Iterator[pathlib.Path]:
  for entry in _Sorted(folder):
    if _IsHidden(entry):
      data.Note('Hidden files and folders', str(entry))
    else:
      yield entry


def _Subfolders(folder: pathlib.Path) -> list[pathlib.Path]:
  entries = _Sorted(folder) if folder.is_dir() else []
  return [each for each in entries if each.is_dir() and not _IsHidden(each)]


def _Sorted(folder: pathlib.Path) -> list[pathlib.Path]:
  try:
    return sorted(folder.iterdir())
  except OSError as error:
    raise errors.NotFoundError(f'Cannot read {folder}: {error.strerror}.') from None


def _IsHidden(path: pathlib.Path) -> bool:
  return path.name.startswith('.') or path.name in _SYSTEM_NAMES
