"""What layers report beside their results: summaries and auxiliary losses."""

import collections
from collections.abc import Iterable

import attrs
import tensorflow as tf

from zoo.core import errors


@attrs.frozen(eq=False)
class Report:
  """A scalar that one layer reported.

  Attributes:
    layer: The layer's path in `theta`; empty for the root.
    name: What the layer calls it.
    total: Its value or, from a loop, the sum of its values.
    count: How many values `total` sums.
    is_loss: Whether it is an auxiliary loss, rather than a summary.
  """

  layer: str
  name: str
  total: tf.Tensor | float
  count: tf.Tensor | float = 1.0
  is_loss: bool = False

  @property
  def key(self) -> str:
    return f'{self.layer}/{self.name}' if self.layer else self.name


@attrs.define
class Figures:
  """The histograms and pictures of a pass. Only an eager one can draw them.

  Attributes:
    are_asked_for: Whether a layer has any.
    drawn: Their summaries.
  """

  are_asked_for: bool = False
  drawn: list[tf.compat.v1.Summary] = attrs.Factory(list)


class Outputs:
  """The reports of one forward pass, by keys such as `encoder.stack.x_layers[0]/entropy`."""

  def __init__(self) -> None:
    self.reports: list[Report] = []
    self._taken: set[Report] = set()
    self._graph = CurrentGraph()

  @property
  def summaries(self) -> dict[str, tf.Tensor]:
    """Each summary. A layer that ran several times gives the mean of its values."""
    groups = self._ByKey(each for each in self.reports if not each.is_loss)
    return {key: Mean(group) for key, group in groups.items()}

  @property
  def aux_losses(self) -> dict[str, tf.Tensor]:
    """Each auxiliary loss. A layer that ran several times gives the sum of its values."""
    groups = self._ByKey(each for each in self.reports if each.is_loss)
    return {key: _Sum(each.total for each in group) for key, group in groups.items()}

  def TakeAuxLoss(self) -> tf.Tensor | None:
    """The sum of the auxiliary losses that no earlier call took, if any."""
    losses = [each for each in self.reports if each.is_loss and each not in self._taken]
    self._taken.update(losses)
    for each in losses:
      self.RequireReachable(each.total, each.key)
    return _Sum(each.total for each in losses) if losses else None

  def Absorb(self, inner: 'Outputs') -> None:
    """Adds the reports that were collected in an inner context."""
    self.reports += inner.reports
    self._taken |= inner._taken

  def RequireReachable(self, value: tf.Tensor | float, name: str) -> None:
    """Refuses a tensor of an inner graph, which cannot be read from here."""
    if not IsReachable(value, self._graph):
      raise errors.NotSupportedError(
        f'{name} is reported inside a tf.while_loop, tf.cond or tf.function, and cannot leave it. '
        'Report it outside. py_utils.WhileLoop carries summaries and auxiliary losses out.'
      )

  def _ByKey(self, reports: Iterable[Report]) -> dict[str, list[Report]]:
    groups = collections.defaultdict(list)
    for each in reports:
      self.RequireReachable(each.total, each.key)
      groups[each.key].append(each)
    return groups


def CurrentGraph() -> tf.Graph | None:
  """The graph that is being traced, if any."""
  return None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()


def IsReachable(value: tf.Tensor | float, graph: tf.Graph | None) -> bool:
  """Whether `graph` can read the value: it belongs to that graph, to one around it, or to none."""
  if not tf.is_symbolic_tensor(value):
    return True
  while graph is not None and graph is not value.graph:  # type: ignore[union-attr]
    graph = getattr(graph, 'outer_graph', None)
  return graph is not None


def Mean(reports: list[Report]) -> tf.Tensor:
  total = _Sum(each.total for each in reports)
  count = tf.cast(_Sum(each.count for each in reports), total.dtype)
  return tf.math.divide_no_nan(total, count)


def _Sum(values: Iterable[tf.Tensor | float]) -> tf.Tensor:
  """In float32, or in float64 if any value is."""
  tensors = list(map(tf.convert_to_tensor, values))
  dtype = tf.float64 if any(x.dtype == tf.float64 for x in tensors) else tf.float32
  return tf.add_n([tf.reshape(tf.cast(x, dtype), []) for x in tensors])
