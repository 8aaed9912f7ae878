"""Corpora whose records are a picture and a label."""

import itertools
import os
import pathlib
from collections.abc import Iterable, Iterator
from typing import Self

from zoo.core import data, errors, hyperparams
from zoo.core.config import tree
from zoo.core.data import notes
from zoo.core.data.corpus import FilePattern
from zoo.core.system import cache
from zoo.tasks.image import class_folders, idx, pictures


class Idx(data.Corpus):
  """An IDX file of pictures and one of class numbers, as MNIST has them."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('images', '{split}-images-idx3-ubyte', 'The name of the IDX file of pictures.')
    p.Define('labels', '{split}-labels-idx1-ubyte', 'The name of the IDX file of class numbers.')
    return p

  def _Patterns(self, location: data.Location) -> list[FilePattern]:
    return [self.params.images, self.params.labels]

  def _OnFiles(self, names: list[str]) -> hyperparams.Params:
    if len(names) == 2 and not any(map(os.path.isdir, names)):
      return self.params.Copy().Set(images=names[0], labels=names[1])
    return Folders.Params().Set(folder=names)

  def _Read(self, location: data.Location) -> Iterator[data.Record]:
    images, labels = (self.Find(each, location) for each in self._Patterns(location))
    items = (itertools.chain.from_iterable(map(idx.Read, paths)) for paths in (images, labels))
    for number, (image, label) in enumerate(itertools.zip_longest(*items), 1):
      if image is None or label is None or label.ndim:
        raise errors.BadValueError(
          f'{labels[0]} does not hold one number for each picture of {images[0]}.'
        )
      yield data.Record((image, str(label)), str(images[0]), number)


class Folders(data.Corpus):
  """A folder for each class, named for it, with its pictures at any depth.

  Where there is no folder of a split's own name, one such as `val` or `Training` serves. With none
  for Train either, the folders of the classes are those of the data folder itself.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('folder', '{split}', 'The folder that holds a folder for each class.')
    return p

  def _Patterns(self, location: data.Location) -> list[FilePattern]:
    p = self.params
    is_usual = p.folder == '{split}' and location.data_dir and not p.legacy_reading
    found = (
      class_folders.OfSplit(pathlib.Path(location.data_dir), location.split) if is_usual else ''
    )
    return [found or p.folder]

  def _Advice(self, location: data.Location) -> str:
    return f'{super()._Advice(location)} Each class needs a folder, as in train/cat/1.jpg.'

  def _OnFiles(self, names: list[str]) -> hyperparams.Params:
    return self.params.Copy().Set(folder=names)

  def _Stamps(self, location: data.Location) -> Iterable[str]:
    with notes.Collecting({}) as noted:  # What is passed over is kept with the examples.
      paths, labels = zip(*self._Listed(location), strict=True)
    counts = [f'{what}: {tally.count}' for what, tally in noted.items()]
    return [cache.ContentDigest(paths), *labels, *counts]

  def _Read(self, location: data.Location) -> Iterator[data.Record]:
    for path, label in self._Listed(location):
      yield data.Record((path.read_bytes(), label), str(path))

  def _Listed(self, location: data.Location) -> list[tuple[pathlib.Path, str]]:
    """Lists each picture with its label."""
    p, listed = self.params, []
    [pattern] = self._Patterns(location)
    for root in self.Find(pattern, location):
      is_data_folder = pattern == '.' and p.folder != '.'
      found = class_folders.Pictures(root, p.legacy_reading, beside_splits=is_data_folder)
      if not found:
        raise errors.NotFoundError(
          f'{root} has no pictures in folders named for their classes, such as {root}/cat/1.jpg. '
          f'Arrange them so, or name their folder in {tree.Join(tree.PathOf(p), "folder")}. The '
          f'suffixes that are read are {" ".join(sorted(pictures.Suffixes()))}.'
        )
      listed += found
    return listed
