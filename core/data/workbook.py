"""Writing an Excel workbook in which text stays text."""

import io
import re
from typing import BinaryIO

from zoo.core import errors
from zoo.core.data import rows
from zoo.core.system import spreadsheet

MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_576, 16_384, 32_767
_CONTROL = re.compile('[\0-\x08\x0b\x0c\x0e-\x1f]')


def Write(table: spreadsheet.Rows, stream: BinaryIO) -> None:
  """A cell that was read from a workbook keeps its type."""
  openpyxl = errors.ImportExtra('openpyxl', 'excel')
  book = openpyxl.Workbook(write_only=True)
  sheet = book.create_sheet('Predictions')
  for number, row in enumerate(table, 1):
    longest = max((len(each) for each in row if isinstance(each, str)), default=0)
    if longest > _MOST_CHARACTERS or len(row) > _MOST_COLUMNS:
      raise errors.BadValueError(f'Row {number:,} is too large for a workbook. Write a CSV file.')
    cells = []
    for value in row:
      if isinstance(value, rows.Typed):
        cells.append(openpyxl.cell.WriteOnlyCell(sheet, value.value))
      elif isinstance(value, str) and value:
        escaped = _CONTROL.sub(lambda match: f'_x{ord(match[0]):04X}_', value)
        cells.append(openpyxl.cell.WriteOnlyCell(sheet, escaped))
        cells[-1].data_type = 's'  # Otherwise text that starts with = would be a formula.
      else:
        cells.append(None if value == '' else value)
    sheet.append(cells)
  content = io.BytesIO()  # The library seeks, which a pipe or a file in append mode cannot do.
  book.save(content)
  stream.write(content.getvalue())
