"""Which replica holds which piece of each matrix, when training state is sharded.

A matrix whose update treats each element on its own is cut by rows, evenly. Any other goes whole to
one replica, so Adafactor, Muon and users' optimizers compute what they would without sharding.
Vectors and scalars are too small to be worth a message, and stay on every replica.
"""

import math
from collections.abc import Callable, Sequence
from types import EllipsisType

import tensorflow as tf

from zoo.core.graph import weights
from zoo.core.training.trainable import Trainable

# For each replica that has a piece: its rows, or `...` for the whole tensor.
Place = dict[int, slice | EllipsisType]


class Relay:
  """Sums tensors over the replicas, one after another, which keeps whole ones from piling up."""

  def __init__(self) -> None:
    self._last: list[tf.Tensor] = []

  def AddUp(self, make: Callable[[], tf.Tensor], after: Sequence[tf.Operation] = ()) -> tf.Tensor:
    """On a replica: the sum of what `make` computes, once the last sum and `after` are done."""
    with tf.control_dependencies([*after, *self._last]):
      own = make()
    self._last = [tf.distribute.get_replica_context().all_reduce('sum', own)]
    return self._last[0]


def IsSharded(shape: Sequence[int], trainable: bool) -> bool:
  return trainable and len(shape) > 1


def Plan(task: Trainable, num_replicas: int) -> dict[str, Place]:
  """The place of each sharded variable, by name. It needs only shapes."""
  variables = weights.ByName(task.vars)
  whole = {
    weights.Name(var)
    for learner in task.learners
    for var in learner.GetTrainableVariables(task.TrainableVariables()).Flatten()
    if not learner._IsElementwise(var)
  }
  places: dict[str, Place] = {}
  loads = [0] * num_replicas
  for name, var in sorted(variables.items(), key=lambda item: -math.prod(item[1].shape)):
    if not IsSharded(var.shape, var.trainable):
      continue
    if name in whole:
      owner = loads.index(min(loads))
      loads[owner] += math.prod(var.shape)
      places[name] = {owner: ...}
    else:
      edges = [var.shape[0] * i // num_replicas for i in range(num_replicas + 1)]
      cuts = enumerate(map(slice, edges, edges[1:]))
      places[name] = {replica: rows for replica, rows in cuts if rows.start < rows.stop}
  return places


def Fraction(place: Place, replica: int, shape: Sequence[int]) -> float:
  """How much of a tensor the replica holds."""
  index = place.get(replica, slice(0, 0))
  return 1.0 if index is ... else (index.stop - index.start) / shape[0]


def Piece(place: Place, replica: int, whole: tf.Tensor) -> tf.Tensor:
  """The replica's piece of a tensor, which may have no rows."""
  index = place.get(replica, slice(0, 0))
  # A slice would keep the whole tensor's memory.
  return whole if index is ... else tf.gather(whole, tf.range(index.start, index.stop))


def Padded(place: Place, replica: int, piece: tf.Tensor | None, like: tf.Variable) -> tf.Tensor:
  """The replica's piece among zeros. The sum of these over the replicas is the whole tensor."""
  if replica not in place:
    return tf.broadcast_to(tf.zeros([], like.dtype), like.shape)
  index = place[replica]
  if index is ...:
    return tf.identity(piece)
  rows = [index.start, like.shape[0] - index.stop]
  return tf.pad(piece, [rows] + [[0, 0]] * (like.shape.rank - 1))
