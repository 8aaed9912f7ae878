"""Lingvo's `plot`: Matplotlib figures in TensorBoard, of the first batch of each evaluation."""

import functools
import importlib.util
import io
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
import tensorflow as tf

from zoo.core import metrics
from zoo.core.nn import reports
from zoo.core.porting import figures

if TYPE_CHECKING:
  from matplotlib.axes import Axes
  from matplotlib.figure import Figure

__all__ = ['AddImage', 'AddPlot', 'FigureToSummary', 'MatplotlibFigureSummary', 'ToUnicode']
_log = logging.getLogger(__name__)
_Draw = Callable[..., None]


def ToUnicode(text: str | bytes) -> str:
  """Returns a string as it is, or bytes decoded as UTF-8."""
  return text.decode(errors='replace') if isinstance(text, bytes) else text


def _Label(
  axes: 'Axes',
  title: str = '',
  xlabel: str = '',
  ylabel: str = '',
  fontsize: str = 'small',
  suppress_xticks: bool = False,
  suppress_yticks: bool = False,
  xlim: tuple[float, float] | None = None,
  ylim: tuple[float, float] | None = None,
) -> None:
  for write, text in (
    (axes.set_title, title),
    (axes.set_xlabel, xlabel),
    (axes.set_ylabel, ylabel),
  ):
    write(ToUnicode(text), size=fontsize, parse_math=False)
  if suppress_xticks:
    axes.set_xticks([])
  if suppress_yticks:
    axes.set_yticks([])
  axes.set_xlim(xlim)
  axes.set_ylim(ylim)


def AddPlot(unused_fig: 'Figure', axes: 'Axes', data: np.ndarray, **labels: str | bool) -> None:
  """Draws `data` as a curve. `labels` are `title`, `xlabel`, `xlim` and the like."""
  axes.plot(data)
  _Label(axes, **labels)  # type: ignore[arg-type]


def AddImage(
  fig: 'Figure',
  axes: 'Axes',
  data: np.ndarray,
  cmap: str = 'bone_r',
  clim: tuple[float, float] | None = None,
  show_colorbar: bool = True,
  origin: str = 'lower',
  aspect: str = 'auto',
  vmin: float | None = None,
  vmax: float | None = None,
  **labels: str | bool,
) -> None:
  """Draws the matrix `data` with Matplotlib's `imshow`, and by default a colour bar.

  `cmap`, `origin`, `aspect`, `vmin` and `vmax` are those of `imshow`, and `clim` is a pair that
  replaces the last two. `labels` are those of `AddPlot`.
  """
  low, high = clim or (vmin, vmax)
  shown = axes.imshow(data, cmap, origin=origin, aspect=aspect, vmin=low, vmax=high)  # type: ignore[arg-type]
  if show_colorbar:
    fig.colorbar(shown, ax=axes)
  _Label(axes, **labels)  # type: ignore[arg-type]


def FigureToSummary(name: str, fig: 'Figure') -> metrics.Summary:
  """Returns a `Summary` proto that holds the figure as a PNG, under the tag `<name>/image`."""
  png = io.BytesIO()
  fig.savefig(png, format='png')
  width, height = fig.canvas.get_width_height()
  return metrics.Summary(value=[figures.Picture(f'{name}/image', png.getvalue(), height, width)])


class MatplotlibFigureSummary:
  """A figure for each of a batch's first rows, drawn at the end of its `with` block."""

  def __init__(
    self,
    name: str,
    figsize: tuple[float, float] = (8, 10),
    max_outputs: int = 3,
    subplot_grid_shape: tuple[int, int] | None = None,
    gridspec_kwargs: Mapping[str, float] | None = None,
    plot_func: _Draw = AddImage,
    shared_subplot_kwargs: Mapping[str, str] | None = None,
  ) -> None:
    """Starts a figure with no subplots.

    Args:
      name: The tag in TensorBoard.
      figsize: The width and the height, in inches.
      max_outputs: How many rows of the batch get a figure.
      subplot_grid_shape: The rows and columns of subplots; None for one column.
      gridspec_kwargs: Further arguments of Matplotlib's `add_gridspec`.
      plot_func: What draws a subplot that names no function of its own.
      shared_subplot_kwargs: Keyword arguments for the function of every subplot.
    """
    self._name, self._size, self._count = name, figsize, max_outputs
    self._grid, self._grid_options = subplot_grid_shape, dict(gridspec_kwargs or {})
    self._draw, self._shared = plot_func, dict(shared_subplot_kwargs or {})
    self._subplots: list[tuple[Sequence[tf.Tensor], _Draw]] = []

  def __enter__(self) -> Self:
    return self

  def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
    if error is None:
      self.Finalize()

  def AddSubplot(
    self, tensor_list: Sequence[tf.Tensor], plot_func: _Draw | None = None, **kwargs: object
  ) -> None:
    """Adds a subplot, which `plot_func(fig, axes, *values, **kwargs)` draws.

    The values are one row of each tensor in `tensor_list`.
    """
    draw = functools.partial(plot_func or self._draw, **(self._shared | kwargs))
    self._subplots.append((tensor_list, draw))

  def Finalize(self) -> None:
    """Adds the figures to the evaluation's summaries. Leaving the `with` block calls this."""
    figures.Add([], self._Pictures)

  def _Pictures(self) -> list[metrics.Summary.Value]:
    if not (self._subplots and _HasMatplotlib()):
      return []
    from matplotlib.figure import Figure

    pictures = []
    for row in range(min(self._count, len(self._subplots[0][0][0]))):
      fig = Figure(self._size)
      rows, columns = self._grid or (len(self._subplots), 1)
      grid = fig.add_gridspec(rows, columns, **self._grid_options)
      for place, (tensors, draw) in enumerate(self._subplots):
        draw(fig, fig.add_subplot(grid[place]), *(np.asarray(x)[row] for x in tensors))
      pictures += FigureToSummary(f'{reports.Key(self._name)}/{row}', fig).value
    return pictures


@functools.cache
def _HasMatplotlib() -> bool:
  if importlib.util.find_spec('matplotlib') is None:
    _log.warning('The model\'s figures are not drawn. For them, run: pip install ".[plot]"')
    return False
  return True
