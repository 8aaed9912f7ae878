"""A corpus from `tensorflow_datasets`."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, Self

from zoo.core import errors, hyperparams
from zoo.core.config import checks
from zoo.core.data.corpus import Corpus, Location, Record
from zoo.core.nested_map import NestedMap


class Tfds(Corpus):
  """A data set of TensorFlow Datasets. It is prepared in the data folder, or else in TFDS's own."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'name',
      '',
      "The data set's name in TFDS, such as wmt14_translate/de-en.",
      validator=checks.That(bool, 'set'),
    )
    p.Define(
      'columns',
      ['source', 'target'],
      'The name of the feature of each field. A name such as a.b looks inside the feature a.',
    )
    p.Define(
      'splits',
      {'dev': 'validation'},
      "Maps a split's name to its name in TFDS, which may have a slice, where the two differ.",
    )
    return p

  def IsAbsent(self, location: Location) -> bool:
    return re.split(r'[\[+]', self._Split(location))[0] not in self._Builder(location).info.splits

  def _Stamps(self, location: Location) -> Iterable[str]:
    return [self._Builder(location).data_dir, self._Split(location)]

  def _Split(self, location: Location) -> str:
    return self.params.splits.get(location.split, location.split)

  def _Builder(self, location: Location) -> Any:
    tfds = errors.ImportExtra('tensorflow_datasets', 'tfds')
    try:
      builder = tfds.builder(self.params.name, data_dir=location.data_dir or None)
    except (tfds.core.registered.DatasetNotFoundError, ValueError) as error:
      raise errors.NotFoundError(
        f'TFDS cannot find {self.params.name}: {str(error).splitlines()[0]}'
      ) from None
    if not builder.is_prepared():
      builder.download_and_prepare()
    return builder

  def _Read(self, location: Location) -> Iterator[Record]:
    p, split = self.params, self._Split(location)
    builder = self._Builder(location)
    try:
      dataset = builder.as_dataset(split=split, shuffle_files=False)
    except (ValueError, KeyError, AssertionError) as error:
      raise errors.NotFoundError(f'{p.name} has no split {split}: {error}') from None
    for number, row in enumerate(dataset.as_numpy_iterator(), 1):
      features = dict(NestedMap(row=row).FlattenItems())
      for column in p.columns:
        if f'row.{column}' not in features:
          names = [name.removeprefix('row.') for name in features]
          raise errors.BadValueError(
            f'{p.name} has no feature {column}. {errors.Suggest(column, names)}'
          )
      values = (features[f'row.{column}'] for column in p.columns)
      fields = tuple(value.decode() if isinstance(value, bytes) else str(value) for value in values)
      yield Record(fields, f'{p.name} ({split})', number)
