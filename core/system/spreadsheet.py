"""Writing CSV in which a spreadsheet takes no text for a formula, and reading that back."""

import csv
import io
import pathlib
import re
from collections.abc import Iterable, Sequence

Cell = str | float | None
Rows = Iterable[Sequence[Cell]]
BOM = '\ufeff'  # Without it, Excel does not take a CSV file for UTF-8.
_FORMULA = re.compile(r'[=+@\t\r]|-(?!\d*[.,]?\d+([eE][-+]?\d+)?$)')
_LONGEST_CELL = 2**31 - 1


def AsText(cell: Cell) -> Cell:
  """Puts an apostrophe before text that starts like a formula, as a spreadsheet's user would."""
  return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def Csv(rows: Rows, separator: str = ',') -> str:
  """Numbers are written in full, and None as an empty cell."""
  lines = []
  for row in rows:
    stream = io.StringIO()
    # The library quotes a cell that holds a CR only if that is among the line's last characters.
    csv.writer(stream, delimiter=separator, lineterminator='\r\n').writerow(map(AsText, row))
    lines.append(stream.getvalue().removesuffix('\r\n') + '\n')
  return ''.join(lines)


def Read(path: pathlib.Path) -> list[list[str]]:
  """The rows of a file that `Csv` wrote; none if there is no such file."""
  if not path.exists():
    return []
  csv.field_size_limit(_LONGEST_CELL)
  with path.open(encoding='utf-8-sig', errors='replace', newline='') as stream:
    return [list(map(_Unescaped, row)) for row in csv.reader(stream)]


def _Unescaped(cell: str) -> str:
  return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell
