"""A generated corpus: dates as people write them, and in ISO form."""

import datetime
from collections.abc import Iterable, Iterator
from typing import Self

from zoo.core import data, errors, hyperparams
from zoo.core.config import checks
from zoo.core.graph import seeds

_MONTHS = (
  'January',
  'February',
  'March',
  'April',
  'May',
  'June',
  'July',
  'August',
  'September',
  'October',
  'November',
  'December',
)
_WEEKDAYS = ('Monday', 'Tuesday', 'Wednesday', 'Thursday', 'Friday', 'Saturday', 'Sunday')
_STYLES = (
  '{month} {nth}, {year}',
  '{month} {day}, {year}',
  '{month} {day} {year}',
  '{day} {month} {year}',
  '{nth} {month} {year}',
  '{nth} of {month}, {year}',
  '{short} {day}, {year}',
  '{day} {short} {year}',
  '{weekday}, {month} {day}, {year}',
  '{weekday} {nth} {month} {year}',
)
_DAYS = range(datetime.date(1900, 1, 1).toordinal(), datetime.date(2100, 1, 1).toordinal())
_SPLITS = ('dev', 'test', *['train'] * 8)


class Dates(data.Corpus):
  """Dates from 1900 to 2099. Each day belongs to one split, however it is written."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('size', 20_000, 'The number of examples to generate.', validator=checks.POSITIVE_INT)
    return p

  def _Stamps(self, location: data.Location) -> Iterable[str]:
    return [location.split]

  def _Read(self, location: data.Location) -> Iterator[data.Record]:
    if location.split not in _SPLITS:
      raise errors.BadValueError(
        f'Dates has no split {location.split}. {errors.Suggest(location.split, _SPLITS)}'
      )
    days = [day for day in _DAYS if _SPLITS[seeds.Hash(day) % len(_SPLITS)] == location.split]
    for number in range(1, self.params.size + 1):
      pick, style = divmod(seeds.Hash(location.split, number), len(_STYLES))
      date = datetime.date.fromordinal(days[pick % len(days)])
      yield data.Record(
        (_Written(date, _STYLES[style]), date.isoformat()), f'dates ({location.split})', number
      )


def _Written(date: datetime.date, style: str) -> str:
  suffix = 'th' if 11 <= date.day <= 13 else {1: 'st', 2: 'nd', 3: 'rd'}.get(date.day % 10, 'th')
  month = _MONTHS[date.month - 1]
  return style.format(
    day=date.day,
    nth=f'{date.day}{suffix}',
    month=month,
    short=month[:3],
    year=date.year,
    weekday=_WEEKDAYS[date.weekday()],
  )
