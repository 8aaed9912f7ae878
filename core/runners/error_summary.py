"""The weakest classes and the commonest confusions of a decoding, for the terminal."""

import logging

from zoo.core.runners.logdir import Logdir
from zoo.core.system import spreadsheet

_log = logging.getLogger(__name__)
_MOST_CLASSES, _MOST_CONFUSIONS = 12, 5
_NAME_WIDTH = 40
NO_CLASS = '(none)'


def WeakestFirst(classes: list[list[str]]) -> list[list[str]]:
  """Sorts the rows of a table of classes by F1. Those of which the data has none come last."""
  return sorted(classes, key=lambda row: (row[4] == '0', float(row[3])))


def Log(logdir: Logdir, dataset: str, step: int) -> None:
  """Says nothing for a model that has no classes."""
  classes, confusions = (
    spreadsheet.Read(logdir.TablePath(dataset, name, step))[1:]
    for name in ('classes', 'confusions')
  )
  if not classes:
    return
  shown = WeakestFirst(classes)[:_MOST_CLASSES]
  title = 'class' if len(shown) == len(classes) else f'weakest of {len(classes):,} classes'
  width = min(max(len(title), *(len(name) for name, *_ in shown)), _NAME_WIDTH)
  lines = [f'{title:{width}}  precision  recall     f1  support']
  for name, *shares, support in shown:
    precision, recall, f1 = map(float, shares)
    lines.append(
      f'{name:{width}.{width}}  {precision:9.3f}  {recall:6.3f}  {f1:5.3f}  {support:>7}'
    )
  if confusions:
    lines.append('Commonest confusions:')
  for wanted, given, count in confusions[:_MOST_CONFUSIONS]:
    lines.append(f'{count:>6}  {wanted or NO_CLASS} taken for {given or NO_CLASS}')
  _log.info('%s', '\n'.join(lines))
