"""Corpora whose records are a picture and a label."""

import itertools
import pathlib
from collections.abc import Iterable, Iterator
from typing import Self

from zoo.core import data, errors, hyperparams
from zoo.core.data.corpus import FilePattern
from zoo.core.system import cache
from zoo.tasks.image import idx, pictures


class Idx(data.Corpus):
  """An IDX file of pictures and one of class numbers, as MNIST has them."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('images', '{split}-images-idx3-ubyte', 'The file of pictures.')
    p.Define('labels', '{split}-labels-idx1-ubyte', 'The file of class numbers.')
    return p

  def _Patterns(self, location: data.Location) -> list[FilePattern]:
    return [self.params.images, self.params.labels]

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
  """A folder for each class, named for it, with its pictures at any depth."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('folder', '{split}', 'The folder that holds those of the classes.')
    return p

  def _Patterns(self, location: data.Location) -> list[FilePattern]:
    return [self.params.folder]

  def _Stamps(self, location: data.Location) -> Iterable[str]:
    paths, labels = zip(*self._Listed(location), strict=True)
    return [cache.ContentDigest(paths), *labels]

  def _Read(self, location: data.Location) -> Iterator[data.Record]:
    for path, label in self._Listed(location):
      yield data.Record((path.read_bytes(), label), str(path))

  def _Listed(self, location: data.Location) -> list[tuple[pathlib.Path, str]]:
    """Each picture with its label. Hidden files, and those of other kinds, are passed over."""
    listed, suffixes = [], pictures.Suffixes()
    for root in self.Find(self.params.folder, location):
      found = [
        (path, folder.name)
        for folder in sorted(root.glob('[!._]*'))
        for path in sorted(folder.rglob('*'))
        if path.suffix.lower() in suffixes and '/.' not in f'/{path.relative_to(root)}'
      ]
      if not found:
        raise errors.NotFoundError(
          f'{root} has no pictures in folders named for their classes, such as {root}/cat/1.jpg.'
        )
      listed += found
    return listed
