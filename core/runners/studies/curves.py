"""A picture of the runs of a comparison."""

import io
import pathlib
from collections.abc import Callable, Iterator

from zoo.core import errors
from zoo.core.runners import journal
from zoo.core.runners.logdir import Logdir
from zoo.core.runners.studies.comparison import Comparison

_PANEL_INCHES = (5, 3.6)
_MOST_METRICS = 3
_COLOURS, _DASHES = 10, ('-', '--', ':', '-.')

Curve = dict[int, float]


def Draw(comparison: Comparison, path: pathlib.Path) -> bytes:
  """The training loss and the first Dev metrics, in the format that `path` names."""
  panels = dict(_Panels(comparison))
  figure = errors.ImportExtra('matplotlib.figure', 'plot').Figure(
    figsize=(_PANEL_INCHES[0] * len(panels), _PANEL_INCHES[1] + 0.1 * len(comparison.groups)),
    layout='constrained',
  )
  kind = path.suffix[1:].lower()
  if kind not in figure.canvas.get_supported_filetypes():
    raise errors.BadValueError(f'The name of a picture ends in .png, .svg or .pdf, unlike {path}.')
  lines = {}
  for column, (title, read) in enumerate(panels.items(), 1):
    axes = figure.add_subplot(1, len(panels), column, xlabel='step')
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3)
    for i, group in enumerate(comparison.groups):
      label = ', '.join(f'{name} {value}' for name, value in group.params.items()) or 'all runs'
      style = {'color': f'C{i % _COLOURS}', 'linestyle': _DASHES[i // _COLOURS % len(_DASHES)]}
      for curve in map(read, group.logdirs):
        (lines[label],) = axes.plot(list(curve), list(curve.values()), marker='.', lw=1, **style)
  legend = figure.legend(lines.values(), lines, loc='outside lower center', ncols=len(panels))
  for text in legend.get_texts():
    text.set_parse_math(False)
  picture = io.BytesIO()
  figure.savefig(picture, format=kind)
  return picture.getvalue()


def _Panels(comparison: Comparison) -> Iterator[tuple[str, Callable[[Logdir], Curve]]]:
  yield 'Train loss', TrainingLoss
  for name in comparison.metrics[:_MOST_METRICS]:
    yield f'Dev {name}', lambda logdir, name=name: DevScores(logdir, name)  # type: ignore[misc]


def TrainingLoss(logdir: Logdir) -> Curve:
  rows = journal.MetricsFile(logdir.metrics).Rows()
  return {int(row['step']): row['loss'] for row in rows if row.get('loss') is not None}


def DevScores(logdir: Logdir, name: str) -> Curve:
  scores = {step: logdir.ReadScores('dev', step) for step in logdir.ScoredSteps('dev')}
  return {step: each[name] for step, each in scores.items() if name in each}
