"""Describing a model without allocating it."""

import contextlib
import inspect
import math

from zoo.core import base_layer, tshape
from zoo.core.graph import weights
from zoo.core.training import memory
from zoo.core.training.trainable import Trainable

_TOKENS = 64  # The length of sequence at which costs are given.
_DEPTH = 3
_REPLICAS = (2, 4, 8, 32)
_TENSORFLOW_BYTES = 0.9e9


def ListVariables(task: base_layer.BaseLayer) -> str:
  """Lingvo's `model_analysis.txt`: each variable's theta path, shape, size and name."""
  rows = [
    (f'_task.{path}', str(tuple(var.shape)), math.prod(var.shape), weights.Name(var))
    for path, var in task.vars.FlattenItems()
  ]
  width = max((len(row[0]) for row in rows), default=0)
  lines = [f'{path:{width}} {shape:20} {size:10} {name}' for path, shape, size, name in rows]
  total = sum({name: size for _, _, size, name in rows}.values())  # A shared one counts once.
  return '\n'.join([*lines, '=' * 100, f'total #params: {total:,}', ''])


def CostsByLayer(task: base_layer.BaseLayer) -> str:
  """Parameters, forward FLOPs for each token, and the memory of the weights."""
  lines = [f'{"layer":48} {"params":>15} {"FLOPs a token":>15} {"weights, MB":>12}']
  for layer in base_layer.Descendants(task):
    variables = weights.ByName(layer.vars).values()
    if variables and layer.path.count('.') <= _DEPTH:
      count = sum(math.prod(var.shape) for var in variables)
      size = sum(math.prod(var.shape) * var.dtype.size for var in variables)
      flops = _FlopsPerToken(layer)
      lines.append(
        f'{layer.path:48} {count:15,} {f"{flops:,}" if flops else "":>15} {size / 1e6:12.2f}'
      )
  return '\n'.join(
    [*lines, f'FLOPs are for the forward pass over {_TOKENS} tokens, where layers state them.', '']
  )


def MemoryByReplicas(task: Trainable) -> str:
  """What the busiest replica needs in training, under each way to hold the state."""
  sizes = memory.Sizes(task)
  rows = [('plain', '1', sizes.Plain(1)), ('plain', '2+', sizes.Plain(2))]
  rows += [('train.shard_optimizer', str(n), sizes.WithSlotsSharded(n)) for n in _REPLICAS]
  rows += [('train.shard_weights', str(n), sizes.WithWeightsSharded(n)) for n in _REPLICAS]
  titles = ''.join(f'{each:>16}' for each in ('between steps', 'in a step', 'a CPU worker'))
  lines = [f'{"memory of one replica, MB":26}{"replicas":>9}{titles}']
  for setting, replicas, need in rows:
    worker = _TENSORFLOW_BYTES + need.on_cpu
    figures = ''.join(f'{each / 1e6:16,.1f}' for each in (need.held, need.peak, worker))
    lines.append(f'{setting:26}{replicas:>9}{figures}')
  optimizers = ' and '.join(sorted({type(each.optimizer).__name__ for each in task.learners}))
  note = (
    f'These are for {optimizers}, without activations. A step adds gradients and their copies in '
    'transit.\nThe last column is the peak of a worker with no GPU, including TensorFlow itself.'
  )
  return '\n'.join([*lines, note, ''])


def _FlopsPerToken(layer: base_layer.BaseLayer) -> int:
  """From `FPropMeta` if the layer maps [B, T, D] and has one, or else from its children."""
  p = layer.params
  dim = getattr(p, 'mdl_dim', None) or getattr(p, 'input_dim', None)
  if isinstance(dim, int):
    vectors, paddings = tshape.Shape([1, _TOKENS, dim]), tshape.Shape([1, _TOKENS])
    arguments = {
      'inputs': vectors,
      'query_vec': vectors,
      'key_vec': vectors,
      'aux_vec': vectors,
      'paddings': paddings,
    }
    wanted = inspect.signature(layer.FPropMeta).parameters
    given = {name: shape for name, shape in arguments.items() if name in wanted}
    with contextlib.suppress(NotImplementedError, TypeError):
      return layer.FPropMeta(p, **given).flops // _TOKENS
  return sum(map(_FlopsPerToken, layer.children.Flatten()))
