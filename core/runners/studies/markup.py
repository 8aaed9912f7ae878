"""The parts of a report as HTML. Each function escapes the text that it is given."""

import math
from collections.abc import Mapping, Sequence

from zoo.core.system.html_tree import Escaped

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff;
  max-width: 1100px; margin: 2em auto; padding: 0 1em }
h1, h2, p { overflow-wrap: anywhere }
h2 { margin-top: 2em; border-bottom: 1px solid #ccd3dc }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 3px 10px; text-align: left; vertical-align: top }
.scroll { overflow: auto; max-height: 46em }
.list td { border-top: 1px solid #e6eaef; white-space: pre-wrap; overflow-wrap: anywhere }
.list td:first-child { min-width: 8em }
.list th { position: sticky; top: 0; background: #f1f4f8 }
.list .number { text-align: right; white-space: nowrap }
.matrix { font-size: 12px }
.matrix td { min-width: 22px; height: 22px; padding: 0 2px; text-align: center;
  vertical-align: middle; border: 1px solid #e6eaef }
.matrix th { font-weight: 400; padding: 2px 6px; text-align: right; white-space: pre }
.matrix thead th { padding: 6px 0; text-align: center; vertical-align: bottom }
.matrix thead span { writing-mode: vertical-rl; transform: rotate(180deg); display: inline-block }
svg { margin: 0 12px 12px 0; font-size: 11px }
"""
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 340, 210, 50, 16, 28, 34
_MOST_POINTS, _MOST_DOTS = 500, 40
_LONGEST_LABEL = 32


def Document(title: str, parts: Sequence[str]) -> str:
  """A page that runs nothing and loads nothing. `parts` are HTML."""
  return '\n'.join(
    [
      '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
      '<meta name="viewport" content="width=device-width, initial-scale=1">',
      '<meta http-equiv="Content-Security-Policy" '
      "content=\"default-src 'none'; style-src 'unsafe-inline'\">",
      Tag('title', title),
      f'<style>{_STYLE}</style>',
      Tag('h1', title),
      *parts,
      '</html>\n',
    ]
  )


def Tag(name: str, text: str) -> str:
  return f'<{name}>{Escaped(text)}</{name}>'


def Table(header: Sequence[str], rows: Sequence[Sequence[str | float]]) -> str:
  """A column of numbers is set to the right. Floats get four decimals."""
  is_number = [any(not isinstance(row[i], str) for row in rows) for i in range(len(header))]

  def Row(tag: str, cells: Sequence[str | float]) -> str:
    starts = (f'<{tag} class="number">' if each else f'<{tag}>' for each in is_number)
    pairs = zip(starts, map(_Text, cells), strict=True)
    return f'<tr>{"".join(f"{start}{Escaped(text)}</{tag}>" for start, text in pairs)}</tr>\n'

  body = ''.join(Row('td', row) for row in rows)
  return f'<div class="scroll"><table class="list">{Row("th", header)}{body}</table></div>'


def _Text(cell: str | float) -> str:
  if isinstance(cell, str):
    return cell
  return f'{cell:,}' if isinstance(cell, int) else f'{cell:,.4f}'


def Matrix(rows: Sequence[str], columns: Sequence[str], values: Sequence[Sequence[float]]) -> str:
  """Shades each cell by its share of its row. Counts are written too, and red off the diagonal."""

  def Label(text: str) -> str:
    short = text if len(text) <= _LONGEST_LABEL else f'{text[: _LONGEST_LABEL - 1]}…'
    return f'<th title="{Escaped(text)}"><span>{Escaped(short)}</span></th>'

  def Cell(value: float, total: float, is_diagonal: bool) -> str:
    share = value / total if total > 0 else 0.0
    hue = '200,62,44' if isinstance(value, int) and not is_diagonal else '31,96,176'
    colour = f'background:rgba({hue},{share:.2f})' + (';color:#fff' if share > 0.55 else '')
    text = value if value and isinstance(value, int) else ''
    return f'<td style="{colour}" title="{value}">{text}</td>' if value else '<td></td>'

  lines = [f'<thead><tr><th></th>{"".join(map(Label, columns))}</tr></thead>']
  for name, row in zip(rows, values, strict=True):
    cells = (Cell(x, sum(row), name == other) for x, other in zip(row, columns, strict=True))
    lines.append(f'<tr>{Label(name)}{"".join(cells)}</tr>')
  body = '\n'.join(lines)
  return f'<div style="overflow-x:auto"><table class="matrix">{body}</table></div>'


def Chart(title: str, curve: Mapping[int, float]) -> str:
  """A line through the value at each step."""
  points = list(curve.items())
  points = [*points[: -1 : math.ceil(len(points) / _MOST_POINTS)], points[-1]]
  steps, values = _Ticks(0, max(*curve, 4)), _Ticks(min(curve.values()), max(curve.values()))
  right, bottom = _WIDTH - _RIGHT, _HEIGHT - _BOTTOM

  def X(step: float) -> float:
    return round(_LEFT + step / steps[-1] * (right - _LEFT), 1)

  def Y(value: float) -> float:
    return round(bottom - (value - values[0]) / (values[-1] - values[0]) * (bottom - _TOP), 1)

  parts = [f'<text x="{_LEFT}" y="15" font-size="13" font-weight="600">{Escaped(title)}</text>']
  for value in values:
    parts.append(f'<path d="M{_LEFT} {Y(value)}H{right}" stroke="#e1e6ec"/>')
    parts.append(f'<text x="{_LEFT - 6}" y="{Y(value) + 4}" text-anchor="end">{value:.6g}</text>')
  for step in steps:
    parts.append(f'<text x="{X(step)}" y="{bottom + 15}" text-anchor="middle">{step:,.0f}</text>')
  parts.append(f'<text x="{X(steps[-1] / 2)}" y="{_HEIGHT - 4}" text-anchor="middle">step</text>')
  line = ' '.join(f'{X(step)},{Y(value)}' for step, value in points)
  parts.append(f'<polyline points="{line}" fill="none" stroke="#1f60b0" stroke-width="2"/>')
  if len(points) <= _MOST_DOTS:
    parts += [f'<circle cx="{X(x)}" cy="{Y(y)}" r="3" fill="#1f60b0"/>' for x, y in points]
  size = f'width="{_WIDTH}" height="{_HEIGHT}"'
  return f'<svg {size} role="img" aria-label="{Escaped(title)}">{"".join(parts)}</svg>'


def _Ticks(low: float, high: float) -> list[float]:
  """A few round numbers that span a range."""
  if math.isclose(low, high, rel_tol=1e-5):
    margin = abs(low) / 10 or 1
    low, high = low - margin, high + margin
  unit = 10.0 ** math.floor(math.log10((high - low) / 4))
  gap = next(each * unit for each in (1, 2, 5, 10) if (high - low) / (each * unit) <= 5)
  return [i * gap for i in range(math.floor(low / gap), math.ceil(high / gap) + 1)]
