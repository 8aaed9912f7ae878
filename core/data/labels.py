"""The names of a task's classes."""

import collections
import functools
import io
import itertools
import logging
import re
from collections.abc import Callable, Iterable
from typing import Self

from zoo.core import errors, hyperparams
from zoo.core.config import checks
from zoo.core.data import lines, notes
from zoo.core.data.assets import Asset, TrainingData
from zoo.core.data.corpus import OneLine, Record

_log = logging.getLogger(__name__)
CLASSES = 'Classes'
_PLACEHOLDERS = ['0', '1']


class LabelSet(Asset):
  """Labels in the order of their ids: listed, one on each line of a file, or Train's, sorted."""

  SUFFIX = '.txt'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'names',
      [],
      'The labels, in the order of their ids, by which data may then also give them; empty to '
      'read them from path or to learn them.',
      validator=checks.That(lambda x: isinstance(x, list | tuple), 'a list of labels'),
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if self.params.names:
      self._content = _Lines(map(str, self.params.names))

  @property
  def names(self) -> list[str]:
    """The labels, in the order of their ids. Until the data is seen, two placeholders."""
    return self._names if self.is_ready else _PLACEHOLDERS

  def Id(self, label: str, place: str) -> int:
    """Returns the id of a label.

    Args:
      label: The label, as the data has it.
      place: Where it was found, such as `record.place`, for the error.

    Raises:
      errors.BadValueError: The label is empty or unknown.
    """
    label = OneLine(label)
    found = self._ids.get(label, self._other_spellings.get(label.casefold()))
    if found is not None:
      notes.Count(CLASSES, self._names[found])
      return found
    if not label:
      raise errors.BadValueError(f'{place}, has no label. Give it one, or remove it.')
    known = ', '.join(self.names)
    if self.params.names or self.params.path:
      raise errors.BadValueError(
        f"{place}, has the label {label!r}, but the model's labels are: {known:.300}. To use "
        "Train's labels, set task.codec.labels.names:[] and, for a pretrained model, "
        'task.pretrained.keep_head:False.'
      )
    raise errors.BadValueError(
      f"{place}, has the label {label!r}, which Train never had. Train's labels are: {known:.300}. "
      'If Train has changed since the run began, use a new --logdir.'
    )

  def Prepare(self, training: TrainingData, pick: Callable[[Record], Iterable[str]]) -> None:
    if not self.params.names:
      # A rare class may fall wholly into the part that is held out.
      whole = training._replace(
        records=lambda: itertools.chain(training.records(), training.held_out())
      )
      super().Prepare(whole, pick)
      self._WarnOfEqualNumbers()
    self.Check()

  def Check(self) -> None:
    if not 2 <= len(set(self.names)) == len(self.names):
      raise errors.BadValueError(
        f'There must be two or more labels, all different, but there are: {self.names!s:.300}. '
        'Check which column holds them.'
      )

  def _WarnOfEqualNumbers(self) -> None:
    spellings: dict[float, str] = {}
    for name in filter(re.compile(r'[-+]?\d+(\.0*)?').fullmatch, self.names):
      if (other := spellings.setdefault(float(name), name)) != name:
        _log.warning(
          'The labels %r and %r are taken as two classes. If they are one, spell them alike.',
          other,
          name,
        )
        return

  def _Learn(self, values: Iterable[str]) -> bytes:
    counts = collections.Counter(map(OneLine, values))
    names = sorted(counts.keys() - {''})
    spellings: dict[str, str] = {}
    for name in names:
      if (other := spellings.setdefault(name.casefold(), name)) != name:
        raise errors.BadValueError(
          f'Train has the labels {other!r} and {name!r}, in {counts[other]:,} and {counts[name]:,} '
          'places. Spell them alike, or list the labels in task.codec.labels.names: once if they '
          'are one class, or both if they are two.'
        )
    return _Lines(names)

  @functools.cached_property
  def _names(self) -> list[str]:
    found = lines.FromStream(io.BytesIO(self.content), self.description)
    return list(filter(None, map(OneLine, found)))

  @functools.cached_property
  def _ids(self) -> dict[str, int]:
    return {name: i for i, name in enumerate(self._names)}

  @functools.cached_property
  def _other_spellings(self) -> dict[str, int]:
    """Listed labels may be given in another case or by id, where that is not ambiguous."""
    if not self.params.names:
      return {}
    folded = {name.casefold(): i for name, i in self._ids.items()}
    numbers = {} if any(map(str.isdigit, folded)) else {str(i): i for i in self._ids.values()}
    return numbers | (folded if len(folded) == len(self._ids) else {})


def _Lines(names: Iterable[str]) -> bytes:
  return ''.join(f'{name}\n' for name in names).encode()
