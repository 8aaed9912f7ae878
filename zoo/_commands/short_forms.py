"""The overrides that `--learning_rate`, `--columns` and their like stand for."""

from __future__ import annotations

import pathlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from zoo.core import errors
from zoo.core.config import literals
from zoo.core.config.overrides import Override

if TYPE_CHECKING:
  from zoo.core.hyperparams import Params

_KEYS = {
  'source': 'task.pretrained.source',
  'learning_rate': 'train.learning_rate',
  'epochs': 'train.max_epochs',
}


def OfTask(values: Mapping[str, str | float | None]) -> list[Override]:
  return [
    Override(_KEYS[flag], literals.Format(value), f'--{flag}')
    for flag, value in values.items()
    if value is not None
  ]


def OfData(
  datasets: Mapping[str, Params],
  batch_size: int | None,
  columns: Sequence[str],
  paths: Sequence[pathlib.Path],
) -> Iterator[Override]:
  """Their keys depend on the kind of input that the model has. `paths` are files to train on."""
  from zoo.core import data  # It loads NumPy, which `--help` does without.

  train = datasets.get('Train') or next(iter(datasets.values()), None)
  if batch_size:
    key = 'input.batching.batch_size' if train and 'batching' in train else 'input.batch_size'
    yield Override(key, str(batch_size), '--batch_size')
  if not (columns or paths):
    return
  flag, corpus = '--columns' if columns else '--input', getattr(train, 'corpus', None)
  if corpus is None or isinstance(corpus, list | tuple):
    raise errors.BadValueError(f'{flag} is for a model that reads one corpus.')
  if columns and 'columns' not in corpus:
    yield Override('input.corpus', 'Table', flag)
  if columns:
    yield Override('input.corpus.columns', literals.Format(list(columns)), flag)
  if paths:
    name = 'folder' if 'folder' in corpus and not columns else 'files'
    is_aligned = issubclass(corpus.cls, data.AlignedText) and not columns
    if is_aligned and len(paths) == 1 < len(corpus.files):
      raise errors.BadValueError(
        'Give --input a file for each field, such as a.src,a.tgt, or a table with --columns.'
      )
    names = [str(path.absolute()) for path in paths]
    yield Override(f'input.corpus.{name}', literals.Format(names), '--input')
