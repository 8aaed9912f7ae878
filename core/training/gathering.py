"""Running a pass on weights that no replica holds whole.

The pass is traced as it is written, on whole weights. Each replica then copies that graph op by op,
shallowest first. A weight is gathered just before an op that applies it, and again for the backward
pass, and its gradient is reduced as soon as it exists. So only a few weights are whole at a time,
and no layer needs to know.
"""

import collections
import functools
from collections.abc import Callable, Mapping, Sequence

import tensorflow as tf

from zoo.core import errors
from zoo.core.graph import step_context
from zoo.core.graph.step_context import Clock
from zoo.core.training import placement
from zoo.core.training.forward import PassFn, Sums
from zoo.core.training.shards import Shard

# An op shares the gathering of a weight with an earlier op, if fewer others came between them.
_KEPT_WEIGHTS = 4

# Gives a replica's `placement.Padded` piece of the weight of that name.
PaddedFn = Callable[[str], tf.Tensor]


class Program:
  """A traced pass, with the order in which its ops are copied.

  Attributes:
    traced: The pass on whole weights.
    deferred: For each op that computes from sharded weights and constants alone, such as a cast,
      the names of those weights. It is copied for each of its users, so its result is not kept.
    order: The other ops that the results need.
    gradients: By op, the weights whose gradients it gives, with those tensors.
  """

  def __init__(
    self,
    fn: PassFn,
    spec: Shard,
    variables: Mapping[str, tf.Variable],
    places: Mapping[str, placement.Place],
  ) -> None:
    self.variables, self.places = variables, places
    specs = {name: tf.TensorSpec(var.shape, var.dtype) for name, var in variables.items()}
    arguments = specs, spec, step_context.CLOCK_SPEC, tf.TensorSpec([])
    self.traced = tf.function(fn, autograph=False).get_concrete_function(*arguments)
    graph = self.traced.graph
    self.sources = self._Sources(dict(zip(sorted(specs), graph.inputs, strict=False)))
    self.gradients = collections.defaultdict(list)
    for grads in graph.structured_outputs.grads:
      for name in sorted(grads.keys() & places.keys()):
        self.gradients[grads[name].op].append((name, grads[name]))
    self.deferred: dict[tf.Operation, set[str]] = {}
    depths = self._Depths()
    needed = _Needed([*(x.op for x in graph.outputs), *graph.control_outputs])
    steps = [op for op in depths if op in needed and op not in self.deferred]
    # Names settle ties, so that every worker makes its messages in one order.
    self.order = sorted(steps, key=lambda op: (depths[op], self._Messages(op)))

  def Messages(self) -> list[str]:
    """The weights that are gathered and reduced, in order."""
    return [name for op in self.order for name in self._Messages(op)]

  def _Messages(self, op: tf.Operation) -> list[str]:
    gathered = {name for x in _Inputs(op) for name in self.deferred.get(x.op, ())}
    return [*sorted(gathered), *(name for name, _ in self.gradients.get(op, ()))]

  def _Sources(self, arguments: Mapping[str, tf.Tensor]) -> dict[tf.Operation, str]:
    """The ops that give a sharded weight: arguments, and the reads of a layer's own `vars`."""
    sources = {arguments[name].op: name for name in self.places}
    names = {id(self.variables[name].handle): name for name in self.places}
    for outer, handle in self.traced.graph.captures:
      for op in handle.consumers() if id(outer) in names else ():
        if op.type != 'ReadVariableOp':
          raise errors.NotSupportedError(
            f'train.shard_weights cannot gather {names[id(outer)]} for an op of type {op.type}, '
            'which takes the variable itself. Read the weight from theta.'
          )
        sources[op] = names[id(outer)]
    return sources

  def _Depths(self) -> dict[tf.Operation, int]:
    """The longest path to each op. It also fills `deferred`."""
    depths: dict[tf.Operation, int] = {}
    constants: set[tf.Operation] = set()
    for op in self.traced.graph.get_operations():
      inputs = [x.op for x in _Inputs(op)]
      depths[op] = 1 + max((depths.get(each, 0) for each in [*inputs, *_Controls(op)]), default=0)
      is_pure = op.type != 'Placeholder' and not op.op_def.is_stateful and op not in self.gradients
      if op in self.sources:
        self.deferred[op] = {self.sources[op]}
      elif is_pure and constants.issuperset(inputs):
        constants.add(op)
      elif is_pure and all(each in constants or each in self.deferred for each in inputs):
        self.deferred[op] = {name for each in inputs for name in self.deferred.get(each, ())}
    return depths


def Run(program: Program, replica: int, padded: PaddedFn, *args: Shard | Clock | tf.Tensor) -> Sums:
  """Adds the pass to a replica's graph. Sharded weights' gradients are its pieces of the sums."""
  return _Copier(program, replica, padded).Run(args)


class _Copier:
  """Copies a program into the graph of one replica."""

  def __init__(self, program: Program, replica: int, padded: PaddedFn) -> None:
    self._program, self._replica, self._padded = program, replica, padded
    self._copies: dict[tf.Operation, Sequence[tf.Tensor]] = {}
    self._ops: dict[tf.Operation, tf.Operation] = {}
    self._relay = placement.Relay()
    self._last_users: collections.deque[tf.Operation] = collections.deque(maxlen=2)
    self._Gathered = functools.lru_cache(_KEPT_WEIGHTS)(self._Gather)

  def Run(self, args: Sequence[Shard | Clock | tf.Tensor]) -> Sums:
    program, traced = self._program, self._program.traced
    traced.add_to_graph(tf.compat.v1.get_default_graph())  # For the bodies of its loops.
    values = {
      name: None if name in program.places else var.read_value()
      for name, var in program.variables.items()
    }
    given = [*tf.nest.flatten(values), *tf.nest.flatten(args), *traced.captured_inputs]
    self._copies = {x.op: [value] for x, value in zip(traced.inputs, given, strict=True)}
    pieces = {}
    for op in program.order:
      if op not in self._copies:
        self._ops[op] = self._Copy(op, {})
        self._copies[op] = self._ops[op].outputs
        if any(x.op in program.deferred for x in _Inputs(op)):
          self._last_users.append(self._ops[op])
      for name, grad in program.gradients.get(op, ()):
        total = self._relay.AddUp(functools.partial(tf.identity, self._Value(grad, {})))
        pieces[grad.op] = placement.Piece(program.places[name], self._replica, total)
    return tf.nest.map_structure(
      lambda x: pieces[x.op] if x.op in pieces else self._Value(x, {}), traced.structured_outputs
    )

  def _Value(self, x: tf.Tensor, made: dict[tf.Operation, tf.Operation]) -> tf.Tensor:
    """The copy of a tensor. `made` has the deferred ops that were copied for the present user."""
    if x.op in self._program.sources:
      return self._Gathered(self._program.sources[x.op])
    if x.op not in self._program.deferred:
      return self._copies[x.op][x.value_index]
    if x.op not in made:
      made[x.op] = self._Copy(x.op, made)
    return made[x.op].outputs[x.value_index]

  def _Copy(self, op: tf.Operation, made: dict[tf.Operation, tf.Operation]) -> tf.Operation:
    inputs = [self._Value(x, made) for x in _Inputs(op)]
    attrs = {name: value for name, value in op.node_def.attr.items() if name != '_class'}
    with tf.control_dependencies([self._ops[x] for x in _Controls(op) if x in self._ops]):
      graph = tf.compat.v1.get_default_graph()
      copy = graph.create_op(op.type, inputs, name=op.name, attrs=attrs)
    for new, old in zip(copy.outputs, op.outputs, strict=True):
      new.set_shape(old.shape)
    return copy

  def _Gather(self, name: str) -> tf.Tensor:
    # Waiting for the last user but one lets a weight travel while the one before it is applied.
    return self._relay.AddUp(functools.partial(self._padded, name), list(self._last_users)[:-1])


def _Origin(x: tf.Tensor) -> tf.Tensor:
  """A custom gradient passes its arguments through one `IdentityN`, which does not apply them."""
  while x.op.type == 'IdentityN':
    x = x.op.inputs[x.value_index]
  return x


def _Inputs(op: tf.Operation) -> list[tf.Tensor]:
  return [_Origin(x) for x in op.inputs]


def _Controls(op: tf.Operation) -> list[tf.Operation]:
  return [_Origin(x.outputs[0]).op if x.type == 'IdentityN' else x for x in op.control_inputs]


def _Needed(results: Sequence[tf.Operation]) -> set[tf.Operation]:
  needed, pending = set(), list(results)
  while pending:
    if (op := pending.pop()) not in needed:
      needed.add(op)
      pending += [*(x.op for x in _Inputs(op)), *_Controls(op)]
  return needed
