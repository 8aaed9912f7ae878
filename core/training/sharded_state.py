"""Training state that the replicas divide among them, as `placement` says."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import resource_variable_ops

from zoo.core import base_layer, errors, hyperparams, learner, optimizer
from zoo.core.checkpoints import bundle
from zoo.core.graph import weights
from zoo.core.training import gathering, optimizer_state, placement
from zoo.core.training.cluster import Cluster
from zoo.core.training.forward import BoundPassFn, PassFn, Sums
from zoo.core.training.optimizer_state import OptimizerState, Share
from zoo.core.training.shards import Shard


def Kind(train: hyperparams.Params, num_replicas: int) -> type[OptimizerState]:
  """How a run with these params holds its state."""
  if num_replicas == 1 or not (train.shard_weights or train.shard_optimizer):
    return OptimizerState
  return ShardedWeights if train.shard_weights else ShardedSlots


def Describe(train: hyperparams.Params, num_replicas: int) -> str:
  """One line on what a run shards. It is empty if the params ask for nothing."""
  if not (train.shard_weights or train.shard_optimizer):
    return ''
  if num_replicas == 1:
    return 'Sharding has no effect with one replica, and its limits are not checked.'
  what = "weights and the optimizer's state are" if train.shard_weights else "optimizer's state is"
  return f'The {what} sharded over {num_replicas} replicas.'


class Spread(bundle.Scattered):
  """A tensor in pieces, of which this worker has those in `pieces`, by replica.

  With no `place`, every replica has all of it.
  """

  def __init__(
    self,
    cluster: Cluster,
    like: tf.TensorSpec,
    place: placement.Place | None,
    pieces: Mapping[int, tf.Variable],
  ) -> None:
    self.shape, self.dtype, self.pieces = like.shape, like.dtype, pieces
    self._cluster, self._place = cluster, place

  def assign(self, value: np.ndarray) -> None:
    for replica, piece in self.pieces.items():
      _Set(piece, value if self._place is None else value[self._place[replica]].copy())

  def numpy(self) -> np.ndarray:
    if self._place is None:
      return next(iter(self.pieces.values())).numpy()
    whole = np.zeros(self.shape, self.dtype.as_numpy_dtype)
    for replica, piece in self.pieces.items():
      whole[self._place[replica]] = piece.numpy()
    return self._cluster.AddUp(whole)


class ShardedSlots(OptimizerState):
  """Each replica has all the weights, but keeps slots only for the pieces that it updates.

  The variables of those pieces are empty between steps.
  """

  IS_SHARDED = True
  _PARAM = 'train.shard_optimizer'

  def _Create(self, averaged: Collection[str]) -> None:
    self._RequireSupport()
    self._places = placement.Plan(self._task, self._cluster.num_replicas)
    self._pieces = {name: self._Cut(name) for name in self._Held()}
    self._averages = {name: self._Cut(name) for name in averaged}
    self.averages |= self._averages
    self._shares = {replica: self._NewShare(replica) for replica in self._cluster.local_replicas}
    for spread in self._pieces.values():
      for piece in spread.pieces.values():
        _Empty(piece)

  def _Held(self) -> list[str]:
    """The weights that have pieces."""
    trainable = weights.ByName(self._task.TrainableVariables())
    return [name for name in self._places if name in trainable]

  def _Cut(self, name: str) -> Spread:
    """A copy of a weight, in pieces that keep its name."""
    var, place = self._weights[name], self._places.get(name)
    value, pieces = var.numpy(), {}
    for replica in self._cluster.local_replicas:
      if place is None or replica in place:
        with tf.device(self._cluster.Device(replica)):
          piece = value if place is None else value[place[replica]].copy()
          pieces[replica] = tf.Variable(piece, name=name)
        pieces[replica].zoo_spec = var.zoo_spec
    return Spread(self._cluster, var, place, pieces)

  def _NewShare(self, replica: int) -> Share:
    def Own(var: tf.Variable) -> tf.Variable | None:
      name = weights.Name(var)
      return self._pieces[name].pieces.get(replica) if name in self._pieces else var

    learners = [each._ForPieces(_Norm) for each in self._task.learners]
    with tf.device(self._cluster.Device(replica)):
      for each, variables in zip(learners, self.variables, strict=True):
        each.optimizer.CreateSlots(own for own in map(Own, variables) if own is not None)
    averaged = [
      (Own(self._weights[name]), average.pieces[replica])
      for name, average in self._averages.items()
      if replica in average.pieces
    ]
    held = self._task.vars.Transform(Own).Filter(lambda own: own is not None)
    return Share(held, learners, averaged, _Norm)

  def _Slots(self, index: int) -> dict[str, bundle.Stored]:
    rule = self._task.learners[index].optimizer
    held = {r: share.learners[index].optimizer.State() for r, share in self._shares.items()}

    def Slot(name: str, like: tf.TensorSpec, place: placement.Place | None) -> Spread:
      return Spread(self._cluster, like, place, {r: x[name] for r, x in held.items() if name in x})

    slots: dict[str, bundle.Stored] = {
      name: Slot(name, tf.TensorSpec(np.shape(value)), None)
      for name, value in rule._SharedValues().items()
    }
    for var in self.variables[index]:
      name = weights.Name(var)
      for slot, shape in self._slot_shapes[index][name].items():
        like = tf.TensorSpec(shape, var.dtype)
        slots[f'{name}/{slot}'] = Slot(f'{name}/{slot}', like, self._places.get(name))
    return slots

  @functools.cached_property
  def _slot_shapes(self) -> list[dict[str, dict[str, tuple[int, ...]]]]:
    pairs = zip(self._task.learners, self.variables, strict=True)
    return [{weights.Name(x): each.optimizer._SlotShapes(x) for x in own} for each, own in pairs]

  def Reduce(self, sums: Sums) -> Sums:
    rest = [{k: x for k, x in grads.items() if k not in self._places} for grads in sums.grads]
    total, relay = optimizer_state.AllReduce(sums._replace(grads=rest)), placement.Relay()
    for grads, reduced in zip(sums.grads, total.grads, strict=True):
      for name in sorted(grads.keys() & self._places.keys()):
        reduced[name] = self._ReducedPiece(name, grads[name], relay)
    return total

  def _ReducedPiece(self, name: str, grad: tf.Tensor, relay: placement.Relay) -> tf.Tensor:
    total = relay.AddUp(functools.partial(tf.identity, grad))
    return placement.Piece(self._places[name], self._cluster.Replica(), total)

  @contextlib.contextmanager
  def Updating(self) -> Iterator[Share]:
    replica = self._cluster.Replica()
    own = {name: x.pieces[replica] for name, x in self._pieces.items() if replica in x.pieces}
    for name, piece in own.items():
      _Set(piece, placement.Piece(self._places[name], replica, self._weights[name].read_value()))
    yield self._shares[replica]
    relay = placement.Relay()
    for name in self._pieces:
      self._weights[name].assign(relay.AddUp(functools.partial(self._Padded, replica, name)))
    for piece in own.values():
      _Empty(piece)

  def _Padded(self, replica: int, name: str) -> tf.Tensor:
    piece = self._pieces[name].pieces.get(replica)
    return placement.Padded(self._places[name], replica, piece, self._weights[name])

  def _RequireSupport(self) -> None:
    """Refuses code that expects to see every whole gradient."""
    for each in self._task.learners:
      self._RefuseOverride(each, learner.Learner, 'ApplyGradients')
      self._RefuseOverride(each.optimizer, optimizer.Base, 'Apply')
      owner = optimizer.Muon if isinstance(each.optimizer, optimizer.Muon) else optimizer.Base
      self._RefuseOverride(each.optimizer, owner, '_UpdateAll')
      if each._adjust_gradients is not None:
        self._Refuse(self._task, 'AdjustGradients')

  def _RefuseOverride(self, layer: base_layer.BaseLayer, owner: type, method: str) -> None:
    if base_layer.Overrides(layer, owner, method):
      self._Refuse(layer, method)

  def _Refuse(self, layer: base_layer.BaseLayer, method: str) -> None:
    raise errors.NotSupportedError(
      f'{self._PARAM} cannot be used with {type(layer).__name__}.{method}, which would get only '
      "one replica's pieces of the model."
    )


class ShardedWeights(ShardedSlots):
  """The pieces are all that replicas keep of the weights. A pass gathers each as it needs it.

  The task's own matrices are in the host's memory, and are empty once training has started.
  """

  _PARAM = 'train.shard_weights'

  @staticmethod
  @contextlib.contextmanager
  def Building(cluster: Cluster) -> Iterator[None]:
    def Create(mirrored: Callable[..., tf.Variable], **kwargs: Any) -> tf.Variable:
      value, trainable = kwargs['initial_value'], kwargs['trainable']
      if not placement.IsSharded(np.shape(value), trainable):
        return mirrored(**kwargs)
      with tf.device('CPU:0'):
        return resource_variable_ops.ResourceVariable(value, name=kwargs['name'])

    with cluster.strategy.scope(), tf.variable_creator_scope(Create):
      yield

  def _Held(self) -> list[str]:
    return list(self._places)

  def Weights(self) -> dict[str, bundle.Stored]:
    return {name: self._pieces.get(name, var) for name, var in super().Weights().items()}

  def Start(self) -> None:
    for name, spread in self._pieces.items():
      spread.assign(self._weights[name].numpy())
      _Empty(self._weights[name])

  def Bind(self, fn: PassFn, spec: Shard) -> BoundPassFn:
    program = gathering.Program(fn, spec, self._weights, self._places)
    if changed := sorted(program.traced.structured_outputs.deltas.keys() & self._places.keys()):
      raise errors.NotSupportedError(f'{self._PARAM} cannot let a layer change {changed[0]}.')
    self._cluster.RequireAgreement('graphs', ' '.join(program.Messages()))

    def Run(*args: Any) -> Sums:
      replica = self._cluster.Replica()
      return gathering.Run(program, replica, functools.partial(self._Padded, replica), *args)

    return Run

  def _ReducedPiece(self, name: str, grad: tf.Tensor, relay: placement.Relay) -> tf.Tensor:
    """The pass has already reduced and cut it."""
    return grad

  @contextlib.contextmanager
  def Updating(self) -> Iterator[Share]:
    yield self._shares[self._cluster.Replica()]

  @contextlib.contextmanager
  def Whole(self) -> Iterator[None]:
    try:
      for name, spread in self._pieces.items():
        _Set(self._weights[name], spread.numpy())
      yield
    finally:
      for name in self._pieces:
        _Empty(self._weights[name])

  @contextlib.contextmanager
  def Averaged(self) -> Iterator[None]:
    pairs = [pair for share in self._shares.values() for pair in share.averaged]
    with optimizer_state.Replaced(pairs), self.Whole():
      yield

  def _RequireSupport(self) -> None:
    super()._RequireSupport()
    for layer in base_layer.Descendants(self._task):
      self._RefuseOverride(layer, base_layer.BaseLayer, 'PostTrainingStepUpdate')
    if self._task.params.train.xla:
      raise errors.NotSupportedError(
        f'{self._PARAM} cannot be used with train.xla, whose compiled pass takes every weight at '
        'once. train.shard_optimizer can.'
      )


def _Norm(grads: Sequence[tf.Tensor]) -> tf.Tensor:
  """The norm of a whole gradient, from each replica's pieces of it."""
  context = tf.distribute.get_replica_context()
  squares = []
  for grad in grads:
    copies = 1 if placement.IsSharded(grad.shape, trainable=True) else context.num_replicas_in_sync
    squares.append(2 * tf.nn.l2_loss(tf.cast(grad, tf.float32)) / copies)
  return tf.sqrt(context.all_reduce('sum', tf.add_n([tf.zeros([]), *squares])))


def _Set(variable: tf.Variable, value: tf.Tensor | np.ndarray) -> None:
  """Assigns a value whose shape may differ from the present one's."""
  with tf.device(variable.device):
    value = tf.convert_to_tensor(value, variable.dtype)
    tf.raw_ops.AssignVariableOp(resource=variable.handle, value=value)


def _Empty(variable: tf.Variable) -> None:
  """Frees a variable's memory."""
  # The placeholder hides the value's shape, which a graph would check against the variable's.
  _Set(variable, tf.compat.v1.placeholder_with_default(tf.zeros([0], variable.dtype), None))
